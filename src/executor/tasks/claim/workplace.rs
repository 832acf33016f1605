//! Giving a claim its worktree, with its copies and its `setup`.

use std::fs;
use std::path::Path;

use super::{Claim, held_by};
use crate::contract::task::{Assignment, AssignmentState};
use crate::contract::{Context, OsText};
use crate::executor::run::Command;
use crate::executor::tasks::copies::Listing;
use crate::executor::tasks::git::{self, branch_ref};
use crate::executor::tasks::repository::Checkout;
use crate::executor::tasks::worktree::{self, Turn};
use crate::executor::tasks::{diff, tidy};
use crate::executor::{Halt, Run};
use crate::hooks;
use crate::platform::files;

/// In a worktree's git directory, once it is ready to be worked in.
const PREPARED: &str = "coyard-prepared";

impl Claim {
    /// Makes the worktree, unless a resumed assignment still has it. A failure leaves none behind.
    pub fn prepare(&self, run: &mut Run) -> Result<Assignment, Halt> {
        git::forget_callers_repository(run.env_mut());
        let assignment = run.host().store.read(|db| held_by(db, run.operation().id))?;
        let (Some(root), Some(branch)) = (&assignment.worktree, &assignment.branch) else {
            return Ok(assignment);
        };
        let (root, is_new) = (root.path(), assignment.state == AssignmentState::Preparing);
        let found = Checkout::at(root).filter(|_| !is_new);
        if !is_new && root.exists() && found.as_ref().is_none_or(|it| it.git_dir.join(PREPARED).exists()) {
            return Ok(assignment);
        }
        let (main, _turn) = (Checkout::of(&assignment.project)?, Turn::at(root));
        // Checking out writes the index last. From then on, someone may have worked there.
        if let Some(interrupted) = found.filter(|it| it.git_dir.join("index").exists()) {
            let (commit, hook) = locate_start(run, &interrupted, "HEAD")?;
            return self.furnish(run, &assignment, &interrupted, commit, hook);
        }
        let clear = |run: &mut Run| match is_new {
            true => tidy::delete(run, &main, &assignment),
            false => worktree::discard(run, &main, root),
        };
        if !is_new || run.operation().retry_of.is_some() {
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
        let has_branch = assignment.state != AssignmentState::Preparing
            && main.git(["show-ref", "--verify", &branch_ref(branch)]).succeeds(run)?;
        let base = branch_ref(assignment.base.as_deref().unwrap_or_default());
        let own = has_branch.then(|| branch_ref(branch));
        let (commit, hook) =
            locate_start(run, main, own.as_deref().or(assignment.submitted_commit()).unwrap_or(&base))?;
        hooks::point("claim.before_worktree");
        let start = if has_branch { vec![branch] } else { vec!["-b", branch, &commit] };
        let new = worktree::add(run, main, root, &start, false)?;
        self.furnish(run, assignment, &new, commit, hook)
    }

    fn furnish(
        &self,
        run: &mut Run,
        assignment: &Assignment,
        new: &Checkout,
        commit: String,
        hook: OsText,
    ) -> Result<Assignment, Halt> {
        diff::note_settings(new, run.env())?;
        hooks::point("claim.after_worktree");
        if hook.path().is_file() && files::is_executable(hook.path()) {
            let argv = [hook, "0".repeat(commit.len()).into(), (&commit).into(), "1".into()];
            run.step("post-checkout hook", |run| run.command(Command::new(&argv, &new.root)))?;
        }
        let (listing, directory) = (Listing::begin(new), assignment.directory.path());
        self.preparation.copy_into(run, new, directory)?;
        let copied = listing.update()?;
        if self.preparation.sets_up() {
            self.preparation.set_up(run, directory)?;
            listing.update()?;
        }
        if self.preparation.is_unknown_in(directory) {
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

/// The commit that `revision` names, and where the hook is that `git worktree add` would run.
fn locate_start(run: &mut Run, main: &Checkout, revision: &str) -> Result<(String, OsText), Halt> {
    let commit = format!("{revision}^{{commit}}");
    let found =
        main.git(["rev-parse", "--git-path", "hooks/post-checkout", "--verify", &commit]).attempt(run)?;
    let found = found.map_err(|complaint| match revision.strip_prefix("refs/heads/") {
        Some(branch) => {
            git::failed(format!("work cannot start from {branch}, which has no commits ({complaint})"))
        }
        None => git::failed(complaint),
    })?;
    let mut lines = found.trim_ascii_end().rsplitn(2, |&byte| byte == b'\n').map(OsText::from_bytes);
    let (commit, hook) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
    Ok((commit.to_string(), main.root.join(hook.path()).into()))
}
