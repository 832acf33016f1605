//! Calls that an operation waits for: those made from inside it, and those that are piped into it.

use std::sync::Arc;

use super::Engine;
use crate::contract::{Error, OperationId, Result};

use crate::store::Db;
use crate::store::queues::Ticket;

/// A running operation's wait for another, which lasts until this is dropped.
pub struct NestedWait {
    engine: Arc<Engine>,
    parent: OperationId,
    target: OperationId,
}

impl Engine {
    /// The running operation that a caller is inside: the one that it names, or the one whose tree holds it.
    pub fn parent_of(
        &self,
        named: Option<OperationId>,
        pid: impl FnOnce() -> Option<i32>,
    ) -> Option<OperationId> {
        let running = |known_as: OperationId| {
            let controls = &self.state.lock().controls;
            controls.iter().find(|&(&id, it)| [id, it.first_id].contains(&known_as)).map(|(&id, _)| id)
        };
        named.and_then(running).or_else(|| running(self.host.keepers.owner_of(pid()?)?.parse().ok()?))
    }

    /// Lets `parent` wait for `target`, unless that wait could never end.
    pub fn wait_inside(self: &Arc<Self>, parent: OperationId, target: OperationId) -> Result<NestedWait> {
        // As a write, so that the scheduler then looks at what the wait has made urgent.
        let engine = Arc::clone(self);
        self.host.store.write(move |tx| engine.begin_wait(tx, parent, target, None))
    }

    pub(super) fn begin_wait(
        self: &Arc<Self>,
        db: &Db,
        parent: OperationId,
        target: OperationId,
        pending: Option<&Ticket>,
    ) -> Result<NestedWait> {
        self.check_wait(db, parent, target, pending)?;
        self.state.lock().gates.add_wait(parent, target);
        Ok(NestedWait { engine: Arc::clone(self), parent, target })
    }

    fn check_wait(
        &self,
        db: &Db,
        parent: OperationId,
        target: OperationId,
        pending: Option<&Ticket>,
    ) -> Result<()> {
        let holder = self.state.lock().gates.deadlock(parent, target, pending, &self.host.settings.current());
        let Some(holder) = holder else { return Ok(()) };
        let relation = match holder == parent {
            true => "which this call runs inside or is piped into".to_owned(),
            false => {
                format!("which is itself waiting for {parent}, which this call runs inside or is piped into")
            }
        };
        let message = format!(
            "this wait could never end: it is held up by {}, {relation}. Run the command directly, or with --detach",
            db.operation(holder)?.named()
        );
        Err(Error::conflict(message).with("holder", holder))
    }
}

impl NestedWait {
    /// Fails if the queues have been reordered so that the wait can no longer end.
    pub fn check(&self, db: &Db) -> Result<()> {
        self.engine.check_wait(db, self.parent, self.target, None)
    }
}

impl Drop for NestedWait {
    fn drop(&mut self) {
        self.engine.state.lock().gates.remove_wait(self.parent, self.target);
    }
}
