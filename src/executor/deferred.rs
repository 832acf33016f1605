//! Writing the rest of a record operation that was too large for one commit.

use std::ops::Range;
use std::sync::Arc;

use super::Host;
use crate::contract::{OperationId, Result};
use crate::hooks;
use crate::store::Tx;

/// Writes a range of an operation's items.
pub type WritePart = Arc<dyn Fn(&Tx, Range<usize>) -> Result<()> + Send + Sync>;

impl Host {
    /// Returns once all of `id` is written. Each part is a write of its own, so other callers' writes come between.
    pub fn finish_deferred(&self, id: OperationId) -> Result<()> {
        let (operation, actor) = self.store.read(|db| Ok((db.operation(id)?, db.requester(id)?)))?;
        let write_part = (super::kind(&operation.kind)?.resume)(operation, actor)?;
        loop {
            hooks::point("deferred.before_part");
            let write_part = Arc::clone(&write_part);
            if self
                .store
                .write(move |tx| tx.next_part(id)?.map(|part| write_part(tx, part)).transpose())?
                .is_none()
            {
                return Ok(());
            }
        }
    }
}
