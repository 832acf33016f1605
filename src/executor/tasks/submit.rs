//! Recording a worktree's commit as the work to integrate.

use super::worktree::submission_ref;
use super::{LONGEST_SUMMARY, check_text, refusal, settled_assignment, shared_policy, title, wrong_state};
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentId, AssignmentState, SubmitTask, Submitted, SubmittedWork,
};
use crate::contract::{Error, Operation, OperationId, OsText, Result, to_json};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{Checkout, Copies};
use crate::hooks;
use crate::store::{Db, Tx};

/// Whose work is submitted. It must still be theirs when the operation has its turn.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Plan {
    assignment_id: AssignmentId,
    owner: String,
}

impl Plan {
    fn check(&self, db: &Db) -> Result<Assignment> {
        use AssignmentState::*;
        let task = db.task(db.assignment(self.assignment_id)?.task_id)?;
        let is_planned = |it: &Assignment| it.id == self.assignment_id && it.owner == self.owner;
        let held = settled_assignment(db, &task, "submitted")?.filter(is_planned);
        held.filter(|it| matches!(it.state, Working | Submitted | Rejected))
            .ok_or_else(|| wrong_state(&task, "submitted"))
    }
}

impl Executor for SubmitTask {
    const POLICY: Policy = shared_policy(Role::Worker);

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        check_text("summary", &self.summary, LONGEST_SUMMARY)?;
        let task = host.store.read(|db| db.resolve_task(&call.project, &self.task_id))?;
        let (Some(assignment_id), Some(owner)) = (task.assignment_id, task.owner.clone()) else {
            return Err(refusal(
                &task,
                "submitted",
                format_args!("it is {}, and no one has claimed it", task.state),
            ));
        };
        if !call.actor.controls(&owner) {
            return Err(Error::denied(format!(
                "a {} cannot submit {}, which is {owner}'s work",
                call.actor.role, task.id
            )));
        }
        let plan = Plan { assignment_id, owner };
        let assignment = host.store.read(|db| plan.check(db))?;
        let schedule = Schedule { parallel: assignment.worktree.is_none(), ..Schedule::default() };
        let work = Work::new(title("submit", &task), schedule);
        Ok(Work { lane: Some(assignment.directory), plan: Some(to_json(&plan)), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Submitted, Halt> {
        let (plan, by): (Plan, _) = (run.plan()?, run.operation().id);
        let assignment = run.host().store.read(|db| plan.check(db))?;
        let commit =
            assignment.worktree.as_ref().map(|root| self.commit_of(run, &assignment, root)).transpose()?;
        hooks::point("submit.before_record");
        let submitted =
            Submitted { task_id: assignment.task_id, assignment_id: assignment.id, commit: commit.clone() };
        run.host().store.write(move |tx| {
            let work = SubmittedWork {
                commit: commit.clone(),
                summary: self.summary.clone(),
                submitted_at: tx.now(),
            };
            tx.change_assignment(plan.check(tx)?.id, by, |it| {
                (it.state, it.submission, it.feedback) = (AssignmentState::Submitted, Some(work), None);
            })
        })?;
        Ok(submitted)
    }

    /// Whatever an earlier attempt committed is simply found committed.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}

impl SubmitTask {
    fn commit_of(&self, run: &mut Run, assignment: &Assignment, root: &OsText) -> Result<String, Halt> {
        let gone = || {
            Error::conflict(format!("its worktree {root} is gone; `coyard task recover` reopens the task"))
        };
        let checkout = Checkout::at(root.path()).ok_or_else(gone)?;
        let (copies, message) =
            (Copies::of(&checkout, &assignment.copied), self.commit.then_some(&*self.summary));
        let (base, start) =
            (assignment.base.as_deref().unwrap_or_default(), assignment.base_commit.as_deref());
        let commit = checkout.commit_work(run, &copies, message, base, start)?;
        checkout.set_ref(run, &submission_ref(assignment.id), &commit)?;
        Ok(commit)
    }
}
