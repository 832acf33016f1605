//! Stopping a project's services as part of an operation.

use std::collections::BTreeSet;

use super::descent::Descent;
use super::files::project_directory;
use super::note_step;
use super::supervisor::settled_records;
use crate::contract::service::ServiceState;
use crate::contract::{FailureCode, OsText};
use crate::executor::{Halt, Run};
use crate::store::services::ServiceRecord;

/// Stops every service of `project`, whose directory need not exist any more.
pub fn stop_all(run: &mut Run, project: &OsText) -> Result<(), Halt> {
    stop(run, settled_records(run.host(), project)?, |_| true)
}

/// Also deletes their logs and directories and frees their ports, for a project that is going away.
pub fn remove_all(run: &mut Run, project: &OsText) -> Result<(), Halt> {
    stop_all(run, project)?;
    let (host, directory) = (run.host(), project_directory(&run.host().home, project));
    let records = host.store.read(|db| db.services(project))?;
    let logs = Vec::from_iter(records.iter().map(|it| it.instance.key()).filter(|key| host.logs.prune(key)));
    let project = project.clone();
    host.store.write(move |tx| {
        logs.iter().try_for_each(|key| tx.forget_log(key))?;
        tx.forget_services(&project)
    })?;
    std::fs::remove_dir_all(directory).ok();
    Ok(())
}

/// `names`, and the services that need any of them.
pub(super) fn with_dependants(records: &[ServiceRecord], names: &[String]) -> BTreeSet<String> {
    let (mut found, mut open) = (BTreeSet::new(), Vec::from_iter(names));
    while let Some(name) = open.pop() {
        if found.insert(name.clone()) {
            let instances = records.iter().map(|record| &record.instance);
            open.extend(instances.filter(|it| it.definition.needs.contains(name)).map(|it| &it.name));
        }
    }
    found
}

/// After a cancellation, it waits only for those that have been signalled.
pub(super) fn stop(
    run: &Run,
    records: Vec<ServiceRecord>,
    is_target: impl Fn(&str) -> bool,
) -> Result<(), Halt> {
    let entry = |record: ServiceRecord| {
        let stops = record.status.state != ServiceState::Stopped && is_target(&record.instance.name);
        (record.instance, stops)
    };
    let mut descent = Descent::new(run.host(), run.waker(), records.into_iter().map(entry).collect());
    let mut is_cut_short = false;
    loop {
        if run.is_cancelled() {
            is_cut_short |= descent.abandon();
        }
        if run.is_killed() {
            descent.hurry();
        }
        if descent.advance(|name, state| note_step(run, format!("stop {name}"), state, None)) {
            break;
        }
        run.waker().wait(None);
    }
    if !descent.stuck.is_empty() {
        let message = format!("some process of {} has outlasted SIGKILL", descent.stuck.join(", "));
        return Err(Halt::failed(FailureCode::StillRunning, message));
    }
    if is_cut_short { Err(Halt::Cancelled) } else { Ok(()) }
}
