//! The scheduler: the loop of the writer thread. It keeps the gate map in step with the database.
//!
//! It reads the changes that each write has made, and adds the starts that they allow to the same commit. So a free
//! project accepts and starts an operation under one fsync, and one operation's end commits with the next one's start.
//! It acts, by starting and cancelling workers, only on changes that are committed.

use std::sync::Arc;

use super::gates::Holder;
use super::worker::{Assigned, Job};
use super::{Engine, State};
use crate::contract::request::Actor;
use crate::contract::{self, FailureCode, OperationId, Result};
use crate::executor::{self, kind::WorkKind};
use crate::store::queues::Ticket;
use crate::store::transitions::Ending;
use crate::store::{Change, Tx, Write, Writer, run_logging_panic};

pub struct Scheduler {
    engine: Arc<Engine>,
    /// The gate map holds exactly what is committed. If not, the next transaction loads it again.
    is_in_step: bool,
    /// What the open transaction starts.
    starting: Vec<Job>,
    /// Operations that are `running` on disk but could not be given a worker, and why.
    unstarted: Vec<(OperationId, String)>,
}

pub fn work_kind(name: &str) -> Option<&'static WorkKind> {
    executor::kind(name).ok()?.work.as_ref()
}

impl Scheduler {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, is_in_step: false, starting: Vec::new(), unstarted: Vec::new() }
    }

    /// Serves writes until the store is closed.
    pub fn run(mut self, mut writer: Writer) {
        while let Some(mut writes) = writer.receive(!self.unstarted.is_empty()) {
            let committed = writer.commit(self.active_count(), |tx| self.fill(tx, &mut writes));
            let mut assigned = Vec::new();
            if let Ok(changes) = &committed {
                run_logging_panic(|| assigned = self.act_on(changes));
            }
            writer.reserve_for(self.active_count());
            for write in writes {
                run_logging_panic(|| write.answer(committed.as_ref().map(drop).map_err(Clone::clone)));
            }
            // Last, since starting a process would keep a caller that only wants its answer off the processor.
            for job in assigned {
                run_logging_panic(|| self.unstarted.extend(self.engine.dispatch(job).err()));
            }
        }
    }

    fn active_count(&self) -> usize {
        let gates = &self.engine.state.lock().gates;
        gates.queued_count() + gates.running_count()
    }

    /// Fills one transaction: each write, followed by what it lets start.
    fn fill(&mut self, tx: &Tx, writes: &mut [Box<dyn Write>]) -> Result<()> {
        self.starting.clear();
        if !std::mem::take(&mut self.is_in_step) {
            self.engine.state.lock().load(tx)?;
        }
        for (id, why) in &self.unstarted {
            let ending = Ending::failed(FailureCode::SpawnFailed, why);
            tx.end(*id, contract::State::Running, &ending, &Actor::daemon())?;
        }
        self.schedule(tx)?;
        for write in writes {
            tx.apply(&mut **write)?;
            self.schedule(tx)?;
            write.read_back(tx);
        }
        Ok(())
    }

    /// Reads the transaction's new changes into the gate map, and starts all that can start.
    fn schedule(&mut self, tx: &Tx) -> Result<()> {
        let settings = self.engine.host.settings.current();
        let mut state = self.engine.state.lock();
        loop {
            if let Some(change) = tx.next_change() {
                state.apply(tx, change)?;
            } else if let Some(holder) = state.gates.next(&settings, state.starts()) {
                self.starting.push(state.start(tx, holder)?);
            } else {
                return Ok(());
            }
        }
    }

    /// Acts on a commit, and returns the jobs that it started.
    fn act_on(&mut self, changes: &[Change]) -> Vec<Assigned> {
        self.is_in_step = true;
        self.unstarted.clear();
        let mut state = self.engine.state.lock();
        let assigned = self.starting.drain(..).map(|job| state.assign(job)).collect();
        for change in changes {
            match *change {
                Change::CancelRequested { id, kill } => {
                    state.controls.get(&id).into_iter().for_each(|control| control.cancel(kill));
                }
                Change::Ended { id, .. } => {
                    state.inputs.remove(&id);
                    state.readers.retain(|&(reader, _)| reader != id);
                }
                // Waiters must see again what they wait for, and that it can end.
                Change::Promoted { .. } | Change::Paused { .. } => self.engine.host.store.bus.wake_all(),
                Change::Queued(_) | Change::LeftoversGone(_) => {}
            }
        }
        self.engine.stop_leftovers(&mut state);
        assigned
    }
}

impl State {
    /// Fills the gate map from the database.
    fn load(&mut self, tx: &Tx) -> Result<()> {
        self.gates.clear();
        tx.paused_queues()?.into_iter().for_each(|queue| self.gates.set_paused(queue, true));
        for (holders, is_leftover) in [(tx.running_tickets()?, false), (tx.leftover_tickets()?, true)] {
            for (ticket, slots) in holders {
                self.gates.hold(Holder { ticket, slots, is_leftover });
            }
        }
        tx.queued_tickets()?.into_iter().try_for_each(|ticket| self.enqueue(tx, ticket))?;
        self.inputs.retain(|&id, _| self.gates.is_active(id));
        self.readers.retain(|&(id, _)| self.gates.is_active(id));
        Ok(())
    }

    fn apply(&mut self, tx: &Tx, change: Change) -> Result<()> {
        match change {
            Change::Queued(ticket) => self.enqueue(tx, ticket)?,
            Change::Ended { id, kind, state, has_leftovers } => {
                work_kind(&kind).map_or(Ok(()), |kind| (kind.ended)(tx, id, state))?;
                for dependant in self.gates.end(id, state == contract::State::Succeeded, has_leftovers) {
                    fail_dependant(tx, dependant, id, state)?;
                }
            }
            Change::CancelRequested { .. } => {}
            Change::Promoted { id, rank } => self.gates.promote(id, rank),
            Change::Paused { queue, paused } => self.gates.set_paused(queue, paused),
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

    fn start(&mut self, tx: &Tx, holder: Holder) -> Result<Job> {
        let (id, slots) = (holder.ticket.id, holder.slots.clone());
        self.gates.hold(holder);
        tx.start(id, &slots)?;
        let operation = tx.operation(id)?;
        work_kind(&operation.kind).map_or(Ok(()), |kind| (kind.started)(tx, &operation))?;
        Ok(Job { operation, slots, environment: tx.held_environment(id)?.map(|(_, packed)| packed) })
    }
}

fn fail_dependant(tx: &Tx, id: OperationId, dependency: OperationId, state: contract::State) -> Result<()> {
    let message = format!("it comes after {dependency}, which ended as {state}");
    let ending = Ending::failed(FailureCode::DependencyFailed, message);
    tx.end(id, contract::State::Queued, &ending, &Actor::daemon()).map(drop)
}
