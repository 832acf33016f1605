//! Recording a worktree's commit as the work to integrate.

use super::copies::Copies;
use super::git::{branch_ref, brief, name_files, records};
use super::repository::Checkout;
use super::submodules::{GITLINK_MODE, Submodules};
use super::worktree::{self, submission_ref};
use super::{LONGEST_SUMMARY, check_text, refusal, settled_assignment, shared_policy, title, wrong_state};
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentId, AssignmentState, SubmitTask, Submitted, SubmittedWork,
};
use crate::contract::{Error, FailureCode, Operation, OperationId, OsText, Result, to_json};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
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
        if let Some(command) = checkout.unfinished_command() {
            return in_the_way(format!("a {command} is under way in {root}; finish or abort it first"));
        }
        let copies = Copies::of(assignment, &checkout);
        let mut submodules = Submodules::of(run, &checkout, &copies)?;
        if !submodules.with_stray_files.is_empty() {
            return in_the_way(format!(
                "git cannot see the files in {}, a submodule that is not checked out; move them away, and run `git submodule update --init`",
                name_files(&submodules.with_stray_files)
            ));
        }
        if self.commit_changes(run, &checkout, &copies, !submodules.are_absent())? {
            submodules = Submodules::of(run, &checkout, &copies)?;
        }
        let hidden = worktree::hidden_edits(run, &checkout)?;
        if !hidden.is_empty() {
            run.say(format_args!(
                "the edits to {} are left out, since git is told to overlook them",
                name_files(&hidden)
            ));
        }
        let commit = checkout.git(["rev-parse", "--verify", "HEAD"]).text(run)?;
        if !copies.is_empty() || !submodules.are_absent() {
            check_commits(run, &checkout, assignment, &copies, &submodules)?;
        }
        checkout.git(["update-ref", &submission_ref(assignment.id), &commit]).shielded().run(run)?;
        Ok(commit)
    }

    /// Leaves the worktree clean, or fails. False if it already was.
    fn commit_changes(
        &self,
        run: &mut Run,
        checkout: &Checkout,
        copies: &Copies,
        has_submodules: bool,
    ) -> Result<bool, Halt> {
        let changes = worktree::changes(run, checkout, copies)?;
        if !changes.unmerged.is_empty() {
            return in_the_way(format!(
                "the worktree has unresolved conflicts in {}",
                name_files(&changes.unmerged)
            ));
        }
        if !changes.staged_copies.is_empty() {
            let files = name_files(&changes.staged_copies);
            return in_the_way(format!(
                "{files}, which `copy` brought in, must not be committed; unstage with `git reset`"
            ));
        }
        let doubtful = Vec::from_iter(changes.untracked.iter().filter(|path| copies.surround(path.path())));
        if !doubtful.is_empty() {
            return in_the_way(format!(
                "{} appeared in a directory that `copy` brought in, so it may be secret; `git add` it, or delete it",
                name_files(doubtful)
            ));
        }
        if !changes.repositories.is_empty() {
            return in_the_way(format!(
                "{} is a git repository of its own, whose files cannot be committed here; make it a submodule, ignore it, or delete its .git",
                name_files(&changes.repositories)
            ));
        }
        if changes.uncommitted.is_empty() {
            return Ok(false);
        }
        if !self.commit {
            let files = name_files(&changes.uncommitted);
            return in_the_way(format!(
                "the worktree has uncommitted changes in {files}; commit them, or pass --commit"
            ));
        }
        // `git add --all` would match every file against a pathspec for each copy.
        checkout.git(["add", "--update"]).run(run)?;
        if !changes.untracked.is_empty() {
            checkout.git(["update-index", "--add", "--replace"]).paths(&changes.untracked).run(run)?;
        }
        let message = format!("--message={}", self.summary);
        if !has_submodules
            || !checkout.git(["diff", "--cached", "--quiet", "--ignore-submodules=none"]).succeeds(run)?
        {
            checkout.git(["commit", "--quiet", "--cleanup=whitespace", &message]).aloud(run)?;
        }
        hooks::point("submit.after_commit");
        // A hook may have rewritten files, and a submodule's own changes cannot be committed from outside it.
        let left = worktree::changes(run, checkout, copies)?.uncommitted;
        if !left.is_empty() {
            let hint =
                if has_submodules { "; a submodule's are committed and pushed from inside it" } else { "" };
            return in_the_way(format!(
                "after the commit, there are still changes in {}{hint}",
                name_files(&left)
            ));
        }
        Ok(true)
    }
}

fn in_the_way<T>(what: String) -> Result<T, Halt> {
    Err(Halt::failed(FailureCode::LocalChanges, what))
}

/// Refuses work of which any commit adds a copy, or names a submodule's commit that would go with the worktree.
fn check_commits(
    run: &mut Run,
    checkout: &Checkout,
    assignment: &Assignment,
    copies: &Copies,
    submodules: &Submodules,
) -> Result<(), Halt> {
    let base = assignment.base.as_deref().unwrap_or_default();
    let log = checkout
        .git(["log", "--format=", "--raw", "-c", "-z", "--no-abbrev", "--no-renames", "--no-show-signature"])
        .args(["--ignore-submodules=none", "--ignore-missing", "HEAD", "--not", &branch_ref(base)])
        .args(&assignment.base_commit)
        .args(["--"]);
    let log = log.output(run)?;
    let mut records = records(&log);
    while let (Some(change), Some(path)) = (records.next(), records.next()) {
        // The modes before and after, then the objects likewise, then what happened.
        let change = change.lossy();
        let fields: Vec<_> = change.split(' ').collect();
        let [.., object, status] = fields[..] else { continue };
        if status.bytes().all(|letter| letter == b'A') && copies.include(path.path()) {
            return in_the_way(format!(
                "a commit adds {}, which `copy` brought in; `git reset $(git merge-base HEAD {base})` undoes the commits and keeps the files, for --commit",
                path.quoted()
            ));
        }
        if fields[fields.len() / 2 - 1] == GITLINK_MODE && submodules.alone_hold(run, object)? {
            return in_the_way(format!(
                "the work names commit {} of the submodule {}, which is only in this worktree; push that commit first",
                brief(object),
                path.quoted()
            ));
        }
    }
    Ok(())
}
