//! Plain data about repositories.

use serde::{Deserialize, Serialize};

use super::{OsText, words};

words! {
    #[derive(Default)]
    Strategy {
        /// Replay the submitted commits on the target.
        #[default]
        Rebase = "rebase",
        /// Join the two with a merge commit.
        Merge = "merge",
        /// Make one commit of the submitted ones.
        Squash = "squash",
    }
}

words! {
    FileStatus {
        Added = "added",
        Deleted = "deleted",
        /// Its contents or its mode.
        Modified = "modified",
        Renamed = "renamed",
        /// From one of a file, a link and a submodule to another.
        TypeChanged = "type_changed",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FileChange {
    /// From the repository's root.
    pub path: OsText,
    /// Where it was before it was renamed.
    pub old_path: Option<OsText>,
    pub status: FileStatus,
    /// As git writes it: 100644, 100755 if executable, 120000 for a link, or 160000 for a submodule.
    pub old_mode: Option<String>,
    pub new_mode: Option<String>,
    /// In lines. A binary file has neither count.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}
