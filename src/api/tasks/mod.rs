//! Reading tasks and assignments.

mod patches;

use super::{Answer, Api, Caller, Route, optional_project};
use crate::contract::page::{self, Cursors};
use crate::contract::task::{
    Assignment, AssignmentId, AssignmentState, ListTasks, ShowAssignment, ShowChanges, ShowDiff, ShowPatch,
    ShowPath, ShowTask, Task, TaskPath, TextPage, TextQuery,
};
use crate::contract::{Error, OsText, Page, Result};
use crate::executor::tasks::main_project;
use crate::store::sql::NEWEST;
use crate::store::tasks::TaskFilter;

pub const ROUTES: &[Route] = &[
    Route::of::<ListTasks>(),
    Route::of::<ShowTask>(),
    Route::of::<ShowPath>(),
    Route::of::<ShowDiff>(),
    Route::of::<ShowChanges>(),
    Route::of::<ShowPatch>(),
    Route::of::<ShowAssignment>(),
];

/// The project whose tasks a caller's project shares.
fn shared_project(project: &Option<OsText>) -> Result<Option<OsText>> {
    Ok(optional_project(project.clone())?.map(|project| main_project(project.0.into()).into()))
}

fn document_page(query: &impl TextQuery, value: &impl serde::Serialize) -> Result<TextPage> {
    let text = serde_json::to_string(value).unwrap_or_default();
    query.page_of(&text, TextPage::revision_of(&text))
}

/// The assignment with this ID, or the latest that anyone worked in of the task that `reference` names.
fn latest_assignment(api: &Api, project: &Option<OsText>, reference: &str) -> Result<Assignment> {
    let project = shared_project(project)?;
    api.host.store.read(|db| {
        if let Ok(id) = reference.parse::<AssignmentId>() {
            return db.assignment(id);
        }
        let task = db.find_task(project.as_ref(), reference)?;
        let mut assignments = db.assignments_of(task.id)?.into_iter();
        let current = assignments.clone().find(|it| Some(it.id) == task.assignment_id);
        let latest = current.or_else(|| assignments.rfind(|it| it.state != AssignmentState::Abandoned));
        latest.ok_or_else(|| {
            Error::conflict(format!("{} is {}, and has not been claimed", task.id, task.state))
        })
    })
}

impl Answer for ListTasks {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Page<Task>> {
        let (project, limit) = (shared_project(&self.project)?, page::limit(self.limit)?);
        let cursors = Cursors::new("task list", project.clone().unwrap_or_default().bytes());
        let before = cursors.position(self.after.as_deref(), NEWEST)?;
        let filter = TaskFilter {
            project: project.as_ref(),
            states: &self.state,
            ready: self.ready,
            attention: self.attention,
        };
        api.read_page(caller, self.wait, |db| {
            let found = db.select_tasks(&filter, before, limit + 1)?;
            let rows = found.into_iter().map(|number| Ok((number, db.task_numbered(number)?)));
            Page::fill(rows, limit, |last| cursors.encode(&[last.unwrap_or(before)]))
        })
    }
}

impl Answer for ShowTask {
    fn answer(self, api: &Api, _: &Caller) -> Result<TextPage> {
        let project = shared_project(&self.project)?;
        let task = api.host.store.read(|db| db.task_document(db.find_task(project.as_ref(), &self.id)?))?;
        document_page(&self, &task)
    }
}

impl Answer for ShowAssignment {
    fn answer(self, api: &Api, _: &Caller) -> Result<TextPage> {
        let project = shared_project(&self.project)?;
        document_page(&self, &api.host.store.read(|db| db.find_assignment(project.as_ref(), &self.id))?)
    }
}

impl Answer for ShowPath {
    fn answer(self, api: &Api, _: &Caller) -> Result<TaskPath> {
        let Assignment { id, task_id, state, directory, worktree, worktree_removed, branch, .. } =
            latest_assignment(api, &self.project, &self.id)?;
        // Whatever is put in a worktree before its claim succeeds may be thrown away.
        if matches!(state, AssignmentState::Preparing | AssignmentState::Abandoned) {
            return Err(Error::conflict(format!("the worktree of {task_id} is not ready: {id} is {state}")));
        }
        if worktree_removed || !directory.path().is_dir() {
            return Err(Error::not_found(format!("the worktree of {task_id} has been removed")));
        }
        Ok(TaskPath { task_id, assignment_id: id, path: directory, worktree, branch })
    }
}
