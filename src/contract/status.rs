//! What is running, what is waiting and why.

use serde::{Deserialize, Serialize};

use super::service::Service;
use super::terminal::TerminalStatus;
use super::{Operation, OperationId, OsText, Query, words};

words! {
    WaitReason {
        /// Another operation holds the project's gate or is ahead in its queue.
        Project = "project",
        /// An operation that it comes `--after` has not ended.
        Dependency = "dependency",
        /// A named gate has no slot for it.
        Gate = "gate",
        /// Its project or one of its gates is paused.
        Paused = "paused",
        /// As many operations are running as the settings allow.
        RunningLimit = "running_limit",
        /// It is not due yet.
        Time = "time",
        /// Its caller has yet to lend its standard input again.
        Input = "input",
        /// The daemon is stopping, or cannot write to its database.
        Daemon = "daemon",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Waiting {
    pub reason: WaitReason,
    /// The operation in its way, if there is one.
    pub operation_id: Option<OperationId>,
    pub gate: Option<String>,
    /// Completes "waiting for …".
    pub message: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ShowStatus {
    /// Without it, every project that is busy or paused, and those most recently used.
    pub project: Option<OsText>,
}

impl Query for ShowStatus {
    const PATH: &str = "/status";
    type Data = Status;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Status {
    /// The sequence number of the latest event that this reflects.
    pub head: u64,
    /// Totals over all projects.
    pub running: usize,
    pub queued: usize,
    /// At most 50.
    pub projects: Vec<ProjectStatus>,
    pub gates: Vec<GateStatus>,
    pub leftovers: Vec<Leftover>,
    /// New work is refused until there is space again.
    pub disk_full: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProjectStatus {
    pub project: OsText,
    pub paused: bool,
    pub running: Vec<Running>,
    /// The first 20, in the order in which they would start.
    pub queued: Vec<Operation>,
    pub queued_total: usize,
    /// The last 5 to end, latest first, record operations aside.
    pub recent: Vec<Operation>,
    /// Those that are not stopped.
    pub services: Vec<Service>,
    /// The oldest 20 tasks that need a person.
    pub attention: Vec<super::task::Task>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Running {
    #[serde(flatten)]
    pub operation: Operation,
    /// The last line that it printed, as it was printed. Null for a full-screen program.
    pub latest_line: Option<String>,
    /// Null if it has none.
    pub terminal: Option<TerminalStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GateStatus {
    pub name: String,
    pub paused: bool,
    pub slots: usize,
    pub holders: Vec<SlotHolder>,
    /// How many queued operations need it.
    pub waiting: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SlotHolder {
    pub slot: String,
    pub operation_id: OperationId,
}

/// Processes that outlived their operation. Its gates stay shut until they are gone.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Leftover {
    pub operation_id: OperationId,
    pub project: OsText,
    pub gates: Vec<String>,
    pub pids: Vec<i32>,
}
