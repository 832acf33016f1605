//! Logs that are no longer being written: the short ones themselves, and the account of the others' disk space.

use rusqlite::params;

use super::projects::ProjectId;
use super::{Db, Tx};
use crate::contract::{OperationId, Result};

/// What is recorded of an operation's finished log.
#[derive(Debug, Clone)]
pub enum KeptLog {
    /// Its frames, to be stored in place of its file.
    Short(Vec<u8>),
    /// The disk space of its files.
    Files(u64),
}

impl Db<'_> {
    /// The disk space of all logs, and the project that has the most of it, with how much.
    pub fn kept_log_bytes(&self) -> Result<(u64, Option<(ProjectId, u64)>)> {
        let sql = "SELECT coalesce(sum(bytes), 0), project, max(bytes) FROM kept_log_totals";
        let totals = self.first(sql, (), |row| {
            Ok((row.get(0)?, row.get::<_, Option<_>>(1)?.zip(row.get::<_, Option<_>>(2)?)))
        })?;
        Ok(totals.unwrap_or_default())
    }

    /// The names and sizes of the oldest logs of `project`, or of any.
    pub fn oldest_logs(&self, project: Option<ProjectId>, limit: usize) -> Result<Vec<(String, u64)>> {
        let condition = if project.is_some() { "project = ?1" } else { "?1 IS NULL" };
        let sql = format!("SELECT name, bytes FROM kept_logs WHERE {condition} ORDER BY number LIMIT ?2");
        self.all(&sql, params![project, limit], |row| row.try_into())
    }

    pub fn short_log(&self, id: OperationId) -> Result<Option<Vec<u8>>> {
        self.value("SELECT frames FROM short_logs WHERE operation = ?", [self.number_of(id)?])
    }
}

impl Tx<'_> {
    /// Records the finished log that is named after `id`.
    pub fn keep_operation_log(&self, id: OperationId, log: &KeptLog) -> Result<()> {
        match log {
            KeptLog::Files(0) => Ok(()),
            KeptLog::Files(bytes) => self.account_for(&id.to_string(), self.subject(id)?.project.0, *bytes),
            KeptLog::Short(frames) => {
                let sql = "INSERT OR REPLACE INTO short_logs (operation, frames) VALUES (?, ?)";
                self.run(sql, params![self.number_of(id)?, frames]).map(drop)
            }
        }
    }

    /// Makes a stopped service's log one that may be pruned.
    pub fn keep_service_log(&self, name: &str, bytes: u64) -> Result<()> {
        if bytes > 0 { self.account_for(name, ProjectId(0), bytes) } else { Ok(()) }
    }

    fn account_for(&self, name: &str, project: ProjectId, bytes: u64) -> Result<()> {
        self.forget_log(name)?;
        let sql = "INSERT INTO kept_logs (name, project, bytes) VALUES (?, ?, ?)";
        self.run(sql, params![name, project, bytes]).map(drop)
    }

    /// Takes a log off the account, because it has been pruned or is being written again.
    pub fn forget_log(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM kept_logs WHERE name = ?", [name]).map(drop)
    }
}
