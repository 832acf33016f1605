//! `task create`, `task claim` and `task submit`.

use super::TASK;
use crate::commands::args::{args, flag, operand, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run, Waiting};
use crate::console::screen::{Cell, Screen, Style};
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
        examples: &[
            ("coyard task create 'Fix the login redirect'", "Add a task on the current branch"),
            ("coyard task create 'Document it' --after Q69G5FAV", "Add one that waits for another"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: &Run(create),
    },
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
];

args! {
    struct CreateArgs {
        title: String = operand("TITLE", "What is to be done, in one line"),
        description: Option<String> = flag("TEXT", "All that whoever claims it needs to know"),
        base: Option<String> = flag("BRANCH", "A local branch; by default, the current one"),
        after: Vec<String> = flag("TASK", "A task that must be closed first; may be repeated"),
    }

    struct ClaimArgs {
        task_id: Option<String> = TASK.help("A task's ID or its ending; by default, the oldest that is ready"),
        waiting: Waiting,
    }

    struct SubmitArgs {
        task_id: String = TASK,
        summary: String = flag("TEXT", "What was done, and how it was checked"),
        commit: bool = switch("Commit all changes first, with the summary as the message"),
        waiting: Waiting,
    }
}

fn create(session: &Session, CreateArgs { title, description, base, after }: CreateArgs) -> Result<Reply> {
    let request = CreateTask { title, description: description.unwrap_or_default(), base, after };
    session.record(&request, |screen, created| screen.line(created.task_id.to_string()))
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
