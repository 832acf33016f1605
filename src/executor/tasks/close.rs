//! Accepting a task's work.

use serde::{Deserialize, Serialize};

use super::{
    LONGEST_SUMMARY, check_text, follow_up, refusal, settle, settled_assignment, shared_policy, tidy, title,
    wrong_state,
};
use crate::contract::agent::OPERATOR;
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentState, CloseTask, Closed, Closure, Task, TaskId, TaskState,
};
use crate::contract::{Error, Operation, OperationId, Result, State, to_json};
use crate::executor::action::stored_plan;
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{Branch, Checkout, branch_ref};
use crate::hooks;
use crate::store::{Db, Tx};

#[derive(Serialize, Deserialize)]
struct Plan {
    task_id: TaskId,
}

/// Closes `task`, unless it has changed since it was read, and then tidies its worktrees. If it is closed already,
/// it only does that.
pub fn close(run: &mut Run, task: Task, closure: Closure) -> Result<Closed, Halt> {
    let (task_id, by) = (task.id, run.operation().id);
    let (released, assignments) = run.host().store.write(move |tx| {
        let released = match tx.task(task_id)? {
            now if now.state == TaskState::Closed => Vec::new(),
            now if (now.state, now.updated_at) != (task.state, task.updated_at) => {
                return Err(refusal(&now, "closed", "it changed just now"));
            }
            now => {
                settled_assignment(tx, &now, "closed")?;
                tx.end_task(task_id, AssignmentState::Closed, &closure, by)?
            }
        };
        Ok((released, tx.assignments_of(task_id)?))
    })?;
    hooks::point("close.after_record");
    let mut kept_worktrees = Vec::new();
    for assignment in &assignments {
        kept_worktrees.extend(tidy::tidy(run, assignment)?);
    }
    Ok(Closed { task_id, released, kept_worktrees })
}

impl CloseTask {
    fn check_state(&self, db: &Db, task: &Task) -> Result<()> {
        let was_worked_on = || {
            Result::<_>::Ok(
                db.assignments_of(task.id)?.iter().any(|it| it.state == AssignmentState::Released),
            )
        };
        match task.state {
            TaskState::Closed => Err(wrong_state(task, "closed")),
            TaskState::Submitted | TaskState::Integrated => Ok(()),
            _ if self.override_reason.is_some() => Ok(()),
            TaskState::Open if !was_worked_on()? => Ok(()),
            state => Err(needs_override(task, &format!("it is {state}, with no submission to accept"))),
        }
    }
}

fn check_may_override(actor: &str) -> Result<()> {
    match actor {
        OPERATOR => Ok(()),
        _ => Err(Error::denied("only the operator can close a task whose work is not integrated")),
    }
}

fn needs_override(task: &Task, why: &str) -> Error {
    refusal(
        task,
        "closed",
        format_args!("{why}; the operator can close it all the same with --override REASON"),
    )
}

/// A submission with no commits of its own needs no integration, nor does one that was merged by hand. An integration
/// counts until it is taken off its base, and still does once that branch has been deleted.
fn check_integrated(run: &mut Run, task: &Task, assignment: &Assignment) -> Result<(), Halt> {
    let (Some(commit), Some(base)) = (assignment.submitted_commit(), &assignment.base) else { return Ok(()) };
    if Some(commit) == assignment.base_commit.as_deref() {
        return Ok(());
    }
    let main = Checkout::of(&task.project)?;
    if settle::standing_integration(run, &main, assignment)?.is_some()
        || main.contains(run, &branch_ref(base), commit)?
        || assignment.integration.is_some() && Branch::look_up(run, &main, base)?.is_none()
    {
        return Ok(());
    }
    let why = match assignment.integration {
        Some(_) => format!(
            "what was integrated is not on {base} any more: it has been rewritten, or must be integrated again"
        ),
        None => format!("its submission has commits that are not on {base}, so integrate it first"),
    };
    Err(needs_override(task, &why).into())
}

impl Executor for CloseTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        check_text("summary", &self.summary, LONGEST_SUMMARY)?;
        if let Some(reason) = &self.override_reason {
            check_text("override_reason", reason, LONGEST_SUMMARY)?;
            check_may_override(&call.actor.name)?;
        }
        let task = host.store.read(|db| db.resolve_task(&call.project, &self.task_id))?;
        host.store.read(|db| self.check_state(db, &task))?;
        let held = task.assignment_id.map(|id| host.store.read(|db| db.assignment(id))).transpose()?;
        let lane = held.filter(|held| held.worktree.is_some()).map(|held| held.directory);
        let work =
            Work::new(title("close", &task), Schedule { parallel: lane.is_none(), ..Schedule::default() });
        Ok(Work { lane, plan: Some(to_json(&Plan { task_id: task.id })), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Closed, Halt> {
        let Plan { task_id } = run.plan()?;
        let (task, held) = run.host().store.read(|db| {
            let task = db.task(task_id)?;
            settled_assignment(db, &task, "closed").map(|held| (task, held))
        })?;
        if task.state != TaskState::Closed {
            run.host().store.read(|db| self.check_state(db, &task))?;
        }
        if let Some(held) = held.filter(|_| {
            matches!(task.state, TaskState::Submitted | TaskState::Integrated)
                && self.override_reason.is_none()
        }) {
            check_integrated(run, &task, &held)?;
        }
        let by = run.operation().actor.clone();
        close(run, task, Closure { by, summary: Some(self.summary), override_reason: self.override_reason })
    }

    fn ended(tx: &Tx, id: OperationId, state: State) -> Result<()> {
        if state == State::Succeeded {
            return Ok(());
        }
        follow_up::tidy_task(tx, stored_plan::<Plan>(&tx.operation(id)?)?.task_id, id)
    }

    fn retrying(tx: &Tx, last: &Operation, attempt: OperationId, _: bool) -> Result<()> {
        match last.request.contains_key("override_reason") {
            true => check_may_override(&tx.operation(attempt)?.actor),
            false => Ok(()),
        }
    }
}
