//! Cancelling, promoting, pausing and resuming. Each only writes; the engine acts on what was written.

use super::{Call, Host, Policy, Record, Recorder};
use crate::config::settings::GateName;
use crate::contract::control::{Cancel, Cancelled, Pause, Promote, Promoted, QueueSet, Resume};
use crate::contract::request::Role;
use crate::contract::{Error, OperationId, Result, State};
use crate::store::Tx;
use crate::store::operations::Filter;
use crate::store::sql::NEWEST;

impl Cancel {
    fn named(&self) -> impl Iterator<Item = &String> {
        self.operation_id.iter().chain(&self.operation_ids)
    }

    fn targets(&self, tx: &Tx, call: &Call) -> Result<Vec<OperationId>> {
        let is_own = |id| {
            Result::<_>::Ok(
                call.actor.role == Role::Operator || call.actor.controls(&tx.operation(id)?.actor),
            )
        };
        let mut targets = Vec::new();
        for reference in self.named() {
            let id = tx.resolve(reference)?;
            if !is_own(id)? {
                let (role, owner) = (call.actor.role, tx.operation(id)?.actor);
                return Err(Error::denied(format!("a {role} cannot cancel {id}, which is {owner}'s")));
            }
            targets.push(id);
        }
        let is_selected = |state: &State| self.state.is_empty() || self.state.contains(state);
        let states: Vec<State> = State::ACTIVE.iter().copied().filter(is_selected).collect();
        if targets.is_empty() && !states.is_empty() {
            let project = (!self.all_projects).then_some(&call.project);
            let filter = Filter { project, states: &states, label: self.label.as_deref(), work_only: true };
            for (_, id) in tx.select(&filter, NEWEST, NEWEST as usize)? {
                targets.extend(is_own(id)?.then_some(id));
            }
        }
        Ok(targets)
    }
}

impl Recorder for Cancel {
    const POLICY: Policy = Policy::for_role(Role::Worker).in_browser().essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<Cancelled>> {
        let has_filter = self.all || self.label.is_some() || !self.state.is_empty();
        let title = match (&self.named().collect::<Vec<_>>()[..], has_filter) {
            ([only], false) => format!("cancel {only}"),
            (many @ [_, ..], false) => format!("cancel {} operations", many.len()),
            ([], true) => {
                let states = self.state.iter().map(|state| format!(" {state}"));
                let label = self.label.iter().map(|label| format!(" labelled {label}"));
                format!("cancel all{}", states.chain(label).collect::<String>())
            }
            _ => {
                let message =
                    "say which operations to cancel: either by ID, or with `all`, `state` or `label`";
                return Err(Error::invalid(message).argument("operation_id"));
            }
        };
        Ok(Record::new(title, move |tx, call| {
            let mut result = Cancelled::default();
            for id in self.targets(tx, call)? {
                match tx.cancel(id, self.kill, &call.actor)? {
                    State::Queued => result.cancelled.push(id),
                    State::Running => result.stopping.push(id),
                    _ => result.already_ended.push(id),
                }
            }
            Ok(result)
        }))
    }
}

impl Recorder for Promote {
    const POLICY: Policy = Policy::for_role(Role::Operator).in_browser();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<Promoted>> {
        Ok(Record::new(format!("promote {}", self.operation_id), move |tx, call| {
            let operation = tx.operation(tx.resolve(&self.operation_id)?)?;
            let refusal =
                |why| Err(Error::conflict(format!("{} cannot be promoted: {why}", operation.named())));
            if operation.state != State::Queued {
                return refusal(format!("it is {}, not queued", operation.state));
            }
            // At the front of a queue, it could be in the way of the very operation that it waits for.
            for &dependency in tx.ticket(operation.id)?.dependencies() {
                if tx.state_of(dependency)? == State::Queued {
                    return refusal(format!("it comes after {dependency}, which is still queued"));
                }
            }
            tx.promote(operation.id, &call.actor)?;
            Ok(Promoted { promoted: operation.id })
        }))
    }
}

impl Recorder for Pause {
    const POLICY: Policy = Policy::for_role(Role::Operator).in_browser().essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<QueueSet>> {
        set_queue(self.gate, true)
    }
}

impl Recorder for Resume {
    const POLICY: Policy = Policy::for_role(Role::Operator).in_browser().essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<QueueSet>> {
        set_queue(self.gate, false)
    }
}

fn set_queue(gate: Option<String>, paused: bool) -> Result<Record<QueueSet>> {
    let gate = gate.map(GateName::try_from).transpose()?.map(|name| name.0);
    let what = gate.as_ref().map_or("the queue".to_owned(), |gate| format!("gate {gate}"));
    Ok(Record::new(format!("{} {what}", if paused { "pause" } else { "resume" }), move |tx, call| {
        let before = tx.paused_queues()?.len();
        tx.set_paused(&call.project, gate.as_deref(), paused)?;
        Ok(QueueSet { gate: gate.clone(), paused, changed: tx.paused_queues()?.len() != before })
    }))
}
