//! `task.submit`: recording a worktree's commit as the work to integrate.

use super::worktree::submission_ref;
use super::{
    LONGEST_SUMMARY, check_text, checks, configured_in, refusal, settled_assignment, shared_policy, title,
    wrong_state,
};
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentId, AssignmentState, SubmitTask, Submitted, SubmittedWork, Task,
};
use crate::contract::{Error, Operation, OperationId, Result, Timestamp, to_json};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{self, Checkout, Comparison, Copies};
use crate::hooks;
use crate::store::{Db, Tx};

/// Whose work an operation is about. It must still be theirs when the operation has its turn.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Holder {
    assignment_id: AssignmentId,
    owner: String,
}

impl Holder {
    pub fn resolve(
        host: &Host,
        call: &Call,
        reference: &str,
        [verb, done]: [&str; 2],
    ) -> Result<(Task, Self, Assignment)> {
        let task = host.store.read(|db| db.resolve_task(&call.project, reference))?;
        let (Some(assignment_id), Some(owner)) = (task.assignment_id, task.owner.clone()) else {
            return Err(refusal(
                &task,
                done,
                format_args!("it is {}, and no one has claimed it", task.state),
            ));
        };
        if !call.actor.controls(&owner) {
            let role = call.actor.role;
            return Err(Error::denied(format!(
                "a {role} cannot {verb} {}, which is {owner}'s work",
                task.id
            )));
        }
        let holder = Self { assignment_id, owner };
        let assignment = host.store.read(|db| holder.check(db, done))?;
        Ok((task, holder, assignment))
    }

    pub fn check(&self, db: &Db, done: &str) -> Result<Assignment> {
        use AssignmentState::*;
        let task = db.task(db.assignment(self.assignment_id)?.task_id)?;
        let is_planned = |it: &Assignment| it.id == self.assignment_id && it.owner == self.owner;
        let held = settled_assignment(db, &task, done)?.filter(is_planned);
        held.filter(|it| matches!(it.state, Working | Submitted | Rejected))
            .ok_or_else(|| wrong_state(&task, done))
    }
}

/// `None` outside git.
pub fn work_in(assignment: &Assignment) -> Result<Option<git::Work<'_>>> {
    let Some((root, base)) = assignment.worktree.as_ref().zip(assignment.base.as_deref()) else {
        return Ok(None);
    };
    let gone =
        || Error::conflict(format!("its worktree {root} is gone; `coyard task recover` reopens the task"));
    let worktree = Checkout::at(root.path()).ok_or_else(gone)?;
    let source = configured_in(assignment.project.path(), Some(base));
    Ok(Some(git::Work {
        main: Checkout::of(&source.map_or_else(|| assignment.project.clone(), Into::into))?,
        copies: Copies::of(&worktree, &assignment.copied),
        worktree,
        base,
        start: assignment.base_commit.as_deref(),
    }))
}

impl SubmitTask {
    /// Its commit is on disk, under a reference of its own, on return.
    fn submission(self, run: &mut Run, assignment: &Assignment) -> Result<SubmittedWork, Halt> {
        let mut submission = SubmittedWork {
            commit: None,
            summary: self.summary,
            submitted_at: Timestamp::now(),
            is_empty: false,
            changed_checks: Vec::new(),
            failure: None,
        };
        let Some(work) = work_in(assignment)? else { return Ok(submission) };
        let commit = work.commit(run, self.commit.then_some(&submission.summary))?;
        let from = work.worktree.fork_point(run, &commit, work.base, work.start)?;
        work.worktree.sync_objects(run, &commit, std::slice::from_ref(&from))?;
        work.worktree.set_ref(run, &submission_ref(assignment.id), &commit)?;
        let comparison = Comparison::of_commits(work.worktree, from, commit.clone());
        submission.is_empty = comparison.is_empty(run)?;
        submission.changed_checks = checks::changed_by(run, &assignment.project, &comparison)?;
        Ok(SubmittedWork { commit: Some(commit), ..submission })
    }
}

impl Executor for SubmitTask {
    const POLICY: Policy = shared_policy(Role::Worker);

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        check_text("summary", &self.summary, LONGEST_SUMMARY)?;
        let (task, holder, assignment) = Holder::resolve(host, call, &self.task_id, ["submit", "submitted"])?;
        let schedule = Schedule { parallel: assignment.worktree.is_none(), ..Schedule::default() };
        let work = Work::new(title("submit", &task), schedule);
        Ok(Work { lane: Some(assignment.directory), plan: Some(to_json(&holder)), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Submitted, Halt> {
        let (holder, by): (Holder, _) = (run.plan()?, run.operation().id);
        let assignment = run.host().store.read(|db| holder.check(db, "submitted"))?;
        let submission = self.submission(run, &assignment)?;
        hooks::point("submit.before_record");
        let SubmittedWork { commit, changed_checks, .. } = submission.clone();
        run.host().store.write(move |tx| {
            let submission = SubmittedWork { submitted_at: tx.now(), ..submission.clone() };
            tx.change_assignment(holder.check(tx, "submitted")?.id, by, |it| {
                (it.state, it.submission, it.feedback) = (AssignmentState::Submitted, Some(submission), None);
            })
        })?;
        Ok(Submitted { task_id: assignment.task_id, assignment_id: assignment.id, commit, changed_checks })
    }

    /// Whatever an earlier attempt committed is found committed.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
