//! Which descriptors an operation's caller lent it, and which are its terminal.

use rusqlite::params;

use super::operations::reversed;
use super::sql::{Json, json};
use super::{Db, Tx};
use crate::contract::request::Actor;
use crate::contract::{OperationId, Result};

impl Db<'_> {
    /// The numbers of the descriptors that it cannot run without.
    pub fn lent_descriptors(&self, id: OperationId) -> Result<Vec<i32>> {
        let sql =
            "SELECT coalesce(descriptors, iif(has_input, '[0]', '[]')) FROM operations WHERE id_reversed = ?";
        Ok(self.first(sql, [reversed(id)], |row| json(row, 0))?.unwrap_or_default())
    }

    pub fn terminal_descriptors(&self, id: OperationId) -> Result<Option<Vec<i32>>> {
        let sql = "SELECT terminal FROM operations WHERE id_reversed = ?";
        Ok(self.first(sql, [reversed(id)], |row| json(row, 0))?.flatten())
    }
}

impl Tx<'_> {
    pub fn announce_attendance(&self, id: OperationId, is_attended: bool) -> Result<()> {
        self.announce(
            &self.subject(self.operation(id)?.id)?,
            if is_attended { "attached" } else { "detached" },
            &Actor::daemon(),
        )
    }

    /// Completes an operation that has just been queued.
    pub fn set_streams(&self, id: OperationId, lent: &[i32], terminal: Option<&[i32]>) -> Result<()> {
        let lent = Some(lent).filter(|lent| !matches!(lent, [] | [0]));
        if lent.or(terminal).is_some() {
            let sql = "UPDATE operations SET descriptors = ?, terminal = ? WHERE id_reversed = ?";
            self.run(sql, params![lent.map(Json), terminal.map(Json), reversed(id)])?;
        }
        Ok(())
    }
}
