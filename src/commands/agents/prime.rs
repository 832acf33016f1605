//! `prime` and `progress`.

use super::{WAIT_FOR_ITEMS, await_page};
use crate::commands::args::{args, flag};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Paging, Run};
use crate::commands::tasks::views::heading;
use crate::console::screen::{Cell, Screen, Style};
use crate::console::{say, views};
use crate::contract::agent::{Briefing, CurrentAssignment, Prime, ProgressEvent, ReadProgress};
use crate::contract::shape::Shape;
use crate::contract::task::TaskId;
use crate::contract::{Page, Result, Span};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "prime",
        summary: "Say who you are, what you are assigned and what is ready",
        about: "It is the first thing for a newly started agent to read, and takes a few KiB however large the project is.",
        examples: &[("coyard prime", "See who you are and what to do")],
        effect: Effect::Reads,
        data: Shape::of::<Briefing>(),
        run: &Run(|session, ()| session.show(&Prime { project: Some(session.project()?) }, draw_briefing)),
    },
    Command {
        name: "progress",
        summary: "List changes to tasks, agents and the fleet, and messages to you, oldest first",
        about: "Give each page's cursor to the next call, with --wait, to hear of every change once. `prime` gives a \
                cursor for the present. A cursor is good only for the reader that it was given to.",
        examples: &[
            ("coyard progress --tail 20", "The latest changes"),
            (
                "coyard progress --after c5d1f09a37be2.3f --wait 10m",
                "What has happened since, or the next thing to",
            ),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Page<ProgressEvent>>(),
        run: &Run(progress),
    },
];

args! {
    struct ProgressArgs {
        paging: Paging,
        tail: Option<usize> = flag("N", "Start N changes from the end").short('n'),
        wait: Option<Span> = WAIT_FOR_ITEMS,
    }
}

fn draw_briefing(screen: &mut Screen, it: &Briefing) {
    let who =
        if it.name == it.role.as_str() { it.name.clone() } else { format!("{}, a {}", it.name, it.role) };
    screen.fields([
        ("you are", Some(Style::Bold.on(who))),
        ("project", Some(it.project.lossy().into())),
        ("unread", Some(views::count(it.unread as usize, "message").into())),
        ("actions", (!it.actions.is_empty()).then(|| it.actions.join(", ").into())),
        ("actions", it.project_file_error.as_ref().map(|error| Style::Bad.on(error))),
        ("progress cursor", Some((&it.progress_cursor).into())),
    ]);
    it.assignment.iter().for_each(|current| draw_assignment(screen, current));
    let lists = [
        ("Also assigned to you", &it.other_assigned_tasks),
        ("Ready to claim", &it.ready_tasks),
        ("Submitted", &it.submitted_tasks),
    ];
    for (title, tasks) in lists.into_iter().filter(|(_, tasks)| !tasks.is_empty()) {
        heading(screen, title);
        tasks.iter().for_each(|task| screen.line(format!("  {}  {}", task.task_id, task.title)));
    }
    if !it.attention.is_empty() {
        heading(screen, "Needs attention");
        it.attention.iter().for_each(|it| {
            screen.line(format!("  {}  {}: {}", it.task.task_id, it.task.title, it.attention.message))
        });
    }
    heading(screen, "Commands");
    screen.paragraph("  ", &it.commands.join("\n"));
}

fn draw_assignment(screen: &mut Screen, current: &CurrentAssignment) {
    heading(screen, &format!("Your task: {}", current.title));
    screen.fields([
        ("  task", Some(current.task_id.to_string().into())),
        ("  assignment", Some(format!("{} ({})", current.assignment_id, current.state).into())),
        ("  work in", Some(current.directory.lossy().into())),
        ("  branch", current.branch.as_ref().map(Cell::from)),
    ]);
    screen.paragraph("  ", &current.description);
    if let Some(feedback) = &current.feedback {
        heading(screen, "Why it came back");
        screen.paragraph("  ", feedback);
    }
}

fn progress(session: &Session, ProgressArgs { paging, tail, wait }: ProgressArgs) -> Result<Reply> {
    let query = ReadProgress {
        project: Some(session.project()?),
        after: paging.after,
        tail,
        limit: paging.limit,
        wait: None,
    };
    let page = await_page(session, wait, |wait| ReadProgress { wait, ..query.clone() })?;
    session.reply(&page, |screen| {
        screen.table(&["WHEN", "WHAT", "TASK", "WHO", "TITLE"], page.items.iter().map(event_row));
        let state = if page.has_more { "there are more" } else { "for what comes next" };
        say(format_args!("{state}: add --after {}", page.next_cursor));
    })
}

fn event_row(it: &ProgressEvent) -> Vec<Cell> {
    let text = |name: &str| it.details.get(name).and_then(|value| value.as_str());
    let status = it.details.get("exit_code").map(|code| format!(" ({code})")).unwrap_or_default();
    vec![
        Style::Dim.on(views::ago(it.occurred_at)),
        format!("{}{status}", it.kind).into(),
        text("task_id").and_then(|id| id.parse().ok()).map(TaskId::short).unwrap_or_default().into(),
        text("agent").or(text("owner")).or(text("from")).unwrap_or_default().into(),
        text("title").unwrap_or_default().into(),
    ]
}
