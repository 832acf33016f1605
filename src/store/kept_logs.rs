//! The account of disk space taken by logs that are no longer being written.

use rusqlite::params;

use super::{Db, Tx};
use crate::contract::Result;

impl Db<'_> {
    pub fn kept_log_bytes(&self) -> Result<u64> {
        Ok(self.value("SELECT kept_log_bytes FROM facts", ())?.unwrap_or(0))
    }

    /// The names and sizes of the next logs to prune: old successes first.
    pub fn expendable_logs(&self, limit: usize) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT name, bytes FROM kept_logs ORDER BY precious, number LIMIT ?";
        self.all(sql, [limit], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

impl Tx<'_> {
    /// Makes a log one that may be pruned. A precious one, such as a failure's, goes only after all others.
    pub fn keep_log(&self, name: impl ToString, bytes: u64, precious: bool) -> Result<()> {
        if bytes > 0 {
            let name = name.to_string();
            self.forget_log(&name)?;
            self.run(
                "INSERT INTO kept_logs (name, precious, bytes) VALUES (?, ?, ?)",
                params![name, precious, bytes],
            )?;
        }
        Ok(())
    }

    /// Takes a log off the account, because it has been pruned or is being written again.
    pub fn forget_log(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM kept_logs WHERE name = ?", [name]).map(drop)
    }
}
