//! A fleet's count of the workers that each task has used. It is written with each spawn's acceptance and end, so a
//! crash cannot miscount.

use std::time::Duration;

use crate::contract::fleet::{FleetPause, FleetState, PauseCode};
use crate::contract::task::{AttentionCode, TaskId, TaskState};
use crate::contract::{Error, FailureCode, Operation, Result, State};
use crate::executor::Call;
use crate::store::Tx;
use crate::store::fleets::Attempt;

/// A worker that fails sooner than this has failed at once.
const AT_ONCE: Duration = Duration::from_mins(1);
/// When that has happened on this many tasks in a row, the fault is taken to be the provider's.
const TASKS_BEFORE_PAUSE: u64 = 3;

/// How long a task waits after this many attempts: 1 s, 4 s, 16 s, and so on up to 5 minutes.
fn backoff(attempts: u32) -> Duration {
    Duration::from_secs(4_u64.saturating_pow(attempts.saturating_sub(1))).min(LONGEST_BACKOFF)
}

pub const LONGEST_BACKOFF: Duration = Duration::from_mins(5);

/// Counts a fleet's spawn, unless the fleet or the task has changed since it was decided on.
pub fn begin(tx: &Tx, call: &Call, task: TaskId, agent: &str) -> Result<()> {
    let is_running = tx.fleet(&call.project)?.is_some_and(|it| it.fleet.state == FleetState::Running);
    if !is_running || tx.task(task)?.attention.is_some() {
        return Err(Error::conflict(format!("the fleet no longer wants a worker on {task}")));
    }
    tx.begin_attempt(&call.project, task, agent, call.id)
}

/// Records how the worker of `attempt`, whose spawn this is, has done.
pub fn end(tx: &Tx, attempt: &Attempt, spawn: &Operation) -> Result<()> {
    let (task, project) = (tx.task(attempt.task)?, &spawn.project);
    let not_before = tx.now().after(backoff(attempt.number));
    let has_submitted = !matches!(task.state, TaskState::Open | TaskState::Assigned) && !task.has_feedback;
    let has_reported =
        task.attention.is_some_and(|it| matches!(it.code, AttentionCode::GaveUp | AttentionCode::Question));
    let was_stopped = spawn.state == State::Cancelled && !has_submitted;
    if was_stopped && tx.was_cancelled_by_a_caller(attempt.spawn)? {
        // Whoever stopped the worker does not want another in its place.
        return tx.leave_fleet(task.id);
    }
    if was_stopped || spawn.was_interrupted() && spawn.steps.is_empty() {
        return tx.void_attempt(attempt.spawn, tx.now());
    }
    let duration = tx.now().since(spawn.started_at.unwrap_or(spawn.created_at));
    let is_failure = !has_submitted && !has_reported && !spawn.was_interrupted();
    let failed_at_once = is_failure && duration < AT_ONCE && !spawn.failed_with(FailureCode::TimedOut);
    tx.end_attempt(attempt.spawn, not_before, failed_at_once)?;
    let Some(mut record) = tx.fleet(project)? else { return Ok(()) };
    let pause = record.fleet.pause.as_ref().map(|pause| pause.code);
    if !failed_at_once {
        tx.forget_failures_at_once(project, false)?;
        // A worker from before the pause has shown that the provider works.
        if task.state == TaskState::Submitted
            && has_submitted
            && pause == Some(PauseCode::ProviderFailing)
            && record.fleet.state == FleetState::Paused
        {
            (record.fleet.state, record.fleet.pause) = (FleetState::Running, None);
            tx.save_fleet(&record, attempt.spawn)?;
        }
    } else if pause.is_some() {
        // It started before the pause, and failed as the others did.
        tx.forget_failures_at_once(project, true)?;
    } else if tx.tasks_failed_at_once(project)? >= TASKS_BEFORE_PAUSE {
        tx.forget_failures_at_once(project, true)?;
        let message = format!(
            "workers failed at once on {TASKS_BEFORE_PAUSE} tasks in a row; the last {} (`coyard logs {}`)",
            tx.how_worker_ended(spawn.id)?,
            attempt.spawn.short()
        );
        tx.pause_fleet(project, &FleetPause { code: PauseCode::ProviderFailing, message }, attempt.spawn)?;
    }
    Ok(())
}
