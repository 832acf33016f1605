//! Making and removing the worktrees that coyard owns.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::checkout::PROJECT_NOTE;
use super::{Checkout, Error, PathLock, Result, Runner};
use crate::contract::{Context, OsText};
use crate::platform::files;

/// Beside the worktrees, so that it is on their file system.
const TRASH: &str = ".coyard-trash";

/// What a new worktree has checked out.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Branch(&'a str),
    NewBranch { name: &'a str, commit: &'a str },
    Detached(&'a str),
}

impl Checkout {
    /// For a git command that lists the worktrees, since it fails if it meets one that is half registered.
    pub(super) fn lock_worktrees(&self) -> PathLock {
        PathLock::acquire(&self.common_dir())
    }

    /// Makes a worktree for `project`, with no hooks. It is as sparse as this checkout.
    pub fn add_worktree(
        &self,
        run: &mut dyn Runner,
        root: &Path,
        start: Start,
        project: &OsText,
    ) -> Result<Self> {
        let new = self.register_worktree(run, root, start, project)?;
        new.git(["reset", "--quiet", "--hard"]).without_hooks().run(run)?;
        Ok(new)
    }

    /// Makes one without its files. Checking them out takes long, and needs no lock.
    pub(super) fn register_worktree(
        &self,
        run: &mut dyn Runner,
        root: &Path,
        start: Start,
        project: &OsText,
    ) -> Result<Self> {
        let parent = root.parent().unwrap_or(root);
        files::create_private_dir(parent).cannot(format_args!("create {}", parent.display()))?;
        let words = match start {
            Start::Branch(name) => vec![name],
            Start::NewBranch { name, commit } => vec!["-b", name, commit],
            // Forced, in case a crash left it registered.
            Start::Detached(commit) => vec!["--force", "--force", "--detach", commit],
        };
        let lock = self.lock_worktrees();
        let register = self.git(["worktree", "add", "--quiet", "--no-checkout"]).args([root]).args(words);
        register.without_hooks().shielded().run(run)?;
        drop(lock);
        let new = Self::at(root)
            .ok_or_else(|| Error::git(format!("git made no worktree in {}", root.display())))?;
        fs::write(new.git_dir.join(PROJECT_NOTE), project.bytes()).cannot("mark the worktree")?;
        Ok(new)
    }

    /// Deletes a worktree, whatever it holds and however much of it exists.
    pub fn remove_worktree(&self, run: &mut dyn Runner, root: &Path) -> Result<()> {
        let trash = root.with_file_name(TRASH);
        let moved = trash.join(ulid::Ulid::generate().to_string());
        // Moved first, so that a crash cannot leave half of it looking like uncommitted work.
        if root.exists() {
            let _lock = PathLock::acquire(&trash);
            let renamed = files::create_private_dir(&trash).and_then(|()| fs::rename(root, &moved));
            renamed.cannot(format_args!("remove {}", root.display()))?;
        }
        let lock = self.lock_worktrees();
        // It fails if the worktree was never registered.
        self.git(["worktree", "remove", "--force", "--force"]).args([root]).shielded().succeeds(run)?;
        drop(lock);
        // This also deletes what an earlier attempt left.
        for path in files::entries(&trash).map(|entry| entry.path()) {
            if let Some(cause) = delete_tree(&path).err().filter(|_| path == moved && path.exists()) {
                run.say(&format!("cannot delete {}: {cause}", path.display()));
            }
        }
        let _lock = PathLock::acquire(&trash);
        fs::remove_dir(&trash).ok();
        Ok(())
    }
}

pub fn delete_tree(path: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(path).or_else(|_| {
        make_writable(path);
        fs::remove_dir_all(path)
    })
}

/// Some build tools make their directories read-only.
fn make_writable(directory: &Path) {
    fs::set_permissions(directory, fs::Permissions::from_mode(0o700)).ok();
    files::entries(directory)
        .filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()))
        .for_each(|entry| make_writable(&entry.path()));
}
