//! `up --attach`: services that last as long as a command in the foreground.

use std::io;
use std::sync::Arc;

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use crate::client::Client;
use crate::commands::logs::Printer;
use crate::commands::session::{Reply, Session, TerminalArgs};
use crate::commands::table::Waiting;
use crate::config::project::ProjectFile;
use crate::console::print;
use crate::contract::event::ListEvents;
use crate::contract::operation::ListOperations;
use crate::contract::request::Door;
use crate::contract::service::{Down, ListServices, ReadServiceLog, Restart, Up};
use crate::contract::{Context, Error, OperationId, OsText, Request, Result, Span, State, Timestamp};
use crate::platform::home::Home;
use crate::platform::{signals, threads};

pub fn run(session: &Session, request: &Up, waiting: Waiting) -> Result<Reply> {
    if session.json || waiting.detach {
        let message = "--attach stays in the foreground, so it takes neither --json nor --detach";
        return Err(Error::invalid(message).argument("attach"));
    }
    let project = session.project()?;
    let file = ProjectFile::load_or_procfile(project.path())?;
    let services = Vec::from_iter(file.with_needs(&request.services)?.into_keys());
    let name_width = file.services.keys().map(String::len).max().unwrap_or(0);
    let (done, ended) = crossbeam_channel::unbounded();

    let query = ReadServiceLog {
        project: project.clone(),
        services: services.clone(),
        since: Some(Timestamp::now()),
        ..ReadServiceLog::default()
    };
    let logs = Arc::new(Mutex::new(Some(Logs { query, printer: Printer::for_services(name_width) })));
    let (followed, ignores_ctrl_c) = (Arc::clone(&logs), signals::is_ignored(libc::SIGINT));
    let (mut interrupts, _) = signals::Signals::catch([libc::SIGINT]).cannot("handle Ctrl-C")?;
    until_done("interrupts", &done, move || {
        while interrupts.wait().iter().all(|it| it.is_from_terminal && ignores_ctrl_c) {}
        Ok(())
    })?;
    treat_as_interrupt([libc::SIGTERM, libc::SIGHUP]).cannot("handle signals")?;
    session.client()?;
    until_done("logs", &done, move || Logs::follow(&followed))?;

    let started = session.perform(request, waiting, super::services::draw_affected);
    // A refused request has started nothing.
    if started.as_ref().is_err_and(|error| error.details.operation.is_none() && !session.was_interrupted()) {
        return started;
    }
    let outcome = started.and_then(|reply| {
        let (watched, project) = (services.clone(), project.clone());
        until_done("services", &done, move || await_all_ended(&project, &watched))?;
        print(reply.text)?;
        ended.recv().unwrap_or(Ok(()))
    });

    // The caller's ID and key belong to the `up`.
    let mut down = session.mutation(&Down { services, now: true, all_projects: false })?;
    let id = OperationId::generate();
    (down.submission.operation_id, down.key) = (Some(id), id.to_string());
    let stopped = match Home::locate()?.was_stopped() {
        true => Ok(()),
        false => {
            session.follow(down, TerminalArgs::NONE, None).and_then(|receipt| receipt.operation.verdict())
        }
    };
    if let Some(logs) = logs.lock().take() {
        logs.finish(session.client()?).ok();
    }
    outcome.and(stopped).map(|()| Reply::default())
}

/// Has the first of these signals do what Ctrl-C does, which is also to cancel an `up` that has not ended.
fn treat_as_interrupt(caught: [i32; 2]) -> io::Result<()> {
    let (mut caught, _) = signals::Signals::catch(caught.into_iter().filter(|&it| !signals::is_ignored(it)))?;
    let pass_on = move || {
        while caught.wait().is_empty() {}
        signal_hook::low_level::raise(libc::SIGINT).ok();
    };
    threads::spawn("signals", pass_on).map(drop)
}

/// Runs `body` on a thread, and sends its outcome.
fn until_done(
    name: &'static str,
    done: &Sender<Result<()>>,
    body: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<()> {
    let done = done.clone();
    threads::spawn(name, move || drop(done.send(body()))).map(drop).cannot("start a thread")
}

struct Logs {
    /// For what has not been printed yet.
    query: ReadServiceLog,
    printer: Printer,
}

impl Logs {
    /// Prints what comes, until it is taken out of `shared`.
    fn follow(shared: &Mutex<Option<Self>>) -> Result<()> {
        let client = Client::new(Door::Cli)?;
        while let Some(query) = { shared.lock().as_ref().map(|logs| logs.query.clone()) } {
            let page = client.query(&ReadServiceLog { wait: Some(Span::FOREVER), ..query })?;
            if let Some(logs) = shared.lock().as_mut() {
                logs.printer.print_page(&page)?;
                logs.query.after = Some(page.next_cursor);
            }
        }
        Ok(())
    }

    fn finish(mut self, client: &Client) -> Result<()> {
        loop {
            let page = client.query(&self.query)?;
            self.printer.print_page(&page)?;
            if !page.has_more {
                return self.printer.end_line();
            }
            self.query.after = Some(page.next_cursor);
        }
    }
}

/// Returns once none of `services`, or without any of the project's, is running or about to be started again.
fn await_all_ended(project: &OsText, services: &[String]) -> Result<()> {
    let (client, project) = (Client::new(Door::Cli)?, Some(project.clone()));
    let mut events = ListEvents { project: project.clone(), tail: Some(1), ..ListEvents::default() };
    loop {
        let after = client.query(&events)?.items.last().map(|event| event.sequence).or(events.after);
        events = ListEvents { after, tail: None, wait: Some(Span::FOREVER), limit: Some(1000), ..events };
        let (state, limit) = (vec![State::Running], Some(1000));
        let running =
            client.query(&ListOperations { project: project.clone(), state, limit, ..Default::default() })?;
        let is_starting =
            running.items.iter().any(|it| [Up::KIND, Restart::KIND].contains(&it.kind.as_str()));
        let listed = client.query(&ListServices { project: project.clone(), limit, after: None })?;
        let mut watched =
            listed.page.items.iter().filter(|it| services.is_empty() || services.contains(&it.name));
        if !is_starting && !watched.any(|it| it.state.is_active()) {
            return Ok(());
        }
    }
}
