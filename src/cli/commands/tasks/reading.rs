//! `task list`, `task show`, `task path`, `task diff` and `assignment show`.

use serde::de::DeserializeOwned;

use super::{TASK, given, views};
use crate::cli::screen::Screen;
use crate::cli::session::{Reply, Session};
use crate::cli::table::{ALL_PROJECTS, Command, Effect, PAGING, Param, Value};
use crate::cli::{self, say};
use crate::contract::shape::Shape;
use crate::contract::task::{
    Diff, ListTasks, ShowAssignment, ShowDiff, ShowPath, ShowTask, Task, TaskPath, TaskState, TextPage,
    TextQuery,
};
use crate::contract::{Error, Page, Result};

const ANY_TASK: Param = Param { help: "A task's ID, a unique ending of it, or `last`", ..TASK }.required();

const TEXT_PAGING: &[Param] = &[
    Param::flag("offset", Value::Number, "N", "Start at this byte, the `next_offset` of the page before"),
    Param::flag("limit", Value::Number, "N", "At most N bytes; with --json, 32768 by default"),
    Param::flag(
        "revision",
        Value::Text,
        "REVISION",
        "Fail (exit 5) if the text has changed since this page's",
    ),
];

const DOCUMENT: &str = "With --json, `text` is one page of a JSON document. Until `eof`, read on with --offset and \
                        --revision; if the document has changed, start again at offset 0.";

pub const COMMANDS: &[Command] = &[
    Command {
        name: "task list",
        summary: "List tasks, newest first",
        about: "",
        params: &[
            &[
                Param::flag(
                    "state",
                    Value::Text,
                    "STATE",
                    "Only open, assigned, submitted, integrated, closed or cancelled ones; may be repeated",
                )
                .short('s')
                .repeated(),
                Param::switch("ready", "Only those that can be claimed now"),
                Param::switch("active", "Leave out closed and cancelled ones"),
                ALL_PROJECTS,
            ],
            PAGING,
        ],
        examples: &[
            ("coyard task list --active", "What is left to do"),
            ("coyard task list -s submitted", "What awaits review"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Page<Task>>(),
        run: list,
    },
    Command {
        name: "task show",
        summary: "Show a task, with its description and assignments",
        about: DOCUMENT,
        params: &[&[ANY_TASK], TEXT_PAGING],
        examples: &[("coyard task show Q69G5FAV", "Read a task")],
        effect: Effect::Reads,
        data: Shape::of::<TextPage>(),
        run: |session| show_document::<ShowTask, _>(session, "task_id", views::task),
    },
    Command {
        name: "task path",
        summary: "Print the directory where a task is worked on",
        about: "",
        params: &[&[ANY_TASK]],
        examples: &[("cd \"$(coyard task path Q69G5FAV)\"", "Go to its worktree")],
        effect: Effect::Reads,
        data: Shape::of::<TaskPath>(),
        run: path,
    },
    Command {
        name: "task diff",
        summary: "Show a task's work against its merge base",
        about: "While the task is being worked on, that includes what is not committed. Afterwards it is the \
                submission, and once integrated, what the branch gained. With --json the patch comes in pages, as for \
                `coyard task show`.",
        params: &[
            &[Param { help: "A task's ID or its ending, `last`, or an assignment's whole ID", ..ANY_TASK }],
            TEXT_PAGING,
        ],
        examples: &[("coyard task diff Q69G5FAV | less", "Review a submission")],
        effect: Effect::Reads,
        data: Shape::of::<Diff>(),
        run: diff,
    },
    Command {
        name: "assignment show",
        summary: "Show one attempt at a task",
        about: DOCUMENT,
        params: &[
            &[Param::operand(
                "assignment_id",
                Value::Text,
                "ASSIGNMENT",
                "Its ID, a unique ending of it, or `last`",
            )
            .required()],
            TEXT_PAGING,
        ],
        examples: &[("coyard assignment show last", "The project's latest claim")],
        effect: Effect::Reads,
        data: Shape::of::<TextPage>(),
        run: |session| show_document::<ShowAssignment, _>(session, "assignment_id", views::assignment),
    },
];

fn list(session: &Session) -> Result<Reply> {
    let args = &session.args;
    let mut state = args.parsed_list("state")?;
    if args.has("active") {
        if !state.is_empty() {
            return Err(Error::invalid("give either --active or --state").argument("active"));
        }
        state = TaskState::UNFINISHED.to_vec();
    }
    let (project, ready) = (session.scope()?, args.has("ready"));
    let query = ListTasks {
        project,
        state,
        ready,
        after: args.text("after"),
        limit: args.number("limit"),
        wait: None,
    };
    session.show(&query, |screen, page| {
        if page.items.is_empty() {
            say("no tasks");
        }
        views::tasks(screen, &page.items, query.project.is_none());
        cli::views::more(screen, page);
    })
}

fn path(session: &Session) -> Result<Reply> {
    let found =
        session.query(&ShowPath { id: given(session, "task_id"), project: Some(session.project()?) })?;
    if session.json {
        return session.reply(&found, |_| {});
    }
    cli::print([found.path.bytes(), b"\n"].concat()).map(|()| Reply::default())
}

fn wants_one_page(session: &Session) -> bool {
    session.json || TEXT_PAGING.iter().any(|param| session.args.has(param.name))
}

/// The page that was asked for, or else all of them as one.
fn read<Q: TextQuery>(
    session: &Session,
    operand: &str,
    page: fn(&mut Q::Data) -> &mut TextPage,
) -> Result<Q::Data> {
    let (args, id, project) = (&session.args, given(session, operand), session.project()?);
    let ask = |offset, limit, revision| {
        session.query(&Q::new(id.clone(), project.clone(), offset, limit, revision))
    };
    if wants_one_page(session) {
        return ask(args.number("offset"), args.number("limit"), args.text("revision"));
    }
    let mut whole = ask(None, Some(TextPage::MOST_BYTES), None)?;
    while let so_far @ TextPage { eof: false, .. } = page(&mut whole) {
        let mut next =
            ask(Some(so_far.next_offset), Some(TextPage::MOST_BYTES), Some(so_far.revision.clone()))?;
        let next = page(&mut next);
        so_far.text += &next.text;
        (so_far.next_offset, so_far.eof) = (next.next_offset, next.eof);
    }
    Ok(whole)
}

/// Exactly as it is for a program, and made harmless by `draw` for a terminal.
fn reply_with_text(
    session: &Session,
    data: &impl serde::Serialize,
    text: &str,
    draw: fn(&mut Screen, &str),
) -> Result<Reply> {
    if session.json || Screen::for_stdout().is_terminal() {
        return session.reply(data, |screen| draw(screen, text));
    }
    Ok(Reply { text: text.to_owned(), status: 0 })
}

fn show_document<Q: TextQuery<Data = TextPage>, T: DeserializeOwned>(
    session: &Session,
    operand: &str,
    draw: fn(&mut Screen, &T),
) -> Result<Reply> {
    let page = read::<Q>(session, operand, |page| page)?;
    if wants_one_page(session) {
        return reply_with_text(session, &page, &page.text, |screen, text| screen.paragraph("", text));
    }
    let document = crate::contract::json::parse(page.text.as_bytes())
        .map_err(|error| Error::internal(format!("the daemon's answer cannot be read: {error}")))?;
    session.reply(&page, |screen| draw(screen, &document))
}

fn diff(session: &Session) -> Result<Reply> {
    let diff = read::<ShowDiff>(session, "task_id", |diff| &mut diff.page)?;
    if diff.truncated && !session.json {
        let to = diff.to_commit.as_deref().unwrap_or_default();
        say(format_args!(
            "this is only the first 16 MiB; for the rest, use `git diff {} {to}`",
            diff.from_commit
        ));
    }
    reply_with_text(session, &diff, &diff.page.text, views::patch)
}
