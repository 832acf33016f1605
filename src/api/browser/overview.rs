//! Reads across all projects.

use crate::api::{Answer, Api, Caller};
use crate::bus::Topic;
use crate::contract::browser::{
    Bar, Failures, LatestLine, LatestLines, ListFailures, ListProjects, ListTaskProjects, ProjectFailures,
    Projects, ShowLatestLines, ShowTimeline, TaskProjects, Timeline,
};
use crate::contract::page::{MAX_ITEMS, fingerprint};
use crate::contract::{Operation, OperationId, OsText, Result, State, Timestamp, to_json};
use crate::platform::home;
use crate::store::Db;
use crate::store::operations::Filter;
use crate::store::sql::NEWEST;

const MAX_PROJECTS: usize = 200;
const FAILURES_SHOWN: usize = 5;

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

impl Answer for ListTaskProjects {
    fn answer(self, api: &Api, _: &Caller) -> Result<TaskProjects> {
        api.host.store.read(|db| Ok(TaskProjects { items: db.task_projects()? }))
    }
}

impl Answer for ShowTimeline {
    fn answer(self, api: &Api, _: &Caller) -> Result<Timeline> {
        let since = self.within.map(|span| Timestamp::now().before(span.0)).unwrap_or_default();
        api.host.store.read(|db| {
            let active = |state| -> Result<Vec<u64>> {
                Ok(newest(db, &[state], MAX_ITEMS + 1)?.into_iter().map(|(number, _)| number).collect())
            };
            let groups = [
                active(State::Running)?,
                active(State::Queued)?,
                db.select_ended(None, since, MAX_ITEMS + 1)?,
            ];
            let mut numbers = Vec::from_iter(groups.iter().flat_map(|group| group.iter().take(MAX_ITEMS)));
            numbers.sort();
            let bar = |&number| {
                let Operation {
                    id, project, title, state, created_at, due_at, started_at, finished_at, ..
                } = db.operation_numbered(number)?;
                Ok(Bar { id, project, title, state, created_at, due_at, started_at, finished_at })
            };
            let is_partial = groups.iter().any(|group| group.len() > MAX_ITEMS);
            let mut items: Vec<_> = numbers.into_iter().map(bar).collect::<Result<_>>()?;
            // Work that went on through a restart has a later number than its age suggests.
            items.sort_by_key(|bar| bar.created_at);
            Ok(Timeline { items, is_partial })
        })
    }
}

impl Answer for ListFailures {
    fn answer(self, api: &Api, _: &Caller) -> Result<Failures> {
        let since = self.since.unwrap_or_default();
        api.host.store.read(|db| {
            let describe = |(project, total)| {
                let numbers = db.select_failures(project, since, FAILURES_SHOWN)?.into_iter();
                let items = numbers.map(|number| db.operation_numbered(number)).collect::<Result<_>>()?;
                Ok(ProjectFailures { project: db.project_path(project)?, total, items })
            };
            Ok(Failures {
                projects: db.count_failures(since)?.into_iter().map(describe).collect::<Result<_>>()?,
            })
        })
    }
}

impl Answer for ShowLatestLines {
    fn answer(self, api: &Api, caller: &Caller) -> Result<LatestLines> {
        let mut _followers = Vec::new();
        let read = || {
            let running: Vec<_> = api.host.store.read(|db| {
                let numbers = newest(db, &[State::Running], MAX_ITEMS)?.into_iter();
                numbers.map(|(number, id)| Ok((db.operation_numbered(number)?, db.first_id(id)?))).collect()
            })?;
            let logs: Vec<_> = running.iter().map(|(it, _)| api.host.logs.open(it.id)).collect();
            _followers =
                logs.iter().map(|log| log.read_from(0).follow(&caller.waiter.waker, false)).collect();
            let lines = running.iter().filter_map(|(operation, first)| {
                Some(LatestLine {
                    operation_id: operation.id,
                    line: api.host.latest_line(operation, *first)?,
                })
            });
            let items: Vec<_> = lines.collect();
            // Any output counts as a change, or a command that repeats one line would keep this thread spinning.
            let sizes: Vec<_> = logs.iter().map(|log| log.end()).collect();
            let revision = format!("{:x}", fingerprint(to_json(&(&items, sizes)).to_string()));
            Ok(LatestLines { items, revision })
        };
        let has_changed = |lines: &LatestLines| Some(&lines.revision) != self.after.as_ref();
        api.read_until(caller, Topic::Everything, self.wait, read, has_changed)
    }
}
