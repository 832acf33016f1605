//! Turning a worktree's contents into a commit that can outlive the worktree.

use super::command::records;
use super::submodules::{GITLINK_MODE, Submodules};
use super::{Checkout, Copies, Error, Result, Runner, abbreviate, branch_ref, name_files, status};
use crate::hooks;

impl Checkout {
    /// The commit that holds all the work here. With a `message`, changes are committed first; without, they are
    /// refused. `base` is the branch that the work is for, and `start` the commit that it began from.
    pub fn commit_work(
        &self,
        run: &mut dyn Runner,
        copies: &Copies,
        message: Option<&str>,
        base: &str,
        start: Option<&str>,
    ) -> Result<String> {
        if let Some(command) = self.unfinished_command() {
            let root = self.root.display();
            return refuse(format!("a {command} is under way in {root}; finish or abort it first"));
        }
        let mut submodules = Submodules::of(run, self, copies)?;
        if !submodules.with_unseen_files.is_empty() {
            return refuse(format!(
                "git cannot see the files in {}, a submodule that is not checked out; move them away, and run `git submodule update --init`",
                name_files(&submodules.with_unseen_files)
            ));
        }
        if self.commit_changes(run, copies, message, !submodules.is_empty())? {
            submodules = Submodules::of(run, self, copies)?;
        }
        let hidden = status::hidden_edits(run, self)?;
        if !hidden.is_empty() {
            let files = name_files(&hidden);
            run.say(&format!("the edits to {files} are left out, since git is told to overlook them"));
        }
        if !copies.is_empty() || !submodules.is_empty() {
            check_commits(run, self, (base, start), copies, &submodules)?;
        }
        self.commit(run, "HEAD")
    }

    /// Leaves the worktree clean, or fails. False if it already was.
    fn commit_changes(
        &self,
        run: &mut dyn Runner,
        copies: &Copies,
        message: Option<&str>,
        has_submodules: bool,
    ) -> Result<bool> {
        let changes = status::changes(run, self, copies)?;
        if !changes.unmerged.is_empty() {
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
        if changes.uncommitted.is_empty() {
            return Ok(false);
        }
        let Some(message) = message else {
            let files = name_files(&changes.uncommitted);
            return refuse(format!(
                "the worktree has uncommitted changes in {files}; commit them, or pass --commit"
            ));
        };
        // `git add --all` would match every file against a pathspec for each copy.
        self.git(["add", "--update"]).run(run)?;
        if !changes.untracked.is_empty() {
            self.git(["update-index", "--add", "--replace"]).paths(&changes.untracked).run(run)?;
        }
        let message = format!("--message={message}");
        if !has_submodules
            || !self.git(["diff", "--cached", "--quiet", "--ignore-submodules=none"]).succeeds(run)?
        {
            self.git(["commit", "--quiet", "--cleanup=whitespace", &message]).shown().run(run)?;
        }
        hooks::point("submit.after_commit");
        // A hook may have rewritten files, and a submodule's own changes cannot be committed from outside it.
        let left = status::changes(run, self, copies)?.uncommitted;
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
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::local_changes(message))
}

/// Refuses work of which any commit adds a copy, or names a submodule's commit that would go with the worktree.
fn check_commits(
    run: &mut dyn Runner,
    checkout: &Checkout,
    (base, start): (&str, Option<&str>),
    copies: &Copies,
    submodules: &Submodules,
) -> Result<()> {
    let log = checkout
        .git(["log", "--format=", "--raw", "-c", "-z", "--no-abbrev", "--no-renames", "--no-show-signature"])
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
