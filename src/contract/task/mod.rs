//! Tasks, the assignments that carry them out, and their integration.

mod changes;
mod integration;
mod queries;
mod requests;

use serde::{Deserialize, Serialize};

pub use self::changes::*;
pub use self::integration::*;
pub use self::queries::*;
pub use self::requests::*;
use super::id::identifier;
use super::{OperationId, OsText, Timestamp, words};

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

/// A task without its long texts, as lists show it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Task {
    pub id: TaskId,
    pub project: OsText,
    /// Stands for the ID within its project.
    pub name: Option<String>,
    pub title: String,
    pub state: TaskState,
    /// Of the tasks that are ready, the highest is claimed first.
    pub priority: i32,
    /// Why it needs a person, if it does.
    pub attention: Option<Attention>,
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

impl Task {
    /// What to type for it: its name, or else the ending of its ID.
    pub fn short(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.id.short())
    }
}

words! {
    AttentionCode {
        /// Its worker has ended with the work unfinished, and no fleet will resume it.
        WorkerGone = "worker_gone",
        GaveUp = "gave_up",
        /// Its worker has sent the operator a message that is neither answered nor acknowledged.
        Question = "question",
        EmptySubmission = "empty_submission",
        /// Its submission changes how submissions are checked.
        ChecksChanged = "checks_changed",
        AttemptsUsed = "attempts_used",
        DependencyCancelled = "dependency_cancelled",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Attention {
    pub code: AttentionCode,
    pub message: String,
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
    /// What `[tasks] copy` put in the worktree, from its root. It is not committed.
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

    /// Submissions from before 0.2.0 do not say whether they are empty.
    pub fn submitted_nothing(&self) -> bool {
        self.submission
            .as_ref()
            .is_some_and(|it| it.is_empty || it.commit.is_some() && it.commit == self.base_commit)
    }

    /// Its owner has yet to submit, or to submit again.
    pub fn needs_work(&self) -> bool {
        self.state == AssignmentState::Working || self.is_resumable()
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
    /// It changes no file.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub is_empty: bool,
    /// The keys under `[tasks]` whose meaning it changes, such as `verify`. Only the operator can then integrate it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_checks: Vec<String>,
    /// Why it did not land when that was last tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<IntegrationFailure>,
}
