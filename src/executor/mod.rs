//! What each kind of operation does. Nothing here knows when it runs, or who is waiting for it.
//!
//! A kind is a request type that implements [`Executor`] or [`Recorder`], and an entry in [`KINDS`].

pub mod action;
pub mod agents;
mod batch;
mod cancel;
mod clean;
pub mod command;
mod control;
mod deferred;
mod erase;
pub mod host;
mod init;
pub mod kind;
mod logs;
mod moves;
pub mod retry;
pub mod run;
mod schedule;
mod services;
pub mod survivors;
pub mod tasks;
#[cfg(test)]
mod tests;

pub use self::host::Host;
pub use self::kind::{Call, Executor, Kind, Policy, Record, Recorder, Work};
pub use self::run::{Halt, Run};
use crate::contract::command::{RunBatch, RunCommand};
use crate::contract::control::{Cancel, Pause, Promote, Resume, RetryBatch, RetryOperation};
use crate::contract::text::{clip, suggestion};
use crate::contract::upkeep::{Clean, Erase};
use crate::contract::{Error, Result};

const KERNEL: &[Kind] = &[
    Kind::work::<RunCommand>(),
    Kind::record::<RunBatch>(),
    Kind::record::<Cancel>(),
    Kind::retry::<RetryOperation>(),
    Kind::record::<RetryBatch>(),
    Kind::record::<Promote>(),
    Kind::record::<Pause>(),
    Kind::record::<Resume>(),
    Kind::work::<Erase>(),
    Kind::work::<Clean>(),
];

const KINDS: &[&[Kind]] = &[KERNEL, action::KINDS, services::KINDS, tasks::KINDS, agents::KINDS];

pub fn kinds() -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().copied().flatten()
}

pub fn kind(name: &str) -> Result<&'static Kind> {
    kinds().find(|kind| kind.name == name).ok_or_else(|| {
        let hint = suggestion(name, kinds().map(|kind| kind.name));
        Error::invalid(format!("there is no kind of operation called {:?}{hint}", clip(name, 64)))
            .argument("kind")
    })
}
