//! Assignments. Changing one changes its task to match, and journals both.

use std::collections::BTreeMap;

use rusqlite::{Params, Row, params};
use serde_json::json;

use super::{Named, PROJECT};
use crate::contract::agent::AgentState;
use crate::contract::page::MAX_ITEMS;
use crate::contract::task::{Assignment, AssignmentId, TaskId, TaskState};
use crate::contract::text::clip;
use crate::contract::{OperationId, OsText, Result, Timestamp};
use crate::store::operations::reversed;
use crate::store::projects::ProjectId;
use crate::store::sql::{Json, json};
use crate::store::{Db, Tx};

const ASSIGNMENTS: Named = Named { table: "assignments", prefix: "ca", article: "an", noun: "assignment" };

fn assignment(row: &Row) -> rusqlite::Result<Assignment> {
    Ok(Assignment {
        id: row.get(0)?,
        task_id: row.get(1)?,
        project: row.get(2)?,
        title: row.get(3)?,
        state: row.get(4)?,
        owner: row.get(5)?,
        operation_id: row.get(6)?,
        directory: row.get(7)?,
        worktree: row.get(8)?,
        worktree_removed: row.get(9)?,
        branch: row.get(10)?,
        base: row.get(11)?,
        base_commit: row.get(12)?,
        copied: json(row, 13)?,
        submission: json(row, 14)?,
        feedback: row.get(15)?,
        integration: json(row, 16)?,
        created_at: row.get(17)?,
        updated_at: row.get(18)?,
    })
}

impl Db<'_> {
    fn assignments_where(&self, condition: &str, params: impl Params) -> Result<Vec<Assignment>> {
        let sql = format!(
            "SELECT it.id, tasks.id, path, title, it.state, owner, operation_id, directory, worktree, worktree_removed,
                    branch, base, base_commit, copied, submission, feedback, integration, it.created_at, it.updated_at
             FROM assignments it CROSS JOIN tasks ON tasks.number = task
             CROSS JOIN projects ON projects.number = it.project WHERE {condition}"
        );
        self.all(&sql, params, assignment)
    }

    pub fn assignment(&self, id: AssignmentId) -> Result<Assignment> {
        let found = self.assignments_where("it.id_reversed = ?", [reversed(id)])?.pop();
        found.ok_or_else(|| ASSIGNMENTS.missing(id))
    }

    /// The assignment, of any project, that a reader means. `last` is the newest in `project`.
    pub fn find_assignment(&self, project: Option<&OsText>, reference: &str) -> Result<Assignment> {
        if !reference.eq_ignore_ascii_case("last") {
            return self.assignment(ASSIGNMENTS.resolve(self, reference)?);
        }
        let within = project.map_or("?1 IS NULL".to_owned(), |_| format!("it.project = {PROJECT}"));
        let newest =
            self.assignments_where(&format!("{within} ORDER BY it.number DESC LIMIT 1"), [project])?.pop();
        newest.ok_or_else(|| ASSIGNMENTS.missing("here yet"))
    }

    /// Oldest first.
    pub fn assignments_of(&self, task: TaskId) -> Result<Vec<Assignment>> {
        self.assignments_where("task = ? ORDER BY it.number", [self.task_number(task)?])
    }

    /// Why the task's latest submission came back, even if that was made in an earlier assignment.
    pub fn standing_feedback(&self, current: &Assignment) -> Result<Option<String>> {
        let latest = self.assignments_of(current.task_id)?.into_iter().rfind(|it| it.submission.is_some());
        Ok(latest.and_then(|it| it.feedback))
    }

    /// The agent that was spawned or launched for an assignment, until it exits or is removed.
    pub fn agent_at_work_on(&self, assignment: &Assignment) -> Result<Option<String>> {
        let agent = self.agent_started_by(assignment.operation_id)?;
        Ok(agent.filter(|agent| agent.state == AgentState::Active).map(|agent| agent.name))
    }

    /// The assignments of `owner` that have not ended, newest first.
    pub fn assignments_held_by(
        &self,
        project: &OsText,
        owner: &str,
        limit: usize,
    ) -> Result<Vec<Assignment>> {
        let condition = format!(
            "it.project = {PROJECT} AND owner = ?2 AND NOT has_ended ORDER BY it.number DESC LIMIT ?3"
        );
        self.assignments_where(&condition, params![project, owner, limit])
    }

    /// Those that are submitted and have not been handed back, oldest first.
    pub fn waiting_submissions(&self, project: &OsText) -> Result<Vec<Assignment>> {
        let condition = format!(
            "it.project = {PROJECT} AND NOT has_ended AND it.state = 'submitted' AND NOT has_feedback
             ORDER BY submission ->> 'submitted_at', it.number"
        );
        self.assignments_where(&condition, [project])
    }

    /// The tasks on which `owner` has work left to do.
    pub fn tasks_worked_on_by(&self, project: &OsText, owner: &str) -> Result<Vec<TaskId>> {
        let held = self.assignments_held_by(project, owner, MAX_ITEMS)?;
        Ok(held.iter().filter(|it| it.needs_work()).map(|it| it.task_id).collect())
    }

    pub fn ended_assignments_with_worktrees(&self) -> Result<Vec<Assignment>> {
        self.assignments_where(
            "has_ended AND worktree IS NOT NULL AND NOT worktree_removed ORDER BY it.number",
            (),
        )
    }

    /// Each project and base that has had a task's worktree, with where all of those were.
    pub fn worktrees_by_base(&self) -> Result<BTreeMap<(ProjectId, OsText, String), Vec<OsText>>> {
        let sql = "SELECT it.project, path, base, worktree FROM assignments it JOIN tasks ON tasks.number = task
                   JOIN projects ON projects.number = it.project WHERE worktree IS NOT NULL AND base IS NOT NULL";
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for (project, path, base, worktree) in self.all(sql, (), |row| row.try_into())? {
            found.entry((project, path, base)).or_default().push(worktree);
        }
        Ok(found)
    }

    /// The assignment that `operation` claimed or resumed, unless another has resumed it since.
    pub fn assignment_claimed_by(&self, operation: OperationId) -> Result<Option<Assignment>> {
        Ok(self.assignments_where("operation_id = ?", [operation])?.pop())
    }

    /// The operations that claimed or resumed an assignment before its current one, oldest first.
    pub fn earlier_claims(&self, assignment: AssignmentId) -> Result<Vec<OperationId>> {
        let sql =
            "SELECT earlier.operation_id FROM assignments JOIN earlier_claims earlier ON assignment = number
                   WHERE id_reversed = ? ORDER BY earlier.rowid";
        self.column(sql, [reversed(assignment)])
    }
}

impl Tx<'_> {
    /// Reads an assignment, lets `change` alter it, and saves it.
    pub fn change_assignment(
        &self,
        id: AssignmentId,
        by: OperationId,
        change: impl FnOnce(&mut Assignment),
    ) -> Result<Assignment> {
        let before = self.assignment(id)?;
        let mut after = Assignment { updated_at: self.now(), ..before.clone() };
        change(&mut after);
        self.save_assignment(Some(&before), &after, by)?;
        Ok(after)
    }

    pub fn create_assignment(&self, new: &Assignment) -> Result<()> {
        self.save_assignment(None, new, new.operation_id)
    }

    fn save_assignment(&self, before: Option<&Assignment>, it: &Assignment, by: OperationId) -> Result<()> {
        let number: Option<u64> = self.value(
            "INSERT INTO assignments (id, id_reversed, task, project, directory, worktree, branch, created_at, state,
                                      has_ended, has_feedback, owner, operation_id, worktree_removed, base_commit,
                                      updated_at, copied, integration, submission, feedback)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20)
             ON CONFLICT (id_reversed) DO UPDATE SET
                 state = ?9, has_ended = ?10, has_feedback = ?11, owner = ?12, operation_id = ?13, worktree_removed = ?14,
                 base_commit = ?15, updated_at = ?16, copied = ?17, integration = ?18, submission = ?19, feedback = ?20
             RETURNING number",
            params![
                it.id,
                reversed(it.id),
                self.task_number(it.task_id)?,
                self.use_project(&it.project)?,
                it.directory,
                it.worktree,
                it.branch,
                it.created_at,
                it.state,
                it.state.has_ended(),
                it.feedback.is_some(),
                it.owner,
                it.operation_id,
                it.worktree_removed,
                it.base_commit,
                it.updated_at,
                Json(&it.copied),
                it.integration.as_ref().map(Json),
                it.submission.as_ref().map(Json),
                it.feedback,
            ],
        )?;
        if let Some(earlier) = before.map(|before| before.operation_id).filter(|&id| id != it.operation_id) {
            self.run(
                "INSERT INTO earlier_claims (assignment, operation_id) VALUES (?, ?)",
                params![number, earlier],
            )?;
        }
        if let Some(event) = before.map_or(Some(it.state.as_str()), |before| event_between(before, it)) {
            let payload = json!({
                "task_id": it.task_id,
                "assignment_id": it.id,
                "state": it.state,
                "owner": it.owner,
                "title": clip(&it.title, 80),
            });
            self.journal(&it.project, &format!("assignment.{event}"), Some(by), payload)?;
        }
        // Another worker or submission changes the task's `updated_at` too, which is the version that callers expect.
        let version = |it: &Assignment| (it.state, it.operation_id, submitted_at(it));
        if before.map(version) != Some(version(it)) {
            let state = it.state.of_task();
            self.move_task(it.task_id, state, number.filter(|_| state != TaskState::Open), by)?;
        }
        // Tidying an old assignment says nothing about the task.
        if before.is_some_and(|before| before.state.has_ended() && it.state.has_ended()) {
            return Ok(());
        }
        if !it.needs_work() || before.is_some_and(|before| before.operation_id != it.operation_id) {
            self.clear_report(it.task_id)?;
        }
        self.leave_fleet_unless_held_by(it.task_id, &it.owner)?;
        self.update_attention(it.task_id, by)
    }
}

fn submitted_at(assignment: &Assignment) -> Option<Timestamp> {
    assignment.submission.as_ref().map(|work| work.submitted_at)
}

/// What is worth telling of a change.
fn event_between(before: &Assignment, after: &Assignment) -> Option<&'static str> {
    let failure = |it: &Assignment| it.submission.as_ref().and_then(|work| work.failure.clone());
    if before.state != after.state || submitted_at(before) != submitted_at(after) {
        Some(after.state.as_str())
    } else if before.operation_id != after.operation_id {
        Some("resumed")
    } else if before.feedback != after.feedback || failure(before) != failure(after) {
        Some("integration_failed")
    } else {
        (after.worktree_removed && !before.worktree_removed).then_some("worktree_removed")
    }
}
