//! Services: starting and stopping them, their states and their output.
//!
//! Each change of state is an event `service.STATE`, whose payload has `service`, `state`, `pid` and `port`.

use serde::{Deserialize, Serialize};

use super::log::LogPage;
use super::{Error, OsText, Page, Query, Request, Span, Timestamp, is_default, words};

/// Marks a service's processes, so that they can all be found again.
pub const SERVICE_VARIABLE: &str = "COYARD_SERVICE_ID";

words! {
    ServiceState {
        Stopped = "stopped",
        /// For the services that it needs.
        Waiting = "waiting",
        /// It has a process, and is not ready yet.
        Starting = "starting",
        /// It has a process, and has been seen to be ready.
        Running = "running",
        /// It is running, and has failed its last three health checks.
        Unhealthy = "unhealthy",
        /// It has ended, and will be started again after a pause.
        Restarting = "restarting",
        Stopping = "stopping",
        /// It ended by itself with status 0, as a one-shot should.
        Exited = "exited",
        Failed = "failed",
    }
}

impl ServiceState {
    /// It has processes, or is about to.
    pub fn is_active(self) -> bool {
        !matches!(self, Self::Stopped | Self::Exited | Self::Failed)
    }

    /// Its present process has been seen to be ready.
    pub fn has_been_ready(self) -> bool {
        matches!(self, Self::Running | Self::Unhealthy)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Service {
    pub project: OsText,
    pub name: String,
    pub description: Option<String>,
    pub state: ServiceState,
    pub pid: Option<i32>,
    pub port: Option<u16>,
    /// Where a browser may find it.
    pub link: Option<String>,
    pub needs: Vec<String>,
    pub oneshot: bool,
    /// It runs on a terminal, which `coyard attach` joins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_terminal: bool,
    /// How often it has been started again since `up`.
    pub restarts: u32,
    /// How it last ended, or why it could not start.
    pub message: Option<String>,
    /// When it entered this state.
    pub since: Option<Timestamp>,
    /// Its declaration, `[env]` or the `env_file` has changed since it started, so `up` would restart or stop it. This field
    /// and those below are only in the list of services, and are left out where they are false or unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: bool,
    /// Its project's directory no longer exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    /// Of one core, for all its processes, since it started or since a listing at least a second ago.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu_percent: Option<f64>,
    /// The resident memory of all its processes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_bytes: Option<u64>,
}

impl Service {
    pub fn address(&self) -> Option<String> {
        self.link.clone().or(self.port.map(|port| format!("localhost:{port}")))
    }
}

macro_rules! service_request {
    ($(#[$doc:meta])* $name:ident = $kind:literal $({ $($fields:tt)* })?) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// Without any, all of the project's.
            #[serde(default, skip_serializing_if = "is_default")]
            pub services: Vec<String>,
            /// Wait only for other changes to the project's services, and not for the project's turn.
            #[serde(default, skip_serializing_if = "is_default")]
            pub now: bool,
            $($($fields)*)?
        }

        impl Request for $name {
            const KIND: &str = $kind;
            type Result = Affected;
        }
    };
}

service_request! {
    /// Starts services and those that they need, restarts those that have changed, and runs one-shots again.
    Up = "service.up"
}

service_request! {
    /// Stops services, after those that need them.
    Down = "service.down" {
        /// Stop every project's, as if with `now`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub all_projects: bool,
    }
}

service_request! {
    /// Stops services, and starts them as the project file now declares them.
    Restart = "service.restart"
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Affected {
    /// As the operation left them.
    pub services: Vec<Service>,
}

/// Lists services, by name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListServices {
    /// Without it, those of every project that are not stopped.
    pub project: Option<OsText>,
    pub after: Option<String>,
    pub limit: Option<usize>,
}

impl Query for ListServices {
    const PATH: &str = "/services";
    type Data = ServicePage;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ServicePage {
    #[serde(flatten)]
    pub page: Page<Service>,
    /// Why the project file cannot be used. The page then holds the services as they were last started.
    pub problem: Option<Error>,
}

/// Reads the output of one service, or of all of a project's in the order in which it was printed. It goes on
/// through restarts, so `eof` is never set. `after`, `offset`, `tail` and `tail_bytes` each say where to start; the
/// first that is given counts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadServiceLog {
    pub project: OsText,
    /// Without it, all of them; each item then names its service, and offsets are sums.
    pub service: Option<String>,
    /// Without `service`: only these, in place of all.
    pub services: Vec<String>,
    /// Leave out what was printed before this time, unless `after` or `offset` is given.
    pub since: Option<Timestamp>,
    /// Give each item its `printed_at`.
    pub timestamps: bool,
    pub after: Option<String>,
    /// A position in bytes of one service's output.
    pub offset: Option<u64>,
    /// This many lines from the end of each service's output.
    pub tail: Option<usize>,
    /// This many bytes from the end of each service's output.
    pub tail_bytes: Option<u64>,
    /// The most items in the page.
    pub limit: Option<usize>,
    /// The most bytes of output in the page, up to 256 KiB.
    pub max_bytes: Option<usize>,
    /// How long to wait when there is nothing new.
    pub wait: Option<Span>,
}

impl Query for ReadServiceLog {
    const PATH: &str = "/services/logs";
    type Data = LogPage;
}
