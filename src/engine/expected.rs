//! Refusing a request that was decided on something that has since changed.

use crate::config::project::ProjectFile;
use crate::contract::expected::Expected;
use crate::contract::fleet::FleetState;
use crate::contract::{Error, OsText, Result, State};
use crate::store::Db;
use crate::store::operations::Filter;
use crate::store::sql::NEWEST;

fn changed(what: String, expected: &Expected) -> Error {
    Error::conflict(format!("nothing was done, because {what}")).with("expected", expected)
}

/// Call it after planning, so that an edit cannot fall between the check and the plan.
pub fn check_files(all: &[Expected], project: &OsText) -> Result<()> {
    for expected in all {
        if let Expected::ProjectFile(revision) = expected
            && *revision != ProjectFile::revision(project.path())?
        {
            return Err(changed("the project file has changed since it was shown".to_owned(), expected));
        }
    }
    Ok(())
}

/// Call it in the transaction that accepts the request.
pub fn check_records(db: &Db, all: &[Expected], project: &OsText) -> Result<()> {
    all.iter().try_for_each(|expected| {
        difference(db, expected, project)?.map_or(Ok(()), |what| Err(changed(what, expected)))
    })
}

fn difference(db: &Db, expected: &Expected, project: &OsText) -> Result<Option<String>> {
    Ok(match expected {
        Expected::Operation { id, state } => {
            let now = db.operation(*id)?;
            (now.state != *state)
                .then(|| format!("`{}` is no longer {state}: its state is {}", now.title, now.state))
        }
        Expected::NewestQueued(id) => {
            let filter = Filter { project: Some(project), states: &[State::Queued], ..Filter::default() };
            let newest = db.select(&filter, NEWEST, 1)?.pop();
            newest
                .filter(|(_, newest)| newest != id)
                .map(|_| "the queue has changed since it was shown".to_owned())
        }
        Expected::Task { id, updated_at } => {
            let now = db.task(*id)?;
            (now.updated_at != *updated_at)
                .then(|| format!("the task `{}` has changed since it was shown", now.title))
        }
        Expected::Service { name, is_active } => {
            let is_active_now = db
                .services(project)?
                .iter()
                .any(|it| it.instance.name == *name && it.status.state.is_active());
            let change = if is_active_now { "started" } else { "ended" };
            (is_active_now != *is_active).then(|| format!("{name} has {change} since it was shown"))
        }
        Expected::Fleet(state) => {
            let now = db.fleet(project)?.map_or(FleetState::Stopped, |record| record.fleet.state);
            (now != *state).then(|| format!("the fleet is no longer {state}: it is {now}"))
        }
        Expected::ProjectFile(_) => None,
    })
}
