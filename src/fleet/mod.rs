//! Keeps workers on the tasks of each project that has a fleet, and takes their work to the merge queue.
//!
//! One thread reads each fleet's [`Agenda`] from the database after every event, and submits the operations that are
//! due, as any client would. Their keys follow from what it read, so after a crash it neither repeats nor drops one.

mod agenda;
mod batch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::agenda::Agenda;
use crate::bus::Topic;
use crate::contract::agent::SpawnAgent;
use crate::contract::fleet::{FleetPause, FleetState, PauseCode};
use crate::contract::request::Actor;
use crate::contract::{Code, Context, Error, OperationId, Request, Result, Timestamp, fields};
use crate::engine::{Admission, Engine};
use crate::executor::{self, Call};
use crate::platform::poll::Waker;
use crate::platform::threads;
use crate::store::fleets::{Candidate, FleetRecord};

/// How soon a request that was refused is made again.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A conflict is usually a race with another caller. One that lasts this long pauses the fleet.
const LONGEST_CONFLICT: Duration = Duration::from_secs(15);
/// The same for other refusals. An editor or git may be replacing `coyard.toml`.
const LONGEST_REFUSAL: Duration = Duration::from_secs(1);

/// Starts the thread, which ends when the bus closes.
pub fn start(engine: Arc<Engine>) -> Result<()> {
    let waker = Waker::new().cannot("start the fleets' thread")?;
    let mut driver = Driver { engine, memory: HashMap::new() };
    threads::spawn("fleet", move || driver.run(&waker)).map(drop).cannot("start the fleets' thread")
}

struct Driver {
    engine: Arc<Engine>,
    /// By the fleet's ID.
    memory: HashMap<OperationId, Setbacks>,
}

/// What has been going wrong for one fleet. Losing it only delays a pause.
#[derive(Default)]
struct Setbacks {
    refused_since: Option<Instant>,
    /// Integrations in a row that settled no task.
    fruitless_batches: u32,
}

impl Driver {
    fn run(&mut self, waker: &Arc<Waker>) {
        let store = self.engine.host.store.clone();
        let (_closing, mut events) = (store.bus.watch(Topic::Closing, waker), None);
        while store.bus.closed().is_none() {
            let fleets = store.read(|db| db.unstopped_fleets());
            // Without a fleet, other work does not pay for waking this thread.
            let is_needed = !fleets.as_ref().is_ok_and(Vec::is_empty);
            if is_needed != events.is_some() {
                events = is_needed.then(|| store.bus.watch(Topic::Everything, waker));
                continue;
            }
            let next = match fleets {
                Ok(fleets) => fleets.iter().filter_map(|record| self.drive(record)).min(),
                Err(_) => Some(RETRY_INTERVAL),
            };
            waker.wait(next.map(|delay| Instant::now() + delay));
        }
    }

    /// Does what is due. Returns how soon to look again even if nothing happens.
    fn drive(&mut self, record: &FleetRecord) -> Option<Duration> {
        let setbacks = self.memory.entry(record.id).or_default();
        let outcome = threads::contain(|| advance(&self.engine, record, setbacks));
        let error =
            match outcome.unwrap_or_else(|panic| Err(Error::internal(format!("it panicked: {panic}")))) {
                Ok(next) => {
                    setbacks.refused_since = None;
                    return next;
                }
                Err(error) => error,
            };
        let since = *setbacks.refused_since.get_or_insert_with(Instant::now);
        let may_pass = match error.code {
            Code::Unavailable => true,
            Code::Conflict => since.elapsed() < LONGEST_CONFLICT,
            _ => since.elapsed() < LONGEST_REFUSAL,
        };
        if !may_pass && record.fleet.pause.as_ref().is_none_or(|pause| pause.code != PauseCode::Refused) {
            setbacks.refused_since = None;
            let (project, id) = (record.project.clone(), record.id);
            let pause = FleetPause { code: PauseCode::Refused, message: error.to_string() };
            if let Err(error) = self.engine.host.store.write(move |tx| tx.pause_fleet(&project, &pause, id)) {
                crate::log!("the fleet of {} could not be paused: {error}", record.project);
            }
        }
        Some(RETRY_INTERVAL)
    }
}

fn advance(engine: &Arc<Engine>, record: &FleetRecord, setbacks: &mut Setbacks) -> Result<Option<Duration>> {
    let store = &engine.host.store;
    let agenda = store.read(|db| Agenda::read(db, record))?;
    if record.fleet.state == FleetState::Stopping && agenda.is_empty() {
        let project = record.project.clone();
        return store.write(move |tx| tx.finish_stopping(&project)).map(|()| None);
    }
    match &agenda.batch {
        Some(ended) if ended.state.is_terminal() => {
            batch::finish(store, record, ended, &mut setbacks.fruitless_batches)?
        }
        Some(_) => {}
        None if agenda.submissions.is_empty() => {}
        None => {
            let request = batch::request(&record.fleet, &agenda.submissions, setbacks.fruitless_batches);
            submit(engine, record, record.batch_key(), &request)?
        }
    }
    let now = Timestamp::now();
    let (due, later): (Vec<_>, Vec<_>) =
        agenda.candidates.iter().partition(|it| agenda::delay(it, now).is_zero());
    let free = (record.fleet.agents as usize).saturating_sub(agenda.workers.len());
    for candidate in due.into_iter().take(free) {
        spawn(engine, record, candidate)?;
    }
    Ok(later.into_iter().map(|it| agenda::delay(it, now)).min())
}

fn spawn(engine: &Arc<Engine>, record: &FleetRecord, candidate: &Candidate) -> Result<()> {
    let Candidate { task, previous, .. } = candidate;
    // What the worker before left running is being stopped. An event says when it is gone.
    if previous.map(|it| engine.host.store.read(|db| db.has_processes(it))).transpose()? == Some(true) {
        return Ok(());
    }
    let key =
        previous.map_or_else(|| format!("fleet-{task}"), |previous| format!("fleet-{task}-after-{previous}"));
    let (provider, timeout) = (record.fleet.provider.clone(), Some(record.fleet.timeout));
    submit(engine, record, key, &SpawnAgent { provider, task_id: task.to_string(), timeout })
}

fn submit<R: Request>(engine: &Arc<Engine>, record: &FleetRecord, key: String, request: &R) -> Result<()> {
    let held = engine.host.store.read(|db| db.held_environment(record.environment_holder()))?;
    let lost =
        || Error::not_found("the environment that it was started in is gone, as it is after a restore");
    let (project, inheritance) = (record.project.clone(), held.ok_or_else(lost)?.1.unpack()?);
    let call = Call {
        id: OperationId::generate(),
        origin: project.clone(),
        project,
        actor: Actor::fleet(),
        inheritance,
    };
    engine
        .admit(Admission::detached(executor::kind(R::KIND)?, key, fields::to_fields(request), call))
        .map(drop)
}
