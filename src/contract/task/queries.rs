//! Reading tasks: lists, and long texts in pages.

use serde::{Deserialize, Serialize};

use super::{AssignmentId, Compared, Task, TaskId, TaskState};
use crate::contract::page::fingerprint;
use crate::contract::{Error, OsText, Page, Query, Result, Span};

/// Lists tasks, newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListTasks {
    /// Without it, every project.
    pub project: Option<OsText>,
    /// Any of these states.
    pub state: Vec<TaskState>,
    /// Only those that can be claimed.
    pub ready: bool,
    /// Only those that need a person.
    pub attention: bool,
    pub after: Option<String>,
    pub limit: Option<usize>,
    /// Seconds to wait for the list to have an item.
    pub wait: Option<Span>,
}

impl Query for ListTasks {
    const PATH: &str = "/tasks";
    type Data = Page<Task>;
}

/// A query for one page of a text.
pub trait TextQuery: Query {
    fn new(
        id: String,
        project: OsText,
        offset: Option<usize>,
        limit: Option<usize>,
        revision: Option<String>,
    ) -> Self;

    /// The part that it asks for of `text`, whose revision this is.
    fn page_of(&self, text: &str, revision: String) -> Result<TextPage>;
}

macro_rules! text_query {
    ($(#[$doc:meta])* $name:ident, $path:literal -> $data:ty) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            /// An ID, a unique ending of one, a task's name, or `last`.
            pub id: String,
            /// Where to look for a name or `last`.
            pub project: Option<OsText>,
            /// The `next_offset` of the page before.
            pub offset: Option<usize>,
            /// In bytes.
            pub limit: Option<usize>,
            /// The `revision` of the page before.
            pub revision: Option<String>,
        }

        impl TextQuery for $name {
            fn new(id: String, project: OsText, offset: Option<usize>, limit: Option<usize>, revision: Option<String>) -> Self {
                Self { id, project: Some(project), offset, limit, revision }
            }

            fn page_of(&self, text: &str, revision: String) -> Result<TextPage> {
                TextPage::cut(text, revision, self.offset.unwrap_or(0), self.limit, self.revision.as_deref())
            }
        }

        impl Query for $name {
            const PATH: &str = $path;
            type Data = $data;
        }
    };
}

text_query! {
    /// Reads a task, as the text of a JSON document.
    ShowTask, "/tasks/{id}" -> TextPage
}

text_query! {
    /// Reads an assignment, as the text of a JSON document.
    ShowAssignment, "/assignments/{id}" -> TextPage
}

text_query! {
    /// Reads a task's work as a patch. The ID may also be a whole assignment ID.
    ShowDiff, "/tasks/{id}/diff" -> Diff
}

/// Finds where a task is worked on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ShowPath {
    /// An ID, a unique ending of one, a task's name, or `last`.
    pub id: String,
    /// Where to look for a name or `last`.
    pub project: Option<OsText>,
}

impl Query for ShowPath {
    const PATH: &str = "/tasks/{id}/path";
    type Data = TaskPath;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskPath {
    pub task_id: TaskId,
    pub assignment_id: AssignmentId,
    /// Where to work.
    pub path: OsText,
    pub worktree: Option<OsText>,
    pub branch: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Diff {
    #[serde(flatten)]
    pub compared: Compared,
    /// The patch was over the limit, so its pages hold only its beginning.
    pub truncated: bool,
    #[serde(flatten)]
    pub page: TextPage,
}

/// Part of a text. The parts of one revision concatenate to the whole.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TextPage {
    pub text: String,
    pub revision: String,
    pub next_offset: usize,
    pub eof: bool,
}

impl TextPage {
    const DEFAULT_BYTES: usize = 32 << 10;
    pub const MOST_BYTES: usize = 4 << 20;

    pub fn revision_of(whole: &str) -> String {
        format!("{:016x}", fingerprint(whole))
    }

    fn cut(
        whole: &str,
        revision: String,
        offset: usize,
        limit: Option<usize>,
        expected: Option<&str>,
    ) -> Result<Self> {
        let limit = limit.unwrap_or(Self::DEFAULT_BYTES);
        if !(1..=Self::MOST_BYTES).contains(&limit) {
            let message = format!("a page holds 1 to {} bytes, not {limit}", Self::MOST_BYTES);
            return Err(Error::invalid(message).argument("limit"));
        }
        if expected.is_some_and(|expected| expected != revision) {
            let message = "it has changed since that revision; read it again from offset 0";
            return Err(Error::conflict(message).with("revision", revision));
        }
        let rest = whole.get(offset..).ok_or_else(|| {
            Error::invalid(format!("offset {offset} is past the end or inside a character"))
                .argument("offset")
        })?;
        // A page is never empty before the end, even if its one character is over the limit.
        let length = rest.floor_char_boundary(limit).max(rest.ceil_char_boundary(1));
        let (text, eof) = (rest[..length].to_owned(), length == rest.len());
        Ok(Self { text, revision, next_offset: offset + length, eof })
    }
}
