//! Keeps the gate map in step with the database, and starts what it allows.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::gates::Holder;
use super::worker::Job;
use super::{Engine, State};
use crate::contract::request::Actor;
use crate::contract::{self, FailureCode, OperationId, Result};
use crate::executor::{self, kind::WorkKind};
use crate::platform::stdio::PipeId;
use crate::store::queues::Ticket;
use crate::store::transitions::Ending;
use crate::store::{Change, Follower, Tx};

pub enum Effect {
    Start(Box<Job>),
    Cancel {
        id: OperationId,
        kill: bool,
    },
    /// Let go of what was kept in memory for an operation that has ended.
    Forget(OperationId),
    /// Queues were reordered, paused or resumed, so waiters must see again what they wait for, and that it can end.
    Recheck,
}

pub fn work_kind(name: &str) -> Option<&'static WorkKind> {
    executor::kind(name).ok()?.work.as_ref()
}

impl Follower for Engine {
    fn follow(&self, tx: &Tx, changes: Vec<Change>) -> Result<()> {
        let mut state = self.state.lock();
        if !state.is_recovered {
            return Ok(());
        }
        state.load(tx)?;
        changes.into_iter().try_for_each(|change| state.apply(tx, change))?;
        for (&id, why) in &state.stillborn {
            let ending = Ending::failed(FailureCode::SpawnFailed, why);
            tx.end(id, contract::State::Running, &ending, &Actor::daemon())?;
        }
        // What was just ended here must leave the map before anything starts, so wait for the next call.
        let settings = self.host.settings.current();
        while !tx.has_unseen_changes()
            && let Some(holder) = state.gates.next(&settings, state.starts())
        {
            state.start(tx, holder)?;
        }
        Ok(())
    }

    fn committed(&self) {
        let mut state = self.state.lock();
        for effect in std::mem::take(&mut state.effects) {
            match effect {
                Effect::Start(job) => state.assign(*job),
                Effect::Cancel { id, kill } => {
                    state.controls.get(&id).into_iter().for_each(|it| it.cancel(kill))
                }
                Effect::Forget(id) => {
                    state.readers.retain(|&(reader, _)| reader != id);
                    drop((state.inputs.remove(&id), state.stillborn.remove(&id)));
                }
                Effect::Recheck => self.host.store.bus.nudge(),
            }
        }
        state.recovery_is_on_disk = state.is_recovered;
        self.sweep_leftovers(&mut state);
    }

    /// Starting a process comes only now, since it would keep a caller that merely wants to leave off the processor.
    fn answered(&self) {
        let due = std::mem::take(&mut self.state.lock().due);
        due.into_iter().for_each(|assigned| self.dispatch(assigned));
    }

    fn active(&self) -> usize {
        let gates = &self.state.lock().gates;
        gates.queued_count() + gates.running_count()
    }

    fn rolled_back(&self) {
        let mut state = self.state.lock();
        state.effects.clear();
        state.is_loaded = false;
        state.is_recovered = state.recovery_is_on_disk;
    }
}

impl State {
    /// Fills the gate map from the database, unless it matches already.
    fn load(&mut self, tx: &Tx) -> Result<()> {
        if self.is_loaded {
            return Ok(());
        }
        self.gates.clear();
        tx.paused_queues()?.into_iter().for_each(|queue| self.gates.set_paused(queue, true));
        for (holders, is_leftover) in [(tx.running_tickets()?, false), (tx.leftover_tickets()?, true)] {
            holders
                .into_iter()
                .for_each(|(ticket, slots)| self.gates.hold(Holder { ticket, slots, is_leftover }));
        }
        tx.queued_tickets()?.into_iter().try_for_each(|ticket| self.enqueue(tx, ticket))?;
        let gates = &self.gates;
        self.inputs.retain(|&id, _| gates.is_active(id));
        self.readers.retain(|&(id, _)| gates.is_active(id));
        self.is_loaded = true;
        Ok(())
    }

    fn apply(&mut self, tx: &Tx, change: Change) -> Result<()> {
        match change {
            Change::Queued(ticket) if self.gates.is_active(ticket.id) => {}
            Change::Queued(ticket) => self.enqueue(tx, ticket)?,
            Change::Ended { id, kind, state, has_leftovers } => {
                self.effects.push(Effect::Forget(id));
                work_kind(&kind).map_or(Ok(()), |kind| (kind.ended)(tx, id, state))?;
                for dependant in self.gates.end(id, state == contract::State::Succeeded, has_leftovers) {
                    fail_dependant(tx, dependant, id, state)?;
                }
            }
            Change::CancelRequested { id, kill } => self.effects.push(Effect::Cancel { id, kill }),
            Change::Promoted { id, rank } => {
                self.gates.promote(id, rank);
                self.effects.push(Effect::Recheck);
            }
            Change::Paused { queue, paused } => {
                self.gates.set_paused(queue, paused);
                self.effects.push(Effect::Recheck);
            }
            Change::LeftoversGone(id) => self.gates.release(id),
        }
        Ok(())
    }

    fn enqueue(&mut self, tx: &Tx, mut ticket: Ticket) -> Result<()> {
        for ended in ticket.after.extract_if(.., |&mut id| !self.gates.is_active(id)).collect::<Vec<_>>() {
            match tx.state_of(ended)? {
                contract::State::Succeeded => {}
                state => return fail_dependant(tx, ticket.id, ended, state),
            }
        }
        ticket.has_input &= !self.inputs.contains_key(&ticket.id);
        self.gates.enqueue(ticket);
        Ok(())
    }

    fn start(&mut self, tx: &Tx, holder: Holder) -> Result<()> {
        let (id, slots) = (holder.ticket.id, holder.slots.clone());
        self.gates.hold(holder);
        tx.start(id, &slots)?;
        let operation = tx.operation(id)?;
        work_kind(&operation.kind).map_or(Ok(()), |kind| (kind.started)(tx, &operation))?;
        let environment = tx.held_environment(id)?.map(|(_, packed)| packed);
        self.effects.push(Effect::Start(Box::new(Job { operation, slots, environment })));
        Ok(())
    }

    pub(super) fn keep_input(&mut self, id: OperationId, input: &Arc<OwnedFd>) {
        self.inputs.insert(id, Arc::clone(input));
        self.readers.extend(PipeId::of(&**input).map(|pipe| (id, pipe)));
    }

    /// Keeps `input` for `id`, if it is queued without the input that it was accepted with.
    pub(super) fn relend(&mut self, id: OperationId, input: &Arc<OwnedFd>) {
        if self.gates.queued(id).is_some_and(|ticket| ticket.has_input) {
            self.keep_input(id, input);
            self.gates.supply_input(id);
        }
    }
}

fn fail_dependant(tx: &Tx, id: OperationId, dependency: OperationId, state: contract::State) -> Result<()> {
    let message = format!("it comes after {dependency}, which ended as {state}");
    let ending = Ending::failed(FailureCode::DependencyFailed, message);
    tx.end(id, contract::State::Queued, &ending, &Actor::daemon()).map(drop)
}
