//! The one way in for every mutation.

use super::{Api, Caller, auth};
use crate::bus::Topic;
use crate::contract::daemon::StopDaemon;
use crate::contract::request::{OPERATION_VARIABLE, Receipt, Submission};
use crate::contract::service::SERVICE_VARIABLE;
use crate::contract::{Error, Operation, OperationId, Result, Span, id};
use crate::engine::{Admission, Admitted, Input};
use crate::executor::{self, Call};
use crate::platform::attributes::{self, Attributes};
use crate::platform::socket::MAX_DESCRIPTORS;
use crate::platform::stdio::Descriptors;
use crate::store::environments::Inheritance;

pub struct Mutation {
    /// The submission's own, if it has one.
    pub id: OperationId,
    pub key: String,
    pub submission: Submission,
    /// The caller's standard input.
    pub input: Option<Descriptors>,
    /// The caller takes both streams as one.
    pub joined: bool,
    /// How long the caller will wait for the outcome.
    pub wait: Option<Span>,
}

impl Api {
    /// Returns once the operation is on disk.
    pub fn submit(&self, caller: &Caller, mutation: Mutation) -> Result<Admitted> {
        let Mutation { id, key, submission, input, joined, wait } = mutation;
        id::check_key(&key)?;
        let kind = executor::kind(&submission.kind)?;
        auth::authorize(&caller.actor, kind)?;
        let request = (kind.normalize)(&submission.request)?;
        let origin = super::project(&submission.project)?;
        let project = (kind.policy.project)(origin.path().to_owned()).into();

        let mut env = submission.env.unwrap_or_else(|| Inheritance::bare().env);
        let named_parent = env.remove(OPERATION_VARIABLE).and_then(|id| id.lossy().parse().ok());
        // Or stopping a service would stop what it has queued too.
        env.remove(SERVICE_VARIABLE);
        let umask = submission.umask.unwrap_or_else(attributes::umask);
        if umask > 0o777 {
            return Err(Error::invalid("`umask` must be a number from 0 to 511 (0o777)").argument("umask"));
        }
        let is_descriptor = |number: &i32| (0..1024).contains(number);
        if submission
            .terminal
            .as_ref()
            .is_some_and(|it| it.len() > MAX_DESCRIPTORS || !it.iter().all(is_descriptor))
        {
            return Err(
                Error::invalid("`terminal` must hold up to 64 numbers from 0 to 1023").argument("terminal")
            );
        }
        let parent =
            self.engine.parent_of(caller.parent.or(named_parent), || caller.waiter.caller.peer_pid());
        let waits = wait.is_some_and(|wait| !wait.0.is_zero());
        // Only a call that its parent waits for can use the parent's slots.
        if !waits {
            env.remove_slots();
        }
        let call = Call {
            id,
            project,
            origin,
            actor: caller.actor.clone(),
            inheritance: Inheritance { env, attributes: Attributes { umask, limits: submission.limits } },
        };
        let admitted = self.engine.admit(Admission {
            kind,
            key,
            request,
            call,
            expected: submission.expected,
            input: input.map(Input::new),
            terminal: submission.terminal,
            joined,
            parent,
            output: waits.then(|| caller.waiter.caller.peer_output()).flatten(),
            waits,
        });
        // A caller outside any operation will ask the next daemon, so there is no use in telling it before that one can start.
        if parent.is_none() && admitted.as_ref().is_err_and(StopDaemon::is_restart) {
            self.read_until(caller, Topic::Closing, wait.or(Some(Span::FOREVER)), || Ok(()), |()| false)?;
        }
        admitted
    }

    /// The reply to a mutation, once its operation has ended or `wait` has run out.
    pub fn await_receipt(&self, caller: &Caller, admitted: &Admitted, wait: Option<Span>) -> Result<Receipt> {
        let operation = match &admitted.operation {
            Some(operation) => operation.clone(),
            None => self.await_end(caller, admitted.id, wait, admitted.nested.as_ref())?,
        };
        Ok(self.receipt(operation, admitted.replayed))
    }

    pub(super) fn receipt(&self, operation: Operation, replayed: bool) -> Receipt {
        let result = operation.result.as_ref().and_then(|result| result.as_object().cloned());
        let printed = if replayed { operation.output_bytes } else { 0 };
        let log = (printed > 0).then(|| self.host.stored_log(operation.id).ok()).flatten();
        let dropped_bytes = log.map_or(printed, |log| log.dropped_of(printed));
        let first_id = operation.continues.and_then(|id| self.host.store.read(|db| db.first_id(id)).ok());
        Receipt {
            output_tail: self.output_tail(&operation),
            dropped_bytes,
            first_id,
            operation,
            replayed,
            result,
        }
    }
}
