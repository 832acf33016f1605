//! Turning a worktree's contents into a commit that can outlive the worktree.

use super::command::records;
use super::durability::SYNC_OBJECTS;
use super::merge::Unresolved;
use super::submodules::{GITLINK_MODE, Submodules};
use super::{Checkout, Copies, Error, Result, Runner, abbreviate, branch_ref, name_files, status};
use crate::hooks;

/// A worktree in which someone works on a change to a branch.
pub struct Work<'a> {
    pub worktree: Checkout,
    /// The user's checkout, whose hooks apply if the worktree lacks them.
    pub main: Checkout,
    pub copies: Copies,
    /// The branch that the work is for.
    pub base: &'a str,
    /// The commit that it began from.
    pub start: Option<&'a str>,
}

impl Work<'_> {
    /// The commit that holds all the work. With a `message`, changes are committed first; without, they are refused.
    pub fn commit(&self, run: &mut dyn Runner, message: Option<&str>) -> Result<String> {
        let Self { worktree, copies, .. } = self;
        if let Some(command) = worktree.unfinished_command(run)?.filter(|_| !worktree.is_merging_branch()) {
            let root = worktree.root.display();
            return refuse(format!("a {command} is under way in {root}; finish or abort it first"));
        }
        let Unresolved { marked, set_aside } = worktree.unresolved(run)?;
        if !marked.is_empty() {
            return refuse(format!(
                "conflict markers remain in {}; edit them out first",
                name_files(&marked)
            ));
        }
        if !set_aside.is_empty() {
            return refuse(format!(
                "the merge set {} aside, since something else has its place; move or delete it first",
                name_files(&set_aside)
            ));
        }
        let mut submodules = Submodules::of(run, worktree, copies)?;
        if !submodules.with_unseen_files.is_empty() {
            return refuse(format!(
                "git cannot see the files in {}, a submodule that is not checked out; move them away, and run `git submodule update --init`",
                name_files(&submodules.with_unseen_files)
            ));
        }
        if self.commit_changes(run, message, !submodules.is_empty())? {
            submodules = Submodules::of(run, worktree, copies)?;
        }
        let hidden = status::hidden_edits(run, worktree)?;
        if !hidden.is_empty() {
            let files = name_files(&hidden);
            run.say(&format!("the edits to {files} are left out, since git is told to overlook them"));
        }
        if !copies.is_empty() || !submodules.is_empty() {
            self.check_commits(run, &submodules)?;
        }
        worktree.forget_merge();
        worktree.commit(run, "HEAD")
    }

    /// Leaves the worktree clean, or fails. False if it already was.
    fn commit_changes(
        &self,
        run: &mut dyn Runner,
        message: Option<&str>,
        has_submodules: bool,
    ) -> Result<bool> {
        let Self { worktree, copies, .. } = self;
        let (changes, is_merging) = (status::changes(run, worktree, copies)?, worktree.is_merging_branch());
        if is_merging && message.is_none() {
            return refuse(format!("the merge of {} is not committed; pass --commit", self.base));
        }
        if !changes.unmerged.is_empty() && !is_merging {
            return refuse(format!(
                "the worktree has unresolved conflicts in {}",
                name_files(&changes.unmerged)
            ));
        }
        if !changes.staged_copies.is_empty() {
            let files = name_files(&changes.staged_copies);
            return refuse(format!(
                "{files}, which `copy` brought in, must not be committed; unstage with `git reset`"
            ));
        }
        let doubtful = Vec::from_iter(changes.untracked.iter().filter(|path| copies.cover(path.path())));
        if !doubtful.is_empty() {
            return refuse(format!(
                "{} appeared in a directory that `copy` brought in, so it may be secret; `git add` it, or delete it",
                name_files(doubtful)
            ));
        }
        if !changes.repositories.is_empty() {
            return refuse(format!(
                "{} is a git repository of its own, whose files cannot be committed here; make it a submodule, ignore it, or delete its .git",
                name_files(&changes.repositories)
            ));
        }
        if changes.uncommitted.is_empty() && !is_merging {
            return Ok(false);
        }
        let Some(message) = message else {
            let files = name_files(&changes.uncommitted);
            return refuse(format!(
                "the worktree has uncommitted changes in {files}; commit them, or pass --commit"
            ));
        };
        // `git add --all` would match every file against a pathspec for each copy.
        worktree.git(["add", "--update"]).settings(SYNC_OBJECTS).run(run)?;
        if !changes.untracked.is_empty() {
            worktree
                .git(["update-index", "--add", "--replace"])
                .paths(&changes.untracked)
                .settings(SYNC_OBJECTS)
                .run(run)?;
        }
        let message = format!("--message={message}");
        if !has_submodules
            || is_merging
            || !worktree.git(["diff", "--cached", "--quiet", "--ignore-submodules=none"]).succeeds(run)?
        {
            let hooks = worktree.setting_for_hooks_of(run, &self.main)?;
            let commit = worktree.git(["commit", "--quiet", "--cleanup=whitespace", &message]);
            commit.settings(SYNC_OBJECTS).settings(hooks.map(|it| it.0)).shown().run(run)?;
        }
        hooks::point("submit.after_commit");
        // A hook may have rewritten files, and a submodule's own changes cannot be committed from outside it.
        let left = status::changes(run, worktree, copies)?.uncommitted;
        if !left.is_empty() {
            let hint =
                if has_submodules { "; a submodule's are committed and pushed from inside it" } else { "" };
            return refuse(format!(
                "after the commit, there are still changes in {}{hint}",
                name_files(&left)
            ));
        }
        Ok(true)
    }

    /// Refuses work of which any commit adds a copy, or names a submodule's commit that would go with the worktree.
    fn check_commits(&self, run: &mut dyn Runner, submodules: &Submodules) -> Result<()> {
        let Self { worktree, copies, base, start, .. } = self;
        let log = worktree
            .git([
                "log",
                "--format=",
                "--raw",
                "-c",
                "-z",
                "--no-abbrev",
                "--no-renames",
                "--no-show-signature",
            ])
            .args(["--ignore-submodules=none", "--ignore-missing", "HEAD", "--not", &branch_ref(base)])
            .args(start)
            .args(["--"]);
        let log = log.output(run)?;
        let mut records = records(&log);
        while let (Some(change), Some(path)) = (records.next(), records.next()) {
            // The modes before and after, then the objects likewise, then what happened.
            let change = change.lossy();
            let fields: Vec<_> = change.split(' ').collect();
            let [.., object, status] = fields[..] else { continue };
            if status.bytes().all(|letter| letter == b'A') && copies.include(path.path()) {
                return refuse(format!(
                    "a commit adds {}, which `copy` brought in; `git reset $(git merge-base HEAD {base})` undoes the commits and keeps the files, for --commit",
                    path.quoted()
                ));
            }
            if fields[fields.len() / 2 - 1] == GITLINK_MODE && submodules.has_unpushed(run, object)? {
                return refuse(format!(
                    "the work names commit {} of the submodule {}, which is only in this worktree; push that commit first",
                    abbreviate(object),
                    path.quoted()
                ));
            }
        }
        Ok(())
    }
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::local_changes(message))
}
