//! Reading a task's work file by file.

use serde::{Deserialize, Serialize};

use super::AssignmentId;
use crate::contract::git::FileChange;
use crate::contract::{OsText, Query};

/// Lists every file that a task's work changes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ShowChanges {
    /// A task's ID, a unique ending of one, `last`, or a whole assignment ID.
    pub id: String,
    /// Where to look for `last`.
    pub project: Option<OsText>,
}

impl Query for ShowChanges {
    const PATH: &str = "/tasks/{id}/changes";
    type Data = Changes;
}

/// What a diff compares.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Compared {
    pub assignment_id: AssignmentId,
    pub from_commit: String,
    /// There is none for work in progress, whose uncommitted changes are shown too.
    pub to_commit: Option<String>,
    /// The keys under `[tasks]` whose meaning the work changes, such as `verify`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_checks: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Changes {
    #[serde(flatten)]
    pub compared: Compared,
    /// In lines, over all files.
    pub added: u64,
    pub removed: u64,
    pub files: Vec<FileChange>,
}

/// Reads the patch for one file of a task's work.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ShowPatch {
    /// A task's ID, a unique ending of one, `last`, or a whole assignment ID.
    pub id: String,
    /// Where to look for `last`.
    pub project: Option<OsText>,
    /// From the repository's root.
    pub path: OsText,
    /// Where it was before it was renamed.
    pub old_path: Option<OsText>,
}

impl Query for ShowPatch {
    const PATH: &str = "/tasks/{id}/patch";
    type Data = FilePatch;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FilePatch {
    #[serde(flatten)]
    pub compared: Compared,
    pub text: String,
    /// The patch was over 4 MiB, so this is only its beginning.
    pub truncated: bool,
}
