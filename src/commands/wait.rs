//! `op wait`, and the waiting that other commands share with it.

use std::io;
use std::time::Instant;

use serde::Serialize;

use super::operations::{self, ALL, ANY_OPERATION, Filters};
use crate::commands::args::args;
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run, WAIT};
use crate::console::progress::{self, Progress};
use crate::console::{screen, views};
use crate::contract::operation::{ListOperations, ReadStates, ShowOperation, Shown};
use crate::contract::page::MAX_ITEMS;
use crate::contract::shape::Shape;
use crate::contract::{Error, Operation, OperationId, Result, Span, State};

pub const COMMANDS: &[Command] = &[Command {
    name: "op wait",
    summary: "Wait for operations to end",
    about: "It exits 0 only if all of them succeeded. --label covers those that have ended already, so it misses no \
            failure; --all covers what is queued or running at this moment. Leaving does not disturb them.",
    examples: &[
        ("coyard op wait last", "Wait for the project's latest operation"),
        ("coyard op wait --label sweep --wait 10m", "Wait for a batch, for up to ten minutes"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Awaited>(),
    run: &Run(run),
}];

args! {
    struct WaitArgs {
        operation: Vec<String> = ANY_OPERATION,
        all: bool = ALL,
        wait: Option<Span> = WAIT,
        filters: Filters,
    }
}

const MAX_LISTED: usize = 100;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Awaited {
    /// Present when exactly one was awaited.
    #[serde(flatten)]
    only: Option<Shown>,
    /// The first 100, when there were more than one.
    operations: Vec<Operation>,
    total: usize,
    succeeded: usize,
}

fn run(session: &Session, args: WaitArgs) -> Result<Reply> {
    args.filters.check_choice(&args.operation, args.all)?;
    let ids = chosen(session, args.operation, args.filters)?;
    let succeeded = await_all(session, &ids, args.wait)?;
    let mut awaited = Awaited { only: None, operations: Vec::new(), total: ids.len(), succeeded };
    if let [only] = ids[..] {
        awaited.only = Some(show(session, only)?);
    } else if session.json {
        let listed = ids.iter().take(MAX_LISTED).map(|&id| Ok(show(session, id)?.operation));
        awaited.operations = listed.collect::<Result<_>>()?;
    }
    session.reply(&awaited, |screen| match (&awaited.only, awaited.total) {
        (Some(Shown { operation, .. }), _) => {
            screen.spans([(operation.named() + " ").into(), views::outcome(operation)])
        }
        (None, 0) => screen.line("nothing to wait for"),
        (None, total) => screen.line(format!("{total} operations succeeded")),
    })
}

fn show(session: &Session, id: OperationId) -> Result<Shown> {
    session.query(&ShowOperation {
        id: id.to_string(),
        wait: Some(Span::default()),
        ..ShowOperation::default()
    })
}

/// Oldest first, if they are chosen by filters.
fn chosen(session: &Session, named: Vec<String>, filters: Filters) -> Result<Vec<OperationId>> {
    if !named.is_empty() {
        let find = |reference: String| match reference.parse() {
            Ok(id) => Ok(id),
            Err(_) => Ok(session
                .query(&operations::lookup(session, reference, filters.all_projects)?)?
                .operation
                .id),
        };
        return named.into_iter().map(find).collect();
    }
    let mut query =
        ListOperations { work_only: true, limit: Some(MAX_ITEMS), ..filters.into_query(session)? };
    let only_label = query.label.clone().filter(|_| query.state.is_empty());
    if query.state.is_empty() && query.label.is_none() {
        query.state = State::ACTIVE.to_vec();
    }
    let mut ids = Vec::new();
    loop {
        let page = session.query(&query)?;
        // An attempt that has been retried is answered for by the later one.
        ids.extend(page.items.iter().filter(|it| it.retried_by.is_none()).map(|it| it.id));
        if !page.has_more {
            break;
        }
        query.after = Some(page.next_cursor);
    }
    // A mistyped label must not pass for success.
    match only_label.filter(|_| ids.is_empty()) {
        Some(label) => {
            Err(Error::not_found(format!("no operation here has the label {label:?}")).argument("label"))
        }
        None => Ok(ids.into_iter().rev().collect()),
    }
}

/// Waits for each of `ids` to end, and fails if any did not succeed. Returns how many did.
pub fn await_all(session: &Session, ids: &[OperationId], wait: Option<Span>) -> Result<usize> {
    let states = await_ends(session, ids, wait)?;
    let succeeded = states.iter().filter(|&&state| state == State::Succeeded).count();
    let unsuccessful: Vec<_> =
        ids.iter().zip(&states).filter(|(_, state)| is_unsuccessful(state)).map(|(id, _)| id).collect();
    if let Some(&&first) = unsuccessful.first() {
        let first = show(session, first)?;
        session.check_status(&first.operation, first.output_tail.as_ref()).map_err(|mut error| {
            if ids.len() > 1 {
                error.message =
                    format!("{} of {} did not succeed; the first, {error}", unsuccessful.len(), ids.len());
            }
            let listed = &unsuccessful[..unsuccessful.len().min(MAX_LISTED)];
            error.with("total", ids.len()).with("succeeded", succeeded).with("unsuccessful", listed)
        })?;
    }
    Ok(succeeded)
}

fn is_unsuccessful(state: &State) -> bool {
    state.is_terminal() && *state != State::Succeeded
}

/// Waits for each of `ids` to end in any way, and fails only if `--wait` runs out. Returns their states.
pub fn await_ends(session: &Session, ids: &[OperationId], wait: Option<Span>) -> Result<Vec<State>> {
    let (client, deadline) = (session.client()?, session.deadline(wait));
    let bar = (!session.json && screen::supports_ansi(&io::stderr())).then(Progress::start);
    let mut states = vec![State::Queued; ids.len()];
    let mut is_late = false;
    loop {
        let pending: Vec<usize> =
            (0..ids.len()).filter(|&index| !states[index].is_terminal()).take(MAX_ITEMS).collect();
        match pending.first() {
            None => return Ok(states),
            Some(&first) if is_late => {
                let operation = show(session, ids[first])?.operation;
                if !operation.state.is_terminal() {
                    return session.check_status(&operation, None).map(|()| states);
                }
            }
            Some(_) => {}
        }
        bar.iter().for_each(|bar| bar.show(progress_line(&states)));
        // The bar moves each time that one ends. Without it, one answer at the end is enough.
        let (asked, any) = (pending.iter().map(|&index| ids[index]).collect::<Vec<_>>(), bar.is_some());
        let answer =
            client.query_until(deadline, |left| ReadStates { ids: asked.clone(), wait: Some(left), any })?;
        pending.into_iter().zip(answer.states).for_each(|(index, state)| states[index] = state);
        is_late = Instant::now() >= deadline;
    }
}

fn progress_line(states: &[State]) -> String {
    let bar = progress::bar(states.iter().filter(|state| state.is_terminal()).count(), states.len());
    match states.iter().filter(|state| is_unsuccessful(state)).count() {
        0 => format!("waiting {bar}"),
        count => format!("waiting {bar}, {count} did not succeed"),
    }
}
