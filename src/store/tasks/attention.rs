//! Why a task needs a person. The code follows from other records, so each write that changes one of those calls
//! [`Tx::update_attention`].

use rusqlite::params;

use super::PROJECT;
use crate::contract::agent::{AgentState, OPERATOR, Spawned};
use crate::contract::task::{
    Assignment, AssignmentState, AttentionCode, Dependency, Task, TaskId, TaskState,
};
use crate::contract::text::one_line;
use crate::contract::{OperationId, OsText, Result, State, json};
use crate::store::agents::inboxes::Inbox;
use crate::store::{Db, Tx};

/// The events, after `task.`.
pub(super) const RAISED: &str = "attention";
const CLEARED: &str = "attention_cleared";

const LONGEST_QUOTE: usize = 300;

#[derive(Default)]
struct Report {
    gave_up: Option<String>,
    question: Option<u64>,
}

impl Db<'_> {
    /// Oldest first.
    pub fn tasks_needing_attention(&self, project: &OsText, limit: usize) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT number FROM tasks INDEXED BY tasks_needing_attention
             WHERE project = {PROJECT} AND attention IS NOT NULL ORDER BY number LIMIT ?2"
        );
        self.tasks_of(&sql, params![project, limit])
    }

    fn report_on(&self, task: TaskId) -> Result<Report> {
        let sql = "SELECT gave_up, question FROM worker_reports WHERE task = ?";
        let read = |row: &rusqlite::Row| Ok(Report { gave_up: row.get(0)?, question: row.get(1)? });
        Ok(self.first(sql, [self.task_number(task)?], read)?.unwrap_or_default())
    }

    fn cancelled_dependency(&self, task: TaskId) -> Result<Option<Dependency>> {
        Ok(self.dependencies_of(task)?.into_iter().find(|it| it.state == TaskState::Cancelled))
    }

    fn assess(&self, task: &Task) -> Result<Option<AttentionCode>> {
        use AttentionCode::*;
        let is_exhausted = || Result::<_>::Ok(self.attempts_left(task.id)?.map(|left| left == 0));
        let held = match (task.state, task.assignment_id) {
            (TaskState::Open, _) if self.cancelled_dependency(task.id)?.is_some() => {
                return Ok(Some(DependencyCancelled));
            }
            (TaskState::Open, _) => return Ok((is_exhausted()? == Some(true)).then_some(AttemptsUsed)),
            (TaskState::Assigned | TaskState::Submitted, Some(id)) => self.assignment(id)?,
            _ => return Ok(None),
        };
        if !held.needs_work() {
            let changes_checks = held.submission.as_ref().is_some_and(|work| !work.changed_checks.is_empty());
            return Ok(changes_checks
                .then_some(ChecksChanged)
                .or(held.submitted_nothing().then_some(EmptySubmission)));
        }
        let report = self.report_on(task.id)?;
        let is_gone = self.agent(&held.owner)?.is_some_and(|agent| agent.state != AgentState::Active);
        Ok(match is_exhausted()? {
            _ if report.gave_up.is_some() => Some(GaveUp),
            _ if report.question.is_some() => Some(Question),
            _ if !is_gone => None,
            Some(true) => Some(AttemptsUsed),
            // The fleet resumes it, or is about to record that its worker has ended.
            Some(false) if self.has_active_fleet(&task.project)? => None,
            _ => Some(WorkerGone),
        })
    }

    pub(super) fn explain_attention(&self, task: &Task, code: AttentionCode) -> Result<String> {
        let (owner, quote) =
            (task.owner.as_deref().unwrap_or_default(), |text: &str| one_line(text, LONGEST_QUOTE));
        let latest = || Result::<_>::Ok(self.assignments_of(task.id)?.pop());
        let setback =
            || Result::<_>::Ok(latest()?.map(|it| self.setback(&it)).transpose()?.unwrap_or_default());
        Ok(match code {
            AttentionCode::WorkerGone => format!("its worker is gone: {}", setback()?),
            AttentionCode::AttemptsUsed => format!("it has used its attempts; in the last, {}", setback()?),
            AttentionCode::GaveUp => {
                format!("{owner} gave up: {}", quote(&self.report_on(task.id)?.gave_up.unwrap_or_default()))
            }
            AttentionCode::Question => {
                let inbox = Inbox { project: task.project.clone(), owner: OPERATOR.to_owned() };
                let before = self.report_on(task.id)?.question.unwrap_or_default().saturating_sub(1);
                let message = self.messages(&inbox, before)?.next().transpose()?;
                format!("{owner} asked: {}", quote(&message.map(|(_, it)| it.text).unwrap_or_default()))
            }
            AttentionCode::EmptySubmission => {
                let summary = latest()?.and_then(|it| it.submission).map(|work| work.summary);
                format!("{owner} submitted no changes, saying: {}", quote(&summary.unwrap_or_default()))
            }
            AttentionCode::ChecksChanged => {
                let changed =
                    latest()?.and_then(|it| it.submission).map(|work| work.changed_checks.join(", "));
                format!(
                    "it changes the checks ({}), so only the operator can integrate it",
                    changed.unwrap_or_default()
                )
            }
            AttentionCode::DependencyCancelled => {
                let other = self
                    .cancelled_dependency(task.id)?
                    .map(|it| format!("{} ({})", it.id.short(), quote(&it.title)));
                format!("it comes after {}, which was cancelled", other.unwrap_or_default())
            }
        })
    }

    /// Why an assignment's latest worker did not finish the task.
    fn setback(&self, it: &Assignment) -> Result<String> {
        let feedback = it.feedback.as_deref().map(|feedback| one_line(feedback, LONGEST_QUOTE));
        Ok(match (it.state, feedback) {
            (AssignmentState::Rejected, Some(feedback)) => format!("its work was rejected: {feedback}"),
            (AssignmentState::Submitted, Some(feedback)) => {
                // The feedback goes on with advice for a worker, which is of no use to a person.
                let failed = it.submission.as_ref().and_then(|work| work.failure.as_ref());
                let why = failed.map_or(feedback, |failed| {
                    let cause = one_line(&failed.failure.message, LONGEST_QUOTE);
                    format!("{cause} (`coyard logs {}`)", failed.operation_id.short())
                });
                format!("its work came back: {why}")
            }
            _ => format!("{} {}", it.owner, self.how_worker_ended(it.operation_id)?),
        })
    }

    /// Completes "the worker …", for one that did not submit. `claim` is the operation that gave it the task.
    pub fn how_worker_ended(&self, claim: OperationId) -> Result<String> {
        let operation = self.operation(claim)?;
        let ending = match (operation.state, &operation.failure) {
            (State::Cancelled, _) => "was stopped before it submitted".to_owned(),
            (_, Some(failure)) => format!("failed ({})", one_line(&failure.message, LONGEST_QUOTE)),
            _ => "ended without submitting".to_owned(),
        };
        let spawned = operation.result.and_then(|result| json::read::<Spawned>(&result).ok());
        let last_words =
            spawned.and_then(|it| it.last_words).map(|words| format!("; its last words: {words}"));
        Ok(ending + &last_words.unwrap_or_default())
    }
}

impl Tx<'_> {
    /// Works out again whether a task needs a person, and journals a change.
    pub fn update_attention(&self, id: TaskId, by: OperationId) -> Result<()> {
        let task = self.task(id)?;
        let code = self.assess(&task)?;
        if code != task.attention.map(|attention| attention.code) {
            self.run(
                "UPDATE tasks SET attention = ? WHERE number = ?",
                params![code, self.task_number(id)?],
            )?;
            self.announce_task(id, if code.is_some() { RAISED } else { CLEARED }, by)?;
        }
        Ok(())
    }

    pub fn record_giving_up(&self, task: TaskId, reason: &str, by: OperationId) -> Result<()> {
        let sql = "INSERT INTO worker_reports (task, gave_up) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET gave_up = ?2";
        self.run(sql, params![self.task_number(task)?, reason])?;
        self.update_attention(task, by)
    }

    /// Marks the tasks that `sender` is working on with its message at `position` in the operator's inbox.
    pub(in crate::store) fn record_question(
        &self,
        project: &OsText,
        sender: &str,
        position: u64,
        by: OperationId,
    ) -> Result<()> {
        for task in self.tasks_worked_on_by(project, sender)? {
            let sql = "INSERT INTO worker_reports (task, question) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET question = ?2";
            self.run(sql, params![self.task_number(task)?, position])?;
            self.update_attention(task, by)?;
        }
        Ok(())
    }

    /// Drops the questions up to `position` in the operator's inbox.
    pub(in crate::store) fn clear_questions(
        &self,
        project: &OsText,
        position: u64,
        by: OperationId,
    ) -> Result<()> {
        let sql = format!(
            "SELECT number FROM worker_reports CROSS JOIN tasks ON number = task WHERE project = {PROJECT} AND question <= ?2"
        );
        for task in self.tasks_of(&sql, params![project, position])? {
            self.run(
                "UPDATE worker_reports SET question = NULL WHERE task = ?",
                [self.task_number(task.id)?],
            )?;
            self.update_attention(task.id, by)?;
        }
        Ok(())
    }

    pub(super) fn clear_report(&self, task: TaskId) -> Result<()> {
        self.run("DELETE FROM worker_reports WHERE task = ?", [self.task_number(task)?]).map(drop)
    }

    /// Records that someone has given a task new directions: what its worker reported is dealt with, and a fleet
    /// has all its attempts again.
    pub fn redirect_task(&self, task: TaskId, by: OperationId) -> Result<()> {
        self.clear_report(task)?;
        self.reset_attempts(task)?;
        self.update_attention(task, by)
    }
}
