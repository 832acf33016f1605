//! What a caller saw when it decided on a mutation.

use serde::{Deserialize, Serialize};

use super::fleet::FleetState;
use super::task::TaskId;
use super::{OperationId, State, Timestamp};

/// A new request is refused with `conflict` unless this still holds. A replay is not checked.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Expected {
    Operation {
        id: OperationId,
        state: State,
    },
    /// The newest operation that is queued in the project.
    NewestQueued(OperationId),
    Task {
        id: TaskId,
        updated_at: Timestamp,
    },
    /// Whether a service of the project has processes, or is about to.
    Service {
        name: String,
        is_active: bool,
    },
    /// The state of the project's fleet. One that was never started is `stopped`.
    Fleet(FleetState),
    /// The `revision` that `GET /api/v1/project-file` gave.
    ProjectFile(String),
}
