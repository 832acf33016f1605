//! Which tasks come after which.

use rusqlite::params;

use crate::contract::task::{Dependency, TaskId, TaskState};
use crate::contract::{OperationId, Result};
use crate::store::{Db, Tx};

impl Db<'_> {
    pub fn dependencies_of(&self, id: TaskId) -> Result<Vec<Dependency>> {
        let sql = "SELECT id, title, state FROM task_dependencies JOIN tasks ON number = dependency
                   WHERE task = ? ORDER BY dependency";
        self.all(sql, [self.task_number(id)?], |row| {
            Ok(Dependency { id: row.get(0)?, title: row.get(1)?, state: row.get(2)? })
        })
    }

    /// A task, and all that come after it, directly or not.
    pub fn task_and_successors(&self, id: TaskId) -> Result<Vec<TaskId>> {
        let sql = "WITH RECURSIVE later (number) AS (
                       VALUES (?) UNION SELECT task FROM later JOIN task_dependencies ON dependency = later.number
                   ) SELECT id FROM later JOIN tasks USING (number)";
        self.column(sql, [self.task_number(id)?])
    }
}

impl Tx<'_> {
    /// Replaces the tasks that a task comes after. The caller has made sure that this forms no cycle.
    pub fn set_dependencies(&self, id: TaskId, after: &[TaskId]) -> Result<()> {
        let number = self.task_number(id)?;
        self.run("DELETE FROM task_dependencies WHERE task = ?", [number])?;
        for &dependency in after {
            let sql = "INSERT OR IGNORE INTO task_dependencies (task, dependency) VALUES (?, ?)";
            self.run(sql, [number, self.task_number(dependency)?])?;
        }
        let sql = "UPDATE tasks SET waiting_on = (
                       SELECT count(*) FROM task_dependencies JOIN tasks other ON other.number = dependency
                       WHERE task = ?1 AND other.state != 'closed'
                   ) WHERE number = ?1";
        self.run(sql, params![number]).map(drop)
    }

    /// Updates the tasks that come after one that has just ended. Returns those that are now ready.
    pub(super) fn update_dependants(&self, ended: TaskId, by: OperationId) -> Result<Vec<TaskId>> {
        let (number, mut released) = (self.task_number(ended)?, Vec::new());
        let dependants = "number IN (SELECT task FROM task_dependencies WHERE dependency = ?)";
        if self.task(ended)?.state == TaskState::Closed {
            self.run(&format!("UPDATE tasks SET waiting_on = waiting_on - 1 WHERE {dependants}"), [number])?;
        }
        let sql =
            format!("SELECT id, waiting_on = 0 FROM tasks NOT INDEXED WHERE {dependants} AND state = 'open'");
        for (id, is_ready) in self.all(&sql, [number], |row| Ok((row.get(0)?, row.get(1)?)))? {
            self.update_attention(id, by)?;
            if is_ready {
                released.push(self.announce_task(id, "ready", by)?.id);
            }
        }
        Ok(released)
    }
}
