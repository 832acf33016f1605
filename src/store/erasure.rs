//! Erasing the command line and output of an operation that has ended. Its key, outcome and audit entries stay.

use rusqlite::params;

use super::{Db, Tx};
use crate::contract::request::Actor;
use crate::contract::{OperationId, Result, State};

/// What stands in for erased text.
const ERASED: &str = "(erased)";

impl Db<'_> {
    /// All the operations that have the command line of `id`: its attempts, or for a batch it and its members' attempts.
    pub fn sharing_command_line(&self, id: OperationId) -> Result<Vec<(OperationId, State)>> {
        let mut first = self.attempt(id)?;
        while let Some(earlier) = first.retry_of {
            first = self.attempt(earlier)?;
        }
        let sql = "WITH RECURSIVE related (number, id, state) AS (
                       SELECT number, id, state FROM operations WHERE number = ?1
                       UNION SELECT number, id, state FROM operations WHERE ?2 AND number > ?1 AND batch = ?1
                       UNION SELECT later.number, later.id, later.state FROM related
                             JOIN operations later ON later.retry_of = related.id
                   ) SELECT id, state FROM related ORDER BY number";
        self.all(sql, params![self.own_number_of(first.id)?, first.record], |row| row.try_into())
    }
}

impl Tx<'_> {
    /// The text stays in the files until [`super::Store::compact`].
    pub fn erase(&self, id: OperationId, by: &Actor) -> Result<()> {
        let number = self.own_number_of(id)?;
        // A batch holds its members' command lines too, unless all of it has been erased.
        let sql = "UPDATE operations SET erased = 1, request = json_set(request, format('$.commands[%d]',
                       (SELECT key FROM json_each(result, '$.operation_ids') WHERE value = ?2)), ?3)
                   WHERE number = (SELECT batch FROM operations WHERE number = ?1 AND retry_of IS NULL) AND title != ?3";
        self.run(sql, params![number, id, ERASED])?;
        // A batch's other members take their `after` from the first.
        let sql = "UPDATE operations SET erased = 1, title = ?2, plan = NULL, result = iif(record, result, NULL),
                       request = json_patch('{}', json_object('after', request -> 'after')),
                       failure_message = iif(failure_message IS NULL, NULL, ?2), only_step = iif(only_step IS NULL, NULL, ?2)
                   WHERE number = ?1";
        self.run(sql, params![number, ERASED])?;
        for sql in [
            "DELETE FROM step_messages WHERE operation = ?",
            "DELETE FROM short_logs WHERE operation = ?",
            "UPDATE events SET payload = json_remove(payload, '$.title')
             WHERE sequence IN (SELECT sequence FROM audit WHERE operation = ?)",
        ] {
            self.run(sql, [number])?;
        }
        self.forget_log(&id.to_string())?;
        self.release_environment(id)?;

        let mut report = self.recovery()?;
        if let Some(recovered) = report.operations.iter_mut().find(|it| it.operation_id == id) {
            recovered.title = ERASED.to_owned();
            self.run("UPDATE facts SET recovery = ?", [super::sql::Json(report)])?;
        }
        self.announce(&self.subject_numbered(number)?, "erased", by)
    }
}
