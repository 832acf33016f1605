//! One running operation, as its executor sees it.

mod command;
mod continuation;
mod control;
mod ending;
mod git;
mod hold;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::command::Command;
use self::command::Started;
use self::continuation::Replay;
pub use self::control::Control;
use super::Host;
use crate::contract::log::Stream;
use crate::contract::operation::StepState;
use crate::contract::{Environment, Error, Failure, FailureCode, Operation, Result, Span, to_json};
use crate::output::LiveLog;
use crate::platform::attributes::Attributes;
use crate::platform::poll::Waker;
use crate::platform::stdio::Descriptors;
pub use crate::process::Captured;
use crate::process::Keeper;
use crate::store::environments::Inheritance;

pub const INPUT_LOST: &str =
    "the daemon restarted, and its caller did not come back to lend standard input again";

/// Why an executor did not succeed.
#[derive(Debug, Clone)]
pub enum Halt {
    Failed(Failure),
    /// Some of the work succeeded.
    Partial(Failure),
    Cancelled,
}

impl Halt {
    pub fn failed(code: FailureCode, message: impl Into<String>) -> Self {
        Self::Failed(Failure { code, message: message.into() })
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) | Self::Partial(failure) => Some(failure),
            Self::Cancelled => None,
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        use crate::contract::Code::{Conflict, NotFound};
        let is_refusal = matches!(error.code, Conflict | NotFound);
        Self::failed(
            if is_refusal { FailureCode::PreconditionFailed } else { FailureCode::ExecutorFailed },
            error.to_string(),
        )
    }
}

/// A time limit that has started to run.
#[derive(Debug, Clone, Copy)]
pub struct Timeout {
    pub at: Instant,
    pub length: Span,
}

impl Timeout {
    pub fn start(length: Span) -> Self {
        Self { at: length.deadline(), length }
    }

    pub fn halt(self, what: impl std::fmt::Display) -> Halt {
        Halt::failed(FailureCode::TimedOut, format!("{what} timed out after {}", self.length))
    }
}

pub struct Run<'a> {
    host: &'a Arc<Host>,
    operation: &'a Operation,
    inheritance: Inheritance,
    input: Option<Descriptors>,
    log: Arc<LiveLog>,
    /// Some line of coyard's own could not be added to the log.
    has_lost_output: bool,
    keeper: Keeper,
    started: Vec<Started>,
    replay: Replay,
    /// It has a terminal with no one attached, as the journal was last told.
    is_unattended: bool,
    /// The grace period with which the tree is being stopped.
    stopped_with: Option<Duration>,
    /// Why the outcome cannot be known, whatever the executor makes of it.
    interruption: Option<Halt>,
    control: &'a Control,
    /// Bounds the whole operation.
    timeout: Option<Timeout>,
    exit_code: Option<i32>,
    result: Option<Value>,
    has_leftovers: bool,
}

impl<'a> Run<'a> {
    pub fn new(host: &'a Arc<Host>, operation: &'a Operation, control: &'a Control) -> Self {
        let log = host.live_log(operation.id);
        Self {
            host,
            operation,
            inheritance: Inheritance::default(),
            input: None,
            keeper: host.keeper_of(operation.id, &log, &control.waker),
            log,
            has_lost_output: false,
            started: Vec::new(),
            replay: Replay::default(),
            is_unattended: false,
            stopped_with: None,
            interruption: None,
            control,
            timeout: None,
            exit_code: None,
            result: None,
            has_leftovers: false,
        }
    }

    /// Gives it what its commands inherit from the caller.
    pub fn inherit(&mut self, inheritance: Inheritance, input: Option<Descriptors>) {
        (self.inheritance, self.input) = (inheritance, input);
    }

    pub fn host(&self) -> &'a Arc<Host> {
        self.host
    }

    /// As it was when it started. A continuation has the first ID of its work here.
    pub fn operation(&self) -> &'a Operation {
        self.operation
    }

    /// The caller's, with `COYARD_OPERATION_ID` and a `COYARD_SLOT_…` for each named gate.
    pub fn env(&self) -> &Environment {
        &self.inheritance.env
    }

    pub fn env_mut(&mut self) -> &mut Environment {
        &mut self.inheritance.env
    }

    pub fn attributes(&self) -> Attributes {
        self.inheritance.attributes
    }

    /// The caller's standard input, if it was lent.
    pub fn take_input(&mut self) -> Option<Descriptors> {
        self.input.take()
    }

    /// Woken when cancellation is requested. The executor may have others wake it too.
    pub fn waker(&self) -> &'a Arc<Waker> {
        &self.control.waker
    }

    pub fn is_cancelled(&self) -> bool {
        self.control.is_cancelled()
    }

    /// There is to be no grace period.
    pub fn is_killed(&self) -> bool {
        self.control.is_killed()
    }

    /// Limits the rest of the operation to this long from now.
    pub fn set_timeout(&mut self, length: Option<Span>) {
        self.timeout = length.map(Timeout::start);
    }

    /// Runs `body` under a time limit of its own, as well as the operation's. If either limit or a cancellation cuts
    /// it short, what its commands left in the background is stopped.
    pub fn within<T>(
        &mut self,
        length: Option<Span>,
        body: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let outer = self.timeout;
        self.timeout = outer.into_iter().chain(length.map(Timeout::start)).min_by_key(|timeout| timeout.at);
        let outcome = body(self);
        if outcome.is_err() && self.check().is_err() {
            self.stop_tree();
        }
        self.timeout = outer;
        outcome
    }

    /// The status of the latest command, recorded when the operation ends.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code
    }

    pub fn set_exit_code(&mut self, code: Option<i32>) {
        self.exit_code = code;
    }

    /// Recorded as the result if the executor halts.
    pub fn set_result(&mut self, result: &impl serde::Serialize) {
        self.result = Some(to_json(result));
    }

    /// Some process would not die, so the gates must stay shut.
    pub fn has_leftovers(&self) -> bool {
        self.has_leftovers
    }

    pub fn print(&mut self, stream: Stream, text: String) {
        self.has_lost_output |= !self.is_catching_up() && !self.keeper.print(stream, &text);
    }

    /// How many bytes the operation has printed.
    pub fn printed(&self) -> u64 {
        self.log.log().end()
    }

    /// The plan that the operation was accepted with, or that the attempt before it left.
    pub fn plan<T: DeserializeOwned>(&self) -> Result<T> {
        crate::contract::json::read(self.operation.plan.as_ref().unwrap_or(&Value::Null))
            .map_err(|error| Error::internal(format!("the stored plan cannot be read: {error}")))
    }

    /// Fails if the operation has been cancelled or has run out of time.
    pub fn check(&self) -> Result<(), Halt> {
        match self.timeout {
            _ if let Some(halt) = &self.interruption => Err(halt.clone()),
            _ if self.is_catching_up() => Ok(()),
            _ if self.control.is_cancelled() => Err(Halt::Cancelled),
            Some(timeout) if Instant::now() >= timeout.at => Err(timeout.halt("the operation")),
            _ => Ok(()),
        }
    }

    /// Waits until `until`, unless the operation is cancelled or runs out of time first.
    pub fn pause(&self, until: Instant) -> Result<(), Halt> {
        let until = self.timeout.map_or(until, |timeout| timeout.at.min(until));
        while !self.is_catching_up() && self.check().is_ok() && self.control.waker.wait(Some(until)) {}
        self.check()
    }

    /// Adds a line of coyard's own to the operation's standard error.
    pub fn say(&mut self, line: impl std::fmt::Display) {
        self.print(Stream::Stderr, format!("coyard: {line}\n"));
    }

    /// Records a step's new state, and returns once that is on disk.
    pub fn mark(&self, name: &str, state: StepState, message: Option<&str>) -> Result<()> {
        if self.was_marked(name, state) {
            return Ok(());
        }
        let (id, offset) = (self.operation.id, self.printed());
        let (name, message) = (name.to_owned(), message.map(str::to_owned));
        self.host.store.write(move |tx| tx.step(id, &name, state, message.as_deref(), offset))
    }

    /// Runs `body` as a step, whose start is on disk before it does anything and whose end is before what follows.
    pub fn step<T>(
        &mut self,
        name: &str,
        body: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        self.begin_step(name)?;
        let outcome = body(self);
        self.end_step(name, outcome)
    }

    pub fn begin_step(&self, name: &str) -> Result<(), Halt> {
        self.check()?;
        Ok(self.mark(name, StepState::Running, None)?)
    }

    /// Records `outcome` as the step's, and returns it.
    pub fn end_step<T>(&self, name: &str, outcome: Result<T, Halt>) -> Result<T, Halt> {
        // The step is recorded as interrupted when the operation ends.
        self.interruption.clone().map_or(Ok(()), Err)?;
        let state = match outcome {
            Ok(_) => StepState::Succeeded,
            Err(Halt::Cancelled) => StepState::Cancelled,
            Err(_) => StepState::Failed,
        };
        let failure = outcome.as_ref().err().and_then(Halt::failure);
        self.mark(name, state, failure.map(|failure| failure.message.as_str()))?;
        outcome
    }
}
