//! `task list`, `task show`, `task path`, `task diff` and `assignment show`.

use serde::de::DeserializeOwned;

use super::{TASK, views};
use crate::commands::args::{Param, args, flag, operand, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{ALL_PROJECTS, Command, Effect, Paging, Run};
use crate::console::screen::Screen;
use crate::console::{self, say};
use crate::contract::shape::Shape;
use crate::contract::task::{
    Diff, ListTasks, ShowAssignment, ShowDiff, ShowPath, ShowTask, Task, TaskPath, TaskState, TextPage,
    TextQuery,
};
use crate::contract::{Error, Page, Result};

const ANY_TASK: Param = TASK.help("A task's name or ID, a unique ending of the ID, or `last`");

const DOCUMENT: &str = "With --json, `text` is one page of a JSON document. Until `eof`, read on with --offset and \
                        --revision; if the document has changed, start again at offset 0.";

pub const COMMANDS: &[Command] = &[
    Command {
        name: "task list",
        summary: "List tasks, newest first",
        about: "",
        examples: &[
            ("coyard task list --active", "What is left to do"),
            ("coyard task list -s submitted", "What awaits review"),
        ],
        effect: Effect::Reads,
        data: Shape::of::<Page<Task>>(),
        run: &Run(list),
    },
    Command {
        name: "task show",
        summary: "Show a task, with its description and assignments",
        about: DOCUMENT,
        examples: &[("coyard task show Q69G5FAV", "Read a task")],
        effect: Effect::Reads,
        data: Shape::of::<TextPage>(),
        run: &Run(|session, args: ShowArgs| {
            show_document::<ShowTask, _>(session, args.task_id, args.paging, views::task)
        }),
    },
    Command {
        name: "task path",
        summary: "Print the directory where a task is worked on",
        about: "",
        examples: &[("cd \"$(coyard task path Q69G5FAV)\"", "Go to its worktree")],
        effect: Effect::Reads,
        data: Shape::of::<TaskPath>(),
        run: &Run(path),
    },
    Command {
        name: "task diff",
        summary: "Show a task's work against its merge base",
        about: "While the task is being worked on, that includes what is not committed. Afterwards it is the \
                submission, and once integrated, what the branch gained. With --json the patch comes in pages, as for \
                `coyard task show`.",
        examples: &[("coyard task diff Q69G5FAV | less", "Review a submission")],
        effect: Effect::Reads,
        data: Shape::of::<Diff>(),
        run: &Run(diff),
    },
    Command {
        name: "assignment show",
        summary: "Show one attempt at a task",
        about: DOCUMENT,
        examples: &[("coyard assignment show last", "The project's latest claim")],
        effect: Effect::Reads,
        data: Shape::of::<TextPage>(),
        run: &Run(|session, args: AssignmentArgs| {
            show_document::<ShowAssignment, _>(session, args.assignment_id, args.paging, views::assignment)
        }),
    },
];

args! {
    struct ListArgs {
        state: Vec<TaskState> =
            flag("STATE", "Only open, assigned, submitted, integrated, closed or cancelled ones; may be repeated").short('s').exclusive(),
        ready: bool = switch("Only those that can be claimed now"),
        attention: bool = switch("Only those that need a person"),
        active: bool = switch("Leave out closed and cancelled ones").exclusive(),
        all_projects: bool = ALL_PROJECTS,
        paging: Paging,
    }

    struct ShowArgs {
        task_id: String = ANY_TASK,
        paging: TextPaging,
    }

    struct PathArgs {
        task_id: String = ANY_TASK,
    }

    struct DiffArgs {
        task_id: String = TASK.help("A task's name or ID, `last`, or an assignment's whole ID"),
        paging: TextPaging,
    }

    struct AssignmentArgs {
        assignment_id: String = operand("ASSIGNMENT", "Its ID, a unique ending of it, or `last`"),
        paging: TextPaging,
    }

    struct TextPaging {
        offset: Option<usize> = flag("N", "Start at this byte, the `next_offset` of the page before"),
        limit: Option<usize> = flag("N", "At most N bytes; with --json, 32768 by default"),
        revision: Option<String> = flag("REVISION", "Fail (exit 5) if the text has changed since this page's"),
    }
}

fn list(
    session: &Session,
    ListArgs { state, ready, attention, active, all_projects, paging }: ListArgs,
) -> Result<Reply> {
    let state = if active { TaskState::UNFINISHED.to_vec() } else { state };
    let project = session.scope(all_projects)?;
    let query =
        ListTasks { project, state, ready, attention, after: paging.after, limit: paging.limit, wait: None };
    session.show(&query, |screen, page| {
        if page.items.is_empty() {
            say("no tasks");
        }
        match attention {
            true => views::needing_attention(screen, &page.items),
            false => views::tasks(screen, &page.items, query.project.is_none()),
        }
        console::views::more(screen, page);
    })
}

fn path(session: &Session, args: PathArgs) -> Result<Reply> {
    let found = session.query(&ShowPath { id: args.task_id, project: Some(session.project()?) })?;
    if session.json {
        return session.reply(&found, |_| {});
    }
    console::print([found.path.bytes(), b"\n"].concat()).map(|()| Reply::default())
}

fn wants_one_page(session: &Session, paging: &TextPaging) -> bool {
    session.json || paging.offset.is_some() || paging.limit.is_some() || paging.revision.is_some()
}

/// The page that was asked for, or else all of them as one.
fn read<Q: TextQuery>(
    session: &Session,
    id: String,
    paging: &TextPaging,
    page: fn(&mut Q::Data) -> &mut TextPage,
) -> Result<Q::Data> {
    let project = session.project()?;
    let ask = |offset, limit, revision| {
        session.query(&Q::new(id.clone(), project.clone(), offset, limit, revision))
    };
    if wants_one_page(session, paging) {
        return ask(paging.offset, paging.limit, paging.revision.clone());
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
    id: String,
    paging: TextPaging,
    draw: fn(&mut Screen, &T),
) -> Result<Reply> {
    let page = read::<Q>(session, id, &paging, |page| page)?;
    if wants_one_page(session, &paging) {
        return reply_with_text(session, &page, &page.text, |screen, text| screen.paragraph("", text));
    }
    let document = crate::contract::json::parse(page.text.as_bytes())
        .map_err(|error| Error::internal(format!("the daemon's answer cannot be read: {error}")))?;
    session.reply(&page, |screen| draw(screen, &document))
}

fn diff(session: &Session, args: DiffArgs) -> Result<Reply> {
    let diff = read::<ShowDiff>(session, args.task_id, &args.paging, |diff| &mut diff.page)?;
    views::changed_checks(&diff.compared.changed_checks).filter(|_| !session.json).into_iter().for_each(say);
    if diff.truncated && !session.json {
        let to = diff.compared.to_commit.as_deref().unwrap_or_default();
        say(format_args!(
            "this is only the first 16 MiB; for the rest, use `git diff {} {to}`",
            diff.compared.from_commit
        ));
    }
    reply_with_text(session, &diff, &diff.page.text, views::patch)
}
