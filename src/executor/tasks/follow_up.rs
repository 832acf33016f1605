//! Operations that the daemon asks for itself, to clear up after another under the gate that this needs.

use crate::contract::fields::to_fields;
use crate::contract::request::Actor;
use crate::contract::task::{Assignment, SettleIntegrations, TaskId, TidyAssignment};
use crate::contract::{OperationId, OsText, Request, Result};
use crate::store::Tx;
use crate::store::environments::Inheritance;
use crate::store::queues::Needs;
use crate::store::transitions::{Accepted, Enqueued};

/// It runs git in the environment of `cause`, while that is kept.
fn enqueue<R: Request>(
    tx: &Tx,
    request: &R,
    title: &str,
    lane: &OsText,
    cause: OperationId,
) -> Result<OperationId> {
    let environment = match tx.held_environment(tx.latest_id(cause)?)? {
        Some((held, _)) => held,
        None => tx.store_environment(&Inheritance::bare().pack())?,
    };
    let (id, project) = (OperationId::generate(), &tx.operation(cause)?.project);
    let (key, actor, request) = (&id.to_string(), &Actor::daemon(), &to_fields(request));
    let needs = &Needs { lane: Some(lane.clone()), ..Needs::default() };
    let accepted = Accepted { id, key, kind: R::KIND, project, actor, request, title, label: None };
    tx.enqueue(&accepted, &Enqueued { needs, plan: None, environment, has_input: false, retry_of: None })?;
    Ok(id)
}

/// Has an ended assignment's worktree removed, if it still has one. While an operation supervises the assignment,
/// or a launched agent works there, that is left to their end.
pub fn tidy(tx: &Tx, assignment: &Assignment, cause: OperationId) -> Result<()> {
    if assignment.worktree.is_none()
        || assignment.worktree_removed
        || !tx.state_of(assignment.operation_id)?.is_terminal()
        || tx.agent_at_work_on(assignment)?.is_some()
    {
        return Ok(());
    }
    let title = format!("tidy the worktree of {}: {}", assignment.task_id.short(), assignment.title);
    enqueue(tx, &TidyAssignment { assignment_id: assignment.id }, &title, &assignment.directory, cause)
        .map(drop)
}

/// Does so for all the assignments of a task, if it is closed or cancelled.
pub fn tidy_task(tx: &Tx, task: TaskId, cause: OperationId) -> Result<()> {
    if tx.task(task)?.state.is_unfinished() {
        return Ok(());
    }
    tx.assignments_of(task)?.iter().try_for_each(|assignment| tidy(tx, assignment, cause))
}

/// Has an interrupted integration settled before anything else runs in the checkout.
pub fn settle(tx: &Tx, project: &OsText, cause: OperationId) -> Result<()> {
    let id = enqueue(tx, &SettleIntegrations {}, "settle an interrupted integration", project, cause)?;
    tx.promote(id, &Actor::daemon())
}
