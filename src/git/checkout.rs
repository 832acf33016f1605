//! Where a repository's parts are, read from its files since that is quicker than starting git.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::hooks::ConfiguredHook;
use super::{Runner, branch_ref};
use crate::contract::{Context, Error, OsText, Result};
use crate::platform::home::canonical;

/// In the git directory of a worktree that coyard made: the project that it was made for.
pub(super) const PROJECT_NOTE: &str = "coyard-project";

/// One worktree of a repository, main or linked.
#[derive(Debug, Clone)]
pub struct Checkout {
    pub root: PathBuf,
    /// Holds its `HEAD` and index.
    pub git_dir: PathBuf,
    /// Read when they are first needed.
    pub(super) hooks: Arc<OnceLock<Vec<ConfiguredHook>>>,
}

/// The path on the one line of `file`, after `prefix`. It may be relative to the file.
pub(super) fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = file.is_file().then(|| fs::read(file).ok())??;
    let path = OsText::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii_end());
    Some(canonical(&file.parent()?.join(path.path())))
}

fn linked_root(git_dir: &Path) -> Option<PathBuf> {
    Some(path_in(&git_dir.join("gitdir"), "").filter(|it| it.exists())?.parent()?.to_owned())
}

fn current_branch(git_dir: &Path) -> Option<String> {
    let head = fs::read_to_string(git_dir.join("HEAD")).ok()?;
    // With a reftable, the file holds only this placeholder.
    head.trim_end().strip_prefix("ref: refs/heads/").filter(|&name| name != ".invalid").map(str::to_owned)
}

impl Checkout {
    /// The one whose root is exactly `root`. A bare repository counts as its own.
    pub fn at(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let is_git_dir = |path: &PathBuf| path.join("HEAD").is_file();
        let bare = || Some(root.to_owned()).filter(|root| is_git_dir(root) && root.join("objects").is_dir());
        let git_dir =
            Some(path_in(&dot_git, "gitdir: ").unwrap_or(dot_git)).filter(is_git_dir).or_else(bare)?;
        Some(Self { root: root.to_owned(), git_dir, hooks: Arc::default() })
    }

    pub fn holding(directory: &Path) -> Option<Self> {
        directory.ancestors().find_map(Self::at)
    }

    /// The one that holds `project`, which is known to have had one.
    pub fn of(project: &OsText) -> Result<Self> {
        let gone = || Error::conflict(format!("{project} is no longer in a git repository"));
        Self::holding(project.path()).ok_or_else(gone)
    }

    /// The git directories of all the repository's worktrees.
    pub(super) fn git_dirs(&self) -> impl Iterator<Item = PathBuf> {
        let common = self.common_dir();
        crate::platform::files::entries(&common.join("worktrees")).map(|entry| entry.path()).chain([common])
    }

    /// Copies the index with its time, by which git tells which of its entries to distrust.
    pub(super) fn copy_index(&self, to: &Path) -> Result<()> {
        let index = self.git_dir.join("index");
        let Ok(modified) = fs::metadata(&index).and_then(|found| found.modified()) else { return Ok(()) };
        let copy = fs::copy(&index, to).and_then(|_| fs::File::open(to)?.set_modified(modified));
        copy.cannot(format_args!("copy {}", index.display()))
    }

    /// The git command that has stopped here to wait for the user, if any.
    pub(super) fn unfinished_command(&self, run: &mut dyn Runner) -> super::Result<Option<&'static str>> {
        let signs = [
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase or am"),
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
        ];
        for (sign, command) in signs {
            // Unlike the others, these two are references.
            let may_be_in_table = matches!(sign, "CHERRY_PICK_HEAD" | "REVERT_HEAD") && self.has_reftable();
            if self.git_dir.join(sign).exists()
                || may_be_in_table && self.git(["show-ref", "--exists", sign]).shielded().succeeds(run)?
            {
                return Ok(Some(command));
            }
        }
        Ok(None)
    }

    /// Whether its references are in a table, which only git can read.
    fn has_reftable(&self) -> bool {
        self.common_dir().join("reftable").is_dir()
    }

    pub fn shares_repository(&self, other: &Self) -> bool {
        canonical(&self.common_dir()) == canonical(&other.common_dir())
    }

    pub fn is_on(&self, run: &mut dyn Runner, branch: &str) -> super::Result<bool> {
        match self.has_reftable() {
            true => Ok(self.current_branch(run)?.lossy() == branch),
            false => Ok(current_branch(&self.git_dir).is_some_and(|it| it == branch)),
        }
    }

    /// Holds what all the repository's worktrees share.
    pub fn common_dir(&self) -> PathBuf {
        path_in(&self.git_dir.join("commondir"), "").unwrap_or_else(|| self.git_dir.clone())
    }

    pub fn is_made_by_coyard(&self) -> bool {
        self.git_dir.join(PROJECT_NOTE).exists()
    }

    /// For files that belong to this worktree but not among its own. They are deleted with it.
    pub fn scratch_directory(&self) -> PathBuf {
        self.git_dir.join("coyard-scratch")
    }

    /// The roots of the repository's other worktrees.
    pub fn other_roots(&self) -> Vec<PathBuf> {
        // Only the note leads to a main worktree whose git directory is elsewhere.
        let main = self.made_for().and_then(|it| Self::holding(&it)).filter(|it| !it.is_bare());
        let roots = self.git_dirs().filter_map(|it| linked_root(&it)).chain(main.map(|it| it.root));
        roots.filter(|root| *root != self.root).collect()
    }

    /// The project that coyard made this worktree for, or made the worktree for that has this submodule.
    pub fn made_for(&self) -> Option<PathBuf> {
        let mut git_dirs = self.git_dir.ancestors().take_while(|it| !it.ends_with(".git"));
        git_dirs.find_map(|it| path_in(&it.join(PROJECT_NOTE), ""))
    }

    pub fn main_root(&self) -> PathBuf {
        let common = self.common_dir();
        let leads_here = |parent: &Path| Self::at(parent).is_some_and(|it| it.git_dir == common);
        match common.parent() {
            _ if common == self.git_dir && self.root != common => self.root.clone(),
            Some(parent) if common.ends_with(".git") || leads_here(parent) => parent.to_owned(),
            _ => common,
        }
    }

    pub fn is_bare(&self) -> bool {
        self.root == self.git_dir || !self.git_dir.join("index").exists()
    }

    /// The root of the user's own linked worktree that is on `branch`, or else on the default branch.
    pub fn linked_root_on(&self, branch: Option<&str>) -> Option<PathBuf> {
        branch.and_then(|it| self.root_on(it)).or_else(|| self.root_on(&current_branch(&self.git_dir)?))
    }

    fn root_on(&self, branch: &str) -> Option<PathBuf> {
        let mut own = self.git_dirs().filter(|it| !it.join(PROJECT_NOTE).exists());
        let git_dir = own.find(|it| current_branch(it).is_some_and(|it| it == branch))?;
        linked_root(&git_dir)
    }

    /// It starts git only if the references are in a table.
    pub fn has_branch(&self, run: &mut dyn Runner, branch: &str) -> super::Result<bool> {
        let (common, name) = (self.common_dir(), branch_ref(branch));
        if self.has_reftable() {
            return self.is_branch(run, branch);
        }
        let is_packed = |refs: Vec<u8>| {
            let ending = format!(" {name}");
            refs.split(|&byte| byte == b'\n').any(|line| line.ends_with(ending.as_bytes()))
        };
        Ok(common.join(&name).is_file() || fs::read(common.join("packed-refs")).is_ok_and(is_packed))
    }

    /// Where `directory`, which is in this checkout, is in the one at `root`.
    pub fn counterpart(&self, directory: &Path, root: &Path) -> PathBuf {
        root.components().chain(directory.components().skip(self.root.components().count())).collect()
    }
}
