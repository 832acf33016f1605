//! Reading actions and services.

mod logs;

use serde::Serialize;

use super::{Answer, Api, Caller, Route, optional_project, project};
use crate::config::project::ProjectFile;
use crate::contract::page::{self, Cursors};
use crate::contract::project::{DeclaredAction, ListActions, ProjectEnv, ShowEnv};
use crate::contract::service::{ListServices, ReadServiceLog, Service, ServicePage, ServiceState};
use crate::contract::text::clip;
use crate::contract::{OsText, Page, Result};
use crate::services::ports;
use crate::store::Db;
use crate::store::services::{Instance, Status};

pub const ROUTES: &[Route] = &[
    Route::of::<ListActions>(),
    Route::of::<ShowEnv>(),
    Route::of::<ListServices>(),
    Route::of::<ReadServiceLog>(),
];

/// A page of a list that is short enough to make whole.
fn page_of<T: Serialize>(
    items: impl IntoIterator<Item = T>,
    cursors: Cursors,
    after: Option<String>,
    limit: Option<usize>,
) -> Result<Page<T>> {
    let (start, limit) =
        (cursors.position(after.as_deref(), 0)?, page::limit(limit.or(Some(page::MAX_ITEMS)))?);
    let rows = (1..).zip(items).skip(start as usize).map(Ok);
    Page::fill(rows, limit, |last| cursors.encode(&[last.unwrap_or(start)]))
}

impl Answer for ListActions {
    fn answer(self, _: &Api, _: &Caller) -> Result<Page<DeclaredAction>> {
        let project = project(&self.project)?;
        let actions = ProjectFile::load(project.path())?.actions.into_iter().map(|(name, action)| {
            let steps = Vec::from_iter(action.steps(&name).into_iter().map(|step| step.name));
            let summary = clip(&action.run.map_or_else(|| steps.join(", "), |run| run.to_string()), 200);
            DeclaredAction { name, description: action.description, summary, steps, gates: action.gates }
        });
        page_of(actions, Cursors::new("do", project.bytes()), self.after, self.limit)
    }
}

impl Answer for ShowEnv {
    fn answer(self, api: &Api, _: &Caller) -> Result<ProjectEnv> {
        let project = project(&self.project)?;
        let declared = ProjectFile::load(project.path())?.ports();
        let ports = api.host.store.read(|db| ports::preview(db, &project, &declared))?;
        Ok(ProjectEnv { variables: ports::variables(&ports).collect() })
    }
}

impl Answer for ListServices {
    fn answer(self, api: &Api, _: &Caller) -> Result<ServicePage> {
        let (project, store) = (optional_project(self.project)?, &api.host.store);
        let (services, problem) = match &project {
            None => {
                (store.read(|db| db.services_not_stopped())?.iter().map(|it| it.describe()).collect(), None)
            }
            Some(project) => {
                let loaded = ProjectFile::load(project.path());
                let problem = loaded.as_ref().err().cloned();
                (store.read(|db| services_of(db, project, loaded.unwrap_or_default()))?, problem)
            }
        };
        // A broken file must not hide what is running.
        if let Some(problem) = problem.clone().filter(|_| services.is_empty()) {
            return Err(problem);
        }
        let cursors = Cursors::new("ps", project.unwrap_or_default().bytes());
        Ok(ServicePage { page: page_of(services, cursors, self.after, self.limit)?, problem })
    }
}

/// Those that are not stopped as they were started, and the others as `file` declares them.
fn services_of(db: &Db, project: &OsText, file: ProjectFile) -> Result<Vec<Service>> {
    let (records, ports) = (db.services(project)?, ports::preview(db, project, &file.ports())?);
    let (stopped, others): (Vec<_>, Vec<_>) =
        records.iter().partition(|it| it.status.state == ServiceState::Stopped);
    let mut services = Vec::from_iter(others.iter().map(|record| record.describe()));
    for (name, definition) in file.services {
        if others.iter().all(|record| record.instance.name != name) {
            let last = stopped.iter().find(|record| record.instance.name == name);
            let status = last.map_or_else(|| Status::new(ServiceState::Stopped), |last| last.status.clone());
            let port = ports.get(&name).copied();
            let declared = Instance { id: String::new(), project: project.clone(), name, definition, port };
            services.push(declared.describe(&status, last.map(|last| last.since)));
        }
    }
    services.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(services)
}
