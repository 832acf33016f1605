//! Plans that are being applied, and what else is going on in a worktree.

use rusqlite::params;

use super::PROJECT;
use crate::contract::task::IntegrationPlan;
use crate::contract::{OperationId, OsText, Result};
use crate::store::sql::{Json, json};
use crate::store::{Db, Tx};

impl Db<'_> {
    /// The plans that may have moved their target without that being recorded, oldest first.
    pub fn unsettled_plans(&self, project: &OsText) -> Result<Vec<(OperationId, IntegrationPlan)>> {
        let sql = format!(
            "SELECT operation_id, plan FROM unsettled_plans WHERE project = {PROJECT} ORDER BY rowid"
        );
        self.all(&sql, [project], |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    /// Whether an operation is active, or has left processes that are still being stopped.
    pub fn has_processes(&self, id: OperationId) -> Result<bool> {
        let sql = "SELECT 1 FROM leftovers WHERE operation = ?";
        Ok(!self.state_of(id)?.is_terminal() || self.value::<bool>(sql, [self.number_of(id)?])?.is_some())
    }

    /// An operation other than `except` that is running in `directory` as its project, or holds its gate.
    pub fn running_in(&self, directory: &OsText, except: OperationId) -> Result<Option<OperationId>> {
        let sql = format!(
            "SELECT id FROM operations INDEXED BY operations_by_state
             WHERE state = 'running' AND id != ?2 AND {PROJECT} IN (project, lane)"
        );
        self.value(&sql, params![directory, except])
    }
}

impl Tx<'_> {
    pub fn begin_applying(&self, project: &OsText, by: OperationId, plan: &IntegrationPlan) -> Result<()> {
        let sql = "INSERT INTO unsettled_plans (operation_id, project, plan) VALUES (?, ?, ?)";
        self.run(sql, params![by, self.use_project(project)?, Json(plan)]).map(drop)
    }

    pub fn settle_plan(&self, of: OperationId) -> Result<()> {
        self.run("DELETE FROM unsettled_plans WHERE operation_id = ?", [of]).map(drop)
    }
}
