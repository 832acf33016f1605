//! The operation record, its states, and the queries that read it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::error::Retry;
use super::status::Waiting;
use super::{Code, Error, OperationId, OsText, Page, Query, Result, Span, Timestamp, text, words};

words! {
    State {
        Queued = "queued",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
        PartiallySucceeded = "partially_succeeded",
    }
}

impl State {
    pub const ACTIVE: &[Self] = &[Self::Queued, Self::Running];

    pub fn is_terminal(self) -> bool {
        !Self::ACTIVE.contains(&self)
    }
}

words! {
    FailureCode {
        ExitNonzero = "EXIT_NONZERO",
        Signalled = "SIGNALLED",
        SpawnFailed = "SPAWN_FAILED",
        TimedOut = "TIMED_OUT",
        DependencyFailed = "DEPENDENCY_FAILED",
        InputLost = "INPUT_LOST",
        DaemonRestarted = "DAEMON_RESTARTED",
        ExecutorPanicked = "EXECUTOR_PANICKED",
        /// coyard itself could not go on: a file could not be written, say.
        ExecutorFailed = "EXECUTOR_FAILED",
        NotReady = "NOT_READY",
        PortInUse = "PORT_IN_USE",
        StillRunning = "STILL_RUNNING",
        TargetMoved = "TARGET_MOVED",
        MergeConflict = "MERGE_CONFLICT",
        VerifyFailed = "VERIFY_FAILED",
        /// The branch fails `verify` without the submission.
        BaseBroken = "BASE_BROKEN",
        /// The submission changes the checks, and the operator did not name it.
        ChecksChanged = "CHECKS_CHANGED",
        LocalChanges = "LOCAL_CHANGES",
        GitFailed = "GIT_FAILED",
        /// What held when the operation was accepted no longer held when its turn came.
        PreconditionFailed = "PRECONDITION_FAILED",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Failure {
    pub code: FailureCode,
    pub message: String,
}

words! {
    StepState {
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
        /// It was running when the daemon died, so its effect is unknown.
        Interrupted = "interrupted",
        /// An earlier attempt had already done it.
        Skipped = "skipped",
    }
}

impl StepState {
    /// What becomes of a running step when its operation ends like this.
    pub fn at_end(state: State, failure: Option<FailureCode>) -> Self {
        match (state, failure) {
            (_, Some(FailureCode::DaemonRestarted | FailureCode::ExecutorPanicked)) => Self::Interrupted,
            (State::Succeeded, _) => Self::Succeeded,
            (State::Cancelled, _) => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Step {
    pub name: String,
    pub state: StepState,
    /// How many times it was started.
    pub attempts: u32,
    pub message: Option<String>,
    /// How much the operation had printed when the step entered this state.
    pub output_offset: u64,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Operation {
    pub id: OperationId,
    pub kind: String,
    pub project: OsText,
    pub state: State,
    /// What it does, in one line.
    pub title: String,
    pub label: Option<String>,
    pub actor: String,
    pub idempotency_key: String,
    pub request: Map<String, Value>,
    /// What was resolved from the request when it was accepted.
    pub plan: Option<Value>,
    /// It only wrote to the database, and waited for nothing.
    pub record: bool,
    /// The named gates that it holds while it runs.
    pub gates: Vec<String>,
    /// It does not start before this time.
    #[serde(default)]
    pub due_at: Option<Timestamp>,
    /// Present while it is queued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<Waiting>,
    /// Its commands have a terminal, which `coyard attach` joins.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub has_terminal: bool,
    pub cancel_requested: bool,
    /// As a shell reports it: 126 or 127 if the command could not start, 128+N after signal N.
    pub exit_code: Option<i32>,
    pub failure: Option<Failure>,
    pub steps: Vec<Step>,
    pub result: Option<Value>,
    pub retry_of: Option<OperationId>,
    pub retried_by: Option<OperationId>,
    /// The later attempt that succeeded.
    #[serde(default)]
    pub mended_by: Option<OperationId>,
    /// The attempt that was running when its daemon went, and whose work this one took over.
    #[serde(default)]
    pub continues: Option<OperationId>,
    /// The attempt that took over its work, and has its true outcome.
    #[serde(default)]
    pub continued_by: Option<OperationId>,
    /// That of all the processes that it ran, once it has ended.
    #[serde(default)]
    pub cpu_time: Option<Span>,
    /// The most resident memory that any one of them had.
    #[serde(default)]
    pub peak_memory_bytes: Option<u64>,
    /// How much it printed, counted when it ends.
    pub output_bytes: u64,
    /// Some of its output could not be written to disk.
    pub output_lost: bool,
    /// `op erase` has removed its command line and output, or for a batch one of its lines.
    #[serde(default)]
    pub erased: bool,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Operation {
    pub fn failed_with(&self, code: FailureCode) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.code == code)
    }

    /// It was cut short without anyone seeing how far it got.
    pub fn was_interrupted(&self) -> bool {
        self.failed_with(FailureCode::DaemonRestarted) || self.failed_with(FailureCode::ExecutorPanicked)
    }

    /// `co-… (make test)`, for messages.
    pub fn named(&self) -> String {
        format!("{} ({})", self.id, text::clip(&self.title, 60))
    }

    /// What a caller that waited for this operation is told: anything but success is an error.
    pub fn verdict(&self) -> Result<()> {
        let why = self.failure.as_ref().map(|failure| format!(": {}", failure.message)).unwrap_or_default();
        let (code, what) = match self.state {
            State::Succeeded => return Ok(()),
            State::Queued | State::Running => (Code::Unavailable, format!("is still {}", self.state)),
            State::Cancelled => (Code::Conflict, "was cancelled".to_owned()),
            State::PartiallySucceeded => (Code::Conflict, "only partly succeeded".to_owned()),
            State::Failed if self.failed_with(FailureCode::ExecutorPanicked) => {
                (Code::Internal, "failed".to_owned())
            }
            State::Failed => (Code::Conflict, "failed".to_owned()),
        };
        let mut error = Error::new(code, format!("{} {what}{why}", self.named()));
        error.details.operation = Some(self.clone());
        Err(error)
    }

    /// How the caller of a mutation goes on when [`Self::verdict`] is an error.
    pub fn advice(&self) -> Retry {
        match self.state.is_terminal() {
            false => Retry::SameId,
            true if self.was_interrupted() => Retry::Reconcile,
            true => Retry::NewId,
        }
    }
}

/// Refuses a project's queue of `length` operations if that is over the limit.
pub fn check_queue_length(length: usize) -> Result<()> {
    const LIMIT: usize = 100_000;
    if length > LIMIT {
        let message =
            format!("that would make {length} queued operations in this project, and the limit is 100,000");
        return Err(Error::unavailable(message).with("limit", LIMIT));
    }
    Ok(())
}

/// Lists operations, newest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListOperations {
    /// Without it, every project.
    pub project: Option<OsText>,
    /// Any of these states.
    pub state: Vec<State>,
    pub label: Option<String>,
    /// Leave out record operations.
    pub work_only: bool,
    /// Leave out those that have a `mended_by`.
    pub unmended: bool,
    pub after: Option<String>,
    pub limit: Option<usize>,
    /// Seconds to wait for the list to have an item.
    pub wait: Option<Span>,
}

impl Query for ListOperations {
    const PATH: &str = "/operations";
    type Data = Page<Operation>;
}

/// Reads one operation.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ShowOperation {
    /// An ID, a unique ending of one, or `last`.
    pub id: String,
    /// Where to look for `last`.
    pub project: Option<OsText>,
    /// How long to wait for it to end. With this, even if it is zero, a continued operation is followed.
    pub wait: Option<Span>,
}

impl Query for ShowOperation {
    const PATH: &str = "/operations/{id}";
    type Data = Shown;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Shown {
    pub operation: Operation,
    /// The last 4 KiB that the operation printed, once it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tail: Option<String>,
}

/// Reads the states of many operations at once.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadStates {
    /// Up to 1,000.
    pub ids: Vec<OperationId>,
    /// How long to wait for all of them to end.
    pub wait: Option<Span>,
    /// Wait only until one of them has ended.
    pub any: bool,
}

impl Query for ReadStates {
    const PATH: &str = "/operation-states";
    type Data = States;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct States {
    /// In the order of the IDs.
    pub states: Vec<State>,
}
