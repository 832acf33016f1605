//! What differs between a commit and another, or a worktree's files.

use std::fs;
use std::path::PathBuf;

use super::command::{Git, pathspec};
use super::{Checkout, Result, Runner, branch_ref};
use crate::contract::OsText;

pub struct Comparison {
    checkout: Checkout,
    pub from: String,
    /// There is none if it leads to the worktree's files.
    pub to: Option<String>,
    /// A copy of the index that lists the worktree's new files too.
    index: Option<PathBuf>,
}

pub struct Patch {
    pub text: String,
    pub is_truncated: bool,
}

impl Checkout {
    /// The commit after which the work at `tip` is its own. What `base` has dropped since `start` is not its own.
    pub fn fork_point(
        &self,
        run: &mut dyn Runner,
        tip: &str,
        base: &str,
        start: Option<&str>,
    ) -> Result<String> {
        let found = self.git(["merge-base", tip, &branch_ref(base)]).args(start).text(run);
        found.or_else(|error| start.map(str::to_owned).ok_or(error))
    }
}

impl Comparison {
    pub fn of_commits(checkout: Checkout, from: String, to: String) -> Self {
        Self { checkout, from, to: Some(to), index: None }
    }

    /// It leaves out untracked files at or below `ignored`. `index` is a free path for a temporary file.
    pub fn with_files(
        run: &mut dyn Runner,
        checkout: Checkout,
        from: String,
        ignored: &[OsText],
        index: PathBuf,
    ) -> Result<Self> {
        let comparison = Self { checkout, from, to: None, index: Some(index.clone()) };
        comparison.checkout.copy_index(&index)?;
        let add = comparison.checkout.git(["add", "--all", "--intent-to-add", "--", "."]);
        let add = add.args(ignored.iter().map(|path| pathspec("exclude,", path.path())));
        // It fails on an excluded file that git ignores, and on a nested repository, having added the rest.
        add.with_index(&index).without_hooks().succeeds(run)?;
        Ok(comparison)
    }

    /// Its options override the user's settings for colour, prefixes and external tools.
    fn diff(&self, options: &[&str]) -> Git<'_> {
        let diff =
            self.checkout.git(["diff", "--no-color", "--no-ext-diff", "--no-textconv", "--find-renames"]);
        let diff = diff.args(options).args([&self.from]).args(&self.to).args(["--"]);
        self.index.iter().fold(diff.settings(["core.quotePath=false"]), |diff, index| diff.with_index(index))
    }

    /// At most `limit` bytes of the patch.
    pub fn patch(&self, run: &mut dyn Runner, limit: usize) -> Result<Patch> {
        let mut bytes = self.diff(&["--src-prefix=a/", "--dst-prefix=b/"]).limit(limit + 1).output(run)?;
        let is_truncated = bytes.len() > limit;
        bytes.truncate(limit);
        Ok(Patch { text: String::from_utf8_lossy(&bytes).into_owned(), is_truncated })
    }
}

impl Drop for Comparison {
    fn drop(&mut self) {
        self.index.iter().for_each(|index| drop(fs::remove_file(index)));
    }
}
