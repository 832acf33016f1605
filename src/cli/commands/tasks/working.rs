//! `task create`, `task claim` and `task submit`.

use super::{TASK, given};
use crate::cli::screen::{Cell, Screen, Tone};
use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Effect, Param, Value, WAITING};
use crate::contract::Result;
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;
use crate::contract::task::{ClaimTask, Claimed, CreateTask, SubmitTask, Submitted, TaskChanged};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "task create",
        summary: "Add a task, and print its ID",
        about: "The task is ready to be claimed once every task that it comes after is closed. Its base is the branch \
                where work on it starts and where that work is integrated.",
        params: &[&[
            Param::operand("title", Value::Text, "TITLE", "What is to be done, in one line").required(),
            Param::flag("description", Value::Text, "TEXT", "All that whoever claims it needs to know"),
            Param::flag("base", Value::Text, "BRANCH", "A local branch; by default, the current one"),
            Param::flag("after", Value::Text, "TASK", "A task that must be closed first; may be repeated")
                .repeated(),
        ]],
        examples: &[
            ("coyard task create 'Fix the login redirect'", "Add a task on the current branch"),
            ("coyard task create 'Document it' --after Q69G5FAV", "Add one that waits for another"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: create,
    },
    Command {
        name: "task claim",
        summary: "Take a task, with a branch and a worktree of your own",
        about: "Only one caller gets a task. The worktree starts at the tip of the task's base, and is given what \
                `copy` and `setup` under [tasks] in coyard.toml ask for. A claim that fails leaves the task open.\n\n\
                Claiming your own task again, after its work was rejected or failed to integrate, resumes it in the \
                same worktree.",
        params: &[
            &[Param { help: "A task's ID or its ending; by default, the oldest that is ready", ..TASK }],
            WAITING,
        ],
        examples: &[
            ("coyard task claim", "Take the next task"),
            ("coyard task claim Q69G5FAV", "Take this one"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Claimed>>(),
        run: |session| session.perform(&ClaimTask { task_id: session.args.text("task_id") }, draw_claim),
    },
    Command {
        name: "task submit",
        summary: "Offer the worktree's commit for integration",
        about: "A worktree with uncommitted changes is refused, unless --commit is given. Submitting again before \
                integration replaces the submission.",
        params: &[
            &[
                TASK.required(),
                Param::flag("summary", Value::Text, "TEXT", "What was done, and how it was checked")
                    .required(),
                Param::switch("commit", "Commit all changes first, with the summary as the message"),
            ],
            WAITING,
        ],
        examples: &[(
            "coyard task submit Q69G5FAV --commit --summary 'Keep the query string'",
            "Commit and submit",
        )],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Submitted>>(),
        run: submit,
    },
];

fn create(session: &Session) -> Result<Reply> {
    let request = CreateTask {
        title: given(session, "title"),
        description: given(session, "description"),
        base: session.args.text("base"),
        after: session.args.texts("after"),
    };
    session.record(&request, |screen, created| screen.line(created.task_id.to_string()))
}

pub fn draw_claim(screen: &mut Screen, claimed: Claimed) {
    let earlier = claimed.earlier_worktrees.iter().map(|path| ("earlier work", Some(path.lossy().into())));
    let fields = [
        ("task", Some(Tone::Bold.on(claimed.task_id.to_string()))),
        ("title", Some(claimed.title.into())),
        ("assignment", Some(claimed.assignment_id.to_string().into())),
        ("branch", claimed.branch.map(Cell::from)),
        ("work in", Some(claimed.directory.lossy().into())),
    ];
    screen.fields(fields.into_iter().chain(earlier));
    super::views::section(screen, "Feedback", claimed.feedback.as_deref());
}

fn submit(session: &Session) -> Result<Reply> {
    let (task_id, summary) = (given(session, "task_id"), given(session, "summary"));
    session.perform(&SubmitTask { task_id, summary, commit: session.args.has("commit") }, draw_submitted)
}

pub fn draw_submitted(screen: &mut Screen, submitted: Submitted) {
    let commit = submitted.commit.map(|commit| format!(" at {commit:.10}")).unwrap_or_default();
    screen.line(format!("submitted {}{commit}", submitted.task_id));
}
