//! Tasks, the assignments that carry them out, and their integration.

use serde::{Deserialize, Serialize};

use super::id::identifier;
use super::page::fingerprint;
use super::request::Nothing;
use super::{Error, OperationId, OsText, Page, Query, Request, Result, Timestamp, is_default, words};

identifier!(TaskId, "ct", "a task");
identifier!(AssignmentId, "ca", "an assignment");

words! {
    TaskState {
        Open = "open",
        Assigned = "assigned",
        Submitted = "submitted",
        Integrated = "integrated",
        Closed = "closed",
        Cancelled = "cancelled",
    }
}

impl TaskState {
    pub const UNFINISHED: &[Self] = &[Self::Open, Self::Assigned, Self::Submitted, Self::Integrated];

    pub fn is_unfinished(self) -> bool {
        Self::UNFINISHED.contains(&self)
    }
}

words! {
    AssignmentState {
        /// Its worktree is being made.
        Preparing = "preparing",
        Working = "working",
        Submitted = "submitted",
        /// Its submission was handed back.
        Rejected = "rejected",
        Integrated = "integrated",
        Closed = "closed",
        Cancelled = "cancelled",
        /// Its task was recovered.
        Released = "released",
        /// Its claim did not finish, so no one ever worked in it.
        Abandoned = "abandoned",
    }
}

impl AssignmentState {
    /// The state that a task has while its assignment has this one.
    pub fn of_task(self) -> TaskState {
        match self {
            Self::Preparing | Self::Working | Self::Rejected => TaskState::Assigned,
            Self::Submitted => TaskState::Submitted,
            Self::Integrated => TaskState::Integrated,
            Self::Closed => TaskState::Closed,
            Self::Cancelled => TaskState::Cancelled,
            Self::Released | Self::Abandoned => TaskState::Open,
        }
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Closed | Self::Cancelled | Self::Released | Self::Abandoned)
    }
}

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

/// A task without its long texts, as lists show it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Task {
    pub id: TaskId,
    pub project: OsText,
    pub title: String,
    pub state: TaskState,
    /// It is open, and every task that it comes after is closed.
    pub ready: bool,
    /// How many of the tasks that it comes after are not closed.
    pub waiting_on: u32,
    /// The branch where work starts and is integrated. There is none outside a git repository.
    pub base: Option<String>,
    /// Its current assignment. An open task has none.
    pub assignment_id: Option<AssignmentId>,
    pub assignment_state: Option<AssignmentState>,
    pub owner: Option<String>,
    /// Its work was rejected or failed to integrate, and has not been submitted again.
    pub has_feedback: bool,
    pub created_by: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// The document that `task show` pages.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskDocument {
    #[serde(flatten)]
    pub task: Task,
    pub description: String,
    pub after: Vec<Dependency>,
    /// Oldest first.
    pub assignments: Vec<Assignment>,
    pub closure: Option<Closure>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Dependency {
    pub id: TaskId,
    pub title: String,
    pub state: TaskState,
}

/// Who closed or cancelled a task, and what they said.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Closure {
    pub by: String,
    pub summary: Option<String>,
    /// Why it was closed although its work was not integrated.
    pub override_reason: Option<String>,
}

/// One attempt at a task, in one worktree. It is the document that `assignment show` pages.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Assignment {
    pub id: AssignmentId,
    pub task_id: TaskId,
    pub project: OsText,
    /// The task's.
    pub title: String,
    pub state: AssignmentState,
    /// `operator` or an agent's name.
    pub owner: String,
    /// The operation that claimed or last resumed it. If that is a spawn, its output is the transcript.
    pub operation_id: OperationId,
    /// Where to work: the project's place in the worktree, or outside git the project itself.
    pub directory: OsText,
    pub worktree: Option<OsText>,
    pub worktree_removed: bool,
    pub branch: Option<String>,
    /// The task's.
    pub base: Option<String>,
    /// Where the branch started.
    pub base_commit: Option<String>,
    /// What `[tasks] copy` put in the worktree, from its root. It never counts as work.
    pub copied: Vec<OsText>,
    pub submission: Option<SubmittedWork>,
    /// Why the submission was rejected or failed to integrate. The next submission clears it.
    pub feedback: Option<String>,
    /// The plan that reached the target.
    pub integration: Option<IntegrationPlan>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Assignment {
    /// Its work came back, so someone may take it up again in the same worktree.
    pub fn is_resumable(&self) -> bool {
        use AssignmentState::*;
        self.feedback.is_some() && matches!(self.state, Working | Submitted | Rejected)
    }

    pub fn submitted_commit(&self) -> Option<&str> {
        self.submission.as_ref()?.commit.as_deref()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SubmittedWork {
    /// There is none outside a git repository.
    pub commit: Option<String>,
    pub summary: String,
    pub submitted_at: Timestamp,
}

/// What an integration resolved on getting its gate. Its retries keep it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct IntegrationPlan {
    pub assignment_id: AssignmentId,
    pub strategy: Strategy,
    pub target_branch: String,
    pub expected_tip: String,
    pub submitted_commit: String,
    /// There is none if the two could not be joined.
    pub candidate_commit: Option<String>,
    /// The candidate has passed `verify`.
    pub verified: bool,
}

/// Declares a kind of request. Every field that has a default is left out of its JSON when it holds that.
macro_rules! request {
    ($(#[$doc:meta])* $name:ident, $kind:literal -> $result:ty {
        $($(#[$needed_doc:meta])* $needed:ident: $needed_type:ty),* ;
        $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty),* $(,)?
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$needed_doc])* pub $needed: $needed_type,)*
            $(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "is_default")]
                pub $optional: $optional_type,
            )*
        }

        impl Request for $name {
            const KIND: &str = $kind;
            type Result = $result;
        }
    };
}

request! {
    /// Adds a task.
    CreateTask, "task.create" -> TaskChanged {
        title: String;
        description: String,
        /// Without it, the current branch.
        base: Option<String>,
        /// Tasks that must be closed first.
        after: Vec<String>,
    }
}

request! {
    /// Gives the caller a task, a branch and a worktree.
    ClaimTask, "task.claim" -> Claimed {
        ;
        /// Without it, the oldest task that is ready.
        task_id: Option<String>,
    }
}

request! {
    /// Records the worktree's commit as the work to integrate.
    SubmitTask, "task.submit" -> Submitted {
        task_id: String, summary: String;
        /// Commit uncommitted changes first, with the summary as the message.
        commit: bool,
    }
}

request! {
    /// Hands a submission back.
    RejectTask, "task.reject" -> TaskChanged { task_id: String, message: String; }
}

request! {
    /// Accepts the work, and releases the tasks that come after it.
    CloseTask, "task.close" -> Closed {
        task_id: String, summary: String;
        /// The operator's reason for closing it although its work is not integrated.
        override_reason: Option<String>,
    }
}

request! {
    /// Reopens a task whose agent is gone.
    RecoverTask, "task.recover" -> TaskChanged { task_id: String; }
}

request! {
    /// Gives up on a task, and stops its agent.
    CancelTask, "task.cancel" -> TaskChanged { task_id: String; reason: Option<String> }
}

request! {
    /// Puts a submission on its task's base branch.
    IntegrateTask, "task.integrate" -> Integrated {
        task_id: String;
        strategy: Strategy,
        /// Close the task afterwards.
        close: bool,
    }
}

request! {
    /// Removes the worktree of an assignment that has ended, unless it holds work. The daemon asks for this itself.
    TidyAssignment, "assignment.tidy" -> Nothing { assignment_id: AssignmentId; }
}

request! {
    /// Finds out how far interrupted integrations got, and repairs the checkout. The daemon asks for this itself.
    SettleIntegrations, "integration.settle" -> Nothing { ; }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskChanged {
    pub task_id: TaskId,
    pub state: TaskState,
    /// The assignment that this changed, and its worktree.
    pub assignment_id: Option<AssignmentId>,
    pub worktree: Option<OsText>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Claimed {
    pub task_id: TaskId,
    pub title: String,
    pub assignment_id: AssignmentId,
    /// Where to work.
    pub directory: OsText,
    pub worktree: Option<OsText>,
    pub branch: Option<String>,
    /// Why the work came back, if it is being resumed.
    pub feedback: Option<String>,
    /// The worktrees of earlier attempts, which may hold work worth keeping.
    pub earlier_worktrees: Vec<OsText>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Submitted {
    pub task_id: TaskId,
    pub assignment_id: AssignmentId,
    pub commit: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Closed {
    pub task_id: TaskId,
    /// The tasks that this made ready.
    pub released: Vec<TaskId>,
    pub kept_worktrees: Vec<KeptWorktree>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KeptWorktree {
    pub worktree: OsText,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Integrated {
    pub task_id: TaskId,
    #[serde(flatten)]
    pub plan: IntegrationPlan,
    /// The target held the work before this operation.
    pub already_applied: bool,
    pub closed: Option<Closed>,
}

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
    pub after: Option<String>,
    pub limit: Option<usize>,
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

    /// The part of `text` that it asks for.
    fn page_of(&self, text: &str) -> Result<TextPage>;
}

macro_rules! text_query {
    ($(#[$doc:meta])* $name:ident, $path:literal -> $data:ty) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            /// An ID, a unique ending of one, or `last`.
            pub id: String,
            /// Where to look for `last`.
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

            fn page_of(&self, text: &str) -> Result<TextPage> {
                TextPage::cut(text, self.offset.unwrap_or(0), self.limit, self.revision.as_deref())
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
    /// An ID, a unique ending of one, or `last`.
    pub id: String,
    /// Where to look for `last`.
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
    pub assignment_id: AssignmentId,
    pub from_commit: String,
    /// There is none for work in progress, whose uncommitted changes are shown too.
    pub to_commit: Option<String>,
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

    fn cut(whole: &str, offset: usize, limit: Option<usize>, expected: Option<&str>) -> Result<Self> {
        let limit = limit.unwrap_or(Self::DEFAULT_BYTES);
        if !(1..=Self::MOST_BYTES).contains(&limit) {
            let message = format!("a page holds 1 to {} bytes, not {limit}", Self::MOST_BYTES);
            return Err(Error::invalid(message).argument("limit"));
        }
        let revision = format!("{:016x}", fingerprint(whole));
        if expected.is_some_and(|expected| expected != revision) {
            let message = "it has changed since that revision; read it again from offset 0";
            return Err(Error::conflict(message).with("revision", revision));
        }
        let rest = whole.get(offset..).ok_or_else(|| {
            Error::invalid(format!("offset {offset} is past the end or inside a character"))
                .argument("offset")
        })?;
        // A page is never empty before the end, even if its one character is over the limit.
        let shorter = (1..=limit.min(rest.len())).rev();
        let length = shorter.chain(limit..=rest.len()).find(|&end| rest.is_char_boundary(end)).unwrap_or(0);
        let (text, eof) = (rest[..length].to_owned(), length == rest.len());
        Ok(Self { text, revision, next_offset: offset + length, eof })
    }
}
