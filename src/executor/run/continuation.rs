//! Going on with an operation that the last daemon was running.
//!
//! The executor starts again from its beginning. A command with a key is answered by the keeper's record of it, and a
//! step that was recorded is not recorded twice, so the executor arrives where it was without repeating either.

use super::command::Started;
use super::{Halt, Run};
use crate::contract::operation::StepState;
use crate::contract::{FailureCode, Result, Span, Timestamp};
use crate::process::{CommandId, Record};

#[derive(Default)]
pub(super) struct Replay {
    /// The commands that the executor has not come to again.
    commands: Vec<Record>,
    /// The latest of them, until the executor has come to it or has started another.
    latest: Option<CommandId>,
    /// The steps' states that it has not come to again.
    steps: parking_lot::Mutex<Vec<(String, StepState)>>,
    /// The caller had lent its input, and has not lent it again.
    lacks_input: bool,
    /// Goes before each key.
    subject: String,
}

impl Run<'_> {
    /// Whether an earlier daemon began this work.
    pub fn is_continuation(&self) -> bool {
        self.operation.continues.is_some()
    }

    /// Whether the step had begun under an earlier daemon.
    pub fn has_begun(&self, step: &str) -> bool {
        self.is_continuation() && self.operation.steps.iter().any(|it| it.name == step)
    }

    /// Whether a command with this key would join one that an earlier daemon started.
    pub fn can_rejoin(&self, key: &str) -> bool {
        self.replay.commands.iter().any(|record| record.key == Some(self.scoped(key)))
    }

    /// Runs `body`, whose commands are about `subject`. No result that was recorded for another subject counts for it.
    pub fn about<T>(&mut self, subject: &str, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.replay.subject, subject.to_owned());
        let outcome = body(self);
        self.replay.subject = outer;
        outcome
    }

    pub(super) fn scoped(&self, key: &str) -> String {
        format!("{}/{key}", self.replay.subject)
    }

    /// Prepares a continuation. Commands that have no key are left to end first, since they will be run again.
    pub fn prepare_replay(&mut self, lacks_input: bool) -> Result<(), Halt> {
        let steps = self.host.store.read(|db| db.step_history(self.operation.id))?.into();
        let (commands, others): (Vec<_>, _) =
            self.keeper.records().into_iter().partition(|it| it.key.is_some());
        if commands.iter().any(|record| record.is_joined) {
            self.log.log().join_streams();
        }
        let latest = commands.last().map(|record| record.id);
        self.replay = Replay { latest, commands, steps, lacks_input, subject: String::new() };
        self.await_earlier(others)
    }

    fn await_earlier(&mut self, records: Vec<Record>) -> Result<(), Halt> {
        let running = Vec::from_iter(records.into_iter().filter(|it| self.keeper.exit(it.id).is_none()));
        self.started.extend(running.iter().map(|it| Started::earlier(it.id, it.is_shielded)));
        running.iter().for_each(|record| _ = self.wait(record.id));
        self.exit_code = None;
        self.check_keeper()
    }

    /// While this is so, the executor is repeating what has been done, and nothing interrupts it.
    pub(super) fn is_catching_up(&self) -> bool {
        self.replay.latest.is_some()
    }

    /// The command that an earlier daemon started under `key`, if there is one left.
    pub(super) fn rejoin(&mut self, key: Option<&str>) -> Option<CommandId> {
        let key = Some(self.scoped(key?));
        let index = self.replay.commands.iter().position(|record| record.key == key)?;
        let record = self.replay.commands.remove(index);
        self.replay.latest.take_if(|latest| *latest == record.id);
        // The time limit was started again when the executor was.
        if let Some(timeout) = &mut self.timeout {
            let left = timeout.length.0.saturating_sub(Timestamp::now().since(record.started_at));
            timeout.at = timeout.at.min(Span(left).deadline());
        }
        Some(record.id)
    }

    /// Called before a command really starts.
    pub(super) fn leave_replay(&mut self, has_key: bool) -> Result<(), Halt> {
        self.replay.latest = None;
        if has_key && self.replay.lacks_input {
            return Err(Halt::failed(FailureCode::InputLost, super::INPUT_LOST));
        }
        // It could be preparing a directory in which one of these is still at work.
        if has_key { Ok(()) } else { self.await_earlier(self.replay.commands.clone()) }
    }

    /// Whether an earlier daemon has recorded that the step entered this state.
    pub(super) fn was_marked(&self, name: &str, state: StepState) -> bool {
        let mut steps = self.replay.steps.lock();
        match steps.iter().position(|(it, _)| it == name) {
            Some(next) if steps[next].1 == state => drop(steps.remove(next)),
            _ => {
                steps.retain(|(it, _)| it != name);
                return false;
            }
        }
        true
    }
}
