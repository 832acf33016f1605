//! Chains of attempts, which never fork.

use super::{Admission, Input};
use crate::contract::control::RetryOperation;
use crate::contract::fields::from_json;
use crate::contract::{Error, Operation, OperationId, Result, State};
use crate::executor::retry::{NextAttempt, may_retry};
use crate::store::Tx;
use crate::store::environments::Packed;
use crate::store::operations::PriorRequest;

impl Admission {
    /// Returns the chain's active or succeeded member, extending the chain if it has none.
    pub(super) fn retry(&self, tx: &Tx, current: &Packed) -> Result<OperationId> {
        let request: RetryOperation = from_json(&self.request)?;
        let (call, named) = (&self.call, tx.resolve(&request.operation_id)?);
        let last = tx.operation(tx.latest_attempt(named)?)?;
        if !may_retry(&call.actor, &last)? {
            let message =
                format!("a {} cannot retry {}, which is {}'s", call.actor.role, last.named(), last.actor);
            return Err(Error::denied(message));
        }
        let answer = match last.state {
            State::Queued | State::Running | State::Succeeded => last.id,
            _ => self.extend(tx, &last, &request, current).map(|()| call.id)?,
        };
        tx.remember_retry(&PriorRequest {
            id: call.id,
            project: call.project.clone(),
            key: self.key.clone(),
            kind: self.kind.name.to_owned(),
            actor: call.actor.name.clone(),
            request: self.request.clone(),
            answer,
        })?;
        Ok(answer)
    }

    fn extend(&self, tx: &Tx, last: &Operation, request: &RetryOperation, current: &Packed) -> Result<()> {
        let id = self.call.id;
        let attempt = NextAttempt {
            id,
            // The key was checked only in the caller's project.
            key: &if last.project == self.call.project { self.key.clone() } else { id.to_string() },
            actor: &self.call.actor,
            rerun: request.rerun,
            environment: request.current_env.then(|| tx.store_environment(current)).transpose()?,
            no_input: request.no_input,
            lent: &Input::numbers(self.input.as_ref()),
            terminal: self.terminal.as_deref(),
            batch: None,
        };
        attempt.enqueue(tx, last)
    }
}
