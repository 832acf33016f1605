//! One running operation, as its executor sees it.

mod command;
mod git;
mod hold;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::command::{Captured, Command};
use super::Host;
use crate::contract::log::Stream;
use crate::contract::operation::StepState;
use crate::contract::{Environment, Error, Failure, FailureCode, Operation, Result, Span, State, to_json};
use crate::output;
use crate::platform::attributes::Attributes;
use crate::platform::poll::Waker;
use crate::platform::tree::Identity;
use crate::store::environments::Inheritance;
use crate::store::transitions::Ending;

/// How the engine reaches a running operation.
pub struct Control {
    /// Woken when cancellation is requested. The executor may have others wake it too.
    pub waker: Arc<Waker>,
    cancelled: AtomicBool,
    killed: AtomicBool,
    /// The session of the command that is running, by which its nested calls are recognised.
    pub session: AtomicI32,
}

impl Control {
    pub fn new(waker: Arc<Waker>) -> Arc<Self> {
        Arc::new(Self { waker, cancelled: false.into(), killed: false.into(), session: 0.into() })
    }

    pub fn cancel(&self, kill: bool) {
        self.killed.fetch_or(kill, SeqCst);
        self.cancelled.store(true, SeqCst);
        self.waker.wake();
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    /// There is to be no grace period.
    pub fn is_killed(&self) -> bool {
        self.killed.load(SeqCst)
    }
}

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
    input: Option<OwnedFd>,
    log: output::Writer,
    control: &'a Control,
    /// Bounds the whole operation.
    timeout: Option<Timeout>,
    exit_code: Option<i32>,
    result: Option<Value>,
    /// Nothing that the operation started is older than this.
    first_child: Option<Identity>,
    has_leftovers: bool,
}

impl<'a> Run<'a> {
    pub fn new(host: &'a Arc<Host>, operation: &'a Operation, control: &'a Control) -> Self {
        Self {
            host,
            operation,
            inheritance: Inheritance::default(),
            input: None,
            log: host.write_log(operation.id),
            control,
            timeout: None,
            exit_code: None,
            result: None,
            first_child: None,
            has_leftovers: false,
        }
    }

    /// Gives it what its commands inherit from the caller.
    pub fn inherit(&mut self, inheritance: Inheritance, input: Option<OwnedFd>) {
        (self.inheritance, self.input) = (inheritance, input);
    }

    /// What to record, given the executor's outcome or the message of its panic, and the log's size on disk.
    pub fn ending(&mut self, outcome: Result<Result<Value, Halt>, String>) -> (Ending, u64) {
        let outcome = outcome.unwrap_or_else(|panic| {
            self.has_leftovers = true;
            Err(Halt::failed(FailureCode::ExecutorPanicked, format!("its executor panicked: {panic}")))
        });
        let (state, failure, result) = match outcome {
            Ok(result) => (State::Succeeded, None, Some(result)),
            Err(Halt::Failed(failure)) => (State::Failed, Some(failure), self.result.take()),
            Err(Halt::Partial(failure)) => (State::PartiallySucceeded, Some(failure), self.result.take()),
            Err(Halt::Cancelled) => (State::Cancelled, None, self.result.take()),
        };
        let written = self.log.written();
        let ending = Ending {
            state,
            exit_code: self.exit_code,
            failure,
            result: result.filter(|result| result.as_object().is_none_or(|fields| !fields.is_empty())),
            output_bytes: written.bytes,
            output_lost: written.lost,
            has_leftovers: self.has_leftovers,
        };
        (ending, written.disk_bytes)
    }

    pub fn host(&self) -> &'a Arc<Host> {
        self.host
    }

    /// As it was when it started.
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
    pub fn take_input(&mut self) -> Option<OwnedFd> {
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
            self.stop_background();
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
        self.log.append(stream, text.into());
    }

    /// How many bytes the operation has printed.
    pub fn printed(&self) -> u64 {
        self.log.written().bytes
    }

    /// The plan that the operation was accepted with, or that the attempt before it left.
    pub fn plan<T: DeserializeOwned>(&self) -> Result<T> {
        crate::contract::json::read(self.operation.plan.as_ref().unwrap_or(&Value::Null))
            .map_err(|error| Error::internal(format!("the stored plan cannot be read: {error}")))
    }

    /// Fails if the operation has been cancelled or has run out of time.
    pub fn check(&self) -> Result<(), Halt> {
        match self.timeout {
            _ if self.control.is_cancelled() => Err(Halt::Cancelled),
            Some(timeout) if Instant::now() >= timeout.at => Err(timeout.halt("the operation")),
            _ => Ok(()),
        }
    }

    /// Waits until `until`, unless the operation is cancelled or runs out of time first.
    pub fn pause(&self, until: Instant) -> Result<(), Halt> {
        let until = self.timeout.map_or(until, |timeout| timeout.at.min(until));
        while self.check().is_ok() && self.control.waker.wait(Some(until)) {}
        self.check()
    }

    /// Adds a line of coyard's own to the operation's standard error.
    pub fn say(&mut self, line: impl std::fmt::Display) {
        self.print(Stream::Stderr, format!("coyard: {line}\n"));
    }

    /// Records a step's new state, and returns once that is on disk.
    pub fn mark(&self, name: &str, state: StepState, message: Option<&str>) -> Result<()> {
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
        self.check()?;
        self.mark(name, StepState::Running, None)?;
        let outcome = body(self);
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
