//! The worktree in which candidates are made and checked.

use std::path::PathBuf;

use super::{Checkout, Result, Runner, Start};
use crate::contract::OsText;
use crate::hooks;

/// It is made when it is first needed.
pub struct Workspace<'a> {
    pub main: &'a Checkout,
    pub root: PathBuf,
    pub project: &'a OsText,
    /// It has every file, even if the main checkout is sparse.
    pub ignores_sparsity: bool,
}

impl Workspace<'_> {
    pub fn check_out(&mut self, run: &mut dyn Runner, commit: &str) -> Result<Checkout> {
        if let Some(worktree) = Checkout::at(&self.root) {
            worktree.git(["checkout", "--quiet", "--force", "--detach", commit]).without_hooks().run(run)?;
            return Ok(worktree);
        }
        let start = Start::Detached { commit, ignores_sparsity: self.ignores_sparsity };
        let worktree = self.main.add_worktree(run, &self.root, start, self.project)?;
        hooks::point("integrate.after_worktree");
        Ok(worktree)
    }
}
