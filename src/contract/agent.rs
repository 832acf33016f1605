//! Agents, their messages, and what they read when they start.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::request::{Role, request};
use super::task::{AssignmentId, AssignmentState, Attention, TaskId, TaskState};
use super::{OperationId, OsText, Page, Query, Request, Span, Timestamp, words};

/// The name under which a caller without a token acts, and gets messages.
pub const OPERATOR: &str = "operator";
pub const LARGEST_MESSAGE: usize = 1 << 20;
pub const DEFAULT_TIMEOUT: Span = Span::seconds(60 * 60);

words! {
    /// Only an active agent's token is accepted.
    AgentState {
        Active = "active",
        /// The provider that `spawn` or `launch` ran has ended. That says nothing about its task.
        Exited = "exited",
        Removed = "removed",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Agent {
    /// No two active agents share one, whatever their projects.
    pub name: String,
    pub role: Role,
    pub state: AgentState,
    pub project: OsText,
    /// Present if `spawn` or `launch` started it.
    pub provider: Option<String>,
    /// That spawn or launch. A spawn runs as long as its provider does, and its output is the transcript.
    pub operation_id: Option<OperationId>,
    /// How many of its messages it has not acknowledged.
    pub unread: u64,
    pub created_at: Timestamp,
}

/// Gives a new agent a token.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AddAgent {
    pub name: String,
    /// `worker`, which is the default, or `lead`.
    #[serde(default = "worker")]
    pub role: Role,
}

fn worker() -> Role {
    Role::Worker
}

impl Request for AddAgent {
    const KIND: &str = "agent.add";
    type Result = AgentAdded;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AgentAdded {
    pub name: String,
    pub role: Role,
    /// For `COYARD_TOKEN_FILE`. Over HTTP, its contents are the bearer token.
    pub token_file: OsText,
}

request! {
    /// Revokes an agent's token, and cancels the `spawn` that supervises it. Its tasks stay assigned.
    RemoveAgent, "agent.remove" -> AgentEnded { name: String; }
}

request! {
    /// Says that the provider that `launch` ran has ended, which revokes its agent's token.
    ReportExit, "agent.exit" -> AgentEnded { name: String, exit_code: Option<i32>; }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AgentEnded {
    pub name: String,
    pub state: AgentState,
}

/// Lists agents, newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListAgents {
    /// Without it, every project.
    pub project: Option<OsText>,
    /// Include those that have exited or been removed.
    pub all: bool,
    pub after: Option<String>,
    pub limit: Option<usize>,
}

impl Query for ListAgents {
    const PATH: &str = "/agents";
    type Data = Page<Agent>;
}

request! {
    /// Stores a message until its recipient acknowledges it.
    SendMessage, "message.send" -> Sent {
        /// `operator`, an active agent's name, or that of a worker that has left a task unfinished.
        to: String,
        text: String;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Sent {
    pub to: String,
    /// The ID of the operation that sent it.
    pub message_id: OperationId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Message {
    pub id: OperationId,
    pub from: String,
    pub text: String,
    pub sent_at: Timestamp,
}

/// Lists the caller's unacknowledged messages, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadInbox {
    /// Required of the operator, who has an inbox in each project. An agent has only one.
    pub project: Option<OsText>,
    pub after: Option<String>,
    pub limit: Option<usize>,
    /// How long to wait when there is none yet.
    pub wait: Option<Span>,
}

impl Query for ReadInbox {
    const PATH: &str = "/inbox";
    type Data = Page<Message>;
}

/// Lists the projects in which the caller has unacknowledged messages.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ListInboxes {}

impl Query for ListInboxes {
    const PATH: &str = "/inboxes";
    type Data = Inboxes;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Inboxes {
    pub items: Vec<Unread>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Unread {
    pub project: OsText,
    pub unread: u64,
}

request! {
    /// Acknowledges the caller's messages, up to the end of a page of its inbox.
    Acknowledge, "inbox.ack" -> Acknowledged {
        /// That page's `next_cursor`.
        cursor: String;
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Acknowledged {
    /// How many messages this acknowledged that were not already.
    pub acknowledged: u64,
    pub unread: u64,
}

/// One change to a task, an assignment or an agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProgressEvent {
    /// `noun.what_happened`, such as `task.submitted`.
    #[serde(rename = "type")]
    pub kind: String,
    pub occurred_at: Timestamp,
    /// Whichever of `task_id`, `assignment_id`, `agent`, `state` and the like apply.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

/// Lists a project's changes to tasks, assignments, agents and its fleet, and the messages sent to the caller, oldest
/// first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadProgress {
    /// Required of the operator. For an agent it is by default the one that it was added in.
    pub project: Option<OsText>,
    pub after: Option<String>,
    /// Without `after`, start this many changes from the end.
    pub tail: Option<usize>,
    pub limit: Option<usize>,
    /// How long to wait when there is none yet.
    pub wait: Option<Span>,
}

impl Query for ReadProgress {
    const PATH: &str = "/progress";
    type Data = Page<ProgressEvent>;
}

/// Reads what a newly started agent needs to know.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Prime {
    /// Required of the operator. For an agent it is by default the one that it was added in.
    pub project: Option<OsText>,
}

impl Query for Prime {
    const PATH: &str = "/prime";
    type Data = Briefing;
}

/// Its lists and texts are cut so that it takes a few KiB.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Briefing {
    /// `operator` or an agent's name.
    pub name: String,
    pub role: Role,
    pub project: OsText,
    /// The one whose worktree the caller is in, or else the caller's newest.
    pub assignment: Option<CurrentAssignment>,
    pub other_assigned_tasks: Vec<TaskTitle>,
    /// The next ones to be claimed.
    pub ready_tasks: Vec<TaskTitle>,
    /// Those that wait to be integrated or rejected. A worker is shown none.
    pub submitted_tasks: Vec<TaskTitle>,
    /// Those that need a person. A worker is shown none.
    pub attention: Vec<StuckTask>,
    pub unread: u64,
    /// What `do` can run.
    pub actions: Vec<String>,
    /// Why no actions are listed, if coyard.toml cannot be used.
    pub project_file_error: Option<String>,
    /// Give it to `progress` to hear of what happens from now on.
    pub progress_cursor: String,
    /// The commands that this role needs most.
    pub commands: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CurrentAssignment {
    pub assignment_id: AssignmentId,
    pub task_id: TaskId,
    pub state: AssignmentState,
    pub title: String,
    /// If it ends in an ellipsis, `task show` has the rest.
    pub description: String,
    /// Why the work came back. If it ends in an ellipsis, `task show` has the rest.
    pub feedback: Option<String>,
    /// Where to work.
    pub directory: OsText,
    pub branch: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskTitle {
    pub task_id: TaskId,
    pub title: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StuckTask {
    #[serde(flatten)]
    pub task: TaskTitle,
    #[serde(flatten)]
    pub attention: Attention,
}

/// Finds the operation that claimed or last resumed an assignment. A spawn's output is its provider's transcript.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct FindTranscript {
    /// An assignment's ID, a unique ending of one, or `last`.
    pub id: String,
    /// Where to look for `last`.
    pub project: Option<OsText>,
}

impl Query for FindTranscript {
    const PATH: &str = "/assignments/{id}/transcript";
    type Data = Transcript;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Transcript {
    pub assignment_id: AssignmentId,
    pub operation_id: OperationId,
    /// The operations that claimed or resumed it before that one, oldest first.
    pub earlier: Vec<OperationId>,
}

request! {
    /// Claims a task for a new worker, or resumes one whose worker is gone, and runs a provider in its worktree.
    SpawnAgent, "agent.spawn" -> Spawned {
        provider: String, task_id: String;
        /// How long the provider may run. Without it, an hour.
        timeout: Option<Span>,
    }
}

/// The operation's plan holds these too, from its acceptance on.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Spawned {
    pub agent: String,
    pub task_id: TaskId,
    pub assignment_id: AssignmentId,
    /// Known once the provider has exited, as `task_state` is.
    pub worktree: Option<OsText>,
    pub task_state: Option<TaskState>,
    /// The last thing that the provider printed, if it left the task unsubmitted.
    pub last_words: Option<String>,
}

request! {
    /// Adds an agent whose provider the caller will run on its own terminal: a lead, or the worker of a task.
    LaunchAgent, "agent.launch" -> Invocation {
        ;
        /// Without it, the only one that is declared, or else the first built-in one that is installed.
        provider: Option<String>,
        task_id: Option<String>,
    }
}

/// How to run a provider as an agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Invocation {
    pub agent: String,
    pub token_file: OsText,
    pub task_id: Option<TaskId>,
    pub assignment_id: Option<AssignmentId>,
    /// Without a task, the provider runs wherever its caller is.
    pub directory: Option<OsText>,
    pub argv: Vec<OsText>,
}
