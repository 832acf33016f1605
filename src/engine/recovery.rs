//! Recovery: continuing what the last daemon left running, or else ending it and stopping its processes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::worker::{INPUT_TIMEOUT, Job};
use super::{Engine, State};
use crate::contract::daemon::{Recovered, Recovery, RecoveryAction};
use crate::contract::request::Actor;
use crate::contract::{self, Context, Error, FailureCode, OperationId, Result};
use crate::executor::run::INPUT_LOST;
use crate::hooks;
use crate::platform::poll::Waker;
use crate::store::Tx;
use crate::store::kept_logs::KeptLog;
use crate::store::transitions::Ending;

const MOST_REPORTED: usize = 1000;

/// How far the stopping of one leftover has got.
#[derive(Default)]
pub struct StopProgress {
    pub pids: Vec<i32>,
    pub is_stuck: bool,
}

/// What the files and processes of an interrupted operation show.
#[derive(Default, Clone)]
struct Interrupted {
    output_bytes: u64,
    disk_bytes: u64,
    /// All that it started is still kept, or has left its status.
    can_continue: bool,
    pids: Vec<i32>,
}

impl Engine {
    /// Settles what the last daemon left, in one transaction, and lets operations start.
    pub fn recover(self: &Arc<Self>) -> Result<()> {
        let running = self.host.store.read(|db| db.running_tickets())?;
        let observed =
            running.iter().map(|(it, _)| Ok((it.id, self.observe(it.id)?))).collect::<Result<_>>()?;
        let is_stopping = self.state.lock().stop.is_some();
        hooks::point("recovery.before_commit");
        self.host.store.write(move |tx| Self::record_recovery(tx, &observed, is_stopping))?;
        hooks::point("recovery.after_commit");
        self.host.keepers.begin_epoch();
        for (id, first_id) in self.host.store.read(|db| db.continuations())? {
            self.host.logs.add_alias(id, first_id);
        }
        self.adopt_background()?;
        self.finish_all_deferred().unwrap_or_else(|_| self.retry_deferred());
        self.hold_busy_directories()?;
        self.start_continuations()?;
        self.state.lock().is_recovered = true;
        self.reschedule()?;
        if self.state.lock().gates.lacking_input().is_empty() {
            return Ok(());
        }
        let (engine, waker) = (Arc::clone(self), Waker::new().cannot("start recovery")?);
        self.workers.run(move || engine.await_inputs(&waker)).cannot("start recovery")
    }

    fn observe(&self, id: OperationId) -> Result<Interrupted> {
        let id = self.host.store.read(|db| db.first_id(id))?;
        let (log, can_continue) =
            (self.host.logs.open(id), self.host.keepers.is_accounted_for(&id.to_string()));
        let pids = if can_continue { Vec::new() } else { self.host.processes_of(id).pids() };
        Ok(Interrupted { output_bytes: log.end(), disk_bytes: log.disk_bytes(), can_continue, pids })
    }

    fn start_continuations(self: &Arc<Self>) -> Result<()> {
        for (ticket, slots) in self.host.store.read(|db| db.running_tickets())? {
            let job = self.host.store.read(|db| Job::read(db, ticket.id, slots))?;
            let assigned = self.state.lock().assign(job);
            // They are continued again by a daemon that can start.
            self.dispatch(assigned)
                .map_err(|(id, why)| Error::unavailable(format!("cannot continue {id}: {why}")))?;
        }
        Ok(())
    }

    fn record_recovery(
        tx: &Tx,
        observed: &HashMap<OperationId, Interrupted>,
        is_stopping: bool,
    ) -> Result<()> {
        let observed = |id| observed.get(&id).cloned().unwrap_or_default();
        let mut report = Recovery { recovered_at: Some(tx.now()), ..Recovery::default() };
        let mut found = Vec::new();
        // Even a queued one may have run since. Any processes are those of the daemon that was backed up.
        for (id, state) in tx.restored_operations()? {
            let message = "it was restored from a backup, so whether it has since taken effect is unknown";
            tx.end(id, state, &Ending::failed(FailureCode::DaemonRestarted, message), &Actor::daemon())?;
            tx.mark_restored(id)?;
            report.failed += 1;
            found.push((id, state, RecoveryAction::Failed));
        }
        for (ticket, _) in tx.running_tickets()? {
            let Interrupted { output_bytes, disk_bytes, can_continue, .. } = observed(ticket.id);
            if can_continue {
                let continuation = tx.continue_operation(ticket.id, output_bytes)?;
                if is_stopping {
                    tx.cancel(continuation, false, &Actor::daemon())?;
                }
                report.continued += 1;
                found.push((ticket.id, contract::State::Running, RecoveryAction::Continued));
                continue;
            }
            let message = "the daemon stopped while it was running, so whether it took effect is unknown";
            let failed = Ending::failed(FailureCode::DaemonRestarted, message);
            let ending = Ending { output_bytes, has_leftovers: true, ..failed };
            tx.end(ticket.id, contract::State::Running, &ending, &Actor::daemon())?;
            tx.keep_operation_log(tx.first_id(ticket.id)?, &KeptLog::Files(disk_bytes))?;
            report.failed += 1;
            found.push((ticket.id, contract::State::Running, RecoveryAction::Failed));
        }
        for (id, cancel_requested) in tx.queued_for_recovery()? {
            let action = if cancel_requested {
                tx.cancel(id, false, &Actor::daemon())?;
                report.cancelled += 1;
                RecoveryAction::Cancelled
            } else {
                report.resumed += 1;
                RecoveryAction::Resumed
            };
            found.push((id, contract::State::Queued, action));
        }
        if report.continued > 0 {
            tx.reload_queues();
        }
        // Finding the same queue again is no news, and would hide the report of the crash before it.
        if !found.is_empty() && tx.has_moved_since_recovery()? {
            for (id, found, action) in found.into_iter().take(MOST_REPORTED) {
                let operation = tx.operation(id)?;
                let (project, title, pids) = (operation.project, operation.title, observed(id).pids);
                report.operations.push(Recovered { operation_id: id, project, title, found, action, pids });
            }
            tx.report_recovery(&report)?;
        }
        Ok(())
    }

    fn await_inputs(self: &Arc<Self>, waker: &Waker) {
        waker.wait(Some(Instant::now() + INPUT_TIMEOUT));
        let engine = Arc::clone(self);
        self.write_until_stored(waker, move |tx| {
            let (ending, lacking) = (
                Ending::failed(FailureCode::InputLost, INPUT_LOST),
                engine.state.lock().gates.lacking_input(),
            );
            lacking
                .into_iter()
                .try_for_each(|id| tx.end(id, contract::State::Queued, &ending, &Actor::daemon()).map(drop))
        });
    }

    /// Gives each leftover a worker that stops its processes and then opens its gates. One that cannot have a worker
    /// now gets one after a later commit.
    pub(super) fn stop_leftovers(self: &Arc<Self>, state: &mut State) {
        for id in state.gates.holders().filter(|holder| holder.is_leftover).map(|holder| holder.ticket.id) {
            let engine = Arc::clone(self);
            if state.is_recovered
                && !state.stopping_leftovers.contains_key(&id)
                && Waker::new()
                    .and_then(|waker| self.workers.run(move || engine.stop_leftover(id, &waker)))
                    .is_ok()
            {
                state.stopping_leftovers.insert(id, StopProgress::default());
            }
        }
    }

    fn stop_leftover(&self, id: OperationId, waker: &Arc<Waker>) {
        let first_id = self.host.store.read(|db| db.first_id(id)).unwrap_or(id);
        hooks::point("recovery.before_signal");
        let mut stopping = self
            .host
            .processes_of(first_id)
            .stop(Some(libc::SIGTERM), self.host.settings.current().cancel_grace);
        while !stopping.is_done() {
            let is_stuck = stopping.is_stuck();
            self.report_progress(|state| {
                _ = state.stopping_leftovers.insert(id, StopProgress { pids: stopping.pids(), is_stuck })
            });
            stopping.sleep(waker);
        }
        if self.write_until_stored(waker, move |tx| tx.clear_leftovers(id)) {
            self.host.keeper_of(first_id, &self.host.live_log(first_id), waker).forget();
        }
        self.report_progress(|state| _ = state.stopping_leftovers.remove(&id));
    }
}
