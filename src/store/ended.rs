//! Operations in the order in which they ended. Record operations are left out.

use rusqlite::params;

use super::Db;
use super::operations::MENDED_BY;
use super::projects::ProjectId;
use crate::contract::{Result, Timestamp};

/// The operations that did not succeed after `?1`, and that no later attempt has mended.
fn failures() -> String {
    // Most were never retried, and so are spared the walk through their attempts.
    format!(
        "operations INDEXED BY failures_by_end
         WHERE state IN ('failed', 'partially_succeeded') AND finished_at > ?1
           AND number NOT IN (SELECT operation FROM continued)
           AND (NOT EXISTS (SELECT 1 FROM operations later WHERE later.retry_of = operations.id) OR {MENDED_BY} IS NULL)"
    )
}

impl Db<'_> {
    /// The numbers of the last `limit` to end after `since`, latest first.
    pub fn select_ended(
        &self,
        project: Option<ProjectId>,
        since: Timestamp,
        limit: usize,
    ) -> Result<Vec<u64>> {
        let sql = "SELECT number FROM operations INDEXED BY operations_by_end
                   WHERE project IN (SELECT number FROM projects WHERE number BETWEEN ?1 AND ?2)
                     AND finished_at > ?3 AND NOT record AND number NOT IN (SELECT operation FROM continued)
                   ORDER BY finished_at DESC, number DESC LIMIT ?4";
        let (first, last) = project.map_or((0, i64::MAX as u64), |it| (it.0, it.0));
        self.column(sql, params![first, last, since, limit])
    }

    pub fn count_failures(&self, since: Timestamp) -> Result<Vec<(ProjectId, usize)>> {
        let sql = format!(
            "SELECT project, count(*) FROM {} AND project IN (SELECT number FROM projects) GROUP BY project",
            failures()
        );
        self.all(&sql, [since], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Their numbers, latest first.
    pub fn select_failures(&self, project: ProjectId, since: Timestamp, limit: usize) -> Result<Vec<u64>> {
        let sql =
            format!("SELECT number FROM {} AND project = ?2 ORDER BY finished_at DESC LIMIT ?3", failures());
        self.column(&sql, params![since, project, limit])
    }
}
