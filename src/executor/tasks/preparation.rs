//! What `[tasks]` in the project file asks for.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::repository::Checkout;
use super::worktree;
use crate::contract::{Context, OsText, Result};
use crate::executor::{Call, Halt, Run};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Preparation {
    copy: Vec<String>,
}

impl Preparation {
    pub fn for_claim(_call: &mut Call) -> Result<Self> {
        Ok(Self::default())
    }

    pub fn for_integration(_call: &mut Call) -> Result<Self> {
        Ok(Self::default())
    }

    pub fn gates(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn verifies(&self) -> bool {
        false
    }

    pub fn verify(&self, _run: &mut Run, _directory: &Path) -> Result<(), Halt> {
        Ok(())
    }

    /// Readies the project's directory in a new worktree. Returns what it copied, from the worktree's root.
    pub fn furnish(&self, run: &mut Run, new: &Checkout, directory: &Path) -> Result<Vec<OsText>, Halt> {
        fs::create_dir_all(directory).cannot(format_args!("create {}", directory.display()))?;
        let mut made = Vec::new();
        for name in &self.copy {
            let from = run.operation.project.path().join(name);
            worktree::copy_missing(&from, &directory.join(name), &mut made)
                .cannot(format_args!("copy {name}"))?;
        }
        Ok(made.iter().filter_map(|path| path.strip_prefix(&new.root).ok()).map(OsText::from).collect())
    }
}

pub fn stop_services(_run: &mut Run, _directory: &Path) -> Result<(), Halt> {
    Ok(())
}
