//! Record operations whose items are written in parts, so that a large one delays no other caller.
//!
//! The first commit records the request and the whole result, and after that the rest always follows.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use rusqlite::params;

use super::sql::{json, stored_as_text};
use super::{Change, Db, Tx};
use crate::contract::request::{Actor, Role};
use crate::contract::{Error, OperationId, OsText, Result, words};

/// How many items one commit takes.
pub const PART: usize = 128;

words! {
    Effect { Queues = "queues", Cancels = "cancels" }
}

stored_as_text!(Effect);

const DEFERRED: &str = "deferred_writes CROSS JOIN operations ON number = operation";

impl Db<'_> {
    /// The operations that have parts left, oldest first.
    pub fn deferred(&self) -> Result<Vec<OperationId>> {
        self.column(&format!("SELECT id FROM {DEFERRED} ORDER BY operation"), ())
    }

    /// The batches of `project`, or of any, each with how many operations it has yet to queue.
    pub fn unqueued(&self, project: Option<&OsText>) -> Result<Vec<(OperationId, usize)>> {
        let sql = format!(
            "SELECT id, total - done FROM {DEFERRED}
             WHERE effect = ?2 AND (?1 IS NULL OR project = (SELECT number FROM projects WHERE path = ?1))"
        );
        self.all(&sql, params![project, Effect::Queues], |row| row.try_into())
    }

    /// The cancellations that have parts left, each with the queued operations that it covers.
    pub fn deferred_cancellations(&self) -> Result<Vec<(OperationId, Arc<HashSet<OperationId>>)>> {
        let sql = format!("SELECT id, result -> 'cancelled' FROM {DEFERRED} WHERE effect = ?");
        self.all(&sql, [Effect::Cancels], |row| Ok((row.get(0)?, Arc::new(json(row, 1)?))))
    }

    /// Who asked for an operation. Its role is not recorded, and was checked then.
    pub fn requester(&self, id: OperationId) -> Result<Actor> {
        let sql = "SELECT actor, door FROM audit WHERE operation = ? ORDER BY sequence LIMIT 1";
        let found = self.first(sql, [self.number_of(id)?], |row| {
            Ok(Actor { name: row.get(0)?, role: Role::Worker, door: row.get(1)? })
        })?;
        found.ok_or_else(|| Error::internal(format!("{id} has no audit entry")))
    }
}

impl Tx<'_> {
    /// Returns the first part of the `items` of record operation `id`, and leaves any others for later commits.
    pub fn first_part(&self, id: OperationId, effect: Effect, items: &[OperationId]) -> Result<Range<usize>> {
        if items.len() > PART {
            let sql = "INSERT INTO deferred_writes (operation, effect, done, total) VALUES (?, ?, ?, ?)";
            self.run(sql, params![self.number_of(id)?, effect, PART, items.len()])?;
            let cancels = if effect == Effect::Cancels { items } else { &[] };
            self.changed(Change::Deferred { id, cancels: Arc::new(cancels.iter().copied().collect()) });
        }
        Ok(0..items.len().min(PART))
    }

    /// The items that this write must deal with, unless none is left.
    pub fn next_part(&self, id: OperationId) -> Result<Option<Range<usize>>> {
        let number = self.number_of(id)?;
        let sql = "SELECT done, total FROM deferred_writes WHERE operation = ?";
        let Some((done, total)) = self.first::<(usize, usize)>(sql, [number], |row| row.try_into())? else {
            return Ok(None);
        };
        let end = total.min(done + PART);
        if end < total {
            self.run("UPDATE deferred_writes SET done = ? WHERE operation = ?", params![end, number])?;
        } else {
            self.run("DELETE FROM deferred_writes WHERE operation = ?", [number])?;
            self.changed(Change::DeferredDone(id));
        }
        Ok(Some(done..end))
    }

    pub fn is_deferred(&self, id: OperationId) -> Result<bool> {
        Ok(self.deferred()?.contains(&id))
    }
}
