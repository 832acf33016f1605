//! Callers' standard input and other descriptors, which are kept in memory until their operation starts.

use std::sync::Arc;

use super::{Engine, State};
use crate::contract::{OperationId, Result};
use crate::platform::pipes::Pipes;
use crate::platform::stdio::Descriptors;
use crate::store::Db;

pub struct Input {
    descriptors: Arc<Descriptors>,
    pipes: Pipes,
}

impl Input {
    pub fn new(descriptors: Descriptors) -> Self {
        Self { pipes: Pipes::among(&descriptors), descriptors: Arc::new(descriptors) }
    }

    pub(super) fn numbers(input: Option<&Self>) -> Vec<i32> {
        input.map(|input| input.descriptors.numbers()).unwrap_or_default()
    }

    /// The descriptors that the operation `id` was accepted with, and that `input` does not have.
    pub(super) fn lacks(input: Option<&Self>, db: &Db, id: OperationId) -> Result<Vec<i32>> {
        let numbers = Self::numbers(input);
        Ok(db.lent_descriptors(id)?.into_iter().filter(|number| !numbers.contains(number)).collect())
    }
}

impl Engine {
    /// Takes the standard input of a caller that has come back after a restart.
    pub fn lend(self: &Arc<Self>, id: OperationId, input: Descriptors) -> Result<()> {
        let (engine, input) = (Arc::clone(self), Input::new(input));
        // As a write, so that the scheduler then starts the operation.
        self.host.store.write(move |tx| engine.state.lock().restore_input(tx, id, &input))
    }
}

impl State {
    pub(super) fn keep_input(&mut self, id: OperationId, input: &Input) {
        self.inputs.insert(id, Arc::clone(&input.descriptors));
        self.pipes.entry(id).or_default().add(&input.pipes);
    }

    /// Keeps `input` for `id`, if it is queued without the input that it was accepted with, or is a continuation.
    pub(super) fn restore_input(&mut self, db: &Db, id: OperationId, input: &Input) -> Result<()> {
        if !Input::lacks(Some(input), db, id)?.is_empty() {
            return Ok(());
        }
        if self.gates.queued(id).is_some_and(|ticket| ticket.has_input) {
            self.keep_input(id, input);
            self.gates.supply_input(id);
        } else if let Some(control) = self.controls.get(&id).filter(|it| it.first_id != id).cloned() {
            self.keep_input(id, input);
            control.waker.wake();
        }
        Ok(())
    }
}
