//! The `notify` setting: a thread that runs the user's command for each event that no one would otherwise see.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use serde_json::json;

use crate::bus::{Published, Topic};
use crate::config::project::values::Script;
use crate::contract::command::Batched;
use crate::contract::event::{Event, Payload};
use crate::contract::request::{Actor, Door};
use crate::contract::text::clip;
use crate::contract::{Context, Environment, Error, OperationId, Result, Span, State, json, to_json};
use crate::executor::Host;
use crate::log;
use crate::platform::attributes::{self, Attributes};
use crate::platform::home::Home;
use crate::platform::poll::Waker;
use crate::platform::threads;
use crate::process::Launch;
use crate::store::Db;

const SUMMARY_VARIABLE: &str = "COYARD_SUMMARY";
const LONGEST_SUMMARY: usize = 300;
const TIMEOUT: Span = Span::seconds(30);

/// Every event from the time that this returns is considered. The thread ends when the bus closes.
pub fn start(host: &Arc<Host>) -> Result<()> {
    let waker = Waker::new().cannot("start notifications")?;
    let cursor = host.store.read(|db| db.head())?;
    let mut notifier =
        Notifier { host: Arc::clone(host), waker, cursor, watched: HashSet::new(), batches: HashSet::new() };
    threads::spawn("notify", move || notifier.run()).map(drop).cannot("start notifications")
}

struct Notifier {
    host: Arc<Host>,
    waker: Arc<Waker>,
    /// The last event that has been considered.
    cursor: u64,
    /// Of the operations whose ends are being considered, those that a caller saw end.
    watched: HashSet<OperationId>,
    /// Those whose end has been dealt with. Several events can each find that a batch has ended.
    batches: HashSet<OperationId>,
}

struct Notification {
    event: Event,
    summary: String,
}

impl Notifier {
    fn run(&mut self) {
        let host = Arc::clone(&self.host);
        let _watch = host.store.bus.watch(Topic::Everything, &self.waker);
        while host.store.bus.closed().is_none() {
            let Published { latest, ended_in_view } = host.store.bus.take_published();
            if let Some(script) = &host.settings.current().notify {
                self.watched = ended_in_view.into_iter().collect();
                self.catch_up(script, latest).unwrap_or_else(|error| log!("notify: {error}"));
            }
            self.cursor = self.cursor.max(latest);
            self.waker.wait(None);
        }
    }

    fn catch_up(&mut self, script: &Script, latest: u64) -> Result<()> {
        let host = Arc::clone(&self.host);
        while self.cursor < latest {
            let events = host.store.read(|db| db.events(None, self.cursor, 1000))?;
            self.cursor = events.last().map_or(latest, |last| last.sequence.min(latest));
            for event in events.iter().take_while(|event| event.sequence <= latest) {
                let found = host.store.read(|db| self.consider(db, event));
                let sent = found.and_then(|found| found.map_or(Ok(()), |it| self.send(script, &it)));
                sent.unwrap_or_else(|error| log!("notify: {error}"));
            }
        }
        Ok(())
    }

    fn consider(&mut self, db: &Db, event: &Event) -> Result<Option<Notification>> {
        let payload = event.payload.fields();
        let field = |name: &str| payload[name].as_str().unwrap_or_default();
        let summary = match (event.kind.split_once('.').unwrap_or_default(), event.operation_id) {
            (("operation", state), Some(id)) if state.parse().is_ok_and(State::is_terminal) => {
                return self.consider_end(db, event, id);
            }
            (("service", "failed"), _) => {
                format!("service {} failed: {}", field("service"), field("message"))
            }
            (("service", "unhealthy"), _) => {
                format!("service {} is unhealthy: {}", field("service"), field("message"))
            }
            (("task", "attention"), _) => {
                let Ok(task) = field("task_id").parse().and_then(|id| db.task(id)) else { return Ok(None) };
                let Some(attention) = task.attention else { return Ok(None) };
                format!("task \"{}\" needs attention: {}", clip(&task.title, 60), attention.message)
            }
            (("fleet", "paused"), _) => {
                let Some(pause) = db.fleet(&event.project)?.and_then(|it| it.fleet.pause) else {
                    return Ok(None);
                };
                format!("the fleet has paused: {}", pause.message)
            }
            _ => return Ok(None),
        };
        Ok(Some(Notification { event: event.clone(), summary }))
    }

    fn consider_end(&mut self, db: &Db, event: &Event, id: OperationId) -> Result<Option<Notification>> {
        let operation = db.operation(id)?;
        // Another ID is that of its continuation. What an agent or the daemon asks for is theirs to follow up.
        if operation.id != id || operation.record || operation.actor != Actor::operator(Door::Daemon).name {
            return Ok(None);
        }
        let is_news = operation.state != State::Cancelled && !self.watched.contains(&id);
        let Some((batch, has_ended)) = db.batch_of(id)? else {
            let why = operation.failure.map(|failure| format!(": {}", failure.message)).unwrap_or_default();
            let summary = format!("{} {}{why}", clip(&operation.title, 100), operation.state);
            return Ok(is_news.then(|| Notification { event: event.clone(), summary }));
        };
        if !has_ended || !self.batches.insert(batch) || !is_news {
            return Ok(None);
        }
        let members: Batched = json::read(&db.operation(batch)?.result.unwrap_or_default())
            .map_err(|cause| Error::internal(format!("the members of {batch} cannot be read: {cause}")))?;
        let states = members.operation_ids.iter().map(|&id| db.state_of(id)).collect::<Result<Vec<_>>>()?;
        let (total, succeeded) = (states.len(), states.iter().filter(|&&it| it == State::Succeeded).count());
        let label = operation.label.as_ref().map(|label| format!(" {label}")).unwrap_or_default();
        let payload =
            Payload::of(&json!({ "label": operation.label, "total": total, "succeeded": succeeded }));
        Ok(Some(Notification {
            event: Event {
                kind: "batch.ended".to_owned(),
                operation_id: Some(batch),
                payload,
                ..event.clone()
            },
            summary: format!("batch{label} ended: {succeeded} of {total} succeeded"),
        }))
    }

    fn send(&self, script: &Script, Notification { event, summary }: &Notification) -> Result<()> {
        let project = event.project.path().file_name().unwrap_or_default().display();
        let summary = clip(&format!("{project}: {summary}"), LONGEST_SUMMARY).replace(char::is_control, " ");
        let mut env: Environment = std::env::vars_os().collect();
        env.set(Home::VARIABLE, self.host.home.root());
        env.set(SUMMARY_VARIABLE, summary);
        let attributes = Attributes { umask: attributes::umask(), limits: None };
        let launch = Launch::new(script.argv(), "/".into(), env, attributes);

        let (reader, mut writer) = io::pipe().cannot("make a pipe")?;
        let (input, waker) = (format!("{}\n", to_json(event)), Waker::new().cannot("run the command")?);
        // The command need not read it.
        threads::spawn("notify-input", move || writer.write_all(input.as_bytes()))
            .cannot("run the command")?;
        let started = self.host.keepers.start_check(launch, &[(0, reader.as_fd())], &waker);
        let (mut command, deadline) = (started.map_err(Error::internal)?, TIMEOUT.deadline());
        while command.outcome("it").is_none() && waker.wait(Some(deadline)) {}
        let outcome = command.outcome("it").unwrap_or_else(|| Err(format!("it timed out after {TIMEOUT}")));
        outcome.map_err(|why| {
            Error::internal(format!("{why}; it printed {:?}", command.last_lines().join("\n")))
        })
    }
}
