//! `operation.cancel`. It only writes; the engine acts on what was written.

use std::sync::Arc;

use super::deferred::WritePart;
use super::{Call, Host, Policy, Record, Recorder};
use crate::contract::control::{Cancel, Cancelled};
use crate::contract::request::{Actor, Role};
use crate::contract::{Error, Operation, OperationId, OsText, Result, State};
use crate::store::deferred::{Effect, PART};
use crate::store::operations::Filter;
use crate::store::sql::NEWEST;
use crate::store::{Db, Tx};

/// The operations to cancel, in the states that they had at the journal's `head`.
struct Targets {
    found: Vec<(OperationId, State)>,
    head: u64,
}

impl Cancel {
    fn named(&self) -> impl Iterator<Item = &String> {
        self.operation_id.iter().chain(&self.operation_ids)
    }

    fn has_filter(&self) -> bool {
        self.all || self.label.is_some() || !self.state.is_empty()
    }

    fn scope<'a>(&self, call: &'a Call) -> Option<&'a OsText> {
        (!self.all_projects).then_some(&call.project)
    }

    fn selects(&self, state: State) -> bool {
        !self.has_filter() || !state.is_terminal() && (self.state.is_empty() || self.state.contains(&state))
    }

    fn targets(&self, db: &Db, call: &Call) -> Result<Targets> {
        let is_own = |id| {
            Result::<_>::Ok(
                call.actor.role == Role::Operator || call.actor.controls(&db.operation(id)?.actor),
            )
        };
        let mut found = Vec::new();
        for reference in self.named() {
            let id = db.resolve(reference)?;
            if !is_own(id)? {
                let (role, owner) = (call.actor.role, db.operation(id)?.actor);
                return Err(Error::denied(format!("a {role} cannot cancel {id}, which is {owner}'s")));
            }
            found.push((id, db.state_of(id)?));
        }
        for &state in State::ACTIVE.iter().filter(|&&state| self.has_filter() && self.selects(state)) {
            let (project, label) = (self.scope(call), self.label.as_deref());
            let filter = Filter { project, states: &[state], label, work_only: true, ..Filter::default() };
            for (_, id) in db.select(&filter, NEWEST, NEWEST as usize)? {
                found.extend(is_own(id)?.then_some((id, state)));
            }
        }
        Ok(Targets { found, head: db.head()? })
    }

    fn cancel(&self, tx: &Tx, call: &Call, targets: &Targets) -> Result<Cancelled> {
        let (moved, mut result) = (tx.moved_since(targets.head)?, Cancelled::default());
        for &(id, state) in &targets.found {
            match moved.get(&id).copied().unwrap_or(state) {
                state if !self.selects(state) => {}
                State::Queued => result.cancelled.push(id),
                State::Running => result.stopping.push(id),
                _ => result.already_ended.push(id),
            }
        }
        let part = tx.first_part(call.id, Effect::Cancels, &result.cancelled)?;
        for &id in result.cancelled[part].iter().chain(&result.stopping) {
            tx.cancel(id, self.kill, &call.actor)?;
        }
        Ok(result)
    }

    fn title(&self) -> Result<String> {
        match (&self.named().collect::<Vec<_>>()[..], self.has_filter()) {
            ([only], false) => Ok(format!("cancel {only}")),
            (many @ [_, ..], false) => Ok(format!("cancel {} operations", many.len())),
            ([], true) => {
                let states = self.state.iter().map(|state| format!(" {state}"));
                let label = self.label.iter().map(|label| format!(" labelled {label}"));
                Ok(format!("cancel all{}", states.chain(label).collect::<String>()))
            }
            _ => {
                let message =
                    "say which operations to cancel: either by ID, or with `all`, `state` or `label`";
                Err(Error::invalid(message).argument("operation_id"))
            }
        }
    }
}

impl Recorder for Cancel {
    const POLICY: Policy = Policy::for_role(Role::Worker).in_browser().essential();

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<Cancelled>> {
        let title = self.title()?;
        if self.has_filter() {
            // So that it covers all of a batch. On a full disk, it must still cancel what it can.
            for (batch, _) in host.store.read(|db| db.unqueued(self.scope(call)))? {
                host.finish_deferred(batch)
                    .inspect_err(|error| crate::log!("{batch} is not all queued: {error}"))
                    .ok();
            }
        }
        // Many are looked for here, where that delays no one. A few are looked for in the transaction.
        let is_few = !self.has_filter() && self.named().count() <= PART;
        let many = (!is_few).then(|| host.store.read(|db| self.targets(db, call))).transpose()?;
        Ok(Record::new(title, move |tx, call| match &many {
            Some(targets) => self.cancel(tx, call, targets),
            None => self.cancel(tx, call, &self.targets(tx, call)?),
        }))
    }

    fn resume(self, result: Cancelled, _: Operation, actor: Actor) -> Result<WritePart> {
        Ok(Arc::new(move |tx, part| {
            let mut ids = result.cancelled.iter().skip(part.start).take(part.len());
            ids.try_for_each(|&id| tx.cancel(id, self.kill, &actor).map(drop))
        }))
    }
}
