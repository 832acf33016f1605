//! Signing a browser in, the event stream, and the reads that the browser UI needs beyond the CLI's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::task::TaskState;
use super::{Environment, Operation, OperationId, OsText, Query, Span, State, Timestamp, words};

/// The header in which a browser's mutation carries its [`SignedIn::csrf_token`].
pub const CSRF_HEADER: &str = "X-CSRF-Token";

/// The body of `POST /api/v1/bootstrap-tokens`, which only the socket has.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Invite {
    /// What the browser's actions and services get. Without it, only the daemon's PATH, HOME, USER and LANG.
    pub env: Option<Environment>,
    pub umask: Option<u32>,
    /// A project for the page to list, even if nothing has run in it.
    pub project: Option<OsText>,
}

impl Invite {
    pub const PATH: &str = "/bootstrap-tokens";
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Invitation {
    /// Good once.
    pub token: String,
    /// The page, with the token in its fragment.
    pub url: String,
    pub expires_at: Timestamp,
}

/// The body of `POST /api/v1/session`, which only the loopback listener has.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub token: String,
}

impl SignIn {
    pub const PATH: &str = "/session";
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SignedIn {
    /// Given only here. Mutations carry it in `X-CSRF-Token`.
    pub csrf_token: String,
    pub expires_at: Timestamp,
    /// Where `coyard ui` was run.
    pub project: Option<OsText>,
}

/// The parameters of the WebSocket that streams events.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Subscribe {
    /// The sequence number of the last event seen. Without it, nothing is replayed.
    pub after: Option<u64>,
}

impl Subscribe {
    /// Unlike the others, not below `/api/v1`.
    pub const PATH: &str = "/ws/v1/events";
}

words! {
    Signal {
        Connected = "system.connected",
        /// What was missed will not be replayed: read everything again.
        RefreshRequired = "system.refresh_required",
    }
}

/// A message of the event stream that is about the stream itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SystemMessage {
    #[serde(rename = "type")]
    pub signal: Signal,
    pub occurred_at: Timestamp,
    pub payload: Head,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Head {
    /// The sequence number of the latest event before the live ones.
    pub head: u64,
}

/// Lists those of the 200 most recently used projects that still exist.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ListProjects {}

impl Query for ListProjects {
    const PATH: &str = "/projects";
    type Data = Projects;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Projects {
    pub items: Vec<OsText>,
    /// The user's home directory, for showing paths as `~/…`.
    pub home: Option<OsText>,
    /// The directory that holds tasks' worktrees, which are projects with no tasks of their own.
    pub worktrees: OsText,
}

/// Says when recent operations waited and when they ran.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ShowTimeline {
    /// Leave out what ended longer ago than this.
    pub within: Option<Span>,
}

impl Query for ShowTimeline {
    const PATH: &str = "/timeline";
    type Data = Timeline;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Timeline {
    /// In acceptance order: up to 1,000 each of the newest running, the newest queued and the last to end.
    pub items: Vec<Bar>,
    /// Those limits may have left some out.
    pub is_partial: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Bar {
    pub id: OperationId,
    pub project: OsText,
    pub title: String,
    pub state: State,
    pub created_at: Timestamp,
    pub due_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

/// Counts the operations that failed or partly succeeded, and that no later attempt has mended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListFailures {
    /// Leave out what had ended by then.
    pub since: Option<Timestamp>,
}

impl Query for ListFailures {
    const PATH: &str = "/failures";
    type Data = Failures;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Failures {
    pub projects: Vec<ProjectFailures>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProjectFailures {
    pub project: OsText,
    pub total: usize,
    /// The last five to end, latest first.
    pub items: Vec<Operation>,
}

/// Counts the tasks of each project that has a fleet or tasks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ListTaskProjects {}

impl Query for ListTaskProjects {
    const PATH: &str = "/task-projects";
    type Data = TaskProjects;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskProjects {
    pub items: Vec<TaskProject>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskProject {
    pub project: OsText,
    /// Only the states that have tasks.
    pub states: BTreeMap<TaskState, usize>,
    pub ready: usize,
    pub attention: usize,
    /// It has one that is not stopped.
    pub has_fleet: bool,
}

/// Reads the line that each running operation printed last.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ShowLatestLines {
    /// The `revision` of an earlier answer.
    pub after: Option<String>,
    /// How long to wait while the answer is still that one.
    pub wait: Option<Span>,
}

impl Query for ShowLatestLines {
    const PATH: &str = "/latest-lines";
    type Data = LatestLines;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LatestLines {
    pub items: Vec<LatestLine>,
    pub revision: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LatestLine {
    pub operation_id: OperationId,
    pub line: String,
}

/// Finds the next line of output that holds some text, whatever its colours and the case of its ASCII letters.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct SearchLog {
    /// Whose output: an operation's, or else that of `service` in `project`.
    pub operation_id: Option<String>,
    pub project: Option<OsText>,
    pub service: Option<String>,
    /// One line of at most 1,000 bytes.
    pub text: String,
    /// Where to look from, in bytes of output. Without it, the start, or going backward the end.
    pub offset: Option<u64>,
    pub backward: bool,
}

impl Query for SearchLog {
    const PATH: &str = "/log-search";
    type Data = Searched;
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Searched {
    pub line: Option<FoundLine>,
    /// One request reads at most 16 MiB. If that held no match and there is more, ask again from here.
    pub next_offset: Option<u64>,
}

/// Where a line starts and ends, in bytes of output. Of a very long one, the part that holds the match.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FoundLine {
    pub start_offset: u64,
    pub end_offset: u64,
}

/// Reads the revision of a project's `coyard.toml` or Procfile. Read it before what the file declares.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ShowProjectFile {
    pub project: OsText,
}

impl Query for ShowProjectFile {
    const PATH: &str = "/project-file";
    type Data = FileRevision;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FileRevision {
    pub revision: String,
}

/// Plans an operation's request again, and runs nothing. A retry would keep the operation's own plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ShowCurrentPlan {
    /// An ID, a unique ending of one, or `last`.
    pub id: String,
}

impl Query for ShowCurrentPlan {
    const PATH: &str = "/operations/{id}/current-plan";
    type Data = CurrentPlan;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CurrentPlan {
    pub plan: Option<serde_json::Value>,
    /// The project file now declares something else.
    pub is_changed: bool,
}
