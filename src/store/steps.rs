//! Step records: one row each time a step changes state.

use rusqlite::params;
use serde_json::json;

use super::{Db, Tx};
use crate::contract::event::{Payload, STEP};
use crate::contract::operation::{Step, StepState};
use crate::contract::{Operation, OperationId, Result};

/// The step that [`Tx::only_step`] named.
pub(super) fn only_step(operation: &Operation, name: String) -> Step {
    let Operation { state, started_at, finished_at, output_bytes: output_offset, ref failure, .. } =
        *operation;
    let state = match state.is_terminal() {
        true => StepState::at_end(state, failure.as_ref().map(|failure| failure.code)),
        false => StepState::Running,
    };
    Step { name, state, attempts: 1, message: None, output_offset, started_at, finished_at }
}

impl Db<'_> {
    pub fn steps_of(&self, id: OperationId) -> Result<Vec<Step>> {
        let number = self.number_of(id)?;
        let steps = self.steps(number)?;
        if steps.is_empty() { Ok(self.operation_numbered(number)?.steps) } else { Ok(steps) }
    }

    /// Each step's latest state, in the order in which they first appeared.
    pub(super) fn steps(&self, operation: u64) -> Result<Vec<Step>> {
        let sql = "SELECT name, state, coalesce(text, message), output_offset, occurred_at
                   FROM steps LEFT JOIN step_messages USING (operation, ordinal) WHERE operation = ? ORDER BY ordinal";
        let records = self.all(sql, [operation], |row| {
            let (name, state, message, output_offset) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            let (is_start, at) = (state == StepState::Running, row.get(4)?);
            let (started_at, finished_at) = if is_start { (at, None) } else { (None, at) };
            Ok(Step {
                name,
                state,
                attempts: is_start.into(),
                message,
                output_offset,
                started_at,
                finished_at,
            })
        })?;
        let mut steps: Vec<Step> = Vec::new();
        for record in records {
            match steps.iter_mut().rfind(|step| step.name == record.name) {
                Some(step) => {
                    let (attempts, started_at) =
                        (step.attempts + record.attempts, step.started_at.or(record.started_at));
                    *step = Step { attempts, started_at, ..record };
                }
                None => steps.push(record),
            }
        }
        Ok(steps)
    }
}

impl Tx<'_> {
    fn append_step(
        &self,
        operation: u64,
        name: &str,
        state: StepState,
        message: Option<&str>,
        offset: u64,
    ) -> Result<()> {
        let sql = "SELECT coalesce(max(ordinal), 0) + 1 FROM steps WHERE operation = ?";
        let ordinal: Option<u64> = self.value(sql, [operation])?;
        let sql = "INSERT INTO steps (operation, ordinal, name, state, output_offset, occurred_at) VALUES (?, ?, ?, ?, ?, ?)";
        self.run(sql, params![operation, ordinal, name, state, offset, self.now()])?;
        let sql = "INSERT INTO step_messages (operation, ordinal, text) VALUES (?, ?, ?)";
        message.map_or(Ok(()), |text| self.run(sql, params![operation, ordinal, text]).map(drop))
    }

    /// Records and journals a step's new state. `offset` is how much the operation has printed.
    pub fn step(
        &self,
        id: OperationId,
        name: &str,
        state: StepState,
        message: Option<&str>,
        offset: u64,
    ) -> Result<()> {
        let subject = self.subject(id)?;
        self.append_step(subject.number, name, state, message, offset)?;
        let payload = json!({ "step": name, "step_state": state });
        self.journal_in(&subject.project, STEP.into(), Some(subject.id), Payload::of(&payload)).map(drop)
    }

    /// Names the one step of a running operation that has no other. It starts and ends with the operation.
    pub fn only_step(&self, id: OperationId, name: &str) -> Result<()> {
        self.run("UPDATE operations SET only_step = ? WHERE number = ?", params![name, self.number_of(id)?])
            .map(drop)
    }

    /// Ends the steps that are still running when their operation ends.
    pub(super) fn close_steps(&self, operation: u64, state: StepState, offset: u64) -> Result<()> {
        let mut open = self.steps(operation)?.into_iter().filter(|step| step.state == StepState::Running);
        open.try_for_each(|step| self.append_step(operation, &step.name, state, None, offset))
    }
}
