//! The daemon's own state: running, stopping, and what it found when it started.

use serde::{Deserialize, Serialize};

use super::error::DaemonState;
use super::{Error, Operation, OperationId, OsText, Query, State, Timestamp, is_default, words};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ShowDaemon {}

impl Query for ShowDaemon {
    const PATH: &str = "/daemon";
    type Data = DaemonStatus;
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DaemonStatus {
    pub running: bool,
    pub pid: Option<i32>,
    pub version: Option<String>,
    pub socket: OsText,
    pub started_at: Option<Timestamp>,
    /// Present once it has been asked to stop.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopping: Option<StopDaemon>,
    /// The running operations that a stop is waiting for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_for: Vec<Summary>,
    /// In the reply to a stop, the operations that it cancelled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cancelled: Vec<Summary>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "OperationSummary"))]
pub struct Summary {
    pub operation_id: OperationId,
    pub project: OsText,
    pub title: String,
}

impl From<Operation> for Summary {
    fn from(Operation { id, project, title, .. }: Operation) -> Self {
        Self { operation_id: id, project, title }
    }
}

impl DaemonStatus {
    pub fn stopped(socket: OsText) -> Self {
        Self { socket, ..Self::default() }
    }
}

/// The body of `POST /api/v1/daemon/stop`, which is answered when the daemon has stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct StopDaemon {
    /// Let running operations finish instead of cancelling them.
    pub drain: bool,
    /// Another daemon follows, so nothing is cancelled, services keep running and waiting callers reconnect.
    pub restart: bool,
}

impl StopDaemon {
    pub const PATH: &str = "/daemon/stop";

    /// Running operations are left to the next daemon.
    pub fn is_handover(self) -> bool {
        self.restart && !self.drain
    }

    /// What callers are told once this stop has begun.
    pub fn refusal(self) -> Error {
        Error::daemon(self.state())
    }

    pub fn state(self) -> DaemonState {
        if self.restart { DaemonState::Restarting } else { DaemonState::Stopping }
    }

    pub fn is_restart(refusal: &Error) -> bool {
        refusal.details.daemon == Some(DaemonState::Restarting)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ShowRecovery {}

impl Query for ShowRecovery {
    const PATH: &str = "/recovery";
    type Data = Recovery;
}

/// The latest recovery that found anything.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Recovery {
    /// Null if no recovery has ever found anything.
    pub recovered_at: Option<Timestamp>,
    #[serde(default)]
    pub continued: usize,
    pub failed: usize,
    pub cancelled: usize,
    pub resumed: usize,
    /// The first 1,000, interrupted ones first.
    pub operations: Vec<Recovered>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Recovered {
    pub operation_id: OperationId,
    pub project: OsText,
    pub title: String,
    pub found: State,
    pub action: RecoveryAction,
    /// For one that failed, the processes that it had left running, which were then stopped.
    pub pids: Vec<i32>,
}

words! {
    RecoveryAction { Continued = "continued", Failed = "failed", Cancelled = "cancelled", Resumed = "resumed" }
}
