//! Removing the worktree and branch of an assignment that has ended, unless they hold work.

use super::worktree::{self, submission_ref};
use super::{diff, follow_up, settle, shared_policy};
use crate::contract::command::Schedule;
use crate::contract::fields::from_json;
use crate::contract::request::{Nothing, Role};
use crate::contract::task::{Assignment, AssignmentState, KeptWorktree, TidyAssignment};
use crate::contract::{FailureCode, Operation, OperationId, Request, Result, State};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{Checkout, Copies, PathLock, branch_ref};
use crate::hooks;
use crate::store::{Db, Tx};

/// Stops the worktree's services and removes it, or says why it is kept.
pub fn tidy(run: &mut Run, assignment: &Assignment) -> Result<Option<KeptWorktree>, Halt> {
    let Some(worktree) = assignment.worktree.clone() else { return Ok(None) };
    let _lock = PathLock::acquire(worktree.path());
    let assignment = run.host().store.read(|db| db.assignment(assignment.id))?;
    if assignment.worktree_removed || !assignment.state.has_ended() {
        return Ok(None);
    }
    let reason = match remove_unless_needed(run, &assignment) {
        Err(Halt::Failed(failure)) => Some(failure.message),
        other => other?,
    };
    Ok(reason.map(|reason| KeptWorktree { worktree, reason }))
}

/// Why the worktree would be kept. It changes nothing.
pub fn reason_to_keep(run: &mut Run, assignment: &Assignment) -> Result<Option<String>, Halt> {
    let main = Checkout::of(&assignment.project)?;
    let user = run.host().store.read(|db| match db.state_of(assignment.operation_id)?.is_terminal() {
        true => db.agent_at_work_on(assignment),
        false => Ok(Some(assignment.operation_id.to_string())),
    })?;
    match user {
        Some(user) => Ok(Some(format!("{user} is still running there"))),
        None => work_in(run, &main, assignment),
    }
}

fn remove_unless_needed(run: &mut Run, assignment: &Assignment) -> Result<Option<String>, Halt> {
    let launched = |db: &Db| match db.state_of(assignment.operation_id)?.is_terminal() {
        true => db.agent_at_work_on(assignment),
        false => Ok(None),
    };
    if let Some(agent) = run.host().store.read(launched)? {
        return Ok(Some(format!(
            "{agent} is still running there; if it is gone, `coyard agent remove {agent}`"
        )));
    }
    if let Some(user) = current_user(run, assignment)? {
        return Ok(Some(format!("{user} is still running there")));
    }
    crate::executor::services::stop(run, &assignment.directory, |_| true)?;
    let main = Checkout::of(&assignment.project)?;
    if assignment.state != AssignmentState::Abandoned
        && let Some(reason) = work_in(run, &main, assignment)?
    {
        return Ok(Some(reason));
    }
    // Coyard syncs what it integrates, but git does not sync a merge by hand.
    if let (Some(base), Some(start), Some(_), None) =
        (&assignment.base, &assignment.base_commit, &assignment.submission, &assignment.integration)
    {
        main.sync_objects(run, &branch_ref(base), std::slice::from_ref(start))?;
        main.sync_ref(&branch_ref(base))?;
    }
    hooks::point("tidy.before_removal");
    delete(run, &main, assignment)?;
    hooks::point("tidy.after_removal");
    note_removal(run, assignment)?;
    Ok(None)
}

/// The operation that is using the worktree. If it supervises the assignment or holds the worktree's gate, another
/// attempt follows its end.
fn current_user(run: &Run, assignment: &Assignment) -> Result<Option<OperationId>> {
    let (assignment, by) = (assignment.clone(), run.operation().id);
    run.host().store.write(move |tx| {
        if !tx.state_of(assignment.operation_id)?.is_terminal() {
            return Ok(Some(assignment.operation_id));
        }
        let user = tx.running_in(&assignment.directory, by)?;
        if user.is_some() && tx.operation(by)?.kind != TidyAssignment::KIND {
            follow_up::tidy(tx, &assignment, by)?;
        }
        Ok(user)
    })
}

/// What would be lost with the worktree and the branch.
fn work_in(run: &mut Run, main: &Checkout, assignment: &Assignment) -> Result<Option<String>, Halt> {
    let root = assignment.worktree.clone().unwrap_or_default();
    let checkout = Checkout::at(root.path());
    let uncommitted = match &checkout {
        Some(checkout) => checkout.uncommitted_work(run, &Copies::of(checkout, &assignment.copied))?,
        None => root.path().exists().then(|| "git no longer knows it".to_owned()),
    };
    if uncommitted.is_some() {
        return Ok(uncommitted);
    }
    let [branch, base] = [&assignment.branch, &assignment.base].map(|it| it.as_deref().unwrap_or_default());
    let mut tips = vec![branch_ref(branch), submission_ref(assignment.id)];
    tips.extend(checkout.as_ref().map(|_| "HEAD".to_owned()));
    let mut kept = vec![branch_ref(base)];
    kept.extend(settle::standing_integration(run, main, assignment)?.map(|it| it.submitted_commit.clone()));
    kept.extend(assignment.base_commit.clone());
    let has_commits = checkout.as_ref().unwrap_or(main).has_commits_beyond(run, &tips, &kept)?;
    Ok(has_commits.then(|| format!("it has commits that are not on {base}")))
}

/// Deletes all that git holds for an assignment, without looking at it.
pub fn delete(run: &mut Run, main: &Checkout, assignment: &Assignment) -> Result<(), Halt> {
    let (Some(root), Some(branch)) = (&assignment.worktree, &assignment.branch) else { return Ok(()) };
    worktree::remove(run, main, &assignment.project, root.path())?;
    if assignment.submission.is_some() {
        main.delete_ref(run, &submission_ref(assignment.id))?;
    }
    Ok(main.delete_branch(run, branch)?)
}

/// Records a removal, unless a retry of the claim has been accepted meanwhile and will make the worktree again.
pub fn note_removal(run: &Run, assignment: &Assignment) -> Result<()> {
    let (id, claim, by) = (assignment.id, assignment.operation_id, run.operation().id);
    let note = move |it: &mut Assignment| it.worktree_removed |= it.operation_id == claim;
    run.host().store.write(move |tx| tx.change_assignment(id, by, note).map(drop))
}

impl Executor for TidyAssignment {
    const POLICY: Policy = shared_policy(Role::Operator);

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        let assignment = host.store.read(|db| db.assignment(self.assignment_id))?;
        host.store.read(|db| db.resolve_task(&call.project, &assignment.task_id.to_string()))?;
        let work = Work::new(format!("tidy the worktree of {}", assignment.id), Schedule::default());
        Ok(Work { lane: Some(assignment.directory), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Nothing, Halt> {
        let assignment = run.host().store.read(|db| db.assignment(self.assignment_id))?;
        // The daemon asks for this itself, and its own git may not be the one that made the worktree.
        let settings = assignment.worktree.as_ref().map(|root| diff::claimants_settings(root.path()));
        settings
            .iter()
            .flat_map(|it| it.iter())
            .for_each(|(name, value)| run.env_mut().set(name.clone(), value.clone()));
        if let Some(KeptWorktree { worktree, reason }) = tidy(run, &assignment)? {
            run.say(format_args!("{worktree} is kept: {reason}"));
        }
        Ok(Nothing {})
    }

    fn ended(tx: &Tx, id: OperationId, _: State) -> Result<()> {
        let operation = tx.operation(id)?;
        if !operation.failed_with(FailureCode::DaemonRestarted) {
            return Ok(());
        }
        let Self { assignment_id } = from_json(&operation.request)?;
        follow_up::tidy(tx, &tx.assignment(assignment_id)?, id)
    }

    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
