//! The daemon's own state: running, stopping, and what it found when it started.

use serde::{Deserialize, Serialize};

use super::error::DaemonState;
use super::{Error, OperationId, OsText, Query, State, Timestamp, words};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ShowDaemon {}

impl Query for ShowDaemon {
    const PATH: &str = "/daemon";
    type Data = DaemonStatus;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DaemonStatus {
    pub running: bool,
    pub pid: Option<i32>,
    pub version: Option<String>,
    pub socket: OsText,
    pub started_at: Option<Timestamp>,
}

impl DaemonStatus {
    pub fn stopped(socket: OsText) -> Self {
        Self { running: false, pid: None, version: None, socket, started_at: None }
    }
}

/// The body of `POST /api/v1/daemon/stop`, which is answered when the daemon has stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct StopDaemon {
    /// Let running operations finish instead of cancelling them.
    pub drain: bool,
    /// Another daemon follows, so waiting callers reconnect and services keep running.
    pub restart: bool,
}

impl StopDaemon {
    pub const PATH: &str = "/daemon/stop";

    /// What callers are told once this stop has begun.
    pub fn refusal(self) -> Error {
        Error::daemon(if self.restart { DaemonState::Restarting } else { DaemonState::Stopping })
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
    /// The processes that it had left running, which were then stopped.
    pub pids: Vec<i32>,
}

words! {
    RecoveryAction { Failed = "failed", Cancelled = "cancelled", Resumed = "resumed" }
}
