//! `status`.

use crate::commands::args::args;
use crate::commands::session::{Reply, Session};
use crate::commands::table::{ALL_PROJECTS, Command, Effect, Run};
use crate::console::screen::{Cell, Screen, Shrink, Style};
use crate::console::views;
use crate::contract::escapes::Escapes;
use crate::contract::service::{Service, ServiceState};
use crate::contract::shape::Shape;
use crate::contract::status::{GateStatus, ProjectStatus, ShowStatus, Status};
use crate::contract::task::{Attention, Task};
use crate::contract::text::clip;
use crate::contract::{Operation, Result};

pub const COMMANDS: &[Command] = &[Command {
    name: "status",
    summary: "Show what is running, what is waiting and why",
    about: "",
    examples: &[("coyard status", "This project"), ("coyard status --all-projects", "Every project in use")],
    effect: Effect::Reads,
    data: Shape::of::<Status>(),
    run: &Run(run),
}];

args! {
    struct StatusArgs {
        all_projects: bool = ALL_PROJECTS,
    }
}

fn run(session: &Session, args: StatusArgs) -> Result<Reply> {
    session.show(&ShowStatus { project: session.scope(args.all_projects)? }, |screen, status| {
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
        ProjectStatus { paused: true, .. } => Style::Warn.on("  paused"),
        ProjectStatus { queued_total: 0, running, .. } if running.is_empty() => Style::Dim.on("  idle"),
        _ => Style::Dim.on(format!("  {} running, {} queued", project.running.len(), project.queued_total)),
    };
    screen.spans([Style::Bold.on(views::path(&project.project)), note]);
    draw_services(screen, &project.services);
    let row = |operation: &Operation, time: String, note: String| {
        let id = format!("  {}", operation.id.short());
        vec![
            id.into(),
            views::outcome(operation),
            Shrink::Omit.on(time),
            Shrink::CutEnd.on(clip(&operation.title, 48)),
            Style::Dim.on(note),
        ]
    };
    let running = project.running.iter().map(|running| {
        let line = running.latest_line.as_deref().map(strip_ansi).unwrap_or_default();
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
    let more = (hidden > 0).then(|| vec!["".into(), Style::Dim.on(format!("{hidden} more"))]);
    let recent = project.recent.iter().map(|operation| {
        let when = operation.finished_at.map(views::ago).unwrap_or_default();
        row(operation, views::took(operation.started_at, operation.finished_at), when)
    });
    screen.table(&[], running.chain(queued).chain(more).chain(recent));
    let stuck = project.attention.iter().filter_map(|task| Some((task, task.attention.as_ref()?)));
    let row = |(task, attention): (&Task, &Attention)| {
        vec![
            format!("  {}", task.short()).into(),
            Style::Bad.on("needs attention"),
            (&attention.message).into(),
        ]
    };
    screen.table(&[], stuck.map(row));
}

/// One line of counts, which names the services that are in trouble.
fn draw_services(screen: &mut Screen, services: &[Service]) {
    let mut line = Vec::new();
    for &state in ServiceState::ALL.iter().filter(|&&state| state != ServiceState::Exited) {
        let names = Vec::from_iter(services.iter().filter(|it| it.state == state).map(|it| it.name.as_str()));
        if !names.is_empty() {
            line.push(Style::Dim.on(if line.is_empty() { "  services: " } else { ", " }));
            let count = format!("{} {state}", names.len());
            line.push(match state {
                ServiceState::Restarting | ServiceState::Failed => {
                    Style::Bad.on(format!("{count} ({})", clip(&names.join(", "), 24)))
                }
                _ => Style::Dim.on(count),
            });
        }
    }
    if !line.is_empty() {
        screen.spans(line);
    }
}

/// Any control character that is left is spelled out later.
fn strip_ansi(line: &str) -> String {
    String::from_utf8_lossy(&Escapes::strip(line)).replace('\t', " ").trim().to_owned()
}

fn gate_row(gate: &GateStatus) -> Vec<Cell> {
    let holders =
        gate.holders.iter().map(|holder| format!("{}={}", holder.slot, holder.operation_id.short()));
    vec![
        if gate.paused { Style::Warn.on(format!("{} (paused)", gate.name)) } else { (&gate.name).into() },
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
            Style::Dim
                .on(format!("Elsewhere: {running} running, {queued} queued (--all-projects shows them)")),
        );
    }
    for leftover in &status.leftovers {
        let pids = leftover.pids.iter().map(i32::to_string).collect::<Vec<_>>().join(", ");
        let pids = if pids.is_empty() { pids } else { format!(": {pids}") };
        let (id, project) = (leftover.operation_id, views::path(&leftover.project));
        screen.line(Style::Bad.on(format!(
            "{id} in {project} has ended, but keeps its gates until its processes are gone{pids}"
        )));
    }
    for running in status.projects.iter().flat_map(|project| &project.running) {
        if running.terminal.is_some_and(|terminal| terminal.attached == 0) {
            let id = running.operation.id.short();
            screen.line(
                Style::Warn.on(format!("{id} has a terminal with no one attached: coyard attach {id}")),
            );
        }
    }
    if status.disk_full {
        screen.line(Style::Bad.on("The disk is full: new work is refused until there is space."));
    }
}
