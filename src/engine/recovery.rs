//! What a daemon does about the one before it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Engine, State};
use crate::contract::daemon::{Recovered, Recovery, RecoveryAction};
use crate::contract::request::Actor;
use crate::contract::{self, Context, FailureCode, OperationId, Result};
use crate::hooks;
use crate::platform::poll::Waker;
use crate::store::Tx;
use crate::store::transitions::Ending;

/// How long callers have to lend their standard input again.
const INPUT_PATIENCE: Duration = Duration::from_secs(5);
const MOST_REPORTED: usize = 1000;

/// How far the stopping of one leftover has got.
#[derive(Default)]
pub struct Sweep {
    pub pids: Vec<i32>,
    pub is_stuck: bool,
}

impl Engine {
    /// Settles what the last daemon left, in one transaction, and lets operations start.
    pub fn recover(self: &Arc<Self>) -> Result<()> {
        let engine = Arc::clone(self);
        hooks::point("recovery.before_commit");
        self.host.store.write(move |tx| engine.settle_the_past(tx))?;
        hooks::point("recovery.after_commit");
        if self.state.lock().gates.lacking_input().is_empty() {
            return Ok(());
        }
        let (engine, waker) = (Arc::clone(self), Waker::new().cannot("start recovery")?);
        self.workers.run(move || engine.await_inputs(&waker)).cannot("start recovery")
    }

    fn settle_the_past(&self, tx: &Tx) -> Result<()> {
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
            let log = self.host.logs.open(ticket.id);
            let message = "the daemon stopped while it was running, so whether it took effect is unknown";
            let failed = Ending::failed(FailureCode::DaemonRestarted, message);
            let ending = Ending { output_bytes: log.end(), has_leftovers: true, ..failed };
            tx.end(ticket.id, contract::State::Running, &ending, &Actor::daemon())?;
            tx.keep_log(ticket.id, log.disk_bytes(), true)?;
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
        // Finding the same queue again is no news, and would hide the report of the crash before it.
        if !found.is_empty() && tx.has_moved_since_recovery()? {
            for (id, found, action) in found.into_iter().take(MOST_REPORTED) {
                let operation = tx.operation(id)?;
                let pids = if action == RecoveryAction::Failed {
                    self.host.processes_of(id).pids()
                } else {
                    Vec::new()
                };
                let (project, title) = (operation.project, operation.title);
                report.operations.push(Recovered { operation_id: id, project, title, found, action, pids });
            }
            tx.report_recovery(&report)?;
        }
        self.state.lock().is_recovered = true;
        Ok(())
    }

    fn await_inputs(self: &Arc<Self>, waker: &Waker) {
        waker.wait(Some(Instant::now() + INPUT_PATIENCE));
        let engine = Arc::clone(self);
        self.write_without_fail(waker, move |tx| {
            let message =
                "the daemon restarted, and its caller did not come back to lend standard input again";
            let (ending, lacking) =
                (Ending::failed(FailureCode::InputLost, message), engine.state.lock().gates.lacking_input());
            lacking
                .into_iter()
                .try_for_each(|id| tx.end(id, contract::State::Queued, &ending, &Actor::daemon()).map(drop))
        });
    }

    /// Gives each leftover a worker that stops its processes and then opens its gates. One that cannot have a worker
    /// now gets one after a later commit.
    pub(super) fn sweep_leftovers(&self, state: &mut State) {
        for id in state.gates.holders().filter(|holder| holder.is_leftover).map(|holder| holder.ticket.id) {
            if let (false, Some(engine)) = (state.sweeping.contains_key(&id), self.me.upgrade())
                && Waker::new().and_then(|waker| self.workers.run(move || engine.sweep(id, &waker))).is_ok()
            {
                state.sweeping.insert(id, Sweep::default());
            }
        }
    }

    fn sweep(&self, id: OperationId, waker: &Arc<Waker>) {
        self.host.services.await_one_shots(id, waker);
        hooks::point("recovery.before_signal");
        let mut stopping =
            self.host.processes_of(id).stop(libc::SIGTERM, self.host.settings.current().cancel_grace);
        while !stopping.is_done() {
            let is_stuck = stopping.is_stuck();
            self.report_progress(|state| {
                _ = state.sweeping.insert(id, Sweep { pids: stopping.pids(), is_stuck })
            });
            stopping.sleep(waker);
        }
        self.write_without_fail(waker, move |tx| tx.clear_leftovers(id));
        std::fs::remove_file(self.host.process_note(id)).ok();
        self.report_progress(|state| _ = state.sweeping.remove(&id));
    }
}
