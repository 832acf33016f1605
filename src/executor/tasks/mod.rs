//! Tasks, their worktrees and their integration.
//!
//! Work that is not on its base branch is never deleted. A branch and its checkout move together or not at all.
//! After a crash, git shows how far an operation got.

mod backlog;
mod checks;
pub mod claim;
pub mod cleaning;
mod close;
pub mod diff;
mod follow_up;
mod integrate;
mod preparation;
mod records;
mod settle;
mod submit;
mod sync;
mod tidy;
mod worktree;

pub use self::checks::governing_file;
pub use self::worktree::{configured_in, main_project};
use super::{Kind, Policy};
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, CancelTask, ClaimTask, CloseTask, CreateTask, EditTask, GiveUpTask, ImportTasks,
    IntegrateTask, IntegrationPlan, RecoverTask, RejectTask, SettleIntegrations, SubmitTask, SyncTask, Task,
    TidyAssignment,
};
use crate::contract::text::clip;
use crate::contract::{Error, Result};
use crate::store::Db;

pub const KINDS: &[Kind] = &[
    Kind::record::<CreateTask>(),
    Kind::record::<ImportTasks>(),
    Kind::record::<EditTask>(),
    Kind::record::<GiveUpTask>(),
    Kind::work::<ClaimTask>(),
    Kind::work::<SyncTask>(),
    Kind::work::<SubmitTask>(),
    Kind::record::<RejectTask>(),
    Kind::work::<CloseTask>(),
    Kind::record::<RecoverTask>(),
    Kind::record::<CancelTask>(),
    Kind::work::<IntegrateTask>(),
    Kind::work::<SettleIntegrations>(),
    Kind::work::<TidyAssignment>(),
];

/// The most bytes in a summary or a reason, which may become one argument of git.
const LONGEST_SUMMARY: usize = 64 << 10;
/// The most bytes in a description or a message.
const LONGEST_TEXT: usize = 1 << 20;

/// The policy of a kind that belongs to the main worktree's project, whichever worktree asks.
pub const fn shared_policy(role: Role) -> Policy {
    Policy { project: main_project, ..Policy::for_role(role) }
}

fn check_text(argument: &str, text: &str, longest: usize) -> Result<()> {
    let fault = match text {
        _ if text.trim().is_empty() => "is empty".to_owned(),
        _ if text.len() > longest => format!("has {} bytes, and the limit is {longest}", text.len()),
        _ if text.contains('\0') => "holds a NUL character".to_owned(),
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("the {} {fault}", argument.replace('_', " "))).argument(argument))
}

/// An operation's title: `claim Q69G5FAV: Fix the login redirect`.
fn title(verb: &str, task: &Task) -> String {
    format!("{verb} {}: {}", task.id.short(), task.title)
}

/// "TASK cannot be DONE: WHY"
fn refusal(task: &Task, done: &str, why: impl std::fmt::Display) -> Error {
    let message = format!("{} ({}) cannot be {done}: {why}", task.id, clip(&task.title, 60));
    Error::conflict(message).with("task_id", task.id).with("state", task.state)
}

fn wrong_state(task: &Task, done: &str) -> Error {
    let owner = task.assignment_state.filter(|state| !state.has_ended()).zip(task.owner.as_ref());
    let held = owner.map_or(String::new(), |(state, owner)| match state.as_str() == task.state.as_str() {
        true => format!(" (held by {owner})"),
        false => format!(" (held by {owner}, {state})"),
    });
    refusal(task, done, format_args!("it is {}{held}", task.state))
}

/// The task's assignment, to be changed. That is refused while its work may be on the way to the target.
fn settled_assignment(db: &Db, task: &Task, done: &str) -> Result<Option<Assignment>> {
    let plans = db.unsettled_plans(&task.project)?;
    let is_own = |plan: &IntegrationPlan| Some(plan.assignment_id) == task.assignment_id;
    if let Some((by, _)) = plans.iter().find(|(_, planned)| planned.submissions.iter().any(is_own)) {
        let why = format!("{by} is integrating it; if that has ended, finish it with `coyard op retry`");
        return Err(refusal(task, done, why));
    }
    task.assignment_id.map(|id| db.assignment(id)).transpose()
}
