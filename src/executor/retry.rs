//! Queueing another attempt at an operation, and `operation.retry_batch`, which does so for many.

use super::kind::needs_rerun;
use super::{Call, Host, Policy, Record, Recorder};
use crate::contract::command::Batched;
use crate::contract::control::RetryBatch;
use crate::contract::request::{Actor, Role};
use crate::contract::{Error, Operation, OperationId, Result, State, to_json};
use crate::store::Tx;
use crate::store::environments::EnvironmentId;
use crate::store::operations::Filter;
use crate::store::queues::Needs;
use crate::store::sql::NEWEST;
use crate::store::transitions::{Accepted, Enqueued};

pub struct NextAttempt<'a> {
    pub id: OperationId,
    pub key: &'a str,
    pub actor: &'a Actor,
    /// Repeat interrupted work whose effect cannot be observed.
    pub rerun: bool,
    /// In place of the original one.
    pub environment: Option<EnvironmentId>,
    /// Run with empty input although the original was given some.
    pub no_input: bool,
    /// The descriptors that the caller lends.
    pub lent: &'a [i32],
    /// The descriptors that are to be a terminal, if it is to have one.
    pub terminal: Option<&'a [i32]>,
    pub batch: Option<OperationId>,
}

pub fn may_retry(actor: &Actor, operation: &Operation) -> Result<bool> {
    Ok(actor.controls(&operation.actor) && actor.role >= super::kind(&operation.kind)?.policy.role)
}

impl NextAttempt<'_> {
    /// `last` is the end of its chain, and did not succeed.
    pub fn enqueue(&self, tx: &Tx, last: &Operation) -> Result<()> {
        if last.erased {
            return Err(Error::conflict(format!("{} has been erased, so it cannot be repeated", last.id)));
        }
        let ticket = tx.ticket(last.id)?;
        let lacking = |what: &str, flag: &str| {
            let message = format!("{} {what} --{}", last.named(), flag.replace('_', "-"));
            Error::conflict(message).with("needs", flag)
        };
        if let Some(number) = self.missing_descriptor(tx, last)? {
            let what = if number == 0 { "standard input".to_owned() } else { format!("descriptor {number}") };
            return Err(lacking(
                &format!("was given {what}, which is not stored: give it again, or pass"),
                "no_input",
            ));
        }
        let original = tx.held_environment(last.id)?.map(|(original, _)| original);
        let environment = self.environment.or(original).ok_or_else(|| {
            lacking("has no environment, which is kept for a day and never in a backup: pass", "current_env")
        })?;
        // Its steps say only how far it had got by the time of the backup.
        if !self.rerun && tx.was_restored(last.id)? {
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
        let accepted = Accepted {
            id: self.id,
            key: self.key,
            kind: &last.kind,
            project: &last.project,
            actor: self.actor,
            request: &last.request,
            title: &last.title,
            label: last.label.as_deref(),
        };
        let lent = if ticket.has_input && !self.no_input { self.lent } else { &[] };
        let work = Enqueued {
            needs: &needs,
            plan: last.plan.as_ref(),
            environment,
            has_input: !lent.is_empty(),
            retry_of: Some(last.id),
        };
        match self.batch {
            Some(batch) => _ = tx.enqueue_in_batch(batch, &accepted, &work, None)?,
            None => tx.enqueue(&accepted, &work)?,
        }
        let kind = super::kind(&last.kind)?;
        tx.set_streams(self.id, lent, self.terminal.filter(|_| kind.policy.takes_terminal))?;
        let Some(work) = &kind.work else { return Ok(()) };
        (work.retrying)(tx, &tx.as_first(last.id)?, self.id, self.rerun)
    }

    /// A descriptor that `last` was given, and that this attempt needs and lacks.
    fn missing_descriptor(&self, tx: &Tx, last: &Operation) -> Result<Option<i32>> {
        // Editors and agents leave high descriptors open by accident, and a retry often comes from elsewhere.
        let arguments = to_json(&last.request).to_string();
        let is_meant = |number: &i32| *number < 10 || arguments.contains(&format!("/fd/{number}"));
        let mut given = tx.lent_descriptors(last.id)?.into_iter();
        Ok(given.find(|number| !self.no_input && !self.lent.contains(number) && is_meant(number)))
    }
}

impl Recorder for RetryBatch {
    const POLICY: Policy = Policy::for_role(Role::Worker);

    fn plan(self, _: &Host, call: &mut Call) -> Result<Record<Batched>> {
        let current = self.current_env.then(|| call.inheritance.pack());
        Ok(Record::new(format!("retry all failures labelled {}", self.label), move |tx, call| {
            let labelled =
                Filter { project: Some(&call.project), label: Some(&self.label), ..Filter::default() };
            // A mistyped label must not pass for one without failures.
            if tx.select(&labelled, NEWEST, 1)?.is_empty() {
                let message = format!("no operation here has the label {:?}", self.label);
                return Err(Error::not_found(message).argument("label"));
            }
            let failed = Filter { states: &[State::Failed, State::PartiallySucceeded], ..labelled };
            let (mut environment, mut operation_ids) = (None, Vec::new());
            // Oldest first, so that each comes after the new attempts of its dependencies.
            for (_, id) in tx.select(&failed, NEWEST, NEWEST as usize)?.into_iter().rev() {
                let last = tx.operation(id)?;
                if last.retried_by.is_some() || last.erased || !may_retry(&call.actor, &last)? {
                    continue;
                }
                if environment.is_none() {
                    environment = current.as_ref().map(|packed| tx.store_environment(packed)).transpose()?;
                }
                let (id, Self { rerun, no_input, .. }) = (OperationId::generate(), &self);
                let (key, actor, rerun, no_input) = (&id.to_string(), &call.actor, *rerun, *no_input);
                NextAttempt {
                    id,
                    key,
                    actor,
                    rerun,
                    environment,
                    no_input,
                    lent: &[],
                    terminal: None,
                    batch: Some(call.id),
                }
                .enqueue(tx, &last)?;
                operation_ids.push(id);
            }
            Ok(Batched { operation_ids })
        }))
    }
}
