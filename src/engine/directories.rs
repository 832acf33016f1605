//! Holding open the directories of projects that have queued work, so that the work follows one that is moved.

use std::sync::Arc;

use super::Engine;
use super::worker::Job;
use crate::contract::{OsText, Result};
use crate::platform::directory::OpenDirectory;
use crate::store::projects::ProjectId;

impl Engine {
    /// The scheduler closes it once the project's queue is empty.
    pub(super) fn hold_directory(&self, project: ProjectId, path: &OsText) {
        let is_wanted = |state: &super::State| {
            state.gates.queue_of(project, 0).0 > 0 && !state.directories.contains_key(&project)
        };
        if is_wanted(&self.state.lock())
            && let Ok(directory) = OpenDirectory::new(path.path())
            && let mut state = self.state.lock()
            && is_wanted(&state)
        {
            state.directories.insert(project, Arc::new(directory));
        }
    }

    pub(super) fn hold_busy_directories(&self) -> Result<()> {
        let busy = self.state.lock().gates.busy_projects();
        for project in busy {
            // It may have been replaced while there was no daemon.
            self.host.recognize(&self.host.store.read(|db| db.project_path(project))?)?;
            self.hold_directory(project, &self.host.store.read(|db| db.project_path(project))?);
        }
        Ok(())
    }

    /// Gives a job the paths that it has now, if its project's directory has moved or gone while it waited.
    pub(super) fn follow_move(&self, job: &mut Job) {
        let (id, old) = (job.operation.id, &job.operation.project);
        let Some(path) = job.directory.take().map(|it| it.path().map(OsText::from)) else { return };
        if path.as_ref() == Some(old) {
            return;
        }
        match self
            .host
            .recognize(path.as_ref().unwrap_or(old))
            .and_then(|_| self.host.store.read(|db| db.operation(id)))
        {
            Ok(operation) => job.operation = operation,
            Err(error) => crate::log!("cannot follow the project of {id}: {error}"),
        }
    }
}
