//! Reading agents, messages and progress.

mod fleet;
mod prime;

use super::{Answer, Api, Caller, Route, optional_project};
use crate::bus::Topic;
use crate::contract::agent::{
    Agent, FindTranscript, Inboxes, ListAgents, ListInboxes, Message, Prime, ProgressEvent, ReadInbox,
    ReadProgress, Transcript,
};
use crate::contract::fleet::ShowFleet;
use crate::contract::page::{self, Cursors};
use crate::contract::{Code, Error, OsText, Page, Result};
use crate::executor::tasks::main_project;
use crate::store::Db;
use crate::store::sql::NEWEST;

pub const ROUTES: &[Route] = &[
    Route::of::<ListAgents>(),
    Route::of::<ReadInbox>(),
    Route::of::<ListInboxes>(),
    Route::of::<ReadProgress>(),
    Route::of::<Prime>(),
    Route::of::<FindTranscript>(),
    Route::of::<ShowFleet>(),
];

/// The project that holds the agents and messages of the one that a caller names.
fn shared(project: Option<OsText>) -> Result<Option<OsText>> {
    Ok(optional_project(project)?.map(|project| main_project(project.0.into()).into()))
}

impl Api {
    /// The same, and without one the project that the caller was added in.
    fn shared_or_own(&self, caller: &Caller, project: Option<OsText>) -> Result<OsText> {
        let own = || self.host.store.read(|db| Ok(db.inbox_of(&caller.actor, None)?.project));
        shared(project)?.map_or_else(own, Ok)
    }
}

fn progress_cursors(caller: &Caller, project: &OsText) -> Cursors {
    Cursors::new("progress", [caller.actor.name.as_bytes(), project.bytes()].concat())
}

impl Answer for ListAgents {
    fn answer(self, api: &Api, _: &Caller) -> Result<Page<Agent>> {
        let (project, limit) = (shared(self.project)?, page::limit(self.limit)?);
        let cursors = Cursors::new("agent list", project.clone().unwrap_or_default().bytes());
        let before = cursors.position(self.after.as_deref(), NEWEST)?;
        let agents = api.host.store.read(|db| db.agents(project.as_ref(), self.all, before, limit + 1))?;
        Page::fill(agents.into_iter().map(Ok), limit, |last| cursors.encode(&[last.unwrap_or(before)]))
    }
}

impl Answer for ReadInbox {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Page<Message>> {
        let (project, limit, store) = (shared(self.project)?, page::limit(self.limit)?, &api.host.store);
        let identity =
            |db: &Db| db.agent(&caller.actor.name).map(|it| it.map(|it| (it.state, it.created_at)));
        let (inbox, at_start) =
            store.read(|db| Ok((db.inbox_of(&caller.actor, project.as_ref())?, identity(db)?)))?;
        let cursors = inbox.cursors();
        let after = cursors.position(self.after.as_deref(), 0)?;
        let read = || {
            store.read(|db| {
                // A later agent may have the name, and so the inbox.
                if identity(db)? != at_start {
                    return Err(Error::new(Code::Unauthenticated, "that token has been revoked"));
                }
                let start = after.max(db.inbox_counts(&inbox)?.acknowledged);
                Page::fill(db.messages(&inbox, start)?, limit, |last| {
                    cursors.encode(&[last.unwrap_or(start)])
                })
            })
        };
        api.read_until(caller, Topic::Everything, self.wait, read, |page| !page.items.is_empty())
    }
}

impl Answer for ListInboxes {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Inboxes> {
        let items = api.host.store.read(|db| db.unread_by_project(&caller.actor.name, page::MAX_ITEMS))?;
        Ok(Inboxes { items })
    }
}

impl Answer for ReadProgress {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Page<ProgressEvent>> {
        let (project, limit) = (api.shared_or_own(caller, self.project)?, page::limit(self.limit)?);
        let (cursors, store) = (progress_cursors(caller, &project), &api.host.store);
        let after = match (self.after, self.tail) {
            (None, Some(count)) => {
                store.read(|db| db.before_last_progress_events(&project, &caller.actor.name, count))?
            }
            (cursor, _) => cursors.position(cursor.as_deref(), 0)?,
        };
        let read = || {
            let found =
                store.read(|db| db.progress_events(&project, &caller.actor.name, after, limit + 1))?;
            Page::fill(found.into_iter().map(Ok), limit, |last| cursors.encode(&[last.unwrap_or(after)]))
        };
        api.read_until(caller, Topic::Everything, self.wait, read, |page| !page.items.is_empty())
    }
}

impl Answer for FindTranscript {
    fn answer(self, api: &Api, _: &Caller) -> Result<Transcript> {
        let project = shared(self.project)?;
        let assignment = api.host.store.read(|db| db.find_assignment(project.as_ref(), &self.id))?;
        let earlier = api.host.store.read(|db| db.earlier_claims(assignment.id))?;
        Ok(Transcript { assignment_id: assignment.id, operation_id: assignment.operation_id, earlier })
    }
}
