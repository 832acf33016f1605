//! Tasks and what they come after. A task's state follows its assignment's.

mod assignments;
pub mod integrations;

use rusqlite::types::FromSql;
use rusqlite::{Row, params};
use serde_json::json;

use super::operations::reversed;
use super::sql::{Json, NEWEST, json, stored_as_text};
use super::{Db, Tx};
use crate::contract::task::{
    AssignmentId, AssignmentState, Closure, Dependency, Task, TaskDocument, TaskId, TaskState,
};
use crate::contract::text::clip;
use crate::contract::{Error, OperationId, OsText, Result, id};

stored_as_text!(TaskId, AssignmentId, TaskState, AssignmentState);

pub struct NewTask<'a> {
    pub project: &'a OsText,
    pub title: &'a str,
    pub description: &'a str,
    pub base: Option<&'a str>,
    pub after: &'a [TaskId],
    pub created_by: &'a str,
}

/// A table whose rows users name by an ID or an ending of one.
struct Named {
    table: &'static str,
    prefix: &'static str,
    article: &'static str,
    noun: &'static str,
}

const TASKS: Named = Named { table: "tasks", prefix: "ct", article: "a", noun: "task" };

impl Named {
    fn missing(&self, reference: impl std::fmt::Display) -> Error {
        Error::not_found(format!("there is no {} {reference}", self.noun))
    }

    fn resolve<Id: FromSql + Copy + std::fmt::Display>(&self, db: &Db, reference: &str) -> Result<Id> {
        let Self { table, prefix, article, noun } = self;
        let blame = |error: Error| error.argument(&format!("{noun}_id"));
        if reference.eq_ignore_ascii_case("last") {
            return Err(blame(Error::invalid(format!("`last` is only for reading: give the {noun}'s ID"))));
        }
        let ending = id::ending(prefix, &format!("{article} {noun}"), reference).map_err(blame)?;
        let sql =
            format!("SELECT id FROM {table} WHERE id_reversed >= ?1 AND id_reversed < ?1 || '~' LIMIT 2");
        match db.column::<Id>(&sql, [reversed(ending)])?[..] {
            [] => Err(self.missing(reference)),
            [only] => Ok(only),
            [first, second, ..] => Err(blame(Error::invalid(format!(
                "{reference} is the ending of both {first} and {second}; give more of the ID"
            )))),
        }
    }
}

const TASK: &str = "SELECT tasks.id, path, title, tasks.state, waiting_on, base, assignments.id, assignments.state,
                           owner, has_feedback AND NOT has_ended, created_by, tasks.created_at, tasks.updated_at
                    FROM tasks JOIN projects ON projects.number = tasks.project
                    LEFT JOIN assignments ON assignments.number = assignment";

fn task(row: &Row) -> rusqlite::Result<Task> {
    let (state, waiting_on) = (row.get(3)?, row.get(4)?);
    Ok(Task {
        id: row.get(0)?,
        project: row.get(1)?,
        title: row.get(2)?,
        state,
        ready: state == TaskState::Open && waiting_on == 0,
        waiting_on,
        base: row.get(5)?,
        assignment_id: row.get(6)?,
        assignment_state: row.get(7)?,
        owner: row.get(8)?,
        has_feedback: row.get::<_, Option<bool>>(9)?.unwrap_or(false),
        created_by: row.get(10)?,
        created_at: row.get(11)?,
        updated_at: row.get(12)?,
    })
}

/// The number of the project in parameter 1.
const PROJECT: &str = "(SELECT number FROM projects WHERE path = ?1)";

impl Db<'_> {
    fn task_number(&self, id: TaskId) -> Result<u64> {
        self.value("SELECT number FROM tasks WHERE id_reversed = ?", [reversed(id)])?
            .ok_or_else(|| TASKS.missing(id))
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.task_numbered(self.task_number(id)?)
    }

    pub fn task_numbered(&self, number: u64) -> Result<Task> {
        self.first(&format!("{TASK} WHERE tasks.number = ?"), [number], task)?
            .ok_or_else(|| TASKS.missing(number))
    }

    /// The task of `project` that someone who wants to change it means by an ID or a unique ending of one.
    pub fn resolve_task(&self, project: &OsText, reference: &str) -> Result<Task> {
        let task = self.task(TASKS.resolve(self, reference)?)?;
        if task.project != *project {
            let message = format!("{} belongs to {}, not to {project}: use --project", task.id, task.project);
            return Err(Error::not_found(message));
        }
        Ok(task)
    }

    /// The task, of any project, that a reader means. `last` is the newest in `project`.
    pub fn find_task(&self, project: Option<&OsText>, reference: &str) -> Result<Task> {
        if !reference.eq_ignore_ascii_case("last") {
            return self.task(TASKS.resolve(self, reference)?);
        }
        let newest = self.select_tasks(project, &[], false, NEWEST, 1)?;
        self.task_numbered(*newest.first().ok_or_else(|| TASKS.missing("here yet"))?)
    }

    /// The numbers of the newest `limit` tasks numbered below `before`. No `states` means any.
    pub fn select_tasks(
        &self,
        project: Option<&OsText>,
        states: &[TaskState],
        ready_only: bool,
        before: u64,
        limit: usize,
    ) -> Result<Vec<u64>> {
        let source = match (project, ready_only) {
            (Some(_), true) => format!("ready_tasks WHERE project = {PROJECT}"),
            (Some(_), false) => format!("tasks_by_project WHERE project = {PROJECT}"),
            (None, _) => "tasks_by_state WHERE ?1 IS NULL".to_owned(),
        };
        let condition =
            if ready_only { "state = 'open' AND waiting_on = 0 AND ?2 = 'open'" } else { "state = ?2" };
        let sql = format!(
            "SELECT number FROM tasks INDEXED BY {source} AND {condition} AND number < ?3 ORDER BY number DESC LIMIT ?4"
        );
        // Each state is one ordered range of an index, so the cost does not grow with history.
        let mut found: Vec<u64> = Vec::new();
        for state in TaskState::ALL.iter().filter(|state| states.is_empty() || states.contains(state)) {
            found.extend(self.column::<u64>(&sql, params![project, state, before.min(NEWEST), limit])?);
        }
        found.sort_unstable_by(|a, b| b.cmp(a));
        found.truncate(limit);
        Ok(found)
    }

    /// Oldest first, which is the order in which they are claimed.
    pub fn ready_tasks(&self, project: &OsText, limit: usize) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT number FROM tasks INDEXED BY ready_tasks
             WHERE project = {PROJECT} AND state = 'open' AND waiting_on = 0 ORDER BY number LIMIT ?2"
        );
        self.column(&sql, params![project, limit])?
            .into_iter()
            .map(|number| self.task_numbered(number))
            .collect()
    }

    pub fn task_description(&self, id: TaskId) -> Result<String> {
        let sql = "SELECT description FROM task_texts WHERE task = ?";
        Ok(self.value(sql, [self.task_number(id)?])?.unwrap_or_default())
    }

    pub fn dependencies_of(&self, id: TaskId) -> Result<Vec<Dependency>> {
        let sql = "SELECT id, title, state FROM task_dependencies JOIN tasks ON number = dependency
                   WHERE task = ? ORDER BY dependency";
        self.all(sql, [self.task_number(id)?], |row| {
            Ok(Dependency { id: row.get(0)?, title: row.get(1)?, state: row.get(2)? })
        })
    }

    pub fn task_document(&self, task: Task) -> Result<TaskDocument> {
        let sql = "SELECT closure FROM task_texts WHERE task = ?";
        Ok(TaskDocument {
            closure: self.first(sql, [self.task_number(task.id)?], |row| json(row, 0))?.flatten(),
            description: self.task_description(task.id)?,
            after: self.dependencies_of(task.id)?,
            assignments: self.assignments_of(task.id)?,
            task,
        })
    }
}

impl Tx<'_> {
    pub fn create_task(&self, new: &NewTask, by: OperationId) -> Result<Task> {
        let id = TaskId::generate();
        self.run(
            "INSERT INTO tasks (id, id_reversed, project, title, state, waiting_on, base, created_by, created_at, updated_at)
             VALUES (?1, ?2, ?3, ?4, 'open', 0, ?5, ?6, ?7, ?7)",
            params![id, reversed(id), self.use_project(new.project)?, new.title, new.base, new.created_by, self.now()],
        )?;
        let number = self.inserted_number();
        self.run(
            "INSERT INTO task_texts (task, description) VALUES (?, ?)",
            params![number, new.description],
        )?;
        for &dependency in new.after {
            let sql = "INSERT OR IGNORE INTO task_dependencies (task, dependency) VALUES (?, ?)";
            if self.run(sql, [number, self.task_number(dependency)?])? == 1
                && self.task(dependency)?.state != TaskState::Closed
            {
                self.run("UPDATE tasks SET waiting_on = waiting_on + 1 WHERE number = ?", [number])?;
            }
        }
        self.announce_task(number, "created", by)
    }

    /// Journals `task.EVENT`.
    fn announce_task(&self, number: u64, event: &str, by: OperationId) -> Result<Task> {
        let task = self.task_numbered(number)?;
        let payload = json!({
            "task_id": task.id,
            "assignment_id": task.assignment_id,
            "state": task.state,
            "owner": task.owner,
            "title": clip(&task.title, 80),
        });
        self.journal(&task.project, &format!("task.{event}"), Some(by), payload)?;
        Ok(task)
    }

    /// Gives a task its state and current assignment, and journals a new state.
    fn move_task(
        &self,
        id: TaskId,
        state: TaskState,
        assignment: Option<u64>,
        by: OperationId,
    ) -> Result<()> {
        let (number, before) = (self.task_number(id)?, self.task(id)?.state);
        let sql = "UPDATE tasks SET state = ?, assignment = ?, updated_at = ? WHERE number = ?";
        self.run(sql, params![state, assignment, self.now(), number])?;
        if state != before {
            self.announce_task(
                number,
                if state == TaskState::Open { "reopened" } else { state.as_str() },
                by,
            )?;
        }
        Ok(())
    }

    /// Closes or cancels a task that is not closed, and its assignment. Returns the tasks that this makes ready.
    pub fn end_task(
        &self,
        id: TaskId,
        ending: AssignmentState,
        closure: &Closure,
        by: OperationId,
    ) -> Result<Vec<TaskId>> {
        let number = self.task_number(id)?;
        self.run("UPDATE task_texts SET closure = ? WHERE task = ?", params![Json(closure), number])?;
        match self.task(id)?.assignment_id {
            Some(assignment) => drop(self.change_assignment(assignment, by, |it| it.state = ending)?),
            None => self.move_task(id, ending.of_task(), None, by)?,
        }
        if ending != AssignmentState::Closed {
            return Ok(Vec::new());
        }
        let dependants = "number IN (SELECT task FROM task_dependencies WHERE dependency = ?)";
        self.run(&format!("UPDATE tasks SET waiting_on = waiting_on - 1 WHERE {dependants}"), [number])?;
        let sql = format!(
            "SELECT number FROM tasks NOT INDEXED WHERE {dependants} AND state = 'open' AND waiting_on = 0"
        );
        let released = self.column(&sql, [number])?.into_iter();
        released.map(|number| Ok(self.announce_task(number, "ready", by)?.id)).collect()
    }
}
