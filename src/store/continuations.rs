//! Continuations: the attempts that carry on with an operation that was running when its daemon went.
//!
//! All of them are one piece of work. Its executor, keeper and log go by the first ID. Queries by any of the IDs read
//! the latest attempt, except for [`Db::attempt`].

use rusqlite::params;

use super::operations::reversed;
use super::queues::Change;
use super::transitions::Ending;
use super::{Db, Tx};
use crate::contract::operation::StepState;
use crate::contract::request::Actor;
use crate::contract::{FailureCode, Operation, OperationId, Result, State};

impl Db<'_> {
    /// The latest continuation of `id`, or else `id`.
    pub fn latest_id(&self, id: OperationId) -> Result<OperationId> {
        let sql = "SELECT it.id FROM operations named JOIN continued ON operation = named.number
                   JOIN operations it ON it.number = latest WHERE named.id_reversed = ?";
        Ok(self.value(sql, [reversed(id)])?.unwrap_or(id))
    }

    /// The ID under which the work of `id` began.
    pub fn first_id(&self, id: OperationId) -> Result<OperationId> {
        let sql = "SELECT id FROM operations WHERE number = (SELECT min(operation) FROM continued WHERE latest = ?)";
        Ok(self.value(sql, [self.number_of(id)?])?.unwrap_or(id))
    }

    /// The latest attempt as its executor sees it, which is as if it had never been interrupted.
    pub fn as_first(&self, id: OperationId) -> Result<Operation> {
        let id = self.first_id(id)?;
        Ok(Operation { id, ..self.operation(id)? })
    }

    /// Every continuation, with the first ID of its work.
    pub fn continuations(&self) -> Result<Vec<(OperationId, OperationId)>> {
        let sql = "SELECT later.id, (SELECT id FROM operations
                       WHERE number = (SELECT min(operation) FROM continued WHERE latest = it.latest))
                   FROM continued it CROSS JOIN operations old ON old.number = it.operation
                   CROSS JOIN operations later ON later.retry_of = old.id";
        self.all(sql, (), |row| row.try_into())
    }

    /// Each state that each step has entered, in order.
    pub fn step_history(&self, id: OperationId) -> Result<Vec<(String, StepState)>> {
        let sql = "SELECT name, state FROM steps WHERE operation = ? ORDER BY ordinal";
        self.all(sql, [self.number_of(id)?], |row| row.try_into())
    }
}

impl Tx<'_> {
    /// Fails a running operation, and adds a running attempt that has its gates, steps and environment. Its kind does
    /// not hear of either. Call [`Self::reload_queues`] after the last.
    pub fn continue_operation(&self, id: OperationId, output_bytes: u64) -> Result<OperationId> {
        let (old, new, by) = (self.subject(id)?, OperationId::generate(), &Actor::daemon());
        let sql = "SELECT group_concat(name) FROM pragma_table_info('operations')
                   WHERE name NOT IN ('number', 'id', 'id_reversed', 'idempotency_key', 'retry_of', 'state')";
        let copied: String = self.value(sql, ())?.unwrap_or_default();
        let sql = format!(
            "INSERT INTO operations (id, id_reversed, idempotency_key, retry_of, state, {copied})
             SELECT ?1, ?2, ?1, id, 'queued', {copied} FROM operations WHERE number = ?3"
        );
        self.run(&sql, params![new, reversed(new), old.number])?;
        let mut subject = self.subject(new)?;
        let numbers = [old.number, subject.number];
        self.run(
            "INSERT INTO steps (operation, ordinal, name, state, message, output_offset, occurred_at)
             SELECT ?2, ordinal, name, state, message, output_offset, occurred_at FROM steps WHERE operation = ?1",
            numbers,
        )?;
        self.run(
            "INSERT INTO step_messages SELECT ?2, ordinal, text FROM step_messages WHERE operation = ?1",
            numbers,
        )?;
        self.run("UPDATE environment_holds SET holder = ? WHERE holder = ?", [new, id])?;

        let message = format!("the daemon stopped while it was running; it goes on as {new}");
        let failed = Ending::failed(FailureCode::DaemonRestarted, message);
        self.close_steps(old.number, StepState::Interrupted, output_bytes)?;
        self.finish(old, &Ending { output_bytes, continued_by: Some(new), ..failed }, by)?;
        self.run("UPDATE continued SET latest = ?2 WHERE latest = ?1", numbers)?;
        self.run("INSERT INTO continued (operation, latest) VALUES (?, ?)", numbers)?;

        self.announce(&subject, "queued", by)?;
        self.run("UPDATE operations SET state = 'running' WHERE number = ?", [subject.number])?;
        subject.state = State::Running;
        self.announce(&subject, "running", by)?;
        Ok(new)
    }

    /// Has the scheduler read the queues afresh.
    pub fn reload_queues(&self) {
        self.changed(Change::Reload);
    }
}
