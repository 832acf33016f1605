//! Reading operations.

use super::{Answer, Api, Caller, optional_project};
use crate::bus::Topic;
use crate::contract::operation::{ListOperations, ReadStates, ShowOperation, Shown, States};
use crate::contract::page::{self, Cursors};
use crate::contract::status::{ShowStatus, Status};
use crate::contract::{Error, Operation, OperationId, OsText, Page, Result, Span, State};
use crate::store::operations::Filter;
use crate::store::sql::NEWEST;

impl Api {
    /// The operation that a reader means by an ID, an ending, or `last` in `project`, or its latest continuation.
    pub fn find(&self, reference: &str, project: Option<OsText>) -> Result<OperationId> {
        let id = self.find_attempt(reference, project)?;
        self.host.store.read(|db| db.latest_id(id))
    }

    pub fn find_attempt(&self, reference: &str, project: Option<OsText>) -> Result<OperationId> {
        let project = optional_project(project)?;
        self.host.store.read(|db| db.resolve_for_reading(reference, project.as_ref()))
    }
}

impl Answer for ListOperations {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Page<Operation>> {
        let (project, limit) = (optional_project(self.project)?, page::limit(self.limit)?);
        let cursors = Cursors::new("op list", project.clone().unwrap_or_default().bytes());
        let before = cursors.position(self.after.as_deref(), NEWEST)?;
        let (states, label) = (&self.state[..], self.label.as_deref());
        let filter = Filter {
            project: project.as_ref(),
            states,
            label,
            work_only: self.work_only,
            unmended: self.unmended,
        };
        api.read_page(caller, self.wait, |db| {
            let found = db.select(&filter, before, limit + 1)?.into_iter();
            let rows = found.map(|(number, id)| Ok((number, api.engine.describe(db, id)?)));
            Page::fill(rows, limit, |last| cursors.encode(&[last.unwrap_or(before)]))
        })
    }
}

impl Answer for ShowOperation {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Shown> {
        let named = api.find_attempt(&self.id, self.project)?;
        let id = api.host.store.read(|db| db.latest_id(named))?;
        let nested = api.begin_wait(caller, id, self.wait)?;
        let operation = match self.wait {
            None if id != named => api.host.store.read(|db| db.attempt(named))?,
            wait => api.await_end(caller, id, wait, nested.as_ref())?,
        };
        Ok(Shown { output_tail: api.output_tail(&operation), operation })
    }
}

impl Answer for ReadStates {
    fn answer(self, api: &Api, caller: &Caller) -> Result<States> {
        if self.ids.len() > page::MAX_ITEMS {
            return Err(Error::invalid(format!("`ids` can hold up to {}", page::MAX_ITEMS)).argument("ids"));
        }
        let read = || {
            api.host.store.read(|db| self.ids.iter().map(|&id| db.state_of(id)).collect::<Result<Vec<_>>>())
        };
        let deadline = self.wait.unwrap_or_default().deadline();
        // `notify` leaves out what a caller is watching.
        let is_notifying = self.wait.is_some() && api.host.settings.current().notify.is_some();
        let _watches =
            Vec::from_iter(self.ids.iter().filter(|_| is_notifying).map(|&id| api.watch(caller, id)));
        loop {
            let (states, wait) = (read()?, Span::until(deadline));
            let has_an_end = |states: &Vec<State>| states.iter().any(|state| state.is_terminal());
            // The last is likely to end last, so waiting for it first takes the fewest wake-ups.
            let last = states.iter().rposition(|state| !state.is_terminal()).filter(|_| !wait.0.is_zero());
            let Some(id) = last.map(|index| self.ids[index]) else { return Ok(States { states }) };
            let id = api.host.store.read(|db| db.latest_id(id))?;
            let nested = api.begin_wait(caller, id, Some(wait))?;
            if self.any {
                return Ok(States {
                    states: api.read_until(caller, Topic::Everything, Some(wait), read, has_an_end)?,
                });
            }
            api.await_end(caller, id, Some(wait), nested.as_ref())?;
        }
    }
}

impl Answer for ShowStatus {
    fn answer(self, api: &Api, _: &Caller) -> Result<Status> {
        let project = optional_project(self.project)?;
        api.engine.reload_settings()?;
        api.host.store.read(|db| api.engine.status(db, project.as_ref()))
    }
}
