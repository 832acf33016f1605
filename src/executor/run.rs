//! One running operation, as its executor sees it.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Host;
use crate::contract::log::Stream;
use crate::contract::operation::StepState;
use crate::contract::{Error, Failure, FailureCode, Operation, Result, Span};
use crate::output;
use crate::platform::poll::Waker;
use crate::platform::tree::Identity;
use crate::store::environments::Inheritance;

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
    pub host: &'a Arc<Host>,
    /// As it was when it started.
    pub operation: &'a Operation,
    /// The caller's, with `COYARD_OPERATION_ID` and a `COYARD_SLOT_…` for each named gate.
    pub inheritance: Inheritance,
    /// The caller's standard input, if it was lent.
    pub input: Option<OwnedFd>,
    pub log: output::Writer,
    pub control: &'a Control,
    /// Bounds the whole operation.
    pub timeout: Option<Timeout>,
    /// The status of the latest command, recorded when the operation ends.
    pub exit_code: Option<i32>,
    /// Recorded as the result if the executor halts.
    pub result: Option<Value>,
    /// Nothing that the operation started is older than this.
    pub first_child: Option<Identity>,
    /// Some process would not die, so the gates must stay shut.
    pub has_leftovers: bool,
}

impl Run<'_> {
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
        self.log.append(Stream::Stderr, format!("coyard: {line}\n").into());
    }

    /// Records a step's new state, and returns once that is on disk.
    pub fn mark(&self, name: &str, state: StepState, message: Option<&str>) -> Result<()> {
        let (id, offset) = (self.operation.id, self.log.written().bytes);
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
