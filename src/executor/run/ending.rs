//! What is recorded when an executor returns.

use serde_json::Value;

use super::{Halt, Run};
use crate::contract::{FailureCode, State};
use crate::platform::tree::Usage;
use crate::process::Keeper;
use crate::store::transitions::Ending;

impl Run<'_> {
    /// Takes the executor's outcome, or the message of its panic. The keeper is released unless its tree lives on.
    pub fn end(mut self, outcome: Result<Result<Value, Halt>, String>) -> (Ending, Keeper) {
        let outcome = outcome.unwrap_or_else(|panic| {
            self.has_leftovers = true;
            Err(Halt::failed(FailureCode::ExecutorPanicked, format!("its executor panicked: {panic}")))
        });
        if !self.has_leftovers && self.keeper.records().iter().any(|record| record.exit.is_none()) {
            self.stop_tree();
        }
        if self.keeper.is_empty() || self.has_leftovers {
            self.keeper.release();
            self.log.finish();
        }
        let exits = self.keeper.records().into_iter().filter_map(|record| record.leader.and(record.exit));
        let usage = exits.map(|exit| exit.usage).reduce(Usage::and);
        let (state, failure, result) = match self.interruption.map_or(outcome, Err) {
            Ok(result) => (State::Succeeded, None, Some(result)),
            Err(Halt::Failed(failure)) => (State::Failed, Some(failure), self.result),
            Err(Halt::Partial(failure)) => (State::PartiallySucceeded, Some(failure), self.result),
            Err(Halt::Cancelled) => (State::Cancelled, None, self.result),
        };
        let ending = Ending {
            state,
            exit_code: self.exit_code,
            failure,
            result: result.filter(|result| result.as_object().is_none_or(|fields| !fields.is_empty())),
            output_bytes: self.log.log().end(),
            output_lost: self.has_lost_output || self.log.has_lost(),
            has_leftovers: self.has_leftovers,
            usage,
            continued_by: None,
        };
        (ending, self.keeper)
    }
}
