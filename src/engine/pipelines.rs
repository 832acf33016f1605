//! Finding the operations whose callers are in one pipeline, which cannot take turns.

use std::sync::Arc;

use super::{Engine, NestedWait};
use crate::contract::{OperationId, Result};
use crate::platform::pipes::{Filters, PipeId, Pipes};

impl Engine {
    /// Lets `id` and the rest of its pipeline share a turn, if any of them is queued. An operation that reads its
    /// output waits for it, so this fails if that wait could never end.
    pub(super) fn join_pipeline(self: &Arc<Self>, id: OperationId) -> Result<Option<NestedWait>> {
        let state = self.state.lock();
        let Some(own) = state.pipes.get(&id).cloned() else { return Ok(None) };
        let is_held_up = |other| [id, other].into_iter().any(|it| state.gates.queued(it).is_some());
        let could_link = |it: &Pipes| own.could_feed(it) || it.could_feed(&own);
        let others = state
            .pipes
            .iter()
            .filter(|&(&other, pipes)| other != id && is_held_up(other) && could_link(pipes));
        let mut linked: Vec<_> = others.map(|(&other, pipes)| (other, pipes.clone())).collect();
        drop(state);
        if linked.is_empty() {
            return Ok(None);
        }
        let filters = Filters::find();
        linked.retain(|(_, pipes)| filters.connect(&own, pipes) || filters.connect(pipes, &own));
        if linked.is_empty() {
            return Ok(None);
        }
        linked.iter().for_each(|&(other, _)| self.state.lock().gates.add_pipeline([other, id]));

        let reader = linked.iter().find(|(_, pipes)| filters.connect(&own, pipes));
        match reader {
            Some(&(reader, _)) => self.wait_inside(reader, id).map(Some),
            None => self.reschedule().map(|()| None),
        }
    }

    /// Does so for a caller that has come back after a restart, and writes to `output`.
    pub fn rejoin_pipeline(
        self: &Arc<Self>,
        id: OperationId,
        output: Option<PipeId>,
    ) -> Result<Option<NestedWait>> {
        let mut state = self.state.lock();
        if state.gates.is_active(id) {
            state.keep_output(id, output);
        }
        drop(state);
        self.join_pipeline(id)
    }
}

impl super::State {
    pub(super) fn keep_output(&mut self, id: OperationId, output: Option<PipeId>) {
        if let Some(output) = output {
            self.pipes.entry(id).or_default().outputs.push(output);
        }
    }
}
