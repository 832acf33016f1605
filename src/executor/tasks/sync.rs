//! `task.sync`: bringing a task's base into its worktree.

use super::submit::{Holder, work_in};
use super::{shared_policy, title};
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::task::{Assignment, SyncTask, Synced};
use crate::contract::{Error, Operation, OperationId, Result, to_json};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::store::Tx;

/// If an earlier merge has not been committed, it only reports on that.
pub fn sync(run: &mut Run, assignment: &Assignment, may_commit: bool) -> Result<Synced, Halt> {
    let outside_git = || Error::conflict("the task was made outside a git repository, so it has no base");
    let work = work_in(assignment)?.ok_or_else(outside_git)?;
    if !work.worktree.is_merging_branch() {
        work.commit(run, may_commit.then_some("Work in progress"))?;
        work.worktree.merge_branch(run, work.base, work.start)?;
    }
    let conflicts = work.worktree.conflicts(run)?.into_iter().collect();
    Ok(Synced { task_id: assignment.task_id, base: work.base.to_owned(), conflicts })
}

impl Executor for SyncTask {
    const POLICY: Policy = shared_policy(Role::Worker);

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        let (task, holder, assignment) = Holder::resolve(host, call, &self.task_id, ["sync", "synced"])?;
        let work = Work::new(title("sync", &task), Schedule::default());
        Ok(Work { lane: Some(assignment.directory), plan: Some(to_json(&holder)), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Synced, Halt> {
        let holder: Holder = run.plan()?;
        let assignment = run.host().store.read(|db| holder.check(db, "synced"))?;
        sync(run, &assignment, self.commit)
    }

    /// Whatever an earlier attempt merged is found merged.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
