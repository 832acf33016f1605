//! Saying why the daemon does not answer. The request itself goes on waiting.

use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, unbounded};

use super::{Call, CallError, Client, open_envelope};
use crate::contract::daemon::{DaemonStatus, ShowDaemon};
use crate::contract::error::DaemonState;
use crate::contract::request::Door;
use crate::contract::{Query, json, text};
use crate::platform::home::Home;
use crate::platform::{inspect, threads};

/// Together they stay under the 2 seconds that a caller may wait in silence.
const BEFORE_PROBE: Duration = Duration::from_millis(700);
const PROBE_TIMEOUT: Duration = Duration::from_millis(1100);
/// Nothing announces that a process has been suspended.
const SUSPENSION_CHECKS: Duration = Duration::from_millis(1800);

enum Event {
    Sent,
    Answered,
}

pub struct Watchdog(Sender<Event>);

/// A request whose reply has not begun.
pub struct Unanswered<'a>(&'a Watchdog);

impl Watchdog {
    /// `report` is given the end of "waiting for …".
    pub fn start(home: Home, report: fn(&str)) -> Self {
        let (sender, events) = unbounded();
        threads::spawn("watchdog", move || watch(&home, &events, report)).ok();
        Self(sender)
    }

    pub fn expect_answer(&self) -> Unanswered<'_> {
        self.0.send(Event::Sent).ok();
        Unanswered(self)
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.0.send(Event::Answered).ok();
    }
}

fn watch(home: &Home, events: &Receiver<Event>, report: fn(&str)) {
    let (mut should_probe, mut reported) = (false, None);
    loop {
        match events.recv_timeout(if should_probe { BEFORE_PROBE } else { SUSPENSION_CHECKS }) {
            Ok(event) => should_probe = matches!(event, Event::Sent),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let should_probe = std::mem::take(&mut should_probe);
                let cause = suspension(home).or_else(|| should_probe.then(|| probe(home))?);
                if let Some(cause) = cause.filter(|it| events.is_empty() && reported.as_ref() != Some(it)) {
                    report(reported.insert(cause));
                }
            }
        }
    }
}

fn suspension(home: &Home) -> Option<String> {
    let pid =
        home.lock_owner().filter(|&pid| inspect::is_suspended(pid) && inspect::is_locked(&home.lock()))?;
    Some(format!("the daemon, which is suspended; `kill -CONT {pid}` resumes it"))
}

/// Asks on a second connection. `None` if the daemon is well, so that the request is one that waits by design.
fn probe(home: &Home) -> Option<String> {
    let client = Client::new(Door::Cli).ok()?.without_autostart();
    let call = Call { timeout: Some(PROBE_TIMEOUT), ..Call::get(ShowDaemon::PATH.to_owned()) };
    match client.send(call).and_then(|mut reply| open_envelope(&mut reply)) {
        Ok(status) => describe_stop(&json::read(&status).ok()?),
        Err(CallError::Refused(error)) if error.details.daemon == Some(DaemonState::Absent) => {
            std::thread::sleep(PROBE_TIMEOUT);
            let locked = [home.lock(), home.start_lock()].into_iter().find(|lock| inspect::is_locked(lock));
            Some(locked.map_or("the daemon to start".to_owned(), |lock| {
                format!("the daemon to start; another process holds {}", lock.display())
            }))
        }
        Err(_) => Some(format!("the daemon, which does not answer; see {}", home.daemon_log().display())),
    }
}

fn describe_stop(status: &DaemonStatus) -> Option<String> {
    let state = status.stopping?.state();
    let Some((first, others)) = status.waiting_for.split_first() else {
        return Some(format!("the daemon, which is {state}"));
    };
    let (id, title) = (first.operation_id.short(), text::clip(&first.title, 60));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(format!("{id} ({title}){more} to end, since the daemon is {state}"))
}
