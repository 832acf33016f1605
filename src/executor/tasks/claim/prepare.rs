//! Giving a claim its worktree, with its copies and its `setup`.

use std::fs;
use std::path::Path;

use super::{Claim, held_by};
use crate::contract::task::{Assignment, AssignmentState, Synced};
use crate::contract::{Context, FailureCode};
use crate::executor::run::Command;
use crate::executor::tasks::preparation::Preparation;
use crate::executor::tasks::{diff, sync, tidy, worktree};
use crate::executor::{Halt, Run};
use crate::git::{self, Checkout, CopyList, PathLock, Start, branch_ref};
use crate::hooks;

/// In a worktree's git directory, once it is ready to be worked in.
const PREPARED: &str = "coyard-prepared";

impl Claim {
    /// Makes the worktree ready to be worked in.
    pub fn prepare(&self, run: &mut Run) -> Result<Assignment, Halt> {
        git::clear_repository_variables(run.env_mut());
        let assignment = self.provide_worktree(run)?;
        // The worker may be unable to run git.
        let failure = assignment.submission.as_ref().and_then(|it| Some(it.failure.as_ref()?.failure.code));
        if assignment.state == AssignmentState::Submitted
            && matches!(failure, Some(FailureCode::MergeConflict | FailureCode::VerifyFailed))
        {
            match sync::sync(run, &assignment, true) {
                Ok(Synced { base, conflicts, .. }) if conflicts.is_empty() => {
                    run.say(format_args!("merged {base}"))
                }
                Ok(Synced { base, conflicts, .. }) => {
                    run.say(format_args!("merging {base} left conflicts in {}", git::name_files(&conflicts)));
                }
                Err(Halt::Failed(it)) => run.say(format_args!("the base was not merged: {}", it.message)),
                Err(halt) => return Err(halt),
            }
        }
        Ok(assignment)
    }

    /// Makes it, unless a resumed assignment still has it. A failure leaves none behind.
    fn provide_worktree(&self, run: &mut Run) -> Result<Assignment, Halt> {
        let assignment = run.host().store.read(|db| held_by(db, run.operation().id))?;
        let (Some(root), Some(branch)) = (&assignment.worktree, &assignment.branch) else {
            return Ok(assignment);
        };
        let (root, is_new) = (root.path(), assignment.state == AssignmentState::Preparing);
        // The first step comes after the checkout.
        let has_steps = run.is_continuation() && !run.operation().steps.is_empty();
        let found = Checkout::at(root).filter(|_| !is_new || has_steps);
        if !is_new && root.exists() && found.as_ref().is_none_or(|it| it.git_dir.join(PREPARED).exists()) {
            return Ok(assignment);
        }
        let (main, _lock) = (Checkout::of(&assignment.project)?, PathLock::acquire(root));
        // Checking out writes the index last. From then on, someone may have worked there.
        if let Some(interrupted) = found.filter(|it| it.git_dir.join("index").exists()) {
            let commit = interrupted.commit(run, "HEAD")?;
            return self.set_up(run, &assignment, &main, &interrupted, commit);
        }
        let clear = |run: &mut Run| match is_new {
            true => tidy::delete(run, &main, &assignment),
            false => worktree::remove(run, &main, &run.operation().project, root),
        };
        if !is_new || run.operation().retry_of.is_some() || run.is_continuation() {
            clear(run)?;
        }
        let made = self.make_worktree(run, &main, &assignment, root, branch);
        if made.is_err() && clear(run).is_ok() && is_new {
            tidy::note_removal(run, &assignment)?;
        }
        made
    }

    fn make_worktree(
        &self,
        run: &mut Run,
        main: &Checkout,
        assignment: &Assignment,
        root: &Path,
        branch: &str,
    ) -> Result<Assignment, Halt> {
        let has_branch = assignment.state != AssignmentState::Preparing && main.is_branch(run, branch)?;
        let base = assignment.base.as_deref().unwrap_or_default();
        let commit = match assignment.submitted_commit() {
            _ if has_branch => main.commit(run, &branch_ref(branch))?,
            Some(submitted) => submitted.to_owned(),
            None => main.find_commit(run, &branch_ref(base))?.ok_or_else(|| {
                Halt::failed(
                    FailureCode::GitFailed,
                    format!("work cannot start from {base}, which has no commits or has been deleted"),
                )
            })?,
        };
        hooks::point("claim.before_worktree");
        let start = if has_branch {
            Start::Branch(branch)
        } else {
            Start::NewBranch { name: branch, commit: &commit }
        };
        let new = main.add_worktree(run, root, start, &assignment.project)?;
        self.set_up(run, assignment, main, &new, commit)
    }

    fn set_up(
        &self,
        run: &mut Run,
        assignment: &Assignment,
        main: &Checkout,
        new: &Checkout,
        commit: String,
    ) -> Result<Assignment, Halt> {
        diff::note_settings(new, run.env())?;
        hooks::point("claim.after_worktree");
        if let Some(mut argv) = main.hook_command(run, "post-checkout")? {
            argv.extend(["0".repeat(commit.len()).into(), (&commit).into(), "1".into()]);
            let name = "post-checkout hook";
            run.step(name, |run| run.command(Command { key: Some(name), ..Command::new(&argv, &new.root) }))?;
        }
        // A claim of the next task learns its base only on being accepted.
        let preparation = match &assignment.base {
            base if *base == self.base => &self.preparation,
            base => &Preparation::for_claim(run, &assignment.project, base.as_deref())?,
        };
        let (listing, directory) = (CopyList::begin(new), assignment.directory.path());
        preparation.copy_into(run, new, directory)?;
        let copied = listing.update()?;
        if preparation.sets_up() {
            preparation.set_up(run, directory)?;
            listing.update()?;
        }
        if preparation.is_unknown_in(directory) {
            run.say("the worktree has no coyard.toml, so no actions or services: commit it, or list it in `copy` under [tasks]");
        }
        hooks::point("claim.after_setup");
        let (id, by) = (assignment.id, run.operation().id);
        let prepared = run.host().store.write(move |tx| {
            held_by(tx, by)?;
            tx.change_assignment(id, by, |it| {
                it.base_commit.get_or_insert_with(|| commit.clone());
                (it.copied, it.worktree_removed) = (copied.clone(), false);
            })
        })?;
        fs::write(new.git_dir.join(PREPARED), "").cannot("mark the worktree")?;
        Ok(prepared)
    }
}
