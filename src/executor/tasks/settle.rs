//! Recording a branch's move before and after it happens, and `integration.settle`, which finishes one that was
//! interrupted.

use super::{follow_up, integrate, shared_policy};
use crate::contract::command::Schedule;
use crate::contract::request::{Nothing, Role};
use crate::contract::task::{Assignment, AssignmentState, IntegrationPlan, SettleIntegrations};
use crate::contract::{FailureCode, Operation, OperationId, Result, State};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{BranchMove, Checkout, branch_ref};
use crate::hooks;
use crate::store::Tx;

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

pub fn branch_move(plan: &IntegrationPlan, planned_by: OperationId) -> BranchMove {
    let IntegrationPlan { target_branch: branch, expected_tip: old, candidate_commit, .. } = plan.clone();
    BranchMove { branch, old, new: candidate_commit.unwrap_or_default(), owner: planned_by.to_string() }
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
    });
    integrated.map(drop)
}

pub fn conclude(run: &Run, planned_by: OperationId, plan: &IntegrationPlan, was_applied: bool) -> Result<()> {
    let (plan, by) = (plan.clone(), run.operation().id);
    run.host().store.write(move |tx| {
        tx.settle_plan(planned_by)?;
        if was_applied { record_applied(tx, &plan, by) } else { Ok(()) }
    })
}

/// Finds out how far each interrupted plan of the project got, and finishes those that moved their target.
pub fn settle(run: &mut Run, main: &Checkout) -> Result<(), Halt> {
    for (planned_by, plan) in run.host().store.read(|db| db.unsettled_plans(&run.operation().project))? {
        hooks::point("integrate.before_settling");
        let was_applied = branch_move(&plan, planned_by).finish(run, main)?;
        conclude(run, planned_by, &plan, was_applied)?;
        let outcome = if was_applied { "had moved" } else { "had not moved" };
        run.say(format_args!("the interrupted integration {planned_by} {outcome} {}", plan.target_branch));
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
        integrate::remove_workspace(run, &main)?;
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
