//! The tasks that fleets work on, and their attempts.

use rusqlite::{Params, params};

use crate::contract::fleet::TaskCounts;
use crate::contract::task::{Task, TaskId};
use crate::contract::{OperationId, OsText, Result, Timestamp};
use crate::store::tasks::PROJECT;
use crate::store::{Db, Tx};

/// The latest worker that a fleet started on a task.
pub struct Attempt {
    pub task: TaskId,
    pub agent: String,
    pub spawn: OperationId,
    /// From 1.
    pub number: u32,
}

/// A task that a fleet can start a worker on.
pub struct Candidate {
    pub task: TaskId,
    /// The operation that last claimed it.
    pub previous: Option<OperationId>,
    pub not_before: Timestamp,
}

/// The fleet's tasks in the project in parameter 1 that have an owner.
const HELD: &str = "tasks INDEXED BY tasks_by_project CROSS JOIN fleet_tasks it ON it.task = tasks.number
                    CROSS JOIN assignments ON assignments.number = assignment
                    WHERE tasks.project = (SELECT number FROM projects WHERE path = ?1)
                    AND tasks.state IN ('assigned', 'submitted', 'integrated')";
/// Of those, the ones that wait for another worker.
const NEEDS_WORK: &str = "(tasks.state = 'assigned' OR tasks.state = 'submitted' AND has_feedback)";
const IS_UNATTENDED: &str = "NOT is_running AND attention IS NULL";

impl Db<'_> {
    fn attempts_where(&self, condition: &str, params: impl Params) -> Result<Vec<Attempt>> {
        let sql = format!(
            "SELECT id, agent, operation_id, attempts FROM fleet_tasks it CROSS JOIN tasks ON number = task
             WHERE {condition} ORDER BY operation_id"
        );
        self.all(&sql, params, |row| {
            Ok(Attempt { task: row.get(0)?, agent: row.get(1)?, spawn: row.get(2)?, number: row.get(3)? })
        })
    }

    pub fn running_attempts(&self, project: &OsText) -> Result<Vec<Attempt>> {
        self.attempts_where(&format!("it.project = {PROJECT} AND is_running"), [project])
    }

    pub fn attempt_by(&self, spawn: OperationId) -> Result<Option<Attempt>> {
        Ok(self.attempts_where("operation_id = ?", [spawn])?.pop())
    }

    /// How many more workers a fleet may use on a task, counting one that is running. `None` if it is no fleet's.
    pub(in crate::store) fn attempts_left(&self, task: TaskId) -> Result<Option<u32>> {
        let sql = "SELECT max(fleets.attempts - it.attempts, 0) + is_running
                   FROM fleet_tasks it JOIN fleets USING (project) WHERE task = ?";
        self.value(sql, [self.task_number(task)?])
    }

    pub(super) fn unfinished_fleet_tasks(&self, project: &OsText) -> Result<Vec<TaskId>> {
        let sql = format!(
            "SELECT id FROM tasks INDEXED BY tasks_by_project CROSS JOIN fleet_tasks ON task = number
             WHERE tasks.project = {PROJECT} AND state IN ('open', 'assigned', 'submitted')"
        );
        self.column(&sql, [project])
    }

    /// The tasks that have had a worker and need another, and the first `fresh` ready ones that have had none. They
    /// are in the order in which to start them.
    pub fn fleet_candidates(&self, project: &OsText, fresh: u32) -> Result<Vec<Candidate>> {
        let ready = format!("tasks.project = {PROJECT} AND state = 'open' AND waiting_on = 0");
        let sql = format!(
            "SELECT tasks.id, it.operation_id, not_before, priority, tasks.number FROM {HELD} AND {NEEDS_WORK} AND {IS_UNATTENDED}
             UNION ALL
             SELECT id, operation_id, not_before, priority, number FROM tasks CROSS JOIN fleet_tasks ON task = number
             WHERE {ready} AND {IS_UNATTENDED}
             UNION ALL
             SELECT * FROM (
                 SELECT id, (SELECT operation_id FROM assignments WHERE task = tasks.number ORDER BY number DESC),
                        0, priority, number
                 FROM tasks INDEXED BY tasks_in_claim_order
                 WHERE {ready} AND number NOT IN (SELECT task FROM fleet_tasks) ORDER BY priority DESC, number LIMIT ?2
             )
             ORDER BY 4 DESC, 5"
        );
        self.all(&sql, params![project, fresh], |row| {
            Ok(Candidate { task: row.get(0)?, previous: row.get(1)?, not_before: row.get(2)? })
        })
    }

    /// The fleet's tasks whose workers have submitted and exited, and that are not closed yet. Oldest work first.
    pub fn fleet_submissions(&self, project: &OsText, limit: usize) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT tasks.number FROM {HELD} AND NOT {NEEDS_WORK} AND {IS_UNATTENDED}
             ORDER BY priority DESC, tasks.updated_at LIMIT ?2"
        );
        self.tasks_of(&sql, params![project, limit])
    }

    /// The fleet's tasks that were closed at `since` or later, latest first.
    pub fn landed_tasks(&self, project: &OsText, since: Timestamp, limit: usize) -> Result<Vec<Task>> {
        self.tasks_of(
            &format!("SELECT number {} ORDER BY updated_at DESC LIMIT ?3", landed()),
            params![project, since, limit],
        )
    }

    pub fn task_counts(&self, project: &OsText, since: Timestamp) -> Result<TaskCounts> {
        let sql = format!(
            "SELECT count(*) FILTER (WHERE class = 'working'), count(*) FILTER (WHERE class = 'ready'),
                    count(*) FILTER (WHERE class = 'blocked'), count(*) FILTER (WHERE class = 'retrying'),
                    count(*) FILTER (WHERE class = 'submitted'), (SELECT count(*) {}),
                    count(*) FILTER (WHERE class = 'attention')
             FROM (
                 SELECT CASE
                     WHEN attention IS NOT NULL THEN 'attention'
                     WHEN tasks.state = 'open' THEN iif(waiting_on = 0, 'ready', 'blocked')
                     WHEN is_running THEN 'working'
                     WHEN NOT {NEEDS_WORK} THEN 'submitted'
                     ELSE iif(it.task IS NULL, 'working', 'retrying')
                 END AS class
                 FROM tasks INDEXED BY tasks_by_project LEFT JOIN fleet_tasks it ON it.task = tasks.number
                 LEFT JOIN assignments ON assignments.number = assignment
                 WHERE tasks.project = {PROJECT} AND tasks.state IN ('open', 'assigned', 'submitted', 'integrated')
             )",
            landed()
        );
        let counts = self.first(&sql, params![project, since], |row| {
            let (working, ready, blocked, retrying) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
            let (submitted, landed, attention) = (row.get(4)?, row.get(5)?, row.get(6)?);
            Ok(TaskCounts { working, ready, blocked, retrying, submitted, landed, attention })
        })?;
        Ok(counts.unwrap_or_default())
    }

    /// On how many tasks workers have failed at once, since any worker did better.
    pub fn tasks_failed_at_once(&self, project: &OsText) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM fleet_tasks WHERE project = {PROJECT} AND failed_at_once");
        Ok(self.value(&sql, [project])?.unwrap_or(0))
    }
}

/// The fleet's tasks in the project in parameter 1 that were closed at the time in parameter 2 or later.
fn landed() -> String {
    format!(
        "FROM tasks CROSS JOIN fleet_tasks ON task = number
         WHERE tasks.project = {PROJECT} AND state = 'closed' AND updated_at >= ?2"
    )
}

impl Tx<'_> {
    pub fn begin_attempt(
        &self,
        project: &OsText,
        task: TaskId,
        agent: &str,
        spawn: OperationId,
    ) -> Result<()> {
        let sql = format!(
            "INSERT INTO fleet_tasks (project, task, agent, operation_id, is_running, attempts) VALUES ({PROJECT}, ?2, ?3, ?4, 1, 1)
             ON CONFLICT (task) DO UPDATE SET agent = ?3, operation_id = ?4, is_running = 1, attempts = attempts + 1"
        );
        self.run(&sql, params![project, self.task_number(task)?, agent, spawn]).map(drop)
    }

    /// The task's next worker starts at `not_before` or later.
    pub fn end_attempt(&self, spawn: OperationId, not_before: Timestamp, failed_at_once: bool) -> Result<()> {
        let sql = "UPDATE fleet_tasks SET is_running = 0, not_before = ?, failed_at_once = failed_at_once + ?
                   WHERE operation_id = ?";
        self.run(sql, params![not_before, failed_at_once, spawn]).map(drop)
    }

    /// Ends an attempt without counting it.
    pub fn void_attempt(&self, spawn: OperationId, not_before: Timestamp) -> Result<()> {
        let sql = "UPDATE fleet_tasks SET is_running = 0, not_before = ?, attempts = max(attempts - 1, 0)
                   WHERE operation_id = ?";
        self.run(sql, params![not_before, spawn]).map(drop)
    }

    /// Forgets the attempts that failed at once. If they are `void`, they no longer count against their tasks.
    pub fn forget_failures_at_once(&self, project: &OsText, void: bool) -> Result<()> {
        let sql = format!(
            "UPDATE fleet_tasks SET attempts = max(attempts - failed_at_once * ?2, 0), failed_at_once = 0
             WHERE project = {PROJECT} AND failed_at_once"
        );
        self.run(&sql, params![project, void]).map(drop)
    }

    pub(in crate::store) fn reset_attempts(&self, task: TaskId) -> Result<()> {
        let sql =
            "UPDATE fleet_tasks SET attempts = is_running, failed_at_once = 0, not_before = 0 WHERE task = ?";
        self.run(sql, [self.task_number(task)?]).map(drop)
    }

    /// A fleet neither resumes nor integrates a task that has left it.
    pub fn leave_fleet(&self, task: TaskId) -> Result<()> {
        self.leave_fleet_unless_held_by(task, "")
    }

    pub(in crate::store) fn leave_fleet_unless_held_by(&self, task: TaskId, owner: &str) -> Result<()> {
        self.run(
            "DELETE FROM fleet_tasks WHERE task = ? AND agent != ?",
            params![self.task_number(task)?, owner],
        )
        .map(drop)
    }
}
