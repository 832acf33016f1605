//! `op wait`, and the waiting that other commands share with it.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use serde::Serialize;

use super::operations::{self, ALL, ANY_OPERATION, FILTERS};
use crate::cli::progress::{self, Progress};
use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Effect, WAIT};
use crate::cli::views;
use crate::client::Client;
use crate::contract::event::ListEvents;
use crate::contract::operation::{ListOperations, ShowOperation, Shown};
use crate::contract::page::MAX_ITEMS;
use crate::contract::request::Door;
use crate::contract::shape::Shape;
use crate::contract::{Error, Operation, OperationId, Result, Span, State};
use crate::platform::threads;

pub const COMMANDS: &[Command] = &[Command {
    name: "op wait",
    summary: "Wait for operations to end",
    about: "It exits 0 only if all of them succeeded. --label covers those that have ended already, so it misses no \
            failure; --all covers what is queued or running at this moment. Leaving does not disturb them.",
    params: &[&[ANY_OPERATION.repeated(), ALL, WAIT], FILTERS],
    examples: &[
        ("coyard op wait last", "Wait for the project's latest operation"),
        ("coyard op wait --label sweep --wait 10m", "Wait for a batch, for up to ten minutes"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Awaited>(),
    run,
}];

const MOST_LISTED: usize = 100;

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Awaited {
    /// Present when exactly one was awaited.
    #[serde(flatten)]
    only: Option<Shown>,
    /// The first 100, when there were more than one.
    operations: Vec<Operation>,
    total: usize,
    succeeded: usize,
    /// The first 100 that did not succeed, or have not yet.
    #[serde(skip)]
    others: Vec<Shown>,
}

fn run(session: &Session) -> Result<Reply> {
    let awaited = await_all(session, &chosen(session)?)?;
    session.reply(&awaited, |screen| match (&awaited.only, awaited.total) {
        (Some(only), _) => {
            screen.spans([(only.operation.named() + " ").into(), views::outcome(&only.operation)])
        }
        (None, 0) => screen.line("nothing to wait for"),
        (None, total) => screen.line(format!("{total} operations succeeded")),
    })
}

/// Oldest first, if they are chosen by filters.
fn chosen(session: &Session) -> Result<Vec<OperationId>> {
    let named = operations::named(session)?;
    if !named.is_empty() {
        let find = |reference| Ok(session.query(&operations::lookup(session, reference)?)?.operation.id);
        return named.into_iter().map(find).collect();
    }
    let mut query =
        ListOperations { work_only: true, limit: Some(MAX_ITEMS), ..operations::filters(session)? };
    if query.state.is_empty() && query.label.is_none() {
        query.state = State::ACTIVE.to_vec();
    }
    let mut ids = Vec::new();
    loop {
        let page = session.query(&query)?;
        // An attempt that has been retried is answered for by the later one.
        ids.extend(page.items.iter().filter(|it| it.retried_by.is_none()).map(|it| it.id));
        if let (Some(label), true) =
            (&query.label, ids.is_empty() && page.items.is_empty() && query.state.is_empty())
        {
            // A mistyped label must not pass for success.
            return Err(
                Error::not_found(format!("no operation here has the label {label:?}")).argument("label")
            );
        }
        if !page.has_more {
            return Ok(ids.into_iter().rev().collect());
        }
        query.after = Some(page.next_cursor);
    }
}

/// Waits for each of `ids` to end, and fails unless all succeeded.
pub fn await_all(session: &Session, ids: &[OperationId]) -> Result<Awaited> {
    let awaited = await_ends(session, ids)?;
    let Some(first) = awaited.others.iter().find(|it| it.operation.state.is_terminal()) else {
        return Ok(awaited);
    };
    let verdict = session.judge(&first.operation, first.output_tail.as_ref());
    verdict.map_err(|mut error| {
        if awaited.total > 1 {
            let failures = awaited.total - awaited.succeeded;
            error.message = format!("{failures} of {} did not succeed; the first, {error}", awaited.total);
        }
        let ids: Vec<_> = awaited.others.iter().map(|it| it.operation.id).collect();
        error.with("total", awaited.total).with("succeeded", awaited.succeeded).with("unsuccessful", ids)
    })?;
    Ok(awaited)
}

/// Waits for each of `ids` to end in any way, and fails only if `--wait` runs out.
pub fn await_ends(session: &Session, ids: &[OperationId]) -> Result<Awaited> {
    let (client, deadline) = (session.client()?, session.deadline(Span::FOREVER));
    let bar = (!session.json && io::stderr().is_terminal()).then(|| Bar::start(session, ids)).transpose()?;
    let mut awaited = Awaited { total: ids.len(), ..Awaited::default() };
    for &id in ids {
        let shown = client.query_until(deadline, |left| ShowOperation {
            id: id.to_string(),
            project: None,
            wait: Some(left),
        })?;
        if !shown.operation.state.is_terminal() {
            session.judge(&shown.operation, None)?;
        }
        bar.iter().for_each(|bar| bar.0.note(id, shown.operation.state));
        awaited.succeeded += usize::from(shown.operation.state == State::Succeeded);
        if shown.operation.state != State::Succeeded && awaited.others.len() < MOST_LISTED {
            awaited.others.push(shown.clone());
        }
        if ids.len() == 1 {
            awaited.only = Some(shown);
        } else if awaited.operations.len() < MOST_LISTED {
            awaited.operations.push(shown.operation);
        }
    }
    Ok(awaited)
}

/// A progress bar. Operations are awaited in turn but end in any order, so it also listens to the journal.
struct Bar {
    /// Taken when the bar is to be erased.
    progress: parking_lot::Mutex<Option<Progress>>,
    total: usize,
    /// Those not yet seen to end, and how many did not succeed.
    tally: parking_lot::Mutex<(HashSet<OperationId>, usize)>,
}

struct BarHandle(Arc<Bar>);

impl Bar {
    fn start(session: &Session, ids: &[OperationId]) -> Result<BarHandle> {
        let pending: HashSet<_> = ids.iter().copied().collect();
        let bar = Arc::new(Self {
            progress: Some(Progress::start()).into(),
            total: pending.len(),
            tally: (pending, 0).into(),
        });
        bar.draw();
        let mut after = session.query(&ListEvents { tail: Some(0), ..ListEvents::default() })?.next_cursor;
        let listener = Arc::clone(&bar);
        let listen = move || -> Result<()> {
            let client = Client::new(Door::Cli)?.without_autostart();
            loop {
                let (limit, wait) = (Some(MAX_ITEMS), Some(Span::FOREVER));
                let page = client.query(&ListEvents {
                    after: after.parse().ok(),
                    limit,
                    wait,
                    ..ListEvents::default()
                })?;
                for event in page.items {
                    let state = event.payload["state"].as_str().and_then(|state| state.parse().ok());
                    event
                        .operation_id
                        .zip(state)
                        .into_iter()
                        .for_each(|(id, state)| listener.note(id, state));
                }
                after = page.next_cursor;
            }
        };
        threads::spawn("bar", listen).ok();
        Ok(BarHandle(bar))
    }

    fn note(&self, id: OperationId, state: State) {
        let mut tally = self.tally.lock();
        if state.is_terminal() && tally.0.remove(&id) {
            tally.1 += usize::from(state != State::Succeeded);
            drop(tally);
            self.draw();
        }
    }

    fn draw(&self) {
        let (pending, failures) = &*self.tally.lock();
        let failures = if *failures > 0 { format!(", {failures} did not succeed") } else { String::new() };
        let line = format!("waiting {}{failures}", progress::bar(self.total - pending.len(), self.total));
        self.progress.lock().iter().for_each(|progress| progress.show(line.clone()));
    }
}

impl Drop for BarHandle {
    fn drop(&mut self) {
        self.0.progress.lock().take();
    }
}
