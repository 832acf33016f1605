//! Callers' standard input, which is kept in memory until its operation starts.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::{Engine, State};
use crate::contract::{OperationId, Result};
use crate::platform::stdio::PipeId;

pub struct Input {
    fd: Arc<OwnedFd>,
    pipe: Option<PipeId>,
}

impl Input {
    pub fn new(fd: OwnedFd) -> Self {
        Self { pipe: PipeId::of(&fd), fd: Arc::new(fd) }
    }
}

impl Engine {
    /// Takes the standard input of a caller that has come back after a restart.
    pub fn lend(self: &Arc<Self>, id: OperationId, input: OwnedFd) -> Result<()> {
        let (engine, input) = (Arc::clone(self), Input::new(input));
        // As a write, so that the scheduler then starts the operation.
        self.host.store.write(move |_| {
            engine.state.lock().restore_input(id, &input);
            Ok(())
        })
    }
}

impl State {
    pub(super) fn keep_input(&mut self, id: OperationId, input: &Input) {
        self.inputs.insert(id, Arc::clone(&input.fd));
        if input.pipe.is_some() {
            self.pipes.entry(id).or_default().input = input.pipe;
        }
    }

    /// Keeps `input` for `id`, if it is queued without the input that it was accepted with, or is a continuation.
    pub(super) fn restore_input(&mut self, id: OperationId, input: &Input) {
        if self.gates.queued(id).is_some_and(|ticket| ticket.has_input) {
            self.keep_input(id, input);
            self.gates.supply_input(id);
        } else if let Some(control) = self.controls.get(&id).filter(|it| it.first_id != id).cloned() {
            self.keep_input(id, input);
            control.waker.wake();
        }
    }
}
