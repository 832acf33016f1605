//! Seeing to it that a record operation which commits in parts is written to its end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Engine;
use crate::contract::{Code, Result};
use crate::platform::poll::Waker;

impl Engine {
    /// Writes all that the last daemon left unwritten, so that no caller sees only a part.
    pub(super) fn finish_all_deferred(&self) -> Result<()> {
        // One that lacks disk space must not keep a cancellation from going on.
        let ids = self.host.store.read(|db| db.deferred())?;
        ids.into_iter().map(|id| self.host.finish_deferred(id)).fold(Ok(()), Result::and)
    }

    /// Goes on in the background after a part has failed, until there is room or the daemon stops.
    pub(super) fn retry_deferred(self: &Arc<Self>) {
        let engine = Arc::clone(self);
        let retry = move |waker: Arc<Waker>| {
            while engine.state.lock().stop.is_none() {
                waker.wait(Some(Instant::now() + Duration::from_secs(1)));
                match engine.finish_all_deferred() {
                    Err(error) if error.code == Code::Unavailable => {}
                    Err(error) => return crate::log!("an operation cannot be written to its end: {error}"),
                    Ok(()) => return,
                }
            }
        };
        if let Err(cause) = Waker::for_begun_work().and_then(|waker| self.workers.run(move || retry(waker))) {
            crate::log!("an operation is left for the next daemon to finish: {cause}");
        }
    }
}
