//! `command.batch`: many shell commands, accepted all or none.

use std::ops::Range;
use std::sync::Arc;

use super::command::{check_directories, shell};
use super::deferred::WritePart;
use super::kind::needs;
use super::{Call, Host, Policy, Record, Recorder};
use crate::contract::command::{Batched, RunBatch, RunCommand, Schedule, scheduled};
use crate::contract::fields::to_fields;
use crate::contract::operation::check_queue_length;
use crate::contract::request::{Actor, Role};
use crate::contract::{Error, Operation, OperationId, OsText, Request, Result};
use crate::store::Tx;
use crate::store::deferred::Effect;
use crate::store::environments::EnvironmentId;
use crate::store::queues::Needs;
use crate::store::transitions::{Accepted, Enqueued};

struct Batch {
    id: OperationId,
    project: OsText,
    actor: Actor,
    request: RunBatch,
    /// One for each command.
    members: Vec<OperationId>,
}

impl Batch {
    /// Only the first member uses `needs`. The others wait for the same as it.
    fn enqueue(&self, tx: &Tx, part: Range<usize>, needs: &Needs, environment: EnvironmentId) -> Result<()> {
        let work = Enqueued { needs, plan: None, environment, has_input: false, retry_of: None };
        let mut first =
            self.members.first().filter(|_| part.start > 0).map(|&id| tx.ticket(id)).transpose()?;
        let mut schedule = Schedule { if_idle: false, at: None, ..self.request.schedule() };
        for (line, &id) in self.request.commands.iter().zip(&self.members).skip(part.start).take(part.len()) {
            if first.is_some() {
                schedule.after.clear();
            }
            let request = scheduled!(
                RunCommand { argv: shell(line.clone()), cwd: self.request.cwd.clone() },
                schedule.clone()
            );
            let accepted = Accepted {
                id,
                key: &id.to_string(),
                kind: RunCommand::KIND,
                project: &self.project,
                actor: &self.actor,
                request: &to_fields(&request),
                title: &line.lossy(),
                label: schedule.label.as_deref(),
            };
            let ticket = tx.enqueue_in_batch(self.id, &accepted, &work, first.as_ref())?;
            first.get_or_insert(ticket);
        }
        // The batch holds the environment for the members that are still to come.
        tx.release_environment(self.id)?;
        if part.end < self.members.len() { tx.hold_environment(self.id, environment) } else { Ok(()) }
    }
}

impl Recorder for RunBatch {
    const POLICY: Policy = Policy::for_role(Role::Worker);

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<Batched>> {
        let count = self.commands.len();
        if count == 0 {
            return Err(Error::invalid("the batch holds no commands").argument("commands"));
        }
        check_queue_length(count)?;
        check_directories(call, self.cwd.as_ref())?;
        let (if_idle, packed) = (self.if_idle, call.inheritance.pack());
        let not_before = super::schedule::resolve(&self.schedule(), host, call)?;
        let mut members = Vec::from_iter(self.commands.iter().map(|_| OperationId::generate()));
        // In order, they are appended to the indexes, and each commit changes fewer pages.
        members.sort_unstable();
        let batch = Batch {
            id: call.id,
            project: call.project.clone(),
            actor: call.actor.clone(),
            request: self,
            members,
        };
        let write = move |tx: &Tx, call: &Call| {
            let needs = needs(tx, &batch.request.schedule(), &call.project)?;
            let needs = Needs { due_at: needs.due_at.max(not_before), ..needs };
            let part = tx.first_part(call.id, Effect::Queues, &batch.members)?;
            batch.enqueue(tx, part, &needs, tx.store_environment(&packed)?)?;
            Ok(Batched { operation_ids: batch.members.clone() })
        };
        Ok(Record { if_idle, ..Record::new(format!("batch of {count}"), write) })
    }

    fn resume(self, result: Batched, operation: Operation, actor: Actor) -> Result<WritePart> {
        let batch = Batch {
            id: operation.id,
            project: operation.project,
            actor,
            request: self,
            members: result.operation_ids,
        };
        Ok(Arc::new(move |tx, part| {
            tx.require_space()?;
            let held = tx.held_environment(batch.id)?;
            let (environment, _) =
                held.ok_or_else(|| Error::internal("the batch's environment is missing"))?;
            batch.enqueue(tx, part, &Needs::default(), environment)
        }))
    }
}
