//! A fleet: workers that the daemon keeps on a repository's tasks.

use serde::{Deserialize, Serialize};

use super::request::request;
use super::task::Task;
use super::{OperationId, OsText, Query, Span, Timestamp, words};

request! {
    /// Starts the project's fleet. If it has one, this replaces its settings and ends a pause.
    StartFleet, "fleet.start" -> FleetChanged {
        provider: String;
        /// How many workers may run at once. Without it, 3.
        agents: Option<u32>,
        /// How many workers one task may use. Without it, 3.
        attempts: Option<u32>,
        /// How long each worker may run. Without it, an hour.
        timeout: Option<Span>,
        /// Verify, land and close the workers' submissions.
        integrate: bool,
        /// With `integrate`, push what lands.
        push: bool,
    }
}

request! {
    /// Starts no more workers. Those that are running finish, and their work is still integrated.
    StopFleet, "fleet.stop" -> FleetChanged {
        ;
        /// Cancel the workers and the integration.
        now: bool,
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FleetChanged {
    pub fleet: Fleet,
}

words! {
    FleetState {
        Running = "running",
        /// It starts no workers until it is started again.
        Paused = "paused",
        /// It waits for its workers and their integration.
        Stopping = "stopping",
        Stopped = "stopped",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fleet {
    pub state: FleetState,
    pub provider: String,
    pub agents: u32,
    pub attempts: u32,
    pub timeout: Span,
    pub integrate: bool,
    pub push: bool,
    pub started_at: Timestamp,
    /// Why it paused. It stays until the next start.
    pub pause: Option<FleetPause>,
}

impl Fleet {
    /// Whether it takes submissions to the merge queue now. A failing provider is no reason not to.
    pub fn is_integrating(&self) -> bool {
        let may = self.pause.as_ref().is_none_or(|pause| pause.code == PauseCode::ProviderFailing);
        self.integrate && self.state != FleetState::Stopped && may
    }
}

words! {
    PauseCode {
        /// Workers failed at once on several tasks in a row.
        ProviderFailing = "provider_failing",
        /// The base fails `verify` by itself.
        BaseBroken = "base_broken",
        /// Integration failed for a reason that is no task's fault.
        IntegrationFailing = "integration_failing",
        /// The daemon refused one of the fleet's requests, as it does when coyard.toml is broken.
        Refused = "refused",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FleetPause {
    pub code: PauseCode,
    pub message: String,
}

/// Reads what a project's fleet is doing, and the state of its tasks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ShowFleet {
    pub project: OsText,
    /// The `revision` of an earlier answer.
    pub after: Option<String>,
    /// How long to wait while the revision is still that one.
    pub wait: Option<Span>,
}

impl Query for ShowFleet {
    const PATH: &str = "/fleet";
    type Data = FleetStatus;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FleetStatus {
    /// Null if none was ever started here.
    pub fleet: Option<Fleet>,
    /// Those that a fleet could be started with: the declared ones, and the built-in ones on the daemon's PATH.
    pub providers: Vec<String>,
    /// Nothing more can happen without a person.
    pub is_idle: bool,
    /// Oldest first.
    pub workers: Vec<FleetWorker>,
    /// The integration that is under way.
    pub integration_id: Option<OperationId>,
    pub counts: TaskCounts,
    /// The oldest 100 tasks that need a person.
    pub attention: Vec<Task>,
    /// The latest 10 of the fleet's tasks to be closed, latest first.
    pub landed: Vec<Task>,
    /// It changes with everything here but the workers' latest lines.
    pub revision: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FleetWorker {
    pub task: Task,
    pub agent: String,
    /// Its spawn, whose output is the transcript.
    pub operation_id: OperationId,
    /// From 1.
    pub attempt: u32,
    pub started_at: Timestamp,
    pub latest_line: Option<String>,
}

/// Each of the project's unfinished tasks is counted once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskCounts {
    pub working: u64,
    pub ready: u64,
    /// They come after tasks that are not closed.
    pub blocked: u64,
    /// They wait for another worker.
    pub retrying: u64,
    /// They wait to be reviewed, integrated or closed.
    pub submitted: u64,
    /// The fleet's tasks that have been closed since it was started.
    pub landed: u64,
    pub attention: u64,
}
