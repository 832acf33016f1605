//! Asking for submissions to be integrated, and what became of each.

use serde::{Deserialize, Serialize};

use super::{AssignmentId, Closed, TaskId};
use crate::contract::git::Strategy;
use crate::contract::request::request;
use crate::contract::{Failure, OperationId, words};

request! {
    /// Puts submissions on their tasks' base branch. It takes one of `task_id`, `tasks` and `all`.
    #[derive(Default)]
    IntegrateTask, "task.integrate" -> Integrated {
        ;
        task_id: Option<String>,
        /// With `task_id`: the commit that was reviewed, or its first seven digits or more. Any other is refused.
        expected_commit: Option<String>,
        /// Up to 100 tasks with one base, in the order in which to stack them.
        tasks: Vec<NamedTask>,
        /// The oldest 100 submissions that are not empty and have not been handed back.
        all: bool,
        /// With `all`: only those for this branch.
        base: Option<String>,
        strategy: Strategy,
        /// Close the tasks that land.
        close: bool,
        /// Build on the base's upstream, and push the result to it.
        push: bool,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct NamedTask {
    pub task_id: String,
    /// The commit that was reviewed, or its first seven digits or more. Any other is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_commit: Option<String>,
}

/// It is also the result of an integration that failed, or only partly succeeded.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Integrated {
    #[serde(default)]
    pub tasks: Vec<TaskResult>,
    pub target_branch: String,
    /// The branch's tip before and after, if it moved.
    pub from_commit: Option<String>,
    pub to_commit: Option<String>,
    /// The new tip passed `verify`. The commits below it may not have been checked.
    pub verified: bool,
    /// The upstream that holds the new tip, such as `origin/main`.
    pub pushed_to: Option<String>,
    /// Present if there was one task, and it landed.
    #[serde(flatten)]
    pub only: Option<OnlyTask>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct OnlyTask {
    pub task_id: TaskId,
    pub assignment_id: AssignmentId,
    pub strategy: Strategy,
    pub expected_tip: String,
    pub submitted_commit: String,
    pub candidate_commit: Option<String>,
    /// The target held the work before this operation.
    pub already_applied: bool,
    pub closed: Option<Closed>,
}

words! {
    TaskOutcome {
        Integrated = "integrated",
        /// The branch held its work already.
        AlreadyApplied = "already_applied",
        /// The work is at fault, and its assignment's `feedback` says how.
        HandedBack = "handed_back",
        /// It did not land for another reason, and can be integrated again as it is.
        NotIntegrated = "not_integrated",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskResult {
    pub task_id: TaskId,
    pub title: String,
    pub submitted_commit: String,
    pub outcome: TaskOutcome,
    /// Why it did not land.
    pub failure: Option<Failure>,
    /// The keys under `[tasks]` whose meaning it changes.
    pub changed_checks: Vec<String>,
    pub closed: Option<Closed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct IntegrationFailure {
    #[serde(flatten)]
    pub failure: Failure,
    pub operation_id: OperationId,
}

/// How one submission joins its target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct IntegrationPlan {
    pub assignment_id: AssignmentId,
    pub strategy: Strategy,
    pub target_branch: String,
    /// The commit that it was joined to.
    pub expected_tip: String,
    pub submitted_commit: String,
    /// The result.
    pub candidate_commit: Option<String>,
    /// The tip that the branch moved to, which holds the candidate, passed `verify`.
    pub verified: bool,
}
