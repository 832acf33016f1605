//! Reading a task's work. A long patch is kept while it is being read, so that each page does not make it again.

use std::time::Duration;

use parking_lot::Mutex;

use super::latest_assignment;
use crate::api::{Answer, Api, Caller};
use crate::contract::task::{
    Assignment, AssignmentId, Changes, Compared, Diff, FilePatch, ShowChanges, ShowDiff, ShowPatch, TextPage,
    TextQuery,
};
use crate::contract::{Error, Result, Timestamp};
use crate::executor::tasks::diff;
use crate::git::Patch;
use crate::platform::threads;

const LONGEST: usize = 16 << 20;
const SHORTEST_KEPT: usize = 256 << 10;
/// A patch that no one has read for this long is dropped.
const LIFETIME: Duration = Duration::from_secs(5);

static KEPT: Mutex<Option<Snapshot>> = Mutex::new(None);

struct Snapshot {
    /// The assignment, and when it last changed.
    of: (AssignmentId, Timestamp),
    compared: Compared,
    patch: Patch,
    revision: String,
    was_read_lately: bool,
}

impl Snapshot {
    fn page(&mut self, query: &ShowDiff) -> Result<Diff> {
        self.was_read_lately = true;
        Ok(Diff {
            compared: self.compared.clone(),
            truncated: self.patch.is_truncated,
            page: query.page_of(&self.patch.text, self.revision.clone())?,
        })
    }
}

impl Answer for ShowChanges {
    fn answer(self, api: &Api, _: &Caller) -> Result<Changes> {
        let assignment = latest_assignment(api, &self.project, &self.id)?;
        let (compared, files) = diff::read(&api.host, &assignment, |git, it| it.files(git))?;
        let (added, removed) = (files.iter().flat_map(|it| it.added), files.iter().flat_map(|it| it.removed));
        Ok(Changes { compared, added: added.sum(), removed: removed.sum(), files })
    }
}

impl Answer for ShowPatch {
    fn answer(self, api: &Api, _: &Caller) -> Result<FilePatch> {
        if self.path.bytes().is_empty() {
            return Err(Error::invalid("`path` must name a file").argument("path"));
        }
        let assignment = latest_assignment(api, &self.project, &self.id)?;
        let paths = Vec::from_iter(self.old_path.iter().chain([&self.path]));
        let (compared, patch) =
            diff::read(&api.host, &assignment, |git, it| it.patch(git, &paths, TextPage::MOST_BYTES))?;
        Ok(FilePatch { compared, text: patch.text, truncated: patch.is_truncated })
    }
}

impl Answer for ShowDiff {
    fn answer(self, api: &Api, _: &Caller) -> Result<Diff> {
        page(api, &self, &latest_assignment(api, &self.project, &self.id)?)
    }
}

fn page(api: &Api, query: &ShowDiff, assignment: &Assignment) -> Result<Diff> {
    let of = (assignment.id, assignment.updated_at);
    if let Some(kept) = KEPT.lock().as_mut()
        && query.offset.unwrap_or(0) > 0
        && kept.of == of
        && query.revision.as_ref().is_none_or(|revision| *revision == kept.revision)
    {
        return kept.page(query);
    }
    let (compared, patch) = diff::read(&api.host, assignment, |git, it| it.patch(git, &[], LONGEST))?;
    let mut fresh =
        Snapshot { of, compared, revision: TextPage::revision_of(&patch.text), patch, was_read_lately: true };
    let page = fresh.page(query);
    let mut kept = KEPT.lock();
    let is_worth_keeping = fresh.patch.text.len() >= SHORTEST_KEPT;
    match &*kept {
        Some(older) if is_worth_keeping || older.of == of => *kept = Some(fresh),
        None if is_worth_keeping && threads::spawn("patch", drop_when_unread).is_ok() => *kept = Some(fresh),
        _ => {}
    }
    page
}

/// One of these runs for as long as a patch is kept.
fn drop_when_unread() {
    loop {
        std::thread::sleep(LIFETIME);
        let mut kept = KEPT.lock();
        if !kept.as_mut().is_some_and(|it| std::mem::take(&mut it.was_read_lately)) {
            *kept = None;
            return;
        }
    }
}
