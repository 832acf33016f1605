//! Waking the scheduler when an operation is due, by the wall clock.

use std::sync::Arc;

use super::{Engine, State};
use crate::contract::Timestamp;
use crate::platform::poll::{self, Interest, Waker};

/// A thread that sleeps until `at`. Dropping this ends it.
pub struct Alarm {
    at: Timestamp,
    cancel: Arc<Waker>,
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.cancel.wake();
    }
}

impl Engine {
    /// Keeps the alarm set for the next operation that is due. If that fails, a later commit tries again.
    pub(super) fn set_alarm(self: &Arc<Self>, state: &mut State) {
        let due = state.gates.next_due();
        if due != state.alarm.as_ref().map(|alarm| alarm.at) {
            let started = due.map(|at| self.start_alarm(at)).transpose();
            state.alarm =
                started.inspect_err(|cause| crate::log!("cannot set an alarm: {cause}")).ok().flatten();
        }
    }

    fn start_alarm(self: &Arc<Self>, at: Timestamp) -> std::io::Result<Alarm> {
        let (timer, cancel) = (poll::wall_clock_timer(at.since(Timestamp(0)))?, Waker::for_begun_work()?);
        let (engine, alarm) = (Arc::clone(self), Alarm { at, cancel: Arc::clone(&cancel) });
        self.workers.run(move || {
            let mut interests = [Interest::readable(&timer), Interest::readable(&*cancel)];
            poll::wait(&mut interests, None).ok();
            if !interests[1].is_ready() {
                // So that it is set again if the clock has gone back meanwhile.
                engine.state.lock().alarm = None;
                engine.write_until_stored(&cancel, |_| Ok(()));
                engine.host.store.bus.wake_all();
            }
        })?;
        Ok(alarm)
    }
}
