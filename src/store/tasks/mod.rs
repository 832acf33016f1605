//! Tasks and what they come after. A task's state follows its assignment's.

mod assignments;
mod attention;
mod dependencies;
pub mod integrations;
mod overview;

use rusqlite::types::FromSql;
use rusqlite::{Row, params};
use serde_json::json;

use super::operations::reversed;
use super::sql::{Json, NEWEST, json, stored_as_text};
use super::{Db, Tx};
use crate::contract::task::{
    AssignmentId, AssignmentState, Attention, AttentionCode, Closure, Task, TaskDocument, TaskId, TaskState,
};
use crate::contract::text::{clip, suggestion};
use crate::contract::{Error, OperationId, OsText, Result, id};

stored_as_text!(TaskId, AssignmentId, TaskState, AssignmentState, AttentionCode);

/// What is written when a task is created or edited.
pub struct TaskFields<'a> {
    pub name: Option<&'a str>,
    pub title: &'a str,
    pub description: &'a str,
    pub base: Option<&'a str>,
    pub priority: i32,
}

/// Which tasks a list covers.
#[derive(Default)]
pub struct TaskFilter<'a> {
    pub project: Option<&'a OsText>,
    /// Empty for any state.
    pub states: &'a [TaskState],
    pub ready: bool,
    pub attention: bool,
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
                           owner, has_feedback AND NOT has_ended, created_by, tasks.created_at, tasks.updated_at,
                           name, priority, attention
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
        name: row.get(13)?,
        priority: row.get(14)?,
        attention: row.get::<_, Option<_>>(15)?.map(|code| Attention { code, message: String::new() }),
    })
}

/// The number of the project in parameter 1.
pub(super) const PROJECT: &str = "(SELECT number FROM projects WHERE path = ?1)";

impl Db<'_> {
    pub(super) fn task_number(&self, id: TaskId) -> Result<u64> {
        self.value("SELECT number FROM tasks WHERE id_reversed = ?", [reversed(id)])?
            .ok_or_else(|| TASKS.missing(id))
    }

    pub fn task(&self, id: TaskId) -> Result<Task> {
        self.task_numbered(self.task_number(id)?)
    }

    pub fn task_numbered(&self, number: u64) -> Result<Task> {
        let found = self.first(&format!("{TASK} WHERE tasks.number = ?"), [number], task)?;
        let mut task = found.ok_or_else(|| TASKS.missing(number))?;
        if let Some(Attention { code, .. }) = task.attention {
            task.attention = Some(Attention { code, message: self.explain_attention(&task, code)? });
        }
        Ok(task)
    }

    /// The tasks whose numbers `sql` selects.
    pub(super) fn tasks_of(&self, sql: &str, params: impl rusqlite::Params) -> Result<Vec<Task>> {
        self.column(sql, params)?.into_iter().map(|number| self.task_numbered(number)).collect()
    }

    /// In any letter case.
    pub fn task_named(&self, project: &OsText, name: &str) -> Result<Option<TaskId>> {
        self.value(
            &format!("SELECT id FROM tasks WHERE project = {PROJECT} AND name = ?2"),
            params![project, name],
        )
    }

    /// The titles of the tasks that have no name.
    pub fn unnamed_tasks(&self, project: &OsText) -> Result<Vec<(String, TaskId)>> {
        let sql = format!("SELECT title, id FROM tasks WHERE project = {PROJECT} AND name IS NULL");
        self.all(&sql, [project], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// The task that has this name in `project`, or else this ID or ending of one in any.
    fn look_up_task(&self, project: Option<&OsText>, reference: &str) -> Result<Task> {
        let Some(project) = project else { return self.task(TASKS.resolve(self, reference)?) };
        let id = match self.task_named(project, reference)? {
            Some(id) => id,
            None => TASKS.resolve(self, reference).or_else(|error| {
                let sql = format!(
                    "SELECT name FROM tasks WHERE project = {PROJECT} AND name IS NOT NULL LIMIT 1000"
                );
                let names: Vec<String> = self.column(&sql, [project])?;
                // What could only be a name, or is close to one, is not a bad ID.
                let hint = suggestion(reference, names.iter().map(String::as_str));
                let is_name =
                    !hint.is_empty() || !names.is_empty() && id::ending("ct", "", reference).is_err();
                let unknown = || TASKS.missing(format_args!("called {:?}{hint}", clip(reference, 64)));
                Err(if is_name && !reference.eq_ignore_ascii_case("last") { unknown() } else { error })
            })?,
        };
        self.task(id)
    }

    /// The task of `project` that someone who wants to change it means by a name, an ID or a unique ending of one.
    pub fn resolve_task(&self, project: &OsText, reference: &str) -> Result<Task> {
        let task = self.look_up_task(Some(project), reference)?;
        if task.project != *project {
            let message = format!("{} belongs to {}, not to {project}: use --project", task.id, task.project);
            return Err(Error::not_found(message));
        }
        Ok(task)
    }

    /// The task, of any project, that a reader means. `last` is the newest in `project`.
    pub fn find_task(&self, project: Option<&OsText>, reference: &str) -> Result<Task> {
        if !reference.eq_ignore_ascii_case("last") {
            return self.look_up_task(project, reference);
        }
        let newest = self.select_tasks(&TaskFilter { project, ..TaskFilter::default() }, NEWEST, 1)?;
        self.task_numbered(*newest.first().ok_or_else(|| TASKS.missing("here yet"))?)
    }

    /// The numbers of the newest `limit` tasks numbered below `before`.
    pub fn select_tasks(&self, filter: &TaskFilter, before: u64, limit: usize) -> Result<Vec<u64>> {
        let TaskFilter { project, states, ready, attention } = *filter;
        let index = match project {
            _ if attention => "tasks_needing_attention",
            Some(_) if ready => "ready_tasks",
            Some(_) => "tasks_by_project",
            None => "tasks_by_state",
        };
        let place = project.map_or("?1 IS NULL".to_owned(), |_| format!("project = {PROJECT}"));
        let state = if ready { "state = 'open' AND waiting_on = 0 AND ?2 = 'open'" } else { "state = ?2" };
        let attention = if attention { "AND attention IS NOT NULL" } else { "" };
        let sql = format!(
            "SELECT number FROM tasks INDEXED BY {index}
             WHERE {place} AND {state} {attention} AND number < ?3 ORDER BY number DESC LIMIT ?4"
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

    /// In the order in which they are claimed: by priority, and then the oldest first.
    pub fn ready_tasks(&self, project: &OsText, limit: usize) -> Result<Vec<Task>> {
        let sql = format!(
            "SELECT number FROM tasks INDEXED BY tasks_in_claim_order
             WHERE project = {PROJECT} AND state = 'open' AND waiting_on = 0 ORDER BY priority DESC, number LIMIT ?2"
        );
        self.tasks_of(&sql, params![project, limit])
    }

    pub fn task_description(&self, id: TaskId) -> Result<String> {
        let sql = "SELECT description FROM task_texts WHERE task = ?";
        Ok(self.value(sql, [self.task_number(id)?])?.unwrap_or_default())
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
    /// Adds a task that comes after none. Announce it once it has its dependencies.
    pub fn create_task(&self, project: &OsText, fields: &TaskFields, created_by: &str) -> Result<TaskId> {
        let (id, TaskFields { name, title, description, base, priority }) = (TaskId::generate(), fields);
        self.run(
            "INSERT INTO tasks (id, id_reversed, project, name, title, base, priority, state, waiting_on, created_by,
                                created_at, updated_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'open', 0, ?8, ?9, ?9)",
            params![id, reversed(id), self.use_project(project)?, name, title, base, priority, created_by, self.now()],
        )?;
        let sql = "INSERT INTO task_texts (task, description) VALUES (?, ?)";
        self.run(sql, params![self.inserted_number(), description]).map(|_| id)
    }

    pub fn edit_task(&self, id: TaskId, fields: &TaskFields) -> Result<()> {
        let (number, TaskFields { name, title, description, base, priority }) =
            (self.task_number(id)?, fields);
        let sql =
            "UPDATE tasks SET name = ?, title = ?, base = ?, priority = ?, updated_at = ? WHERE number = ?";
        self.run(sql, params![name, title, base, priority, self.now(), number])?;
        self.run("UPDATE task_texts SET description = ? WHERE task = ?", params![description, number])
            .map(drop)
    }

    /// Journals `task.EVENT`.
    pub fn announce_task(&self, id: TaskId, event: &str, by: OperationId) -> Result<Task> {
        let task = self.task(id)?;
        let mut payload = json!({
            "task_id": task.id,
            "assignment_id": task.assignment_id,
            "state": task.state,
            "owner": task.owner,
            "title": clip(&task.title, 80),
        });
        if let Some(attention) = task.attention.as_ref().filter(|_| event == attention::RAISED) {
            payload["code"] = json!(attention.code);
        }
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
            self.announce_task(id, if state == TaskState::Open { "reopened" } else { state.as_str() }, by)?;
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
        self.update_attention(id, by)?;
        self.update_dependants(id, by)
    }
}
