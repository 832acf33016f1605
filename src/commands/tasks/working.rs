//! `task claim`, `task give-up` and `task submit`.

use super::TASK;
use crate::commands::args::{args, flag, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run, Waiting};
use crate::console::screen::{Cell, Screen, Style};
use crate::contract::Result;
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;
use crate::contract::task::{ClaimTask, Claimed, GiveUpTask, SubmitTask, Submitted, TaskChanged};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "task claim",
        summary: "Take a task, with a branch and a worktree of your own",
        about: "Only one caller gets a task. The worktree starts at the tip of the task's base, and is given what \
                `copy` and `setup` under [tasks] in coyard.toml ask for. A claim that fails leaves the task open.\n\n\
                Claiming your own task again, after its work was rejected or failed to integrate, resumes it in the \
                same worktree.",
        examples: &[
            ("coyard task claim", "Take the next task"),
            ("coyard task claim Q69G5FAV", "Take this one"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Claimed>>(),
        run: &Run(|session, ClaimArgs { task_id, waiting }| {
            session.perform(&ClaimTask { task_id }, waiting, draw_claim)
        }),
    },
    Command {
        name: "task submit",
        summary: "Offer the worktree's commit for integration",
        about: "A worktree with uncommitted changes is refused, unless --commit is given. Submitting again before \
                integration replaces the submission.",
        examples: &[(
            "coyard task submit Q69G5FAV --commit --summary 'Keep the query string'",
            "Commit and submit",
        )],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Submitted>>(),
        run: &Run(submit),
    },
    Command {
        name: "task give-up",
        summary: "Say that you cannot do a task, and leave it to a person",
        about: "The task is marked for attention with the reason, and keeps its worktree. A fleet starts no other worker \
                on it until it is edited or recovered, or its worker is sent a message.",
        examples: &[(
            "coyard task give-up Q69G5FAV --reason 'The API key is missing'",
            "Stop without submitting",
        )],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: &Run(give_up),
    },
];

args! {
    struct GiveUpArgs {
        task_id: String = TASK,
        reason: String = flag("TEXT", "What stands in the way, and what was tried"),
    }

    struct ClaimArgs {
        task_id: Option<String> = TASK.help("A task's name or ID; by default, the ready one with the highest priority"),
        waiting: Waiting,
    }

    struct SubmitArgs {
        task_id: String = TASK,
        summary: String = flag("TEXT", "What was done, and how it was checked"),
        commit: bool = switch("Commit all changes first, with the summary as the message"),
        waiting: Waiting,
    }
}

fn give_up(session: &Session, GiveUpArgs { task_id, reason }: GiveUpArgs) -> Result<Reply> {
    session.record(&GiveUpTask { task_id, reason }, |screen, task| {
        screen.line(format!("marked {} for attention", task.task_id))
    })
}

pub fn draw_claim(screen: &mut Screen, claimed: Claimed) {
    let earlier = claimed.earlier_worktrees.iter().map(|path| ("earlier work", Some(path.lossy().into())));
    let fields = [
        ("task", Some(Style::Bold.on(claimed.task_id.to_string()))),
        ("title", Some(claimed.title.into())),
        ("assignment", Some(claimed.assignment_id.to_string().into())),
        ("branch", claimed.branch.map(Cell::from)),
        ("work in", Some(claimed.directory.lossy().into())),
    ];
    screen.fields(fields.into_iter().chain(earlier));
    super::views::section(screen, "Feedback", claimed.feedback.as_deref());
}

fn submit(session: &Session, SubmitArgs { task_id, summary, commit, waiting }: SubmitArgs) -> Result<Reply> {
    session.perform(&SubmitTask { task_id, summary, commit }, waiting, draw_submitted)
}

pub fn draw_submitted(screen: &mut Screen, submitted: Submitted) {
    let commit = submitted.commit.map(|commit| format!(" at {commit:.10}")).unwrap_or_default();
    screen.line(format!("submitted {}{commit}", submitted.task_id));
    super::views::changed_checks(&submitted.changed_checks).into_iter().for_each(|note| screen.line(note));
}
