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
    /// How often it has been started again since `up`.
    pub restarts: u32,
    /// How it last ended, or why it could not start.
    pub message: Option<String>,
    /// When it entered this state.
    pub since: Option<Timestamp>,
}

macro_rules! service_request {
    ($(#[$doc:meta])* $name:ident = $kind:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// Without any, all of the project's.
            #[serde(default, skip_serializing_if = "is_default")]
            pub services: Vec<String>,
        }

        impl Request for $name {
            const KIND: &str = $kind;
            type Result = Affected;
        }
    };
}

service_request! {
    /// Starts services and those that they need, leaving running ones alone.
    Up = "service.up"
}

service_request! {
    /// Stops services, after those that need them.
    Down = "service.down"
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
    /// Why the project file cannot be used. The page then holds only services that are not stopped.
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
