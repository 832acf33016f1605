//! The repositories inside a worktree. They are deleted with it, and `git status` shows only part of their work.

use std::collections::HashSet;
use std::path::Path;

use super::command::records;
use super::{Checkout, Copies, Result, Runner};
use crate::contract::OsText;
use crate::platform::files;

pub const GITLINK_MODE: &str = "160000";

#[derive(Default)]
pub struct Submodules {
    repositories: Vec<Checkout>,
    /// Those that are not checked out and yet hold files, which git does not see.
    pub with_unseen_files: Vec<OsText>,
}

impl Submodules {
    pub fn of(run: &mut dyn Runner, worktree: &Checkout, copies: &Copies) -> Result<Self> {
        let (mut found, mut unread) = (Self::default(), vec![worktree.clone()]);
        while let Some(outer) = unread.pop() {
            let index = outer.git(["ls-files", "--stage", "-z"]).output(run)?;
            for link in records(&index).filter(|entry| entry.bytes().starts_with(GITLINK_MODE.as_bytes())) {
                let name = link.bytes().splitn(2, |&byte| byte == b'\t').nth(1).unwrap_or_default();
                let directory = outer.root.join(OsText::from_bytes(name).path());
                let path = directory.strip_prefix(&worktree.root).unwrap_or(&directory);
                match Checkout::at(&directory) {
                    _ if directory.is_symlink() => {}
                    Some(inner) => {
                        found.repositories.push(inner.clone());
                        unread.push(inner);
                    }
                    None if holds_files(&worktree.root, path, copies) => {
                        found.with_unseen_files.push(path.into())
                    }
                    None => {}
                }
            }
        }
        found.add_deinitialized(&worktree.git_dir.join("modules"));
        Ok(found)
    }

    /// `git submodule deinit` and `git rm` leave a submodule's commits in the worktree's git directory.
    fn add_deinitialized(&mut self, directory: &Path) {
        for path in files::entries(directory).map(|entry| entry.path()) {
            let Some(stored) = Checkout::at(&path) else {
                self.add_deinitialized(&path);
                continue;
            };
            if self.repositories.iter().all(|it| it.git_dir != stored.git_dir) {
                self.repositories.push(stored);
            }
            self.add_deinitialized(&path.join("modules"));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.repositories.is_empty()
    }

    /// Whether `commit` is in one of them, and as far as that one knows, nowhere else.
    pub fn has_unpushed(&self, run: &mut dyn Runner, commit: &str) -> Result<bool> {
        for repository in &self.repositories {
            let unpushed = repository.git(["rev-list", "-1", commit, "--not", "--remotes", "--"]);
            if unpushed.attempt(run)?.is_ok_and(|found| !found.is_empty())
                && !is_under_a_pushed_tag(run, repository, commit)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn may_have_unpushed_commits(&self, run: &mut dyn Runner) -> Result<bool> {
        for repository in &self.repositories {
            let unpushed =
                repository.git(["rev-list", "-1", "HEAD", "--branches", "--not", "--remotes", "--"]);
            if !unpushed.attempt(run)?.is_ok_and(|found| found.is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Git keeps no record of which tags came from the remote, so that has to be asked.
fn is_under_a_pushed_tag(run: &mut dyn Runner, repository: &Checkout, commit: &str) -> Result<bool> {
    let holders = ["for-each-ref", "--format=%(objectname)%09%(refname)", "--contains", commit, "refs/tags"];
    let holders = repository.git(holders).text(run)?;
    if holders.is_empty() {
        return Ok(false);
    }
    let pushed = repository.git(["ls-remote", "--quiet", "--tags"]).text(run)?;
    let holders: HashSet<&str> = holders.lines().collect();
    Ok(pushed.lines().any(|tag| holders.contains(tag)))
}

fn holds_files(root: &Path, directory: &Path, copies: &Copies) -> bool {
    files::entries(&root.join(directory)).any(|entry| {
        let (path, is_directory) =
            (directory.join(entry.file_name()), entry.file_type().is_ok_and(|it| it.is_dir()));
        if is_directory { holds_files(root, &path, copies) } else { !copies.include(&path) }
    })
}
