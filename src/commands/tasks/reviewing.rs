//! `task reject`, `task close`, `task recover` and `task cancel`.

use super::TASK;
use crate::commands::args::{args, flag};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run, Waiting};
use crate::console::screen::Screen;
use crate::contract::Result;
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;
use crate::contract::task::{
    CancelTask, CloseTask, Closed, KeptWorktree, RecoverTask, RejectTask, TaskChanged,
};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "task reject",
        summary: "Hand a submission back, saying why",
        about: "The task stays with its owner, who finds the message in its inbox and can submit again. If the owner is \
                gone, `coyard spawn` or a fleet resumes it in the same worktree, \
                with the message in the prompt.",
        examples: &[("coyard task reject Q69G5FAV --message 'Add a test'", "Ask for more work")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: &Run(reject),
    },
    Command {
        name: "task close",
        summary: "Accept a task's work, and release the tasks that come after it",
        about: "A submission that holds commits must be integrated first. The worktree's services are stopped, and the \
                worktree and its branch are removed unless they hold work that is not on the base.",
        examples: &[("coyard task close Q69G5FAV --summary 'Works on staging'", "Accept integrated work")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Closed>>(),
        run: &Run(close),
    },
    Command {
        name: "task recover",
        summary: "Reopen a task whose agent is gone",
        about: "The old worktree and branch are kept as they are. The next claim gets new ones, and is told where the \
                old worktree is. If `launch` was killed and left its agent active, remove that agent first.",
        examples: &[("coyard task recover Q69G5FAV", "Let someone else claim it")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: &Run(recover),
    },
    Command {
        name: "task cancel",
        summary: "Drop a task",
        about: "An agent that was spawned for it is stopped. Its worktree is removed only if it holds no work. Tasks \
                that come after it go on waiting, until it is closed with --override.",
        examples: &[("coyard task cancel Q69G5FAV --reason 'A duplicate'", "Drop a task")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<TaskChanged>>(),
        run: &Run(cancel),
    },
];

args! {
    struct RejectArgs {
        task_id: String = TASK,
        message: String = flag("TEXT", "What has to change"),
    }

    struct CloseArgs {
        task_id: String = TASK,
        summary: String = flag("TEXT", "The outcome"),
        r#override: Option<String> = flag("REASON", "Close it although its work is not integrated (operator only)"),
        waiting: Waiting,
    }

    struct RecoverArgs {
        task_id: String = TASK,
    }

    struct CancelArgs {
        task_id: String = TASK,
        reason: Option<String> = flag("TEXT", "Why, for the record"),
    }
}

fn reject(session: &Session, RejectArgs { task_id, message }: RejectArgs) -> Result<Reply> {
    let request = RejectTask { task_id, message };
    session.record(&request, |screen, task| screen.line(format!("handed {} back", task.task_id)))
}

fn close(session: &Session, CloseArgs { task_id, summary, r#override, waiting }: CloseArgs) -> Result<Reply> {
    session.perform(&CloseTask { task_id, summary, override_reason: r#override }, waiting, draw_closed)
}

pub fn draw_closed(screen: &mut Screen, closed: Closed) {
    screen.line(format!("closed {}", closed.task_id));
    closed.released.iter().for_each(|task| screen.line(format!("{task} is now ready")));
    for KeptWorktree { worktree, reason } in closed.kept_worktrees {
        screen.line(format!("kept {worktree}: {reason}"));
    }
}

fn recover(session: &Session, RecoverArgs { task_id }: RecoverArgs) -> Result<Reply> {
    session.record(&RecoverTask { task_id }, |screen, task| {
        let kept = task.worktree.map(|worktree| format!("; the work so far is kept in {worktree}"));
        screen.line(format!("reopened {}{}", task.task_id, kept.unwrap_or_default()));
    })
}

fn cancel(session: &Session, CancelArgs { task_id, reason }: CancelArgs) -> Result<Reply> {
    session.record(&CancelTask { task_id, reason }, |screen, task| {
        let kept = task.worktree.map(|worktree| format!("; if {worktree} holds work, it is kept"));
        screen.line(format!("cancelled {}{}", task.task_id, kept.unwrap_or_default()));
    })
}
