//! `fleet start`, `fleet status`, `fleet wait` and `fleet stop`.

use std::io;
use std::time::Instant;

use crate::commands::args::{args, flag, operand, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::commands::tasks::views::{heading, needing_attention};
use crate::console::progress::Progress;
use crate::console::screen::{Cell, Screen, Shrink, Style, supports_ansi};
use crate::console::{self, say, views};
use crate::contract::fleet::{
    Fleet, FleetChanged, FleetState, FleetStatus, FleetWorker, ShowFleet, StartFleet, StopFleet, TaskCounts,
};
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;
use crate::contract::task::Task;
use crate::contract::text::clip;
use crate::contract::{Error, Result, Span};

/// So that `fleet status` fits on one screen.
const MOST_SHOWN: usize = 5;

pub const COMMANDS: &[Command] = &[
    Command {
        name: "fleet start",
        summary: "Keep workers on the repository's ready tasks",
        about: "It returns at once. The daemon then spawns a worker on each ready task, by priority, in your present \
                environment. That includes tasks that are added later, until `coyard fleet stop`.\n\n\
                A worker that exits without submitting, times out, conflicts or fails `verify` is followed by another in \
                the same worktree, which is told the reason. A task that uses all its attempts is marked for attention.\n\n\
                Starting again replaces all the settings and the environment, and ends a pause. See coyard-fleet(7).",
        examples: &[
            ("coyard fleet start claude --integrate", "Drain the backlog onto its base branch"),
            ("coyard fleet start codex --agents 8", "Leave the submissions for review"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<FleetChanged>>(),
        run: &Run(start),
    },
    Command {
        name: "fleet status",
        summary: "Show who is doing what, and what has landed, waits or is stuck",
        about: "",
        examples: &[("coyard fleet status", "This repository's fleet")],
        effect: Effect::Reads,
        data: Shape::of::<FleetStatus>(),
        run: &Run(|session, (): ()| {
            session.show(&ShowFleet { project: session.project()?, after: None, wait: None }, draw)
        }),
    },
    Command {
        name: "fleet wait",
        summary: "Wait until nothing more can happen without a person",
        about: "It shows progress on standard error. It exits 0 if no task needs attention. If some do, or the fleet has \
                paused, it lists them and exits 5; with --json they are in `details.attention` and `details.pause`. \
                Ending the wait does not stop the fleet.",
        examples: &[("coyard fleet wait && make release", "Go on only if no task needs a person")],
        effect: Effect::Reads,
        data: Shape::of::<FleetStatus>(),
        run: &Run(wait),
    },
    Command {
        name: "fleet stop",
        summary: "Start no more workers",
        about: "It returns at once. Running workers finish, and with --integrate their work still lands; \
                `coyard fleet wait` waits for that. Unfinished work stays in its worktree, where the next fleet resumes it.",
        examples: &[("coyard fleet stop --now", "Stop the workers too")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<FleetChanged>>(),
        run: &Run(stop),
    },
];

args! {
    struct StartArgs {
        provider: String = operand("PROVIDER", "claude, codex, or one declared under [providers]"),
        agents: Option<u32> = flag("N", "How many workers may run at once; 3 by default"),
        attempts: Option<u32> = flag("N", "How many workers one task may use; 3 by default"),
        timeout: Option<Span> = flag("DURATION", "How long each worker may run; 1h by default"),
        integrate: bool = switch("Verify, land and close the submissions"),
        push: bool = switch("With --integrate, push what lands to the base's upstream"),
    }

    struct WaitArgs {
        wait: Option<Span> = flag("DURATION", "Stop waiting after this long (exit 7); the fleet goes on"),
    }

    struct StopArgs {
        now: bool = switch("Cancel the running workers and integration"),
    }
}

fn start(
    session: &Session,
    StartArgs { provider, agents, attempts, timeout, integrate, push }: StartArgs,
) -> Result<Reply> {
    let request = StartFleet { provider, agents, attempts, timeout, integrate, push };
    session.record(&request, |screen, FleetChanged { fleet }| {
        screen.line(format!("started: {}", settings(&fleet)));
        screen.line(Style::Dim.on("Follow it with `coyard fleet status` or `coyard fleet wait`."));
    })
}

fn stop(session: &Session, StopArgs { now }: StopArgs) -> Result<Reply> {
    session.record(&StopFleet { now }, |screen, FleetChanged { fleet }| match fleet.state {
        FleetState::Stopping => screen.line("stopping: running workers finish, and no more start"),
        state => screen.line(state.as_str()),
    })
}

fn wait(session: &Session, WaitArgs { wait }: WaitArgs) -> Result<Reply> {
    let status = await_idle(session, session.deadline(wait))?;
    let pause =
        status.fleet.as_ref().filter(|it| it.state == FleetState::Paused).and_then(|it| it.pause.as_ref());
    let reply = session.reply(&status, |screen| draw_summary(screen, &status, usize::MAX))?;
    let error = match (pause, status.counts.attention) {
        (None, 0) => return Ok(reply),
        (Some(pause), _) => Error::conflict(format!("the fleet has paused: {}", pause.message)),
        (None, 1) => Error::conflict("1 task needs attention"),
        (None, count) => Error::conflict(format!("{count} tasks need attention")),
    };
    if !session.json {
        console::print(reply.text)?;
    }
    Err(error.with("attention", &status.attention).with("pause", pause))
}

fn await_idle(session: &Session, deadline: Instant) -> Result<FleetStatus> {
    let project = session.project()?;
    let progress = (!session.json && supports_ansi(&io::stderr())).then(Progress::start);
    let mut status = session.query(&ShowFleet { project: project.clone(), after: None, wait: None })?;
    if status.fleet.is_none() {
        return Err(Error::not_found(format!("no fleet has been started in {project}")));
    }
    let mut shown = None;
    while !status.is_idle {
        if Instant::now() >= deadline {
            return Err(Error::unavailable(format!("the fleet is still at work: {}", counts(status.counts))));
        }
        // A log gets a line only when a task is finished with.
        let finished = Some((status.counts.landed, status.counts.attention));
        match &progress {
            Some(progress) => progress.show(counts(status.counts)),
            None if !session.json && shown != finished => say(counts(status.counts)),
            None => {}
        }
        shown = finished;
        let next = |left| ShowFleet {
            project: project.clone(),
            after: Some(status.revision.clone()),
            wait: Some(left),
        };
        status = session.client()?.query_until(deadline, next)?;
    }
    Ok(status)
}

fn settings(fleet: &Fleet) -> String {
    let destination = match (fleet.integrate, fleet.push) {
        (true, true) => "integrates and pushes",
        (true, false) => "integrates",
        (false, _) => "leaves work for review",
    };
    let workers = views::count(fleet.agents as usize, &format!("{} worker", fleet.provider));
    format!(
        "up to {workers}, {} of {} each; {destination}",
        views::count(fleet.attempts as usize, "attempt"),
        fleet.timeout
    )
}

fn counts(
    TaskCounts { working, ready, blocked, retrying, submitted, landed, attention }: TaskCounts,
) -> String {
    let named = [
        (landed, "landed"),
        (working, "working"),
        (submitted, "submitted"),
        (retrying, "to retry"),
        (ready, "ready"),
        (blocked, "waiting for others"),
        (attention, "for attention"),
    ];
    let parts = Vec::from_iter(
        named.iter().filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count} {name}")),
    );
    if parts.is_empty() { "no tasks".to_owned() } else { parts.join(", ") }
}

fn draw(screen: &mut Screen, status: &FleetStatus) {
    match &status.fleet {
        Some(fleet) => {
            let style = match fleet.state {
                FleetState::Running => Style::Good,
                FleetState::Paused => Style::Bad,
                FleetState::Stopping | FleetState::Stopped => Style::Dim,
            };
            screen.spans([style.on(fleet.state.as_str()), Style::Dim.on(format!("  {}", settings(fleet)))]);
            if let Some(pause) = &fleet.pause {
                screen.line(Style::Bad.on(&pause.message));
                screen.line("Mend that, then run `coyard fleet start` again.");
            }
        }
        None => screen.line("No fleet has been started here. Try `coyard fleet start PROVIDER`."),
    }
    draw_summary(screen, status, MOST_SHOWN);
    if !status.workers.is_empty() {
        screen.line("");
        screen.table(
            &["TASK", "TITLE", "ATTEMPT", "TIME", "LOG", "LATEST LINE"],
            status.workers.iter().map(worker_row),
        );
    }
    if let Some(id) = status.integration_id {
        screen.line(Style::Busy.on(format!("integrating: coyard logs -f {}", id.short())));
    }
    if !status.landed.is_empty() {
        heading(screen, "Landed last");
        let row = |task: &Task| {
            vec![task.short().into(), Style::Dim.on(views::ago(task.updated_at)), (&task.title).into()]
        };
        screen.table(&[], status.landed.iter().take(MOST_SHOWN).map(row));
    }
}

/// The counts, and up to `most` of the tasks that need attention.
fn draw_summary(screen: &mut Screen, status: &FleetStatus, most: usize) {
    screen.line(counts(status.counts));
    let shown = &status.attention[..most.min(status.attention.len())];
    if !shown.is_empty() {
        heading(screen, "Needs attention");
        needing_attention(screen, shown);
    }
    if status.counts.attention > shown.len() as u64 {
        screen.line(Style::Dim.on("`coyard task list --attention` has the rest."));
    }
}

fn worker_row(worker: &FleetWorker) -> Vec<Cell> {
    vec![
        worker.task.short().into(),
        Shrink::CutEnd.on(clip(&worker.task.title, 32)),
        worker.attempt.to_string().into(),
        views::took(Some(worker.started_at), None).into(),
        Shrink::Omit.on(worker.operation_id.short()),
        Style::Dim.on(worker.latest_line.as_deref().unwrap_or_default()),
    ]
}
