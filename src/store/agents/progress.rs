//! The part of the journal that is about tasks, assignments and agents.

use rusqlite::params;
use serde_json::{Map, Value};

use crate::contract::agent::ProgressEvent;
use crate::contract::{OsText, Result};
use crate::store::Db;
use crate::store::sql::{NEWEST, json};

const PROGRESS_EVENTS: &str = "
    events INDEXED BY developments
    WHERE (type GLOB 'task.*' OR type GLOB 'assignment.*' OR type GLOB 'agent.*')
    AND project = (SELECT number FROM projects WHERE path = ?1)";

impl Db<'_> {
    /// Oldest first, each with its sequence number.
    pub fn progress_events(
        &self,
        project: &OsText,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, ProgressEvent)>> {
        let sql = format!(
            "SELECT sequence, type, occurred_at, payload FROM {PROGRESS_EVENTS} AND sequence > ?2 ORDER BY sequence LIMIT ?3"
        );
        self.all(&sql, params![project, after.min(NEWEST), limit], |row| {
            let mut details: Map<String, Value> = json(row, 3)?;
            details.retain(|_, value| !value.is_null());
            Ok((row.get(0)?, ProgressEvent { kind: row.get(1)?, occurred_at: row.get(2)?, details }))
        })
    }

    /// The sequence number after which there are `count` events.
    pub fn before_last_progress_events(&self, project: &OsText, count: usize) -> Result<u64> {
        let sql = format!("SELECT sequence FROM {PROGRESS_EVENTS} ORDER BY sequence DESC LIMIT 1 OFFSET ?2");
        Ok(self.value(&sql, params![project, (count as u64).min(NEWEST)])?.unwrap_or(0))
    }
}
