//! Promoting, pausing and resuming. Each only writes; the engine acts on what was written.

use super::{Call, Host, Policy, Record, Recorder};
use crate::config::settings::GateName;
use crate::contract::control::{Pause, Promote, Promoted, QueueSet, Resume};
use crate::contract::request::Role;
use crate::contract::{Error, Result, State};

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

    fn plan(self, host: &Host, _: &mut Call) -> Result<Record<QueueSet>> {
        self.gate.iter().try_for_each(|gate| host.settings.current().check_gate(gate))?;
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
