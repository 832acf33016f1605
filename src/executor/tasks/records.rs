//! Rejecting, giving up, recovering and cancelling tasks, which only write to the database.

use super::{
    LONGEST_SUMMARY, LONGEST_TEXT, check_text, follow_up, refusal, settled_assignment, shared_policy, title,
    wrong_state,
};
use crate::contract::agent::AgentState;
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentState, AttentionCode, CancelTask, Closure, GiveUpTask, RecoverTask, RejectTask,
    Task, TaskChanged, TaskState,
};
use crate::contract::{Error, Result};
use crate::executor::{Call, Host, Policy, Record, Recorder};
use crate::store::Tx;
use crate::store::agents::inboxes::Inbox;

/// A record operation on one task. `change` is given the task and its assignment as they are in the transaction.
pub fn on_task(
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

fn check_controls(call: &Call, verb: &str, held: &Assignment) -> Result<()> {
    if call.actor.controls(&held.owner) {
        return Ok(());
    }
    let (role, task, owner) = (call.actor.role, held.task_id, &held.owner);
    Err(Error::denied(format!("a {role} cannot {verb} {task}, which is {owner}'s work")))
}

impl Recorder for RejectTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        check_text("message", &self.message, LONGEST_TEXT)?;
        on_task(host, call, &self.task_id, ["reject", "rejected"], move |tx, call, task, held| {
            let held = held.filter(|it| it.state == AssignmentState::Submitted);
            let held = held.ok_or_else(|| wrong_state(task, "rejected"))?;
            check_controls(call, "reject", held)?;
            tx.redirect_task(task.id, call.id)?;
            tx.change_assignment(held.id, call.id, |it| {
                (it.state, it.feedback) = (AssignmentState::Rejected, Some(self.message.clone()));
            })?;
            // A worker that is gone has no use for it, and the next one finds it in its prompt.
            if let Some(agent) = tx.agent(&held.owner)?.filter(|agent| agent.state == AgentState::Active) {
                let text = format!("Your submission of {} was rejected: {}", task.id, self.message);
                tx.deliver(
                    &Inbox { project: agent.project, owner: agent.name },
                    call.id,
                    &call.actor.name,
                    &text,
                )?;
            }
            Ok(())
        })
    }
}

impl Recorder for GiveUpTask {
    const POLICY: Policy = shared_policy(Role::Worker);

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        check_text("reason", &self.reason, LONGEST_SUMMARY)?;
        on_task(host, call, &self.task_id, ["give up", "given up"], move |tx, call, task, held| {
            let held = held.filter(|it| it.needs_work()).ok_or_else(|| wrong_state(task, "given up"))?;
            check_controls(call, "give up", held)?;
            tx.record_giving_up(task.id, &self.reason, call.id)
        })
    }
}

impl Recorder for RecoverTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<TaskChanged>> {
        on_task(host, call, &self.task_id, ["recover", "recovered"], |tx, call, task, held| {
            // Its workers failed before they had a worktree.
            if held.is_none()
                && task.attention.as_ref().is_some_and(|it| it.code == AttentionCode::AttemptsUsed)
            {
                return tx.redirect_task(task.id, call.id);
            }
            let held = held.filter(|it| task.state == TaskState::Assigned || it.is_resumable());
            let held = held.ok_or_else(|| wrong_state(task, "recovered"))?;
            check_controls(call, "recover", held)?;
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
            tx.leave_fleet(task.id)?;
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
