//! The part of the journal that is about tasks, assignments, agents and fleets.

use rusqlite::params;
use serde_json::{Map, Value};

use crate::contract::agent::ProgressEvent;
use crate::contract::{OsText, Result};
use crate::store::Db;
use crate::store::sql::{NEWEST, json};

/// The events of the project in parameter 1, after the sequence number in 3, that the reader in 2 is told of.
const PROGRESS_EVENTS: &str = "
    SELECT sequence, type, occurred_at, payload FROM events INDEXED BY progress_events
    WHERE (type GLOB 'task.*' OR type GLOB 'assignment.*' OR type GLOB 'agent.*' OR type GLOB 'fleet.*')
    AND project = (SELECT number FROM projects WHERE path = ?1) AND sequence > ?3
    UNION ALL
    SELECT sequence, type, occurred_at, payload FROM events INDEXED BY message_events
    WHERE type = 'message.sent' AND payload ->> 'to' = ?2
    AND project = (SELECT number FROM projects WHERE path = ?1) AND sequence > ?3";

impl Db<'_> {
    /// Oldest first, each with its sequence number.
    pub fn progress_events(
        &self,
        project: &OsText,
        reader: &str,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, ProgressEvent)>> {
        let sql = format!("{PROGRESS_EVENTS} ORDER BY sequence LIMIT ?4");
        self.all(&sql, params![project, reader, after.min(NEWEST), limit], |row| {
            let mut details: Map<String, Value> = json(row, 3)?;
            details.retain(|_, value| !value.is_null());
            Ok((row.get(0)?, ProgressEvent { kind: row.get(1)?, occurred_at: row.get(2)?, details }))
        })
    }

    /// The sequence number after which there are `count` events.
    pub fn before_last_progress_events(&self, project: &OsText, reader: &str, count: usize) -> Result<u64> {
        let sql = format!("{PROGRESS_EVENTS} ORDER BY sequence DESC LIMIT 1 OFFSET ?4");
        Ok(self.value(&sql, params![project, reader, 0, (count as u64).min(NEWEST)])?.unwrap_or(0))
    }
}
