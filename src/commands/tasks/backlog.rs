//! `task create`, `task import` and `task edit`.

use std::fs::File;
use std::io;

use super::TASK;
use crate::commands::args::{Param, args, flag, operand, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::config::backlog;
use crate::console::views::count;
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;
use crate::contract::task::{CreateTask, EditTask, ImportTasks, Imported, TaskChanged};
use crate::contract::{Context, Error, OsText, Result};
use crate::platform::files;

const DESCRIPTION: Param = flag("TEXT", "All that whoever claims it needs to know");
const NAME: Param = flag("NAME", "A name to use in place of its ID");
const PRIORITY: Param = flag("N", "Of the ready tasks, the highest is claimed first; 0 by default");

pub const COMMANDS: &[Command] = &[
    Command {
        name: "task create",
        summary: "Add a task, and print its ID",
        about: "The task is ready to be claimed once every task that it comes after is closed. Its base is the branch \
                where work on it starts and where that work is integrated.",
        examples: &[
            ("coyard task create 'Fix the login redirect'", "Add a task on the current branch"),
            ("coyard task create 'Document it' --after Q69G5FAV", "Add one that waits for another"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: &Run(create),
    },
    Command {
        name: "task import",
        summary: "Add the tasks of a backlog file",
        about: "The file is TOML. Each [[tasks]] table has a `title`, and may have a `name`, a `description`, `after` (a \
                list of names or IDs), a `priority` and a `base`. Either all the tasks are added or none is.\n\n\
                An entry is skipped if the project has a task of its name, in any state. An entry without a name is \
                skipped if an unnamed task has its title. So the file can be extended and imported again; to change a \
                task, use `coyard task edit`. A file holds up to 5,000 tasks in 2 MiB.",
        examples: &[("coyard task import backlog.toml", "Add the tasks that are new")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Imported>>(),
        run: &Run(import),
    },
    Command {
        name: "task edit",
        summary: "Change a task",
        about: "Only what is given changes. The base and the tasks that it comes after can change only while it is \
                open.\n\n\
                A new title, description or base counts as an answer to a worker that gave up or asked a question, and \
                gives a fleet all its attempts again. A worker that is running is not told; use `coyard send`.",
        examples: &[
            ("coyard task edit Q69G5FAV --priority 5", "Have it claimed before others"),
            ("coyard task edit Q69G5FAV --description 'The key is in .env'", "Answer a worker that gave up"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: &Run(edit),
    },
];

args! {
    struct CreateArgs {
        title: String = operand("TITLE", "What is to be done, in one line"),
        description: Option<String> = DESCRIPTION,
        base: Option<String> = flag("BRANCH", "A local branch; by default, the current one"),
        after: Vec<String> = flag("TASK", "A task that must be closed first; may be repeated"),
        name: Option<String> = NAME,
        priority: Option<i32> = PRIORITY,
    }

    struct ImportArgs {
        file: OsText = operand("FILE", "The backlog, or - for standard input"),
    }

    struct EditArgs {
        task_id: String = TASK,
        title: Option<String> = flag("TEXT", "What is to be done, in one line"),
        description: Option<String> = DESCRIPTION,
        base: Option<String> = flag("BRANCH", "A local branch"),
        after: Vec<String> = flag("TASK", "The tasks that must be closed first; may be repeated").exclusive(),
        no_after: bool = switch("Have it wait for no other task").exclusive(),
        name: Option<String> = NAME.help("A name to use in place of its ID; an empty one removes it"),
        priority: Option<i32> = PRIORITY,
    }
}

fn create(session: &Session, args: CreateArgs) -> Result<Reply> {
    let CreateArgs { title, description, base, after, name, priority } = args;
    let (description, priority) = (description.unwrap_or_default(), priority.unwrap_or_default());
    let request = CreateTask { title, description, base, after, name, priority };
    session.record(&request, |screen, created| screen.line(created.task_id.to_string()))
}

fn import(session: &Session, ImportArgs { file }: ImportArgs) -> Result<Reply> {
    let limit = backlog::LARGEST as u64;
    let (name, read) = match file.bytes() {
        b"-" => ("standard input".to_owned(), files::read_bounded(io::stdin(), limit)),
        _ => (file.to_string(), File::open(file.path()).and_then(|file| files::read_bounded(file, limit))),
    };
    let not_utf8 = |_| Error::invalid(format!("{name} is not UTF-8; save it as UTF-8"));
    let backlog = String::from_utf8(read.cannot(format_args!("read {name}"))?).map_err(not_utf8)?;
    session.record(&ImportTasks { backlog, file: Some(name) }, |screen, Imported { added, existing }| {
        let skipped = (!existing.is_empty())
            .then(|| format!("; skipped {} that the project already had", existing.len()));
        screen.line(format!("added {}{}", count(added.len(), "task"), skipped.unwrap_or_default()));
    })
}

fn edit(session: &Session, args: EditArgs) -> Result<Reply> {
    let EditArgs { task_id, title, description, base, after, no_after, name, priority } = args;
    let after = (no_after || !after.is_empty()).then_some(after);
    let request =
        EditTask { task_id, title, description, name, priority, base, after, expected_updated_at: None };
    session.record(&request, |screen, task| screen.line(format!("edited {}", task.task_id)))
}
