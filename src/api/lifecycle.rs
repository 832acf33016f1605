//! Asking about the daemon itself, and asking it to stop.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Answer, Api, Caller, auth};
use crate::contract::daemon::{DaemonStatus, Recovery, ShowDaemon, ShowRecovery, StopDaemon};
use crate::contract::request::Role;
use crate::contract::{Error, Result, Timestamp, VERSION};
use crate::platform::poll::Waker;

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
    has_stopped: bool,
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

    pub fn announce_stopped(&self) {
        self.state.lock().has_stopped = true;
        self.on_stopped.notify_all();
    }
}

impl Api {
    /// Returns once the lock is released, so that another daemon can start.
    pub fn stop(&self, caller: &Caller, stop: StopDaemon) -> Result<DaemonStatus> {
        auth::require(&caller.actor, Role::Operator, "stopping the daemon")?;
        if let Some(parent) = self.parent_of(caller).filter(|_| stop.drain || stop.restart) {
            let why = match stop.drain {
                true => "a drain could never end: it would wait for",
                false => "a restart would leave no daemon: it would cancel",
            };
            let message = format!("{why} {parent}, which this call runs inside");
            return Err(Error::conflict(message).with("holder", parent));
        }
        self.lifecycle.state.lock().askers += 1;
        self.lifecycle.request(stop);
        self.lifecycle.on_stopped.wait_while(&mut self.lifecycle.state.lock(), |state| !state.has_stopped);
        Ok(DaemonStatus::stopped(self.host.home.socket().into()))
    }
}

impl Answer for ShowDaemon {
    fn answer(self, api: &Api, _: &Caller) -> Result<DaemonStatus> {
        Ok(DaemonStatus {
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
