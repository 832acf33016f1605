//! A fleet's integrations: what it asks for, and what it makes of the outcome.

use crate::contract::fleet::{Fleet, FleetPause, PauseCode};
use crate::contract::task::{Assignment, IntegrateTask, Integrated, NamedTask, TaskOutcome, TaskResult};
use crate::contract::{Failure, FailureCode, Operation, Result, State, json};
use crate::store::Store;
use crate::store::fleets::FleetRecord;

/// How many integrations in a row may fail for passing reasons.
const MOST_FRUITLESS: u32 = 20;
/// How many submissions an integration takes after one of those. Work piles up meanwhile, and a taller stack would take
/// longer and be overtaken again.
const SMALL_BATCH: usize = 10;

pub fn request(fleet: &Fleet, submissions: &[Assignment], fruitless: u32) -> IntegrateTask {
    let most = if fruitless == 0 { submissions.len() } else { SMALL_BATCH };
    let tasks = submissions.iter().take(most).map(|it| NamedTask {
        task_id: it.task_id.to_string(),
        expected_commit: it.submitted_commit().map(str::to_owned),
    });
    IntegrateTask { tasks: tasks.collect(), close: true, push: fleet.push, ..IntegrateTask::default() }
}

/// Moves on from an integration that has ended, and pauses the fleet if another would fail in the same way.
pub fn finish(store: &Store, record: &FleetRecord, ended: &Operation, fruitless: &mut u32) -> Result<()> {
    let pause = |code, why: &str| {
        Some(FleetPause { code, message: format!("{why} (`coyard logs {}`)", ended.id.short()) })
    };
    let pause = match obstacle(ended) {
        _ if ended.state == State::Cancelled => {
            let is_deliberate = store.read(|db| db.was_cancelled_by_a_caller(ended.id))?;
            pause(PauseCode::IntegrationFailing, "its integration was cancelled").filter(|_| is_deliberate)
        }
        None => {
            *fruitless = 0;
            None
        }
        Some(Failure { code: FailureCode::BaseBroken, message }) => pause(PauseCode::BaseBroken, &message),
        Some(Failure { code, .. }) if may_pass(code) && *fruitless + 1 < MOST_FRUITLESS => {
            *fruitless += 1;
            None
        }
        Some(Failure { message, .. }) => pause(PauseCode::IntegrationFailing, &message),
    };
    if pause.is_some() {
        *fruitless = 0;
    }
    let (record, id) = (record.clone(), ended.id);
    store.write(move |tx| {
        tx.finish_batch(&record, id)?;
        pause.iter().try_for_each(|pause| tx.pause_fleet(&record.project, pause, id))
    })
}

/// Why an integration left tasks as they were. A fault in a task's own work is no obstacle to the others, even if
/// that work was withdrawn before it could be handed back.
fn obstacle(ended: &Operation) -> Option<Failure> {
    let failure = ended.failure.clone()?;
    let result = ended.result.as_ref().and_then(|result| json::read::<Integrated>(result).ok());
    let tasks = result.map(|result| result.tasks).unwrap_or_default();
    let is_at_fault = |task: &TaskResult| {
        let code = task.failure.as_ref().map(|failure| failure.code);
        task.outcome == TaskOutcome::HandedBack
            || matches!(code, Some(FailureCode::MergeConflict | FailureCode::VerifyFailed))
    };
    if !tasks.iter().any(is_at_fault) {
        // A batch's own message only counts its tasks.
        let own = tasks.into_iter().filter_map(|task| task.failure).find(|it| it.code == failure.code);
        return own.or(Some(failure));
    }
    tasks.into_iter().filter(|task| !is_at_fault(task)).find_map(|task| task.failure)
}

fn may_pass(code: FailureCode) -> bool {
    use FailureCode::*;
    matches!(code, TargetMoved | DaemonRestarted | PreconditionFailed | ChecksChanged)
}
