//! `task sync` and `integrate`.

use super::TASK;
use super::reviewing::draw_closed;
use super::views::changed_checks;
use crate::commands::args::{args, flag, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run, Waiting};
use crate::console::screen::Screen;
use crate::contract::Result;
use crate::contract::git::Strategy;
use crate::contract::request::Receipt;
use crate::contract::shape::Shape;
use crate::contract::task::{IntegrateTask, Integrated, NamedTask, SyncTask, Synced, TaskOutcome};

pub const COMMANDS: &[Command] = &[
    Command {
        name: "task sync",
        summary: "Merge a task's base into its worktree",
        about: "A conflict is left as markers in the files. Edit them out; `coyard task submit --commit` then completes \
                the merge. A worktree with uncommitted changes is refused, unless --commit is given.",
        examples: &[("coyard task sync Q69G5FAV", "Catch up after a conflict")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Synced>>(),
        run: &Run(|session, SyncArgs { task_id, commit, waiting }| {
            session.perform(&SyncTask { task_id, commit }, waiting, draw_synced)
        }),
    },
    Command {
        name: "integrate",
        summary: "Verify submissions and put them on their base branch",
        about: "The submissions are stacked on the branch in a worktree kept for that, where the action that `verify` \
                under [tasks] names is run on the top. Only then does the branch move, and its checkout with it. If the \
                check fails, the good submissions land and each bad one is handed back. A conflict drops only its own \
                task. The exit status is 0 only if all landed.\n\n\
                `coyard op retry` keeps the plan, so it fails if the branch has moved. Integrating again plans anew. \
                Work that is submitted again in the meantime does not land.",
        examples: &[
            ("coyard integrate Q69G5FAV --close", "Land the work and accept it"),
            ("coyard integrate Q69G5FAV --strategy squash", "Land it as one commit"),
            ("coyard integrate --all --close --push", "Land and push all that is waiting"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Integrated>>(),
        run: &Run(integrate),
    },
];

args! {
    struct SyncArgs {
        task_id: String = TASK,
        commit: bool = switch("Commit all changes first"),
        waiting: Waiting,
    }

    struct IntegrateArgs {
        task_id: Vec<String> = TASK.help("The IDs of tasks with one base, or unique endings of them, in order"),
        all: bool = switch("Every submission that is not empty and has not been handed back"),
        base: Option<String> = flag("BRANCH", "With --all: only those for this branch"),
        strategy: Option<Strategy> = flag("HOW", "rebase (the default), merge or squash"),
        close: bool = switch("Close the tasks that land, with their summaries"),
        push: bool = switch("Build on the branch's upstream, and push the result"),
        expected_commit: Option<String> = flag("HASH", "With one task: refuse unless this is the submitted commit"),
        waiting: Waiting,
    }
}

pub fn draw_synced(screen: &mut Screen, Synced { task_id, base, conflicts }: Synced) {
    if conflicts.is_empty() {
        return screen.line(format!("{task_id} is up to date with {base}"));
    }
    screen.line(format!(
        "merging {base} into {task_id} left conflicts; resolve them, and submit with --commit:"
    ));
    conflicts.iter().for_each(|path| screen.line(format!("  {}", path.quoted())));
}

fn integrate(session: &Session, args: IntegrateArgs) -> Result<Reply> {
    let IntegrateArgs { task_id: mut named, all, base, strategy, close, push, expected_commit, waiting } =
        args;
    let task_id = if named.len() == 1 { named.pop() } else { None };
    let tasks = named.into_iter().map(|task_id| NamedTask { task_id, expected_commit: None }).collect();
    let strategy = strategy.unwrap_or_default();
    let request = IntegrateTask { task_id, expected_commit, tasks, all, base, strategy, close, push };
    session.perform(&request, waiting, draw_integrated)
}

pub fn draw_integrated(screen: &mut Screen, result: Integrated) {
    let Integrated { tasks, target_branch: branch, from_commit, to_commit, verified, pushed_to, only } =
        result;
    // A result that 0.1.0 stored has no list.
    if let Some(only) = only.filter(|_| tasks.is_empty()) {
        screen.line(format!("{branch} holds the work of {}", only.task_id));
    }
    for task in &tasks {
        screen.line(match task.outcome {
            TaskOutcome::AlreadyApplied => format!("{branch} already holds the work of {}", task.task_id),
            _ => format!("integrated {}: {}", task.task_id, task.title),
        });
        changed_checks(&task.changed_checks).into_iter().for_each(|note| screen.line(format!("  {note}")));
    }
    if let Some((from, to)) = from_commit.zip(to_commit) {
        let check = if verified { "its new tip is verified" } else { "not verified" };
        screen.line(format!("{branch} {from:.10}..{to:.10} ({check})"));
    }
    pushed_to.into_iter().for_each(|upstream| screen.line(format!("pushed to {upstream}")));
    tasks.into_iter().filter_map(|it| it.closed).for_each(|closed| draw_closed(screen, closed));
}
