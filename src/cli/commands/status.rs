//! `status`.

use crate::cli::screen::{Cell, Screen, Squeeze, Tone};
use crate::cli::session::{Reply, Session};
use crate::cli::table::{ALL_PROJECTS, Command, Effect};
use crate::cli::views;
use crate::contract::escapes::Escapes;
use crate::contract::service::{Service, ServiceState};
use crate::contract::shape::Shape;
use crate::contract::status::{GateStatus, ProjectStatus, ShowStatus, Status};
use crate::contract::text::clip;
use crate::contract::{Operation, Result};

pub const COMMANDS: &[Command] = &[Command {
    name: "status",
    summary: "Show what is running, what is waiting and why",
    about: "",
    params: &[&[ALL_PROJECTS]],
    examples: &[("coyard status", "This project"), ("coyard status --all-projects", "Every project in use")],
    effect: Effect::Reads,
    data: Shape::of::<Status>(),
    run,
}];

fn run(session: &Session) -> Result<Reply> {
    session.show(&ShowStatus { project: session.scope()? }, |screen, status| {
        for (index, project) in status.projects.iter().enumerate() {
            if index > 0 {
                screen.line("");
            }
            draw_project(screen, project);
        }
        if status.projects.is_empty() {
            screen.line("Nothing has run yet. Try `coyard run -- COMMAND`.");
        }
        if !status.gates.is_empty() {
            screen.line("");
            screen.table(&["GATE", "IN USE", "WAITING", "HOLDERS"], status.gates.iter().map(gate_row));
        }
        draw_notes(screen, status);
    })
}

fn draw_project(screen: &mut Screen, project: &ProjectStatus) {
    let note = match project {
        ProjectStatus { paused: true, .. } => Tone::Warn.on("  paused"),
        ProjectStatus { queued_total: 0, running, .. } if running.is_empty() => Tone::Dim.on("  idle"),
        _ => Tone::Dim.on(format!("  {} running, {} queued", project.running.len(), project.queued_total)),
    };
    screen.spans([Tone::Bold.on(views::path(&project.project)), note]);
    draw_services(screen, &project.services);
    let row = |operation: &Operation, time: String, note: String| {
        let id = format!("  {}", operation.id.short());
        vec![
            id.into(),
            views::outcome(operation),
            Squeeze::Omit.on(time),
            Squeeze::CutEnd.on(clip(&operation.title, 48)),
            Tone::Dim.on(note),
        ]
    };
    let running = project.running.iter().map(|running| {
        let line = running.latest_line.as_deref().map(without_colours).unwrap_or_default();
        row(&running.operation, views::took(running.operation.started_at, None), line)
    });
    let queued = project.queued.iter().map(|operation| {
        let why = operation.waiting_for.as_ref().map(|waiting| {
            let why = format!("waits for {}", waiting.message);
            waiting.operation_id.map(|id| why.replace(&id.to_string(), &id.short())).unwrap_or(why)
        });
        row(operation, views::took(Some(operation.created_at), None), why.unwrap_or_default())
    });
    let hidden = project.queued_total.saturating_sub(project.queued.len());
    let more = (hidden > 0).then(|| vec!["".into(), Tone::Dim.on(format!("{hidden} more"))]);
    let recent = project.recent.iter().map(|operation| {
        let when = operation.finished_at.map(views::ago).unwrap_or_default();
        row(operation, views::took(operation.started_at, operation.finished_at), when)
    });
    screen.table(&[], running.chain(queued).chain(more).chain(recent));
}

/// One line of counts, which names the services that are in trouble.
fn draw_services(screen: &mut Screen, services: &[Service]) {
    let mut line = Vec::new();
    for &state in ServiceState::ALL.iter().filter(|&&state| state != ServiceState::Exited) {
        let names = Vec::from_iter(services.iter().filter(|it| it.state == state).map(|it| it.name.as_str()));
        if !names.is_empty() {
            line.push(Tone::Dim.on(if line.is_empty() { "  services: " } else { ", " }));
            let count = format!("{} {state}", names.len());
            line.push(match state {
                ServiceState::Restarting | ServiceState::Failed => {
                    Tone::Bad.on(format!("{count} ({})", clip(&names.join(", "), 24)))
                }
                _ => Tone::Dim.on(count),
            });
        }
    }
    if !line.is_empty() {
        screen.spans(line);
    }
}

/// Any control character that is left is spelled out later.
fn without_colours(line: &str) -> String {
    String::from_utf8_lossy(&Escapes::strip(line)).replace('\t', " ").trim().to_owned()
}

fn gate_row(gate: &GateStatus) -> Vec<Cell> {
    let holders =
        gate.holders.iter().map(|holder| format!("{}={}", holder.slot, holder.operation_id.short()));
    vec![
        if gate.paused { Tone::Warn.on(format!("{} (paused)", gate.name)) } else { (&gate.name).into() },
        format!("{}/{}", gate.holders.len(), gate.slots).into(),
        gate.waiting.to_string().into(),
        holders.collect::<Vec<_>>().join(" ").into(),
    ]
}

fn draw_notes(screen: &mut Screen, status: &Status) {
    let running = status.running.saturating_sub(status.projects.iter().map(|it| it.running.len()).sum());
    let queued = status.queued.saturating_sub(status.projects.iter().map(|it| it.queued_total).sum());
    if running + queued > 0 {
        screen.line(
            Tone::Dim
                .on(format!("Elsewhere: {running} running, {queued} queued (--all-projects shows them)")),
        );
    }
    for leftover in &status.leftovers {
        let pids = leftover.pids.iter().map(i32::to_string).collect::<Vec<_>>().join(", ");
        let pids = if pids.is_empty() { pids } else { format!(": {pids}") };
        let (id, project) = (leftover.operation_id, views::path(&leftover.project));
        screen.line(Tone::Bad.on(format!(
            "{id} in {project} has ended, but keeps its gates until its processes are gone{pids}"
        )));
    }
    if status.disk_full {
        screen.line(Tone::Bad.on("The disk is full: new work is refused until there is space."));
    }
}
