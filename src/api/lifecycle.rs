//! Asking about the daemon itself, and asking it to stop.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Answer, Api, Caller, auth};
use crate::contract::daemon::{DaemonStatus, Recovery, ShowDaemon, ShowRecovery, StopDaemon, Summary};
use crate::contract::request::Role;
use crate::contract::{self, Error, OperationId, Result, Timestamp, VERSION};
use crate::platform::poll::Waker;
use crate::store::Db;

/// Carries requests to stop to the daemon's main thread, and the news that it has stopped back.
pub struct Lifecycle {
    started_at: Timestamp,
    main_thread: Arc<Waker>,
    state: Mutex<State>,
    on_stopped: Condvar,
}

#[derive(Default)]
struct State {
    wanted: Option<StopDaemon>,
    askers: usize,
    /// Once it has stopped, what it cancelled.
    cancelled: Option<Vec<Summary>>,
}

impl Lifecycle {
    pub fn new(main_thread: Arc<Waker>) -> Self {
        Self {
            started_at: Timestamp::now(),
            main_thread,
            state: Mutex::default(),
            on_stopped: Condvar::new(),
        }
    }

    /// Of two requests, the more final stands: a stop ends a drain, and nothing restarts after a stop.
    pub fn request(&self, stop: StopDaemon) {
        let wanted = &mut self.state.lock().wanted;
        let earlier = wanted.unwrap_or(stop);
        *wanted =
            Some(StopDaemon { drain: earlier.drain && stop.drain, restart: earlier.restart && stop.restart });
        self.main_thread.wake();
    }

    pub fn wanted(&self) -> Option<StopDaemon> {
        self.state.lock().wanted
    }

    /// How many requests are waiting to hear that the daemon has stopped.
    pub fn askers(&self) -> usize {
        self.state.lock().askers
    }

    pub fn announce_stopped(&self, cancelled: Vec<Summary>) {
        self.state.lock().cancelled = Some(cancelled);
        self.on_stopped.notify_all();
    }
}

impl Api {
    /// Returns once the lock is released, so that another daemon can start.
    pub fn stop(&self, caller: &Caller, stop: StopDaemon) -> Result<DaemonStatus> {
        auth::require(&caller.actor, Role::Operator, "stopping the daemon")?;
        if let Some(parent) = self.parent_of(caller).filter(|_| stop.drain) {
            let message =
                format!("a drain could never end: it would wait for {parent}, which this call runs inside");
            return Err(Error::conflict(message).with("holder", parent));
        }
        self.lifecycle.state.lock().askers += 1;
        self.lifecycle.request(stop);
        let mut state = self.lifecycle.state.lock();
        self.lifecycle.on_stopped.wait_while(&mut state, |state| state.cancelled.is_none());
        let cancelled = state.cancelled.clone().unwrap_or_default();
        Ok(DaemonStatus { cancelled, ..DaemonStatus::stopped(self.host.home.socket().into()) })
    }

    /// Those of `ids` that ended as cancelled.
    pub fn cancelled_among(&self, ids: &[OperationId]) -> Vec<Summary> {
        let found = ids.iter().filter_map(|&id| self.host.store.read(|db| db.operation(id)).ok());
        found.filter(|it| it.state == contract::State::Cancelled).map(Summary::from).collect()
    }
}

impl Answer for ShowDaemon {
    fn answer(self, api: &Api, _: &Caller) -> Result<DaemonStatus> {
        let stopping = api.lifecycle.wanted();
        let running =
            |db: &Db| db.running_tickets()?.iter().map(|(it, _)| Ok(db.operation(it.id)?.into())).collect();
        Ok(DaemonStatus {
            stopping,
            waiting_for: stopping.and_then(|_| api.host.store.read(running).ok()).unwrap_or_default(),
            cancelled: Vec::new(),
            running: true,
            pid: Some(std::process::id() as i32),
            version: Some(VERSION.to_owned()),
            socket: api.host.home.socket().into(),
            started_at: Some(api.lifecycle.started_at),
        })
    }
}

impl Answer for ShowRecovery {
    fn answer(self, api: &Api, _: &Caller) -> Result<Recovery> {
        api.host.store.read(|db| db.recovery())
    }
}
