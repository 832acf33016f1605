//! Recording a branch's move before and after it happens, and `integration.settle`, which finishes one that was
//! interrupted.

use super::{follow_up, shared_policy};
use crate::contract::command::Schedule;
use crate::contract::request::{Nothing, Role};
use crate::contract::task::{Assignment, AssignmentState, IntegrationPlan, SettleIntegrations};
use crate::contract::{FailureCode, Operation, OperationId, Result, State};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{BranchMove, Checkout, branch_ref};
use crate::hooks;
use crate::store::Tx;
use crate::store::tasks::integrations::PlannedMove;

/// The assignment's integration, unless it has been taken off the target since.
pub fn standing_integration<'a>(
    run: &mut Run,
    main: &Checkout,
    work: &'a Assignment,
) -> Result<Option<&'a IntegrationPlan>, Halt> {
    let Some(plan) = &work.integration else { return Ok(None) };
    let candidate = plan.candidate_commit.as_deref().unwrap_or_default();
    Ok(main.contains_changes(run, &branch_ref(&plan.target_branch), candidate)?.then_some(plan))
}

pub fn branch_move(planned: &PlannedMove, planned_by: OperationId) -> BranchMove {
    let PlannedMove { target_branch: branch, expected_tip: old, candidate_commit: new, .. } = planned.clone();
    BranchMove { branch, old, new, owner: planned_by.to_string() }
}

/// Records that the target holds the plan's candidate.
pub fn record_applied(tx: &Tx, plan: &IntegrationPlan, by: OperationId) -> Result<()> {
    let assignment = tx.assignment(plan.assignment_id)?;
    if assignment.state != AssignmentState::Submitted
        || assignment.submitted_commit() != Some(&plan.submitted_commit)
    {
        return Ok(());
    }
    let integrated = tx.change_assignment(assignment.id, by, |it| {
        (it.state, it.integration, it.feedback) = (AssignmentState::Integrated, Some(plan.clone()), None);
        it.submission.iter_mut().for_each(|submission| submission.failure = None);
    });
    integrated.map(drop)
}

pub fn conclude(run: &Run, planned_by: OperationId, planned: &PlannedMove, has_landed: bool) -> Result<()> {
    let (landed, by) =
        (if has_landed { planned.submissions.clone() } else { Vec::new() }, run.operation().id);
    run.host().store.write(move |tx| {
        tx.settle_plan(planned_by)?;
        landed.iter().try_for_each(|plan| record_applied(tx, plan, by))
    })
}

/// Finds out how far each interrupted move of the project got, and finishes those that changed their branch.
pub fn settle(run: &mut Run, main: &Checkout) -> Result<(), Halt> {
    let project = &run.operation().project;
    if run.host().store.read(|db| db.unsettled_plans(project))?.is_empty() {
        return Ok(());
    }
    run.hold_queue(project, |run| settle_each(run, main))
}

/// Whoever is moving a branch holds the queue, so with that held, every move that is found has been interrupted.
fn settle_each(run: &mut Run, main: &Checkout) -> Result<(), Halt> {
    for (planned_by, planned) in run.host().store.read(|db| db.unsettled_plans(&run.operation().project))? {
        hooks::point("integrate.before_settling");
        let has_moved = branch_move(&planned, planned_by).finish(run, main)?;
        let upstream = planned.upstream.as_ref();
        let is_pushed = upstream.map_or(Ok(false), |it| main.contains(run, it, &planned.candidate_commit))?;
        conclude(run, planned_by, &planned, has_moved || is_pushed)?;
        let outcome = match (has_moved, is_pushed) {
            (true, _) => "had moved",
            (false, true) => "had pushed, but not moved",
            (false, false) => "had not moved",
        };
        run.say(format_args!("the interrupted integration {planned_by} {outcome} {}", planned.target_branch));
    }
    Ok(())
}

impl Executor for SettleIntegrations {
    const POLICY: Policy = shared_policy(Role::Lead);

    fn plan(&self, _: &Host, _: &mut Call) -> Result<Work> {
        Ok(Work::new("settle interrupted integrations", Schedule::default()))
    }

    fn execute(self, run: &mut Run) -> Result<Nothing, Halt> {
        let main = Checkout::of(&run.operation().project)?;
        settle(run, &main)?;
        Ok(Nothing {})
    }

    fn ended(tx: &Tx, id: OperationId, _: State) -> Result<()> {
        let operation = tx.operation(id)?;
        if operation.failed_with(FailureCode::DaemonRestarted) {
            follow_up::settle(tx, &operation.project, id)?;
        }
        Ok(())
    }

    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
