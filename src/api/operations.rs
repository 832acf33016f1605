//! Reading operations.

use super::{Answer, Api, Caller, optional_project};
use crate::contract::operation::{ListOperations, ShowOperation, Shown};
use crate::contract::page::{self, Cursors};
use crate::contract::status::{ShowStatus, Status};
use crate::contract::{Operation, OperationId, OsText, Page, Result};
use crate::store::operations::Filter;
use crate::store::sql::NEWEST;

impl Api {
    /// The operation that a reader means by an ID, an ending, or `last` in `project`.
    pub fn find(&self, reference: &str, project: Option<OsText>) -> Result<OperationId> {
        let project = optional_project(project)?;
        self.host.store.read(|db| db.resolve_for_reading(reference, project.as_ref()))
    }
}

impl Answer for ListOperations {
    fn answer(self, api: &Api, _: &Caller) -> Result<Page<Operation>> {
        let (project, limit) = (optional_project(self.project)?, page::limit(self.limit)?);
        let cursors = Cursors::new("op list", project.clone().unwrap_or_default().bytes());
        let before = cursors.position(self.after.as_deref(), NEWEST)?;
        let (states, label) = (&self.state[..], self.label.as_deref());
        let filter = Filter { project: project.as_ref(), states, label, work_only: self.work_only };
        api.host.store.read(|db| {
            let found = db.select(&filter, before, limit + 1)?.into_iter();
            let rows = found.map(|(number, id)| Ok((number, api.engine.describe(db, id)?)));
            Page::fill(rows, limit, |last| cursors.encode(&[last.unwrap_or(before)]))
        })
    }
}

impl Answer for ShowOperation {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Shown> {
        let id = api.find(&self.id, self.project)?;
        let nested = api.begin_wait(caller, id, self.wait)?;
        let operation = api.await_end(caller, id, self.wait, nested.as_ref())?;
        Ok(Shown { output_tail: api.output_tail(&operation), operation })
    }
}

impl Answer for ShowStatus {
    fn answer(self, api: &Api, _: &Caller) -> Result<Status> {
        let project = optional_project(self.project)?;
        api.engine.notice_settings();
        api.host.store.read(|db| api.engine.status(db, project.as_ref()))
    }
}
