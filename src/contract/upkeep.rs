//! Requests that remove what coyard has stored.

use serde::{Deserialize, Serialize};

use super::request::request;
use super::{OperationId, OsText, Span, words};

request! {
    /// Removes an ended operation's command line and output from every file in the data directory.
    Erase, "operation.erase" -> Erased { operation_id: String; }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Erased {
    /// The operation, its other attempts, and for a batch all that it queued.
    pub erased: Vec<OperationId>,
}

request! {
    /// Lists the disk space that could be freed, in every project.
    Clean, "data.clean" -> Cleaned {
        ;
        /// Free it.
        yes: bool,
        /// Output is old after this long. By default, 30 days.
        older_than: Option<Span>,
    }
}

words! {
    CleanKind {
        /// Of a task that is closed, cancelled or given up.
        Worktree = "worktree",
        /// The worktree in which submissions are verified.
        VerifyCache = "verify_cache",
        /// Of a project whose directory is gone.
        ServiceFiles = "service_files",
        Output = "output",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CleanItem {
    pub kind: CleanKind,
    pub path: OsText,
    /// What it belongs to.
    pub description: String,
    pub bytes: u64,
    /// Why it is not freed.
    pub kept_because: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cleaned {
    pub items: Vec<CleanItem>,
    /// Of the items that are not kept.
    pub bytes: u64,
    /// They have been freed, and not only listed.
    pub freed: bool,
}
