//! Bringing operations to rest. The daemon decides what comes before and after.

use std::sync::Arc;

use super::Engine;
use crate::contract::daemon::StopDaemon;
use crate::contract::request::Actor;

impl Engine {
    /// Refuses new work, starts no more, and unless it drains cancels what is running. It can be called again to
    /// turn a drain into a stop.
    pub fn begin_stop(self: &Arc<Self>, stop: StopDaemon) {
        self.state.lock().stop = Some(stop);
        // Once this write returns, whatever was about to start has its worker.
        let recorded = self.host.store.write(move |tx| {
            let doomed = if stop.drain { Vec::new() } else { tx.running_tickets()? };
            doomed.iter().try_for_each(|(ticket, _)| tx.cancel(ticket.id, false, &Actor::daemon()).map(drop))
        });
        // Processes must not outlive the daemon just because its database is gone.
        if recorded.is_err() && !stop.drain {
            self.state.lock().controls.values().for_each(|control| control.cancel(false));
        }
    }

    /// Whether every worker has recorded its operation's end.
    pub fn is_at_rest(&self) -> bool {
        self.state.lock().controls.is_empty()
    }
}
