//! Moves of a branch that are under way, trees that have passed, and what else is going on in a worktree.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::PROJECT;
use crate::contract::task::IntegrationPlan;
use crate::contract::{OperationId, OsText, Result};
use crate::store::sql::{Json, json};
use crate::store::{Db, Tx};

/// A move of a branch, recorded from before it begins until its outcome is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedMove {
    pub target_branch: String,
    pub expected_tip: String,
    pub candidate_commit: String,
    /// The reference that tracks the upstream, if the candidate is pushed first.
    pub upstream: Option<String>,
    pub submissions: Vec<IntegrationPlan>,
}

/// A pass is no longer trusted once this many submissions have failed on top of it. The cause may be outside the tree,
/// such as a server that is down or a damaged cache.
const FAILURES_BEFORE_DOUBT: u32 = 3;

impl Db<'_> {
    pub fn is_verified(&self, project: &OsText, tree: &str, checks: &str) -> Result<bool> {
        let sql = format!(
            "SELECT failures FROM verified_trees WHERE project = {PROJECT} AND tree = ?2 AND checks = ?3"
        );
        let failures = self.value::<u32>(&sql, params![project, tree, checks])?;
        Ok(failures.is_some_and(|count| count < FAILURES_BEFORE_DOUBT))
    }

    /// The plans that may have moved their target without that being recorded, oldest first.
    pub fn unsettled_plans(&self, project: &OsText) -> Result<Vec<(OperationId, PlannedMove)>> {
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
    /// Forgets all but the project's latest 200.
    pub fn add_verified(&self, project: &OsText, tree: &str, checks: &str) -> Result<()> {
        let project = self.use_project(project)?;
        let sql = "INSERT OR REPLACE INTO verified_trees (project, tree, checks) VALUES (?, ?, ?)";
        self.run(sql, params![project, tree, checks])?;
        let sql = "DELETE FROM verified_trees WHERE rowid IN
                   (SELECT rowid FROM verified_trees WHERE project = ? ORDER BY rowid DESC LIMIT -1 OFFSET 200)";
        self.run(sql, [project]).map(drop)
    }

    /// Records that `count` submissions have failed on top of a tree that has passed.
    pub fn add_failures(&self, project: &OsText, tree: &str, checks: &str, count: usize) -> Result<()> {
        let sql = format!(
            "UPDATE verified_trees SET failures = failures + ?4 WHERE project = {PROJECT} AND tree = ?2 AND checks = ?3"
        );
        self.run(&sql, params![project, tree, checks, count]).map(drop)
    }

    pub fn begin_applying(&self, project: &OsText, by: OperationId, plan: &PlannedMove) -> Result<()> {
        let sql = "INSERT INTO unsettled_plans (operation_id, project, plan) VALUES (?, ?, ?)";
        self.run(sql, params![by, self.use_project(project)?, Json(plan)]).map(drop)
    }

    pub fn settle_plan(&self, of: OperationId) -> Result<()> {
        self.run("DELETE FROM unsettled_plans WHERE operation_id = ?", [of]).map(drop)
    }
}
