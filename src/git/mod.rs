//! Repositories, worktrees, candidates and diffs, by way of the `git` program.
//!
//! Nothing here knows of operations or tasks. Whatever starts git takes a [`Runner`].

mod branch;
mod branch_move;
mod candidate;
mod checkout;
mod checkout_update;
mod command;
mod commit;
mod copies;
mod diff;
mod durability;
mod hooks;
mod lock;
mod merge;
mod relink;
mod runner;
mod status;
mod submodules;
mod upstream;
mod workspace;
mod worktree;

pub use self::branch::Branch;
pub use self::branch_move::{BranchMove, MoveError};
pub use self::candidate::{Joined, Submission};
pub use self::checkout::Checkout;
pub use self::command::clear_repository_variables;
pub use self::commit::Work;
pub use self::copies::{Copies, CopyList};
pub use self::diff::{Comparison, Patch};
pub use self::lock::PathLock;
pub use self::runner::{Direct, Invocation, Output, Runner};
pub use self::upstream::Upstream;
pub use self::workspace::{CACHE_TAG, Caches, Workspace};
pub use self::worktree::{Start, delete_tree};
use crate::contract::text::clip;
use crate::contract::{self, Failure, FailureCode, OsText};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    Failed(Failure),
    /// The runner was told to stop.
    Cancelled,
    Other(contract::Error),
}

impl Error {
    fn failed(code: FailureCode, message: impl Into<String>) -> Self {
        Self::Failed(Failure { code, message: message.into() })
    }

    fn git(message: impl Into<String>) -> Self {
        Self::failed(FailureCode::GitFailed, message)
    }

    fn local_changes(message: impl Into<String>) -> Self {
        Self::failed(FailureCode::LocalChanges, message)
    }

    fn target_moved(branch: &str, how: &str) -> Self {
        let message = format!("{branch} {how} since this was planned; a new `coyard integrate` plans again");
        Self::failed(FailureCode::TargetMoved, message)
    }

    fn map_message(mut self, change: impl FnOnce(&str) -> String) -> Self {
        match &mut self {
            Self::Failed(failure) => failure.message = change(&failure.message),
            Self::Other(error) => error.message = change(&error.message),
            Self::Cancelled => {}
        }
        self
    }
}

impl From<contract::Error> for Error {
    fn from(error: contract::Error) -> Self {
        Self::Other(error)
    }
}

impl From<Error> for contract::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed(failure) => Self::conflict(failure.message),
            Error::Cancelled => Self::conflict("git was cancelled"),
            Error::Other(error) => error,
        }
    }
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// The start of a commit's hash, for messages.
pub fn abbreviate(commit: &str) -> String {
    format!("{commit:.10}")
}

/// `a, b and 7 more`
pub fn name_files<'a>(paths: impl IntoIterator<Item = &'a OsText>) -> String {
    const MOST_NAMED: usize = 20;
    let mut paths = paths.into_iter();
    let named: Vec<_> = paths.by_ref().take(MOST_NAMED).map(|path| clip(&path.quoted(), 150)).collect();
    match paths.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
