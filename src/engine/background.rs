//! The children that an ended operation left in the background. They live on, and what they print goes to its log.

use std::sync::Arc;

use super::Engine;
use crate::contract::{Context, OperationId, Result};
use crate::platform::poll::Waker;
use crate::process::{Keeper, orphans};

impl Engine {
    /// Returns when the last of them has gone. Only then may the log be pruned.
    pub(super) fn follow_background(&self, id: OperationId, mut keeper: Keeper, waker: &Waker) {
        while !keeper.is_empty() && !keeper.is_lost() {
            waker.wait(None);
        }
        if self.host.keepers.is_detached() {
            return;
        }
        keeper.release();
        let log = self.host.logs.open(id);
        let kept = self.host.log_to_keep(&log);
        let to_record = kept.clone();
        if self.write_until_stored(waker, move |tx| tx.keep_operation_log(id, &to_record)) {
            self.host.log_kept(&log, &kept);
            keeper.forget();
        }
    }

    /// Takes over those that the last daemon was following, and tidies up after operations whose end it had recorded.
    pub(super) fn adopt_background(self: &Arc<Self>) -> Result<()> {
        let leftovers = self.host.store.read(|db| db.leftover_tickets())?;
        for id in orphans::names(&self.host.home).filter_map(|name| name.parse::<OperationId>().ok()) {
            let latest = self.host.store.read(|db| db.operation(id));
            if latest
                .is_ok_and(|it| it.state.is_terminal() && leftovers.iter().all(|(left, _)| left.id != it.id))
            {
                let (engine, waker) = (Arc::clone(self), Waker::new().cannot("start recovery")?);
                let keeper = self.host.keeper_of(id, &self.host.live_log(id), &waker);
                self.workers
                    .run(move || engine.follow_background(id, keeper, &waker))
                    .cannot("start recovery")?;
            }
        }
        Ok(())
    }
}
