//! What became of each task of an integration: in its assignment, and in the operation's result.

use super::landing::Integration;
use super::plan::{Entry, Refusal, Verdict};
use super::still_submitted;
use crate::contract::task::{
    Assignment, Closure, Integrated, IntegrationFailure, OnlyTask, TaskOutcome, TaskResult, TaskState,
};
use crate::contract::text::clip;
use crate::contract::{Failure, FailureCode, OperationId, Result, to_json};
use crate::executor::tasks::close::close;
use crate::executor::tasks::{settle, wrong_state};
use crate::executor::{Halt, Run};
use crate::store::Tx;

impl Integration {
    /// `stopped` is why the plan was not carried out to its end.
    pub fn finish(mut self, run: &mut Run, stopped: Option<Failure>) -> Result<Integrated, Halt> {
        // A conflict or a failed check may have been with work that has not landed after all.
        let overruled = stopped.clone().filter(|_| !self.is_pushed);
        let overruled = overruled.map(|it| Verdict::Refused(Refusal::blameless(it.code, it.message)));
        self.plan.progress.joins.retain(|_, _| stopped.is_some() || self.plan.candidate_commit.is_none());
        let (id, plan) = (run.operation().id, self.plan.clone());
        let results = run.host().store.write(move |tx| {
            let mut plan = plan.clone();
            let results = plan.tasks.iter_mut().map(|entry| match overruled {
                Some(_) => record(tx, &mut Entry { verdict: overruled.clone(), ..entry.clone() }, id),
                None => record(tx, entry, id),
            });
            let results = results.collect::<Result<_>>()?;
            tx.set_plan(id, &to_json(&plan)).map(|()| results)
        })?;
        let mut result = self.describe(results, stopped.is_none());
        run.set_result(&result);
        if let Some(failure) = stopped {
            return Err(if self.is_pushed { pushed_only(failure) } else { Halt::Failed(failure) });
        }
        if self.request.close {
            close_landed(run, &mut result)?;
        }
        match summarise(run, &result.tasks) {
            Some(halt) => Err(halt),
            None => Ok(result),
        }
    }

    fn describe(&self, mut tasks: Vec<TaskResult>, is_complete: bool) -> Integrated {
        let plan = &self.plan;
        for task in tasks.iter_mut().filter(|it| self.had_landed && it.outcome == TaskOutcome::Integrated) {
            task.outcome = TaskOutcome::AlreadyApplied;
        }
        let to_commit =
            plan.candidate_commit.clone().filter(|it| is_complete && Some(it) != plan.expected_tip.as_ref());
        let only = match (&tasks[..], plan.tasks.first().and_then(Entry::landing)) {
            ([task], Some(landing)) if task.failure.is_none() => Some(OnlyTask {
                task_id: task.task_id,
                assignment_id: landing.plan.assignment_id,
                strategy: landing.plan.strategy,
                expected_tip: landing.plan.expected_tip.clone(),
                submitted_commit: task.submitted_commit.clone(),
                candidate_commit: landing.plan.candidate_commit.clone(),
                already_applied: task.outcome == TaskOutcome::AlreadyApplied,
                closed: None,
            }),
            _ => None,
        };
        Integrated {
            target_branch: plan.target_branch.clone(),
            from_commit: to_commit.as_ref().and(plan.expected_tip.clone()),
            to_commit,
            verified: plan.verified && tasks.iter().any(|it| it.failure.is_none()),
            pushed_to: plan.push.as_ref().filter(|_| self.is_pushed).map(|it| it.upstream.name().to_owned()),
            tasks,
            only,
        }
    }
}

fn record(tx: &Tx, entry: &mut Entry, by: OperationId) -> Result<TaskResult> {
    let work = still_submitted(tx, entry).ok().filter(|it| it.integration.is_none());
    let (outcome, failure) = match &mut entry.verdict {
        Some(Verdict::Lands(landing)) => {
            settle::record_applied(tx, &landing.plan, by)?;
            (if landing.is_new { TaskOutcome::Integrated } else { TaskOutcome::AlreadyApplied }, None)
        }
        Some(Verdict::Refused(refusal)) => {
            if let Some(work) = work.filter(|_| !refusal.is_handed_back) {
                record_refusal(tx, &work, refusal, by)?;
                refusal.is_handed_back = refusal.advice.is_some();
            }
            let outcome =
                if refusal.is_handed_back { TaskOutcome::HandedBack } else { TaskOutcome::NotIntegrated };
            (outcome, Some(refusal.failure.clone()))
        }
        None => (TaskOutcome::NotIntegrated, None),
    };
    let Entry { task_id, submitted_commit, changed_checks, .. } = entry.clone();
    let title = tx.task(task_id)?.title;
    Ok(TaskResult { task_id, title, submitted_commit, outcome, failure, changed_checks, closed: None })
}

fn record_refusal(tx: &Tx, work: &Assignment, refusal: &Refusal, by: OperationId) -> Result<()> {
    let Refusal { failure, advice, output, .. } = refusal;
    let output = if output.is_empty() { String::new() } else { format!(" The output ended:\n\n{output}") };
    let feedback =
        advice.as_ref().map(|it| format!("Integration {by} failed: {}. {it}{output}", failure.message));
    tx.change_assignment(work.id, by, |it| {
        // Feedback that still stands keeps the failure that it is about.
        if let Some(submission) =
            it.submission.as_mut().filter(|_| feedback.is_some() || it.feedback.is_none())
        {
            submission.failure = Some(IntegrationFailure { failure: failure.clone(), operation_id: by });
        }
        it.feedback = feedback.or(it.feedback.take());
    })
    .map(drop)
}

fn pushed_only(Failure { code, message }: Failure) -> Halt {
    let message = format!("the work was pushed, but the local branch has not moved: {message}");
    Halt::Partial(Failure { code, message })
}

fn close_landed(run: &mut Run, result: &mut Integrated) -> Result<(), Halt> {
    for landed in result.tasks.iter_mut().filter(|it| it.failure.is_none()) {
        let (task, work) = run.host().store.read(|db| {
            let task = db.task(landed.task_id)?;
            task.assignment_id.map(|id| db.assignment(id)).transpose().map(|work| (task, work))
        })?;
        if !matches!(task.state, TaskState::Integrated | TaskState::Closed) {
            return Err(wrong_state(&task, "closed").into());
        }
        let (by, summary) = (run.operation().actor.clone(), work.and_then(|it| Some(it.submission?.summary)));
        landed.closed = Some(close(run, task, Closure { by, summary, override_reason: None })?);
        result.only.iter_mut().for_each(|only| only.closed.clone_from(&landed.closed));
    }
    run.set_result(result);
    Ok(())
}

/// How the operation ends if some task did not land.
fn summarise(run: &mut Run, tasks: &[TaskResult]) -> Option<Halt> {
    let failed = Vec::from_iter(tasks.iter().filter_map(|it| Some((it.task_id, it.failure.as_ref()?))));
    let (_, main_cause) = failed.iter().find(|it| it.1.code == FailureCode::BaseBroken).or(failed.first())?;
    if tasks.len() == 1 {
        return Some(Halt::Failed((*main_cause).clone()));
    }
    for task in tasks {
        let (id, title) = (task.task_id.short(), clip(&task.title, 50));
        let why = task.failure.as_ref().map(|it| format!(": {}", it.message)).unwrap_or_default();
        run.say(format_args!("{id} ({title}): {}{why}", task.outcome.as_str().replace('_', " ")));
    }
    let list =
        Vec::from_iter(failed.iter().map(|(id, failure)| format!("{} ({})", id.short(), failure.code)));
    let message = format!("{} of {} tasks did not land: {}", failed.len(), tasks.len(), list.join(", "));
    let failure = Failure { code: main_cause.code, message };
    Some(if failed.len() == tasks.len() { Halt::Failed(failure) } else { Halt::Partial(failure) })
}
