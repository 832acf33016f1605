//! What can be asked of tasks, and the results.

use serde::{Deserialize, Serialize};

use super::{AssignmentId, TaskId, TaskState};
use crate::contract::OsText;
use crate::contract::Timestamp;
use crate::contract::request::{Nothing, request};

request! {
    /// Adds a task.
    CreateTask, "task.create" -> TaskChanged {
        title: String;
        description: String,
        /// Without it, the current branch.
        base: Option<String>,
        /// Tasks that must be closed first.
        after: Vec<String>,
        /// Stands for the ID within the project.
        name: Option<String>,
        /// Of the tasks that are ready, the highest is claimed first.
        priority: i32,
    }
}

request! {
    /// Adds the tasks of a backlog that the project does not have yet, all or none.
    ImportTasks, "task.import" -> Imported {
        /// TOML: `[[tasks]]` tables, each with the fields of `task.create`.
        backlog: String;
        /// What errors call it.
        file: Option<String>,
    }
}

request! {
    /// Changes the fields that are given.
    EditTask, "task.edit" -> TaskChanged {
        task_id: String;
        title: Option<String>,
        description: Option<String>,
        /// An empty one removes the name.
        name: Option<String>,
        priority: Option<i32>,
        /// Only while the task is open.
        base: Option<String>,
        /// Replaces the tasks that it comes after. Only while the task is open.
        after: Option<Vec<String>>,
        /// Refuse unless this is still the task's `updated_at`.
        expected_updated_at: Option<Timestamp>,
    }
}

request! {
    /// Says that the worker cannot do the task, which marks it for attention.
    GiveUpTask, "task.give_up" -> TaskChanged { task_id: String, reason: String; }
}

request! {
    /// Gives the caller a task, a branch and a worktree.
    ClaimTask, "task.claim" -> Claimed {
        ;
        /// Without it, the ready task with the highest priority, and the oldest of those.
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
    /// Drops a task, and stops its agent.
    CancelTask, "task.cancel" -> TaskChanged { task_id: String; reason: Option<String> }
}

request! {
    /// Merges a task's base into its worktree, and leaves any conflict as markers in the files.
    SyncTask, "task.sync" -> Synced {
        task_id: String;
        /// Commit uncommitted changes first.
        commit: bool,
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
    /// Why the work came back, if it has.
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
    /// The keys under `[tasks]` whose meaning it changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_checks: Vec<String>,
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
pub struct Synced {
    pub task_id: TaskId,
    pub base: String,
    /// The files to resolve before `task submit --commit`, which completes the merge.
    pub conflicts: Vec<OsText>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Imported {
    /// In the order of the backlog.
    pub added: Vec<TaskId>,
    /// The tasks that the project already had, which are unchanged.
    pub existing: Vec<TaskId>,
}
