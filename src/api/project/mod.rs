//! Reading actions and services.

mod logs;

use serde::Serialize;

use super::{Answer, Api, Caller, Route, optional_project, project};
use crate::config::project::environment::ProjectEnvironment;
use crate::config::project::{Action, ProjectFile, Step};
use crate::contract::page::{self, Cursors};
use crate::contract::project::{DeclaredAction, ListActions, ProjectEnv, ShowEnv};
use crate::contract::service::{ListServices, ReadServiceLog, ServicePage};
use crate::contract::text::clip;
use crate::contract::{Page, Result};
use crate::services::ports;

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
            let steps =
                action.run.iter().map(|_| name.clone()).chain(action.steps.iter().flat_map(Step::names));
            let steps = Vec::from_iter(steps);
            let Action { description, run, gates, needs, parallel, .. } = action;
            let summary = clip(&run.map_or_else(|| steps.join(", "), |run| run.to_string()), 200);
            DeclaredAction { name, description, summary, steps, gates, needs, parallel }
        });
        page_of(actions, Cursors::new("do", project.bytes()), self.after, self.limit)
    }
}

impl Answer for ShowEnv {
    fn answer(self, api: &Api, _: &Caller) -> Result<ProjectEnv> {
        let project = project(&self.project)?;
        let environment =
            ProjectEnvironment::of(&ProjectFile::load_or_procfile(project.path())?, project.path());
        Ok(ProjectEnv {
            variables: api.host.store.read(|db| ports::preview_variables(db, &project, &environment))?,
        })
    }
}

impl Answer for ListServices {
    fn answer(self, api: &Api, _: &Caller) -> Result<ServicePage> {
        let project = optional_project(self.project)?;
        let (services, problem) = match &project {
            None => (api.host.services.list_all()?, None),
            Some(project) => api.host.services.list(project)?,
        };
        let cursors = Cursors::new("ps", project.unwrap_or_default().bytes());
        Ok(ServicePage { page: page_of(services, cursors, self.after, self.limit)?, problem })
    }
}
