//! Reads across all projects.

use crate::api::{Answer, Api, Caller};
use crate::bus::Topic;
use crate::contract::browser::{
    Bar, LatestLine, LatestLines, ListProjects, Projects, ShowLatestLines, ShowTimeline, Timeline,
};
use crate::contract::page::{MAX_ITEMS, fingerprint};
use crate::contract::{Operation, OperationId, OsText, Result, Span, State, Timestamp, to_json};
use crate::platform::home;
use crate::store::Db;
use crate::store::operations::Filter;
use crate::store::sql::NEWEST;

const MAX_PROJECTS: usize = 200;
const MAX_QUEUED: usize = 100;

fn newest(db: &Db, states: &[State], limit: usize) -> Result<Vec<(u64, OperationId)>> {
    db.select(&Filter { states, work_only: true, ..Filter::default() }, NEWEST, limit)
}

impl Answer for ListProjects {
    fn answer(self, api: &Api, _: &Caller) -> Result<Projects> {
        let mut items: Vec<OsText> = api.host.store.read(|db| {
            db.recent_projects(MAX_PROJECTS)?.into_iter().map(|id| db.project_path(id)).collect()
        })?;
        items.retain(|project| project.path().is_dir());
        let worktrees = home::canonical(&api.host.home.worktrees()).into();
        Ok(Projects { items, home: std::env::home_dir().map(Into::into), worktrees })
    }
}

impl Answer for ShowTimeline {
    fn answer(self, api: &Api, _: &Caller) -> Result<Timeline> {
        let (now, within) = (Timestamp::now(), self.within.unwrap_or(Span::FOREVER).0);
        let ended: Vec<State> = State::ALL.iter().copied().filter(|state| state.is_terminal()).collect();
        let groups =
            [(&[State::Running][..], MAX_ITEMS), (&[State::Queued], MAX_QUEUED), (&ended, MAX_ITEMS)];
        let (mut bars, mut is_partial) = (Vec::new(), false);
        api.host.store.read(|db| {
            for (states, limit) in groups {
                for (index, (number, _)) in newest(db, states, limit + 1)?.into_iter().enumerate() {
                    let Operation { id, project, title, state, created_at, started_at, finished_at, .. } =
                        db.operation_numbered(number)?;
                    match finished_at {
                        Some(end) if now.since(end) > within => {}
                        _ if index == limit => is_partial = true,
                        _ => bars.push((
                            number,
                            Bar { id, project, title, state, created_at, started_at, finished_at },
                        )),
                    }
                }
            }
            Ok(())
        })?;
        bars.sort_by_key(|&(number, _)| number);
        Ok(Timeline { items: bars.into_iter().map(|(_, bar)| bar).collect(), is_partial })
    }
}

impl Answer for ShowLatestLines {
    fn answer(self, api: &Api, caller: &Caller) -> Result<LatestLines> {
        let mut _followers = Vec::new();
        let read = || {
            let running = api.host.store.read(|db| newest(db, &[State::Running], MAX_ITEMS))?;
            let logs: Vec<_> = running.into_iter().map(|(_, id)| (id, api.host.logs.open(id))).collect();
            _followers =
                logs.iter().map(|(_, log)| log.read_from(0).follow(&caller.waiter.waker, false)).collect();
            let lines = logs.iter().filter_map(|(id, log)| Some((*id, log.latest_line()?)));
            let items: Vec<_> = lines.map(|(operation_id, line)| LatestLine { operation_id, line }).collect();
            // Any output counts as a change, or a command that repeats one line would keep this thread spinning.
            let sizes: Vec<_> = logs.iter().map(|(_, log)| log.end()).collect();
            let revision = format!("{:x}", fingerprint(to_json(&(&items, sizes)).to_string()));
            Ok(LatestLines { items, revision })
        };
        let has_changed = |lines: &LatestLines| Some(&lines.revision) != self.after.as_ref();
        api.read_until(caller, Topic::Everything, self.wait, read, has_changed)
    }
}
