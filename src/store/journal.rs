//! The event journal, and the audit trail that is kept beside it.

use std::collections::HashMap;

use rusqlite::{Row, params};
use serde::Serialize;
use serde_json::{Map, Value};

use super::projects::ProjectId;
use super::sql::{Json, NEWEST, json};
use super::transitions::Subject;
use super::{Db, Tx};
use crate::contract::event::{AuditEntry, Event, Payload};
use crate::contract::fields::to_fields;
use crate::contract::text::clip;
use crate::contract::{OperationId, OsText, Result, State, is_default};

/// What each audited event says of its operation. It is not stored with the event, so that it can be erased.
#[derive(Serialize)]
pub(super) struct Summary {
    pub kind: String,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    record: bool,
}

impl Summary {
    pub fn new(kind: String, title: &str, label: Option<String>, record: bool) -> Self {
        Self { kind, title: clip(title, 80), label, record }
    }

    /// Reads the four columns from `first` on.
    pub fn read(row: &Row, first: usize) -> rusqlite::Result<Self> {
        Ok(Self::new(
            row.get(first)?,
            &row.get::<_, String>(first + 1)?,
            row.get(first + 2)?,
            row.get(first + 3)?,
        ))
    }

    fn with(&self, stored: &impl Serialize) -> Payload {
        let mut fields = to_fields(self);
        fields.extend(to_fields(stored));
        Payload::of(&fields)
    }
}

/// Narrows `events` to the project in parameter 1, if there is one.
fn within(project: Option<&OsText>) -> &'static str {
    match project {
        Some(_) => "events.project = (SELECT number FROM projects WHERE path = ?1)",
        None => "?1 IS NULL",
    }
}

const INSERT: &str =
    "INSERT INTO events (type, occurred_at, project, operation_id, payload) VALUES (?, ?, ?, ?, ?)";
const AUDIT: &str = "SELECT events.sequence, occurred_at, path, id, kind, title, action, audit.actor, door";

fn audit_entry(row: &Row) -> rusqlite::Result<(u64, AuditEntry)> {
    let (occurred_at, project, operation_id, kind) = (row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
    let (title, action, actor, door) = (row.get(5)?, row.get(6)?, row.get(7)?, row.get(8)?);
    Ok((row.get(0)?, AuditEntry { occurred_at, project, operation_id, kind, title, action, actor, door }))
}

impl Db<'_> {
    /// The sequence number of the latest event, or 0.
    pub fn head(&self) -> Result<u64> {
        Ok(self.value("SELECT max(sequence) FROM events", ())?.unwrap_or(0))
    }

    /// Oldest first.
    pub fn events(&self, project: Option<&OsText>, after: u64, limit: usize) -> Result<Vec<Event>> {
        let sql = format!(
            "SELECT sequence, type, occurred_at, path, coalesce(operation_id, id), payload, operation, kind, title, label, record
             FROM events CROSS JOIN projects ON projects.number = events.project
             LEFT JOIN audit USING (sequence) LEFT JOIN operations ON operations.number = audit.operation
             WHERE {} AND sequence > ?2 ORDER BY sequence LIMIT ?3",
            within(project)
        );
        self.all(&sql, params![project, after.min(NEWEST), limit], |row| {
            let (sequence, kind, occurred_at, project) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            Ok(Event {
                sequence,
                kind,
                occurred_at,
                project,
                operation_id: row.get(4)?,
                payload: match row.get::<_, Option<u64>>(6)? {
                    Some(_) => Summary::read(row, 7)?.with(&json::<Map<String, Value>>(row, 5)?),
                    None => row.get(5)?,
                },
            })
        })
    }

    /// The states of the operations that have moved since the journal's head was `head`.
    pub fn moved_since(&self, head: u64) -> Result<HashMap<OperationId, State>> {
        let sql =
            "SELECT id, state FROM audit CROSS JOIN operations ON number = operation WHERE sequence > ?";
        Ok(self.all(sql, [head], |row| row.try_into())?.into_iter().collect())
    }

    /// The cursor after which there are `count` events.
    pub fn cursor_before_last(&self, project: Option<&OsText>, count: usize) -> Result<u64> {
        let sql = format!(
            "SELECT sequence FROM events WHERE {} ORDER BY sequence DESC LIMIT 1 OFFSET ?2",
            within(project)
        );
        Ok(self.value(&sql, params![project, (count as u64).min(NEWEST)])?.unwrap_or(0))
    }

    /// Newest first.
    pub fn audit(
        &self,
        project: Option<&OsText>,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, AuditEntry)>> {
        let sql = format!(
            "{AUDIT} FROM events
             CROSS JOIN audit USING (sequence)
             CROSS JOIN operations ON operations.number = audit.operation
             CROSS JOIN projects ON projects.number = events.project
             WHERE {} AND events.sequence < ?2 ORDER BY events.sequence DESC LIMIT ?3",
            within(project)
        );
        self.all(&sql, params![project, before.min(NEWEST), limit], audit_entry)
    }

    /// Oldest first.
    pub fn audit_of(&self, id: OperationId, after: u64, limit: usize) -> Result<Vec<(u64, AuditEntry)>> {
        let sql = format!(
            "{AUDIT} FROM audit JOIN events USING (sequence)
             JOIN operations ON operations.number = audit.operation JOIN projects ON projects.number = events.project
             WHERE audit.operation = ? AND audit.sequence > ? ORDER BY audit.sequence LIMIT ?"
        );
        self.all(&sql, params![self.own_number_of(id)?, after.min(NEWEST), limit], audit_entry)
    }
}

impl Tx<'_> {
    /// Adds an event, which is published once it is committed.
    pub fn journal(
        &self,
        project: &OsText,
        kind: &str,
        operation: Option<OperationId>,
        payload: Value,
    ) -> Result<()> {
        self.journal_in(
            &(self.use_project(project)?, project.clone()),
            kind.into(),
            operation,
            Payload::of(&payload),
        )
        .map(drop)
    }

    pub(super) fn journal_in(
        &self,
        (project_id, project): &(ProjectId, OsText),
        kind: String,
        operation_id: Option<OperationId>,
        payload: Payload,
    ) -> Result<u64> {
        self.run(INSERT, params![kind, self.now(), project_id, operation_id, payload.0.get()])?;
        Ok(self.publish(project, kind, operation_id, payload))
    }

    /// Adds an event that its audit entry must then tie to `subject`.
    pub(super) fn journal_about(
        &self,
        subject: &Subject,
        kind: String,
        fields: &impl Serialize,
    ) -> Result<u64> {
        let (project_id, project) = &subject.project;
        self.run(INSERT, params![kind, self.now(), project_id, None::<OperationId>, Json(fields)])?;
        Ok(self.publish(project, kind, Some(subject.id), subject.summary.with(fields)))
    }

    /// Has the event that was just inserted published with the commit, and returns its sequence number.
    fn publish(
        &self,
        project: &OsText,
        kind: String,
        operation_id: Option<OperationId>,
        payload: Payload,
    ) -> u64 {
        let (sequence, occurred_at, project) = (self.inserted_number(), self.now(), project.clone());
        let event = Event { sequence, kind, occurred_at, project, operation_id, payload };
        self.pending.borrow_mut().events.push(event);
        sequence
    }
}
