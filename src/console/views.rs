//! How times, sizes and operations read in a terminal.

use std::time::Duration;

use super::say;
use super::screen::{Cell, Screen, Shrink, Style};
use crate::contract::operation::StepState;
use crate::contract::{FailureCode, Operation, OsText, Page, State, Timestamp};

pub fn duration(length: Duration) -> String {
    match length.as_secs() {
        0 => format!("{}ms", length.as_millis()),
        1..10 if length.subsec_millis() > 0 => format!("{:.1}s", length.as_secs_f64()),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn ago(time: Timestamp) -> String {
    match Timestamp::now().since(time).as_secs() {
        0 => "now".to_owned(),
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// To the second, in UTC.
pub fn clock(time: Timestamp) -> String {
    format!("{:.19}Z", time.to_string())
}

/// To the millisecond, in the local time zone.
pub fn local_time(time: Timestamp) -> String {
    jiff::tz::TimeZone::system().to_datetime(time.into()).strftime("%F %T%.3f").to_string()
}

pub fn size(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} B"),
        power => {
            let (power, units) = (power.min(3), ["KiB", "MiB", "GiB"]);
            format!("{:.1} {}", bytes as f64 / f64::from(1 << (10 * power)), units[power as usize - 1])
        }
    }
}

/// `1 operation`, `2 operations`
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn dropped(bytes: u64) -> String {
    format!("{} of output here is no longer kept: it was pruned, or could not be written", size(bytes))
}

/// With `~` for the home directory.
pub fn path(path: &OsText) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match home.and_then(|home| path.path().strip_prefix(home).ok()) {
        Some(inside) => format!("~/{}", inside.display()).trim_end_matches('/').to_owned(),
        None => path.to_string(),
    }
}

/// A table's cell for a project, which is empty unless `is_shown`.
pub fn project(project: &OsText, is_shown: bool) -> Cell {
    Shrink::CutStart.on(if is_shown { path(project) } else { String::new() })
}

/// Says how to see the rest of a list: below it on a terminal, and otherwise where that does not disturb a pipe.
pub fn more<T>(screen: &mut Screen, page: &Page<T>) {
    if page.has_more {
        let hint = format!("there are more: add --after {}", page.next_cursor);
        if screen.is_terminal() { screen.line(Style::Dim.on(hint)) } else { say(hint) }
    }
}

pub fn state_style(state: State) -> Style {
    match state {
        State::Queued | State::PartiallySucceeded => Style::Warn,
        State::Running => Style::Busy,
        State::Succeeded => Style::Good,
        State::Failed => Style::Bad,
        State::Cancelled => Style::Dim,
    }
}

pub fn step_style(state: StepState) -> Style {
    match state {
        StepState::Running => Style::Busy,
        StepState::Succeeded => Style::Good,
        StepState::Failed | StepState::Interrupted => Style::Bad,
        StepState::Cancelled | StepState::Skipped => Style::Dim,
    }
}

/// Its state, with the reason for a failure.
pub fn outcome(operation: &Operation) -> Cell {
    let state = operation.state;
    if operation.mended_by.is_some() {
        return Style::Dim.on(format!("{state}, mended"));
    }
    state_style(state).on(
        match (operation.failure.as_ref().map(|failure| failure.code), operation.exit_code) {
            _ if state == State::Running && operation.cancel_requested => "running (cancelling)".to_owned(),
            _ if state == State::PartiallySucceeded => state.to_string(),
            (Some(FailureCode::ExitNonzero), Some(code)) => format!("{state} (exit {code})"),
            (Some(code), _) => format!("{state} ({})", code.as_str().to_lowercase().replace('_', " ")),
            (None, _) => state.to_string(),
        },
    )
}

/// How long it ran, or has been running.
pub fn took(started_at: Option<Timestamp>, finished_at: Option<Timestamp>) -> String {
    started_at
        .map(|start| duration(finished_at.unwrap_or_else(Timestamp::now).since(start)))
        .unwrap_or_default()
}

pub fn operations<'a>(
    screen: &mut Screen,
    operations: impl IntoIterator<Item = &'a Operation>,
    with_project: bool,
) {
    let row = |operation: &Operation| {
        vec![
            operation.id.short().into(),
            outcome(operation),
            Shrink::Omit.on(Style::Dim.on(ago(operation.created_at))),
            Shrink::Omit.on(took(operation.started_at.filter(|_| !operation.record), operation.finished_at)),
            project(&operation.project, with_project),
            Shrink::CutEnd.on(operation.label.clone().unwrap_or_default()),
            if operation.record { Style::Dim } else { Style::Plain }.on(&operation.title),
        ]
    };
    screen.table(
        &["ID", "STATE", "ACCEPTED", "TOOK", "PROJECT", "LABEL", "WHAT"],
        operations.into_iter().map(row),
    );
}

pub fn operation(screen: &mut Screen, operation: &Operation) {
    let moment = |time: Timestamp| Cell::from(format!("{} ({})", clock(time), ago(time)));
    let cwd = operation.request.get("cwd").and_then(|cwd| crate::contract::json::read::<OsText>(cwd).ok());
    let lost = if operation.output_lost { ", of which some could not be stored" } else { "" };
    screen.fields([
        ("id", Some(Style::Bold.on(operation.id.to_string()))),
        ("what", Some((&operation.title).into())),
        ("state", Some(outcome(operation))),
        ("waiting for", operation.waiting_for.as_ref().map(|waiting| (&waiting.message).into())),
        ("why", operation.failure.as_ref().map(|failure| (&failure.message).into())),
        ("kind", Some((&operation.kind).into())),
        ("project", Some(path(&operation.project).into())),
        ("directory", cwd.filter(|cwd| *cwd != operation.project).map(|cwd| path(&cwd).into())),
        ("label", operation.label.as_ref().map(Cell::from)),
        ("gates", (!operation.gates.is_empty()).then(|| operation.gates.join(", ").into())),
        (
            "key",
            Some(&operation.idempotency_key).filter(|key| **key != operation.id.to_string()).map(Cell::from),
        ),
        ("asked by", Some((&operation.actor).into())),
        ("accepted", Some(moment(operation.created_at))),
        ("due", operation.due_at.map(|time| clock(time).into())),
        ("started", operation.started_at.map(moment)),
        ("finished", operation.finished_at.map(moment)),
        ("took", operation.started_at.map(|_| took(operation.started_at, operation.finished_at).into())),
        ("CPU time", operation.cpu_time.map(|time| duration(time.0).into())),
        ("peak memory", operation.peak_memory_bytes.map(|bytes| size(bytes).into())),
        (
            "output",
            (operation.output_bytes > 0).then(|| format!("{}{lost}", size(operation.output_bytes)).into()),
        ),
        (
            operation.continues.map_or("retry of", |_| "continues"),
            operation.retry_of.map(|id| id.to_string().into()),
        ),
        (
            operation.continued_by.map_or("retried by", |_| "continued by"),
            operation.retried_by.map(|id| id.to_string().into()),
        ),
        ("mended by", operation.mended_by.map(|id| id.to_string().into())),
    ]);
    // A command's only step is the operation itself.
    if operation.plan.is_some() && !operation.steps.is_empty() {
        screen.line("");
        let rows = operation.steps.iter().map(|step| {
            let (state, took) =
                (step_style(step.state).on(step.state.as_str()), took(step.started_at, step.finished_at));
            vec![
                Shrink::CutEnd.on(&step.name),
                state,
                took.into(),
                step.message.clone().unwrap_or_default().into(),
            ]
        });
        screen.table(&["STEP", "STATE", "TOOK", "NOTE"], rows);
    }
}
