//! Where a repository's parts are, read from its files because every request about tasks asks.

use std::fs;
use std::path::{Path, PathBuf};

use crate::contract::OsText;
use crate::platform::home::canonical;

/// In the git directory of a worktree that coyard made: the main worktree, which git does not always know.
pub const MAIN_NOTE: &str = "coyard-main";

/// One worktree of a repository, main or linked.
#[derive(Debug, Clone)]
pub struct Checkout {
    pub root: PathBuf,
    /// Holds its `HEAD` and index.
    pub git_dir: PathBuf,
}

/// The path on the one line of `file`, after `prefix`. It may be relative to the file.
fn path_in(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = file.is_file().then(|| fs::read(file).ok())??;
    let path = OsText::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii_end());
    Some(canonical(&file.parent()?.join(path.path())))
}

impl Checkout {
    /// The one whose root is exactly `root`. A bare repository counts as its own.
    pub fn at(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let is_git_dir = |path: &PathBuf| path.join("HEAD").is_file();
        let bare = || Some(root.to_owned()).filter(|root| is_git_dir(root) && root.join("objects").is_dir());
        let git_dir =
            Some(path_in(&dot_git, "gitdir: ").unwrap_or(dot_git)).filter(is_git_dir).or_else(bare)?;
        Some(Self { root: root.to_owned(), git_dir })
    }

    pub fn holding(directory: &Path) -> Option<Self> {
        directory.ancestors().find_map(Self::at)
    }

    /// Holds what all the repository's worktrees share.
    pub fn common_dir(&self) -> PathBuf {
        path_in(&self.git_dir.join("commondir"), "").unwrap_or_else(|| self.git_dir.clone())
    }

    pub fn was_made_for_a_task(&self) -> bool {
        self.git_dir.join(MAIN_NOTE).exists()
    }

    fn main_root(&self) -> PathBuf {
        let common = self.common_dir();
        match common.parent() {
            _ if common == self.git_dir => self.root.clone(),
            Some(parent) if common.ends_with(".git") => parent.to_owned(),
            _ => path_in(&self.git_dir.join(MAIN_NOTE), "").unwrap_or(common),
        }
    }

    /// Where `directory`, which is in this checkout, is in the one at `root`.
    pub fn counterpart(&self, directory: &Path, root: &Path) -> PathBuf {
        root.components().chain(directory.components().skip(self.root.components().count())).collect()
    }
}

/// The project that holds the tasks, agents and messages of `project`: its counterpart in the main worktree.
pub fn main_project(project: PathBuf) -> PathBuf {
    Checkout::holding(&project).map(|it| it.counterpart(&project, &it.main_root())).unwrap_or(project)
}
