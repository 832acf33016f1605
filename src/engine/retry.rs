//! Chains of attempts, which never fork.

use super::{Admission, Input};
use crate::contract::control::RetryOperation;
use crate::contract::fields::from_json;
use crate::contract::{Error, Operation, OperationId, Result, State, to_json};
use crate::executor;
use crate::executor::kind::needs_rerun;
use crate::store::Tx;
use crate::store::environments::Packed;
use crate::store::operations::PriorRequest;
use crate::store::queues::Needs;
use crate::store::transitions::{Accepted, Enqueued};

impl Admission {
    /// Returns the chain's active or succeeded member, extending the chain if it has none.
    pub(super) fn retry(&self, tx: &Tx, current: &Packed) -> Result<OperationId> {
        let request: RetryOperation = from_json(&self.request)?;
        let (call, named) = (&self.call, tx.resolve(&request.operation_id)?);
        let last = tx.operation(tx.latest_attempt(named)?)?;
        if !call.actor.controls(&last.actor) || call.actor.role < executor::kind(&last.kind)?.policy.role {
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
        let (id, ticket) = (self.call.id, tx.ticket(last.id)?);
        let lacking = |what: &str, flag: &str| {
            let message = format!("{} {what} --{}", last.named(), flag.replace('_', "-"));
            Error::conflict(message).with("needs", flag)
        };
        let has_input = ticket.has_input && !request.no_input && self.input.is_some();
        // Editors and agents leave high descriptors open by accident, and a retry often comes from elsewhere.
        let arguments = to_json(&last.request).to_string();
        let is_meant = |number: &i32| *number < 10 || arguments.contains(&format!("/fd/{number}"));
        let missing = Input::lacks(self.input.as_ref(), tx, last.id)?.into_iter().find(is_meant);
        if let Some(number) = missing.filter(|_| !request.no_input) {
            let what = if number == 0 { "standard input".to_owned() } else { format!("descriptor {number}") };
            return Err(lacking(
                &format!("was given {what}, which is not stored: give it again, or pass"),
                "no_input",
            ));
        }
        let environment = match tx.held_environment(last.id)? {
            _ if request.current_env => tx.store_environment(current)?,
            Some((original, _)) => original,
            None => {
                return Err(lacking(
                    "has no environment, which is kept for a day and never in a backup: pass",
                    "current_env",
                ));
            }
        };
        // Its steps say only how far it had got by the time of the backup.
        if !request.rerun && tx.was_restored(last.id)? {
            return Err(needs_rerun(last, "what it did after the backup"));
        }
        tx.release_environment(last.id)?;
        let needs = Needs {
            lane: ticket.lane.map(|lane| tx.project_path(lane.project)).transpose()?,
            // A dependency that failed may have been retried since.
            after: ticket.dependencies().iter().map(|&id| tx.latest_attempt(id)).collect::<Result<_>>()?,
            gates: ticket.gates,
            is_uncounted: ticket.is_uncounted,
            ..Needs::default()
        };
        // The key was checked only in the caller's project.
        let key = if last.project == self.call.project { self.key.clone() } else { id.to_string() };
        let accepted = Accepted {
            id,
            key: &key,
            kind: &last.kind,
            project: &last.project,
            actor: &self.call.actor,
            request: &last.request,
            title: &last.title,
            label: last.label.as_deref(),
        };
        let plan = last.plan.as_ref();
        tx.enqueue(
            &accepted,
            &Enqueued { needs: &needs, plan, environment, has_input, retry_of: Some(last.id) },
        )?;
        self.set_streams(tx, executor::kind(&last.kind)?, has_input)?;
        super::scheduler::work_kind(&last.kind)
            .map_or(Ok(()), |kind| (kind.retrying)(tx, &tx.as_first(last.id)?, id, request.rerun))
    }
}
