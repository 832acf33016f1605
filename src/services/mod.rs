//! The supervisor of services: their states, readiness, health, restarts and ports. It knows no kind of operation.
//!
//! Each service that is up has a [`monitor`] thread, which outlives the operation that started it. An operation only
//! decides the order, and hears of progress as a [`Requester`]. That a service is to start is on disk before it does.
//! Its later states are handed to the writer without waiting, and commit no later than the operation that saw them.

pub mod files;
mod handle;
mod listing;
mod monitor;
mod plan;
pub mod ports;
mod prompt;
mod revision;
mod start;
mod starting;
mod stop;
mod supervisor;
pub mod upgrade;

use std::sync::Arc;

pub use self::files::keeper_name;
pub use self::plan::Plan;
pub use self::start::Mode;
pub use self::stop::with_dependants;
pub use self::supervisor::Supervisor;
use crate::contract::operation::StepState;
use crate::contract::{Error, Failure, OperationId, Result};
use crate::platform::poll::Waker;
use crate::store::environments::Inheritance;

/// The operation for which services are started or stopped.
pub trait Requester {
    fn id(&self) -> OperationId;
    fn inheritance(&self) -> Inheritance;
    /// Woken when it is cancelled.
    fn waker(&self) -> &Arc<Waker>;
    fn is_cancelled(&self) -> bool;
    /// It is cancelled with no grace period.
    fn is_killed(&self) -> bool;
    /// Whether an earlier attempt finished this step.
    fn was_done(&self, step: &str) -> bool;
    /// Whether an earlier daemon had begun the step.
    fn has_begun(&self, step: &str) -> bool;
    /// Records a step's new state without waiting for the disk.
    fn note_step(&self, step: &str, state: StepState, message: Option<&str>);
    /// Returns once the start of a step is on disk.
    fn begin_step(&self, step: &str) -> Result<()>;
    /// Adds a line to its standard error.
    fn print_error(&mut self, line: &str);
}

/// Why services are not as they were asked to be.
pub enum Unfinished {
    Error(Error),
    Failed(Failure),
    /// Some of them are ready.
    Partial(Failure),
    Cancelled,
}

impl From<Error> for Unfinished {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
