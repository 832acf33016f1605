//! `events`, `audit` and `recovery`.

use super::logs::FOLLOW;
use super::operations::ANY_OPERATION;
use crate::commands::args::{args, flag};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{ALL_PROJECTS, Command, Effect, Paging, Run};
use crate::console::screen::{Cell, Screen, Shrink, Style};
use crate::console::{print, views};
use crate::contract::daemon::{Recovery, RecoveryAction, ShowRecovery};
use crate::contract::event::{AuditEntry, Event, ListAudit, ListEvents};
use crate::contract::shape::Shape;
use crate::contract::{Error, Page, Result, Span, State};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "events",
        summary: "Print the event journal, oldest first",
        about: "The cursor is an event's sequence number. Without --after, it shows the latest 20 events, or with \
                --json starts from the first.",
        examples: &[
            ("coyard events --follow --all-projects", "Watch everything as it happens"),
            ("coyard --json events --after 120", "What happened after event 120"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Page<Event>>(),
        run: &Run(events),
    },
    Command {
        name: "audit",
        summary: "Show who asked for what, through which door",
        about: "The project's trail comes newest first, and one operation's oldest first.",
        examples: &[
            ("coyard audit", "The project's latest entries"),
            ("coyard audit last", "One operation's trail"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Page<AuditEntry>>(),
        run: &Run(audit),
    },
    Command {
        name: "recovery",
        summary: "Show what the daemon found and did when it last recovered",
        about: "It reports the latest start that found any operation queued or running.",
        examples: &[("coyard recovery", "See what a crash interrupted")],
        effect: Effect::Reads,
        data: Shape::of::<Recovery>(),
        run: &Run(recovery),
    },
];

args! {
    struct EventsArgs {
        follow: bool = FOLLOW,
        tail: Option<usize> = flag("N", "Start N events from the end").short('n'),
        all_projects: bool = ALL_PROJECTS,
        paging: Paging,
    }

    struct AuditArgs {
        operation: Option<String> = ANY_OPERATION,
        all_projects: bool = ALL_PROJECTS,
        paging: Paging,
    }
}

fn events(session: &Session, args: EventsArgs) -> Result<Reply> {
    let (follows, Paging { after, limit }) = (args.follow, args.paging);
    let not_a_number = |_| Error::invalid("the cursor of `events` is a sequence number").argument("after");
    let mut query = ListEvents {
        project: session.scope(args.all_projects)?,
        after: after.map(|cursor| cursor.parse().map_err(not_a_number)).transpose()?,
        tail: args.tail.or((!session.json).then(|| limit.unwrap_or(20))),
        limit,
        wait: None,
    };
    loop {
        let page = session.query(&query)?;
        let reply = session.reply(&page, |screen| {
            page.items.iter().for_each(|event| draw_event(screen, event, query.project.is_none()));
            (!follows).then(|| views::more(screen, &page));
        })?;
        if !follows {
            return Ok(reply);
        }
        print(reply.text)?;
        (query.after, query.wait) = (page.next_cursor.parse().ok(), Some(Span::FOREVER));
    }
}

/// In fixed columns, so that pages printed one after another line up.
fn draw_event(screen: &mut Screen, event: &Event, with_project: bool) {
    let state = event.kind.strip_prefix("operation.").and_then(|state| state.parse::<State>().ok());
    let payload = event.payload.fields();
    let subject =
        ["title", "step", "service", "gate", "name"].iter().find_map(|field| payload[field].as_str());
    screen.spans([
        Style::Dim.on(format!("{:>6}  {}  ", event.sequence, views::clock(event.occurred_at))),
        state.map_or(Style::Plain, views::state_style).on(format!("{:26}  ", event.kind)),
        format!("{:8}  ", event.operation_id.map(|id| id.short()).unwrap_or_default()).into(),
        Style::Dim.on(if with_project { views::path(&event.project) + "  " } else { String::new() }),
        subject.unwrap_or_default().into(),
    ]);
}

fn audit(session: &Session, args: AuditArgs) -> Result<Reply> {
    let (operation_id, Paging { after, limit }) = (args.operation, args.paging);
    let query =
        ListAudit { project: session.scope(args.all_projects)?, operation_id, after, limit, wait: None };
    session.show(&query, |screen, page| {
        let row = |entry: &AuditEntry| -> Vec<Cell> {
            vec![
                Style::Dim.on(views::clock(entry.occurred_at)),
                entry.operation_id.short().into(),
                entry.action.parse().map_or(Style::Plain, views::state_style).on(&entry.action),
                Shrink::CutEnd.on(&entry.actor),
                Shrink::Omit.on(entry.door.as_str()),
                views::project(&entry.project, query.project.is_none()),
                (&entry.title).into(),
            ]
        };
        screen.table(&["WHEN", "ID", "ACTION", "BY", "DOOR", "PROJECT", "WHAT"], page.items.iter().map(row));
        views::more(screen, page);
    })
}

fn recovery(session: &Session, (): ()) -> Result<Reply> {
    session.show(&ShowRecovery {}, |screen, report| {
        let Some(time) = report.recovered_at else {
            return screen.line("There has never been anything to recover.");
        };
        let Recovery { continued, failed, cancelled, resumed, .. } = report;
        let when = format!("{} ({})", views::clock(time), views::ago(time));
        screen.line(format!(
            "Recovered at {when}: {continued} continued, {failed} interrupted, {cancelled} cancelled, {resumed} resumed."
        ));
        let rows = report.operations.iter().map(|found| {
            let style = if found.action == RecoveryAction::Failed { Style::Bad } else { Style::Plain };
            vec![
                found.operation_id.short().into(),
                found.found.as_str().into(),
                style.on(found.action.as_str()),
                Shrink::CutEnd.on(found.pids.iter().map(i32::to_string).collect::<Vec<_>>().join(",")),
                views::project(&found.project, true),
                (&found.title).into(),
            ]
        });
        screen.table(&["ID", "FOUND", "ACTION", "STOPPED PIDS", "PROJECT", "WHAT"], rows);
    })
}
