//! Requests that act on other operations and on queues.

use serde::{Deserialize, Serialize};

use super::command::Batched;
use super::request::{Nothing, request};
use super::{OperationId, Request, State, is_default};

/// Cancels the operations named, or the active ones that the filters select.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Cancel {
    #[serde(skip_serializing_if = "is_default")]
    pub operation_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub operation_ids: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub all: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub state: Vec<State>,
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Apply `all` and the filters to every project.
    #[serde(skip_serializing_if = "is_default")]
    pub all_projects: bool,
    /// Send SIGKILL without a grace period.
    #[serde(skip_serializing_if = "is_default")]
    pub kill: bool,
}

impl Request for Cancel {
    const KIND: &str = "operation.cancel";
    type Result = Cancelled;
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cancelled {
    /// These were queued, and will never start.
    pub cancelled: Vec<OperationId>,
    /// These were running, and end when their processes are gone.
    pub stopping: Vec<OperationId>,
    /// These had already ended, and are unchanged.
    pub already_ended: Vec<OperationId>,
}

/// Makes another attempt at an operation that ended without success.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct RetryOperation {
    pub operation_id: String,
    /// Repeat interrupted work whose effect cannot be observed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun: bool,
    /// Use this request's environment in place of the original one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub current_env: bool,
    /// Run with empty input although the original was given some.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_input: bool,
}

impl Request for RetryOperation {
    const KIND: &str = "operation.retry";
    type Result = Nothing;
}

request! {
    /// Makes another attempt at each of the project's operations with this label that failed or only partly
    /// succeeded, and has not been retried. If any of them cannot be, none is.
    RetryBatch, "operation.retry_batch" -> Batched {
        label: String;
        /// These three are as in `operation.retry`.
        rerun: bool,
        current_env: bool,
        no_input: bool,
    }
}

/// Moves a queued operation to the front.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Promote {
    pub operation_id: String,
}

impl Request for Promote {
    const KIND: &str = "operation.promote";
    type Result = Promoted;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Promoted {
    pub promoted: OperationId,
}

/// Stops new starts in the project, or at one named gate.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Pause {
    #[serde(skip_serializing_if = "is_default")]
    pub gate: Option<String>,
}

impl Request for Pause {
    const KIND: &str = "queue.pause";
    type Result = QueueSet;
}

/// Allows starts again in the project, or at one named gate.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    #[serde(skip_serializing_if = "is_default")]
    pub gate: Option<String>,
}

impl Request for Resume {
    const KIND: &str = "queue.resume";
    type Result = QueueSet;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct QueueSet {
    pub gate: Option<String>,
    pub paused: bool,
    /// False if it was so already.
    pub changed: bool,
}
