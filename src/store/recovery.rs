//! What recovery looks for, and its report.

use rusqlite::params;

use super::sql::{Json, json};
use super::{Db, Tx};
use crate::contract::daemon::Recovery;
use crate::contract::{OperationId, Result, State};

impl Db<'_> {
    /// The active operations that came from a backup, which is the only way for one to have no environment.
    pub fn restored_operations(&self) -> Result<Vec<(OperationId, State)>> {
        let sql = "SELECT id, state FROM operations WHERE state IN ('queued', 'running')
                   AND NOT EXISTS (SELECT 1 FROM environment_holds WHERE holder = id) ORDER BY number DESC";
        self.all(sql, (), |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn was_restored(&self, id: OperationId) -> Result<bool> {
        Ok(self.value::<bool>("SELECT 1 FROM restored WHERE operation = ?", [self.number_of(id)?])?.is_some())
    }

    /// The queued operations in acceptance order, each with whether its cancellation was requested.
    pub fn queued_for_recovery(&self) -> Result<Vec<(OperationId, bool)>> {
        let sql = "SELECT id, cancel_requested FROM operations WHERE state = 'queued' ORDER BY number";
        self.all(sql, (), |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn recovery(&self) -> Result<Recovery> {
        Ok(self
            .first("SELECT recovery FROM facts", (), |row| json::<Option<_>>(row, 0))?
            .flatten()
            .unwrap_or_default())
    }

    /// Whether any operation has moved since the last report was written.
    pub fn has_moved_since_recovery(&self) -> Result<bool> {
        let sql = "SELECT recovery_head IS NOT (SELECT max(sequence) FROM audit) FROM facts";
        Ok(self.value(sql, ())?.unwrap_or(true))
    }
}

impl Tx<'_> {
    pub fn mark_restored(&self, id: OperationId) -> Result<()> {
        self.run("INSERT INTO restored (operation) VALUES (?)", [self.number_of(id)?]).map(drop)
    }

    pub fn report_recovery(&self, report: &Recovery) -> Result<()> {
        let sql = "UPDATE facts SET recovery = ?, recovery_head = (SELECT max(sequence) FROM audit)";
        self.run(sql, params![Json(report)]).map(drop)
    }
}
