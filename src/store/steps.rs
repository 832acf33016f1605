//! Step records: one row each time a step changes state.

use rusqlite::params;
use serde_json::json;

use super::{Db, Tx};
use crate::contract::event::{Payload, STEP};
use crate::contract::operation::{Step, StepState};
use crate::contract::{OperationId, Result};

impl Db<'_> {
    pub fn steps_of(&self, id: OperationId) -> Result<Vec<Step>> {
        self.steps(self.number_of(id)?)
    }

    /// Each step's latest state, in the order in which they first appeared.
    pub(super) fn steps(&self, operation: u64) -> Result<Vec<Step>> {
        let sql = "SELECT name, state, message, output_offset, occurred_at FROM steps
                   WHERE operation = ? ORDER BY ordinal";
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
        let sql = "INSERT INTO steps (operation, ordinal, name, state, message, output_offset, occurred_at)
                   VALUES (?1, (SELECT coalesce(max(ordinal), 0) + 1 FROM steps WHERE operation = ?1), ?, ?, ?, ?, ?)";
        self.run(sql, params![operation, name, state, message, offset, self.now()]).map(drop)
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

    /// Records the step that starts with its operation, whose own event says as much.
    pub fn first_step(&self, id: OperationId, name: &str) -> Result<()> {
        self.append_step(self.number_of(id)?, name, StepState::Running, None, 0)
    }

    /// Ends the steps that are still running when their operation ends.
    pub(super) fn close_steps(&self, operation: u64, state: StepState, offset: u64) -> Result<()> {
        let mut open = self.steps(operation)?.into_iter().filter(|step| step.state == StepState::Running);
        open.try_for_each(|step| self.append_step(operation, &step.name, state, None, offset))
    }
}
