//! Stopping operations when the daemon stops. The daemon decides what comes before and after.

use std::sync::Arc;

use super::{Engine, State};
use crate::contract::OperationId;
use crate::contract::daemon::StopDaemon;
use crate::contract::request::Actor;

impl Engine {
    /// Refuses new work, starts no more, and unless it drains cancels what is running, or for a restart suspends its
    /// executors. It can be called again to turn either into a stop. Returns the operations that it asked to stop.
    pub fn begin_stop(self: &Arc<Self>, stop: StopDaemon) -> Vec<OperationId> {
        self.state.lock().stop = Some(stop);
        // Once this write returns, whatever was about to start has its worker.
        let recorded = self.host.store.write(move |tx| {
            let running = if stop.drain || stop.restart { Vec::new() } else { tx.running_tickets()? };
            running
                .iter()
                .map(|(ticket, _)| tx.cancel(ticket.id, false, &Actor::daemon()).map(|_| ticket.id))
                .collect()
        });
        // Processes must not outlive the daemon just because its database is gone.
        if let (Err(error), false) = (&recorded, stop.drain || stop.restart) {
            crate::log!("cancellations could not be recorded: {error}");
            self.state.lock().controls.values().for_each(|control| control.cancel(false));
        }
        let on_suspended = stop.is_handover().then(|| Arc::clone(&self.on_progress));
        self.state.lock().controls.values().for_each(|control| control.suspend(on_suspended.clone()));
        recorded.unwrap_or_default()
    }

    /// Whether every operation's end is recorded, and every leftover process is gone or will not die. A handover
    /// needs only that no executor is at work.
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        if state.stop.is_some_and(StopDaemon::is_handover) {
            return state.controls.values().all(|control| control.is_suspended());
        }
        state.controls.is_empty() && state.stopping_leftovers.values().all(|it| it.is_stuck)
    }

    /// Makes a change that a stopping daemon may be waiting for.
    pub(super) fn report_progress(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.stop.is_some() {
            self.on_progress.wake();
        }
    }
}
