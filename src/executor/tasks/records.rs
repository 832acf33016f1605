//! Creating, rejecting, recovering and cancelling tasks, which only write to the database.

use super::{
    LONGEST_SUMMARY, LONGEST_TEXT, check_text, follow_up, refusal, settled_assignment, shared_policy, title,
    wrong_state,
};
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentState, CancelTask, Closure, CreateTask, RecoverTask, RejectTask, Task, TaskChanged,
    TaskState,
};
use crate::contract::text::clip;
use crate::contract::{Error, Result};
use crate::executor::command::check_directories;
use crate::executor::{Call, Host, Policy, Record, Recorder};
use crate::git::{Checkout, Direct};
use crate::store::Tx;
use crate::store::tasks::NewTask;

const LONGEST_TITLE: usize = 1024;
const MOST_DEPENDENCIES: usize = 1000;

impl Recorder for CreateTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(self, _: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        check_text("title", &self.title, LONGEST_TITLE)?;
        if !self.description.trim().is_empty() || self.description.len() > LONGEST_TEXT {
            check_text("description", &self.description, LONGEST_TEXT)?;
        }
        if self.after.len() > MOST_DEPENDENCIES {
            let message = format!("a task can come after at most {MOST_DEPENDENCIES} others");
            return Err(Error::invalid(message).argument("after"));
        }
        check_directories(call, None)?;
        let base = choose_base(call, self.base.as_deref()).map_err(|error| error.argument("base"))?;
        Ok(Record::new(format!("create task: {}", self.title), move |tx, call| {
            let dependency = |reference: &String| match tx.resolve_task(&call.project, reference)? {
                task if task.state == TaskState::Cancelled => Err(wrong_state(&task, "waited for")),
                task => Ok(task.id),
            };
            let after: Result<Vec<_>> = self.after.iter().map(dependency).collect();
            let new = NewTask {
                project: &call.project,
                title: &self.title,
                description: &self.description,
                base: base.as_deref(),
                after: &after.map_err(|error| error.argument("after"))?,
                created_by: &call.actor.name,
            };
            let Task { id, state, .. } = tx.create_task(&new, call.id)?;
            Ok(TaskChanged { task_id: id, state, assignment_id: None, worktree: None })
        }))
    }
}

/// The branch that was asked for, or else the caller's. A task's own branch will be deleted, so from its worktree
/// that means the main checkout's.
fn choose_base(call: &Call, asked: Option<&str>) -> Result<Option<String>> {
    let own = Checkout::holding(call.origin.path()).filter(|checkout| checkout.made_for().is_none());
    let Some(checkout) = own.or_else(|| Checkout::holding(call.project.path())) else {
        let no_branches =
            || Error::invalid(format!("{} is not in a git repository, so it has no branches", call.project));
        return asked.map_or(Ok(None), |_| Err(no_branches()));
    };
    let git = &mut Direct(&call.inheritance.env);
    let Some(asked) = asked else {
        return match checkout.current_branch(git)?.0.into_string() {
            Ok(branch) if !branch.is_empty() => Ok(Some(branch)),
            Ok(_) => {
                Err(Error::invalid("HEAD is detached, so there is no current branch: name one with --base"))
            }
            Err(_) => Err(Error::invalid("the current branch's name is not UTF-8: name another with --base")),
        };
    };
    check_text("base", asked, LONGEST_TITLE)?;
    let branch = asked.trim_start_matches("refs/heads/");
    // The current branch may have no commit yet.
    if checkout.is_branch(git, branch)?
        || (!branch.is_empty() && checkout.current_branch(git)?.lossy() == branch)
    {
        return Ok(Some(branch.to_owned()));
    }
    Err(Error::not_found(format!("there is no local branch called {:?}", clip(asked, 80))))
}

/// A record operation on one task. `change` is given the task and its assignment as they are in the transaction.
fn on_task(
    host: &Host,
    call: &Call,
    reference: &str,
    [verb, done]: [&'static str; 2],
    change: impl Fn(&Tx, &Call, &Task, Option<&Assignment>) -> Result<()> + Send + 'static,
) -> Result<Record<TaskChanged>> {
    let task = host.store.read(|db| db.resolve_task(&call.project, reference))?;
    Ok(Record::new(title(verb, &task), move |tx, call| {
        let task = tx.task(task.id)?;
        let held = settled_assignment(tx, &task, done)?;
        change(tx, call, &task, held.as_ref())?;
        let (state, worktree) = (tx.task(task.id)?.state, held.and_then(|held| held.worktree));
        Ok(TaskChanged { task_id: task.id, state, assignment_id: task.assignment_id, worktree })
    }))
}

impl Recorder for RejectTask {
    const POLICY: Policy = shared_policy(Role::Operator).in_browser();

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        check_text("message", &self.message, LONGEST_TEXT)?;
        on_task(host, call, &self.task_id, ["reject", "rejected"], move |tx, call, task, held| {
            let held = held.filter(|it| it.state == AssignmentState::Submitted);
            let id = held.ok_or_else(|| wrong_state(task, "rejected"))?.id;
            let reject = |it: &mut Assignment| {
                (it.state, it.feedback) = (AssignmentState::Rejected, Some(self.message.clone()));
            };
            tx.change_assignment(id, call.id, reject).map(drop)
        })
    }
}

impl Recorder for RecoverTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        on_task(host, call, &self.task_id, ["recover", "recovered"], |tx, call, task, held| {
            let held = held.filter(|it| task.state == TaskState::Assigned || it.is_resumable());
            let held = held.ok_or_else(|| wrong_state(task, "recovered"))?;
            if !call.actor.controls(&held.owner) {
                return Err(Error::denied(format!(
                    "a {} cannot recover {}, which is {}'s work",
                    call.actor.role, task.id, held.owner
                )));
            }
            if !tx.state_of(held.operation_id)?.is_terminal() {
                let why =
                    format!("{} is still at work on it; cancel {} first", held.owner, held.operation_id);
                return Err(refusal(task, "recovered", why));
            }
            if let Some(agent) = tx.agent_at_work_on(held)? {
                let why = format!(
                    "{agent} is still at work on it; if it is gone, `coyard agent remove {agent}` first"
                );
                return Err(refusal(task, "recovered", why));
            }
            tx.change_assignment(held.id, call.id, |it| it.state = AssignmentState::Released).map(drop)
        })
    }
}

impl Recorder for CancelTask {
    const POLICY: Policy = shared_policy(Role::Operator).in_browser().essential();

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        self.reason.iter().try_for_each(|reason| check_text("reason", reason, LONGEST_SUMMARY))?;
        on_task(host, call, &self.task_id, ["cancel", "cancelled"], move |tx, call, task, held| {
            match task.state {
                TaskState::Cancelled => return Ok(()),
                TaskState::Integrated | TaskState::Closed => return Err(wrong_state(task, "cancelled")),
                _ => {}
            }
            let closure =
                Closure { by: call.actor.name.clone(), summary: self.reason.clone(), override_reason: None };
            tx.end_task(task.id, AssignmentState::Cancelled, &closure, call.id)?;
            follow_up::tidy_task(tx, task.id, call.id)?;
            held.map_or(Ok(()), |held| tx.cancel(held.operation_id, false, &call.actor).map(drop))
        })
    }
}
