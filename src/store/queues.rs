//! What the scheduler needs from the database: projects, places in queues, and pauses.

use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Row, ToSql, params};
use serde_json::json;

use super::operations::reversed;
use super::sql::json;
use super::{Db, Tx};
use crate::contract::event::Payload;
use crate::contract::request::Actor;
use crate::contract::{Error, OperationId, OsText, Result, State, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProjectId(pub u64);

impl ToSql for ProjectId {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for ProjectId {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        u64::column_result(value).map(Self)
    }
}

/// What must be free or finished before an operation starts.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// The project whose gate it holds: usually its own.
    pub lane: Option<OsText>,
    /// Sorted, without repeats.
    pub gates: Vec<String>,
    pub after: Vec<OperationId>,
}

/// An operation as the scheduler sees it.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub id: OperationId,
    /// Lower goes first, and no two are equal.
    pub rank: i64,
    pub project: ProjectId,
    pub lane: Option<ProjectId>,
    pub gates: Vec<String>,
    pub after: Vec<OperationId>,
    pub has_input: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Queue {
    Project(ProjectId),
    Gate(String),
}

/// A write that the scheduler must know of.
#[derive(Debug, Clone)]
pub enum Change {
    Queued(Ticket),
    Ended { id: OperationId, kind: String, state: State, has_leftovers: bool },
    CancelRequested { id: OperationId, kill: bool },
    Promoted { id: OperationId, rank: i64 },
    Paused { queue: Queue, paused: bool },
    LeftoversGone(OperationId),
}

const TICKET: &str =
    "SELECT id, coalesce(rank, number), project, lane, gates, dependencies, has_input, slots";

fn ticket(row: &Row) -> rusqlite::Result<Ticket> {
    let (id, rank, project, lane) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
    Ok(Ticket { id, rank, project, lane, gates: json(row, 4)?, after: json(row, 5)?, has_input: row.get(6)? })
}

impl Db<'_> {
    pub fn project_id(&self, path: &OsText) -> Result<Option<ProjectId>> {
        self.value("SELECT number FROM projects WHERE path = ?", [path])
    }

    pub fn project_path(&self, project: ProjectId) -> Result<OsText> {
        Ok(self.value("SELECT path FROM projects WHERE number = ?", [project])?.unwrap_or_default())
    }

    pub fn recent_projects(&self, limit: usize) -> Result<Vec<ProjectId>> {
        self.column("SELECT number FROM projects ORDER BY used_at DESC LIMIT ?", [limit])
    }

    pub fn ticket(&self, id: OperationId) -> Result<Ticket> {
        let found =
            self.first(&format!("{TICKET} FROM operations WHERE id_reversed = ?"), [reversed(id)], ticket)?;
        found.ok_or_else(|| Error::not_found(format!("there is no operation {id}")))
    }

    /// In acceptance order.
    pub fn queued_tickets(&self) -> Result<Vec<Ticket>> {
        self.all(&format!("{TICKET} FROM operations WHERE state = 'queued' ORDER BY number"), (), ticket)
    }

    /// The operations that are running, each with the slots that it holds.
    pub fn running_tickets(&self) -> Result<Vec<(Ticket, Vec<String>)>> {
        self.holders("state = 'running'")
    }

    /// The ended operations that still hold their gates.
    pub fn leftover_tickets(&self) -> Result<Vec<(Ticket, Vec<String>)>> {
        self.holders("number IN (SELECT operation FROM leftovers)")
    }

    fn holders(&self, condition: &str) -> Result<Vec<(Ticket, Vec<String>)>> {
        self.all(&format!("{TICKET} FROM operations WHERE {condition}"), (), |row| {
            Ok((ticket(row)?, json(row, 7)?))
        })
    }

    pub fn paused_queues(&self) -> Result<Vec<Queue>> {
        let projects =
            self.column("SELECT number FROM projects WHERE paused", ())?.into_iter().map(Queue::Project);
        Ok(projects
            .chain(self.column("SELECT name FROM paused_gates", ())?.into_iter().map(Queue::Gate))
            .collect())
    }
}

impl Tx<'_> {
    pub(super) fn changed(&self, change: Change) {
        self.pending.borrow_mut().changes.push(change);
    }

    /// The oldest change that the scheduler has not read.
    pub fn next_change(&self) -> Option<Change> {
        let mut pending = self.pending.borrow_mut();
        let change = pending.changes.get(pending.changes_read).cloned()?;
        pending.changes_read += 1;
        Some(change)
    }

    /// How many operations the current write has queued so far, and the first of them.
    pub fn newly_queued(&self) -> (usize, Option<Ticket>) {
        let pending = self.pending.borrow();
        let unread = pending.changes[pending.changes_read..].iter();
        let mut tickets = unread.filter_map(|it| if let Change::Queued(it) = it { Some(it) } else { None });
        (tickets.clone().count(), tickets.next().cloned())
    }

    /// The project's number, which it is given on first use.
    pub(super) fn use_project(&self, path: &OsText) -> Result<ProjectId> {
        let sql = "SELECT number, used_at FROM projects WHERE path = ?";
        match self.first(sql, [path], |row| Ok((row.get(0)?, row.get::<_, Timestamp>(1)?)))? {
            // Keeping the time rough saves most commits a page.
            Some((project, used_at)) if self.now().since(used_at) < Duration::from_secs(60) => Ok(project),
            Some((project, _)) => {
                self.run("UPDATE projects SET used_at = ? WHERE number = ?", params![self.now(), project])?;
                Ok(project)
            }
            None => {
                self.run("INSERT INTO projects (path, used_at) VALUES (?, ?)", params![path, self.now()])?;
                Ok(ProjectId(self.inserted_number()))
            }
        }
    }

    /// Pauses or resumes `gate`, or without one the project's own queue.
    pub fn set_paused(&self, project: &OsText, gate: Option<&str>, paused: bool) -> Result<()> {
        let queue = match gate {
            Some(gate) => {
                let pause = "INSERT OR IGNORE INTO paused_gates (name) VALUES (?)";
                self.run(if paused { pause } else { "DELETE FROM paused_gates WHERE name = ?" }, [gate])?;
                Queue::Gate(gate.to_owned())
            }
            None => {
                let project = self.use_project(project)?;
                self.run("UPDATE projects SET paused = ? WHERE number = ?", params![paused, project])?;
                Queue::Project(project)
            }
        };
        self.changed(Change::Paused { queue, paused });
        self.journal(
            project,
            if paused { "queue.paused" } else { "queue.resumed" },
            None,
            json!({ "gate": gate }),
        )
    }

    /// Puts a queued operation ahead of every other, including those promoted before it.
    pub fn promote(&self, id: OperationId, by: &Actor) -> Result<()> {
        let subject = self.subject(id)?;
        self.announce(&subject, "promoted", by)?;
        let rank = -(self.head()? as i64);
        self.run("UPDATE operations SET rank = ? WHERE number = ?", params![rank, subject.number])?;
        self.changed(Change::Promoted { id, rank });
        Ok(())
    }

    /// Opens the gates of an operation whose last process is gone.
    pub fn clear_leftovers(&self, id: OperationId) -> Result<()> {
        let subject = self.subject(id)?;
        self.run("DELETE FROM leftovers WHERE operation = ?", [subject.number])?;
        self.changed(Change::LeftoversGone(id));
        self.journal_in(&subject.project, "recovery.processes_gone".into(), Some(id), Payload::of(&json!({})))
            .map(drop)
    }
}
