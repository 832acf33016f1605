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

/// How many dependants of failed operations one commit ends, so that a long list delays no one.
const FAILURES_PER_COMMIT: usize = 128;

pub struct Scheduler {
    engine: Arc<Engine>,
    /// The gate map holds exactly what is committed. If not, the next transaction loads it again.
    is_in_step: bool,
    /// What the open transaction starts.
    starting: Vec<Job>,
    /// Operations that are `running` on disk but could not be given a worker, and why.
    unstarted: Vec<(OperationId, String)>,
    /// How many more dependants the open transaction may end.
    failures_left: usize,
}

pub fn work_kind(name: &str) -> Option<&'static WorkKind> {
    executor::kind(name).ok()?.work.as_ref()
}

impl Scheduler {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            is_in_step: false,
            starting: Vec::new(),
            unstarted: Vec::new(),
            failures_left: FAILURES_PER_COMMIT,
        }
    }

    /// Serves writes until the store is closed.
    pub fn run(mut self, mut writer: Writer) {
        while let Some(mut writes) = writer.receive(!self.unstarted.is_empty() || self.failures_left == 0) {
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
        self.failures_left = FAILURES_PER_COMMIT;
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
            } else if state.gates.next_due().is_some_and(|at| at <= tx.now()) {
                state.gates.advance_to(tx.now());
            } else if let Some((id, dependency, ended_as)) = state.gates.next_blocked_for_good()
                && self.failures_left > 0
            {
                self.failures_left -= 1;
                match state.gates.is_being_cancelled(id) {
                    true => cancel_all(tx, vec![id], false)?,
                    false => fail_dependant(tx, id, dependency, ended_as)?,
                }
            } else if let Some((id, lane)) = state.gates.next_to_join() {
                tx.move_to_lane(id, lane)?;
            } else if let Some(holder) = state.gates.next_grant(&settings) {
                state.change_holder(tx, holder)?;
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
                    state.pipes.remove(&id);
                }
                // Waiters must see again what they wait for, and that it can end.
                Change::Promoted { .. } | Change::Paused { .. } => self.engine.host.store.bus.wake_all(),
                Change::Holds(id) => {
                    state.controls.get(&id).into_iter().for_each(|control| control.waker.wake())
                }
                _ => {}
            }
        }
        self.engine.stop_leftovers(&mut state);
        self.engine.set_alarm(&mut state);
        self.engine.host.keepers.expect_successors(state.gates.running_count());
        let State { directories, gates, .. } = &mut *state;
        directories.retain(|&project, _| gates.queue_of(project, 0).0 > 0);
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
        tx.deferred_cancellations()?
            .into_iter()
            .for_each(|(id, cancels)| self.gates.begin_cancelling(id, cancels));
        tx.queued_tickets()?.into_iter().try_for_each(|ticket| self.enqueue(tx, ticket))?;
        self.inputs.retain(|&id, _| self.gates.is_active(id));
        self.pipes.retain(|&id, _| self.gates.is_active(id));
        Ok(())
    }

    fn apply(&mut self, tx: &Tx, change: Change) -> Result<()> {
        match change {
            Change::Queued(ticket) => self.enqueue(tx, ticket)?,
            Change::Ended { id, kind, state, has_leftovers } => {
                work_kind(&kind).map_or(Ok(()), |kind| (kind.ended)(tx, tx.first_id(id)?, state))?;
                // What that has queued may start in this same write.
                tx.write_environments()?;
                let nested = self.gates.nested_in(id);
                if !nested.is_empty() && tx.operation(id)?.failed_with(FailureCode::TimedOut) {
                    cancel_all(tx, nested, false)?;
                }
                self.gates.end(id, state, has_leftovers);
            }
            Change::CancelRequested { id, kill } => cancel_all(tx, self.gates.nested_in(id), kill)?,
            Change::Moved { id, lane } => self.gates.move_to_lane(id, lane),
            Change::Claimed { id, claim } => self.gates.add_claim(id, claim),
            Change::Released { id, claim } => {
                self.gates
                    .remove_claim(id, &claim)
                    .map(|holder| self.change_holder(tx, holder))
                    .transpose()?;
            }
            Change::Holds(_) => {}
            Change::Deferred { id, cancels } => self.gates.begin_cancelling(id, cancels),
            Change::DeferredDone(id) => self.gates.end_cancelling(id),
            Change::Reload => self.load(tx)?,
            Change::Promoted { id, rank } => self.gates.promote(id, rank),
            Change::BroughtForward { id, due_at } => self.gates.set_due(id, due_at),
            Change::Paused { queue, paused } => self.gates.set_paused(queue, paused),
            Change::LeftoversGone(id) => self.gates.release(id),
        }
        Ok(())
    }

    fn enqueue(&mut self, tx: &Tx, mut ticket: Ticket) -> Result<()> {
        ticket.has_input &= !self.inputs.contains_key(&ticket.id);
        self.gates.enqueue(ticket, |dependency| tx.state_of(dependency))
    }

    fn change_holder(&mut self, tx: &Tx, holder: Holder) -> Result<()> {
        tx.set_held(&holder.ticket, &holder.slots)?;
        self.gates.hold(holder);
        Ok(())
    }

    fn start(&mut self, tx: &Tx, holder: Holder) -> Result<Job> {
        let (id, slots) = (holder.ticket.id, holder.slots.clone());
        let directory = self.directories.get(&holder.ticket.project).cloned();
        self.gates.hold(holder);
        tx.start(id, &slots)?;
        let job = Job { directory, ..Job::read(tx, id, slots)? };
        work_kind(&job.operation.kind).map_or(Ok(()), |kind| (kind.started)(tx, &job.operation))?;
        Ok(job)
    }
}

fn cancel_all(tx: &Tx, operations: Vec<OperationId>, kill: bool) -> Result<()> {
    operations.into_iter().try_for_each(|id| tx.cancel(id, kill, &Actor::daemon()).map(drop))
}

fn fail_dependant(tx: &Tx, id: OperationId, dependency: OperationId, state: contract::State) -> Result<()> {
    let message = format!("it comes after {dependency}, which ended as {state}");
    let ending = Ending::failed(FailureCode::DependencyFailed, message);
    tx.end(id, contract::State::Queued, &ending, &Actor::daemon()).map(drop)
}
