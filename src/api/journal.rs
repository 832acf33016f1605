//! Reading the event journal and the audit trail.

use super::{Answer, Api, Caller, optional_project};
use crate::contract::event::{AuditEntry, Event, ListAudit, ListEvents};
use crate::contract::page::{self, Cursors};
use crate::contract::{Page, Result};
use crate::store::sql::NEWEST;

impl Answer for ListEvents {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Page<Event>> {
        let (project, limit, store) =
            (optional_project(self.project)?, page::limit(self.limit)?, &api.host.store);
        let after = match (self.after, self.tail) {
            (None, Some(count)) => store.read(|db| db.cursor_before_last(project.as_ref(), count))?,
            (after, _) => after.unwrap_or(0),
        };
        api.read_page(caller, self.wait, |db| {
            let events = db.events(project.as_ref(), after, limit + 1)?;
            let rows = events.into_iter().map(|event| Ok((event.sequence, event)));
            Page::fill(rows, limit, |last| last.unwrap_or(after).to_string())
        })
    }
}

impl Answer for ListAudit {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Page<AuditEntry>> {
        let (project, limit) = (optional_project(self.project)?, page::limit(self.limit)?);
        let operation =
            self.operation_id.map(|reference| api.find_attempt(&reference, project.clone())).transpose()?;
        let (cursors, start) = match operation {
            Some(id) => (Cursors::new("audit", id.to_string()), 0),
            None => (Cursors::new("audit", project.clone().unwrap_or_default().bytes()), NEWEST),
        };
        let from = cursors.position(self.after.as_deref(), start)?;
        api.read_page(caller, self.wait, |db| {
            let entries = match operation {
                Some(id) => db.audit_of(id, from, limit + 1)?,
                None => db.audit(project.as_ref(), from, limit + 1)?,
            };
            Page::fill(entries.into_iter().map(Ok), limit, |last| cursors.encode(&[last.unwrap_or(from)]))
        })
    }
}
