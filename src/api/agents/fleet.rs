//! Reading what a fleet is doing.

use crate::api::{Answer, Api, Caller};
use crate::bus::Topic;
use crate::config::providers;
use crate::contract::fleet::{FleetStatus, FleetWorker, ShowFleet};
use crate::contract::page::fingerprint;
use crate::contract::{OsText, Result, Timestamp, to_json};
use crate::executor::agents::{provider, transcript};
use crate::fleet::Agenda;
use crate::store::Db;
use crate::store::environments::Inheritance;
use crate::store::fleets::Attempt;

const MOST_NEEDING_ATTENTION: usize = 100;
const MOST_LANDED: usize = 10;

fn worker(db: &Db, attempt: &Attempt) -> Result<FleetWorker> {
    Ok(FleetWorker {
        task: db.task(attempt.task)?,
        agent: attempt.agent.clone(),
        operation_id: attempt.spawn,
        attempt: attempt.number,
        started_at: db.agent(&attempt.agent)?.map(|agent| agent.created_at).unwrap_or_default(),
        latest_line: None,
    })
}

/// All but what is read from files.
fn status(db: &Db, project: &OsText) -> Result<FleetStatus> {
    let record = db.fleet(project)?;
    let agenda = record.as_ref().map(|record| Agenda::read(db, record)).transpose()?;
    let fleet = record.map(|record| record.fleet);
    let since = fleet.as_ref().map_or(Timestamp(0), |fleet| fleet.started_at);
    let mut status = FleetStatus {
        fleet,
        providers: Vec::new(),
        is_idle: agenda.as_ref().is_none_or(Agenda::is_empty),
        workers: agenda.iter().flat_map(|it| &it.workers).map(|it| worker(db, it)).collect::<Result<_>>()?,
        integration_id: agenda.and_then(|it| it.batch).map(|batch| batch.id),
        counts: db.task_counts(project, since)?,
        attention: db.tasks_needing_attention(project, MOST_NEEDING_ATTENTION)?,
        landed: db.landed_tasks(project, since, MOST_LANDED)?,
        revision: String::new(),
    };
    status.revision = format!("{:x}", fingerprint(to_json(&status).to_string()));
    Ok(status)
}

impl Answer for ShowFleet {
    fn answer(self, api: &Api, caller: &Caller) -> Result<FleetStatus> {
        let project = api.shared_or_own(caller, Some(self.project))?;
        let read = || api.host.store.read(|db| status(db, &project));
        // The caller may be inside an operation that holds the queue which the integration needs.
        let batch = self.wait.map(|_| read()).transpose()?.and_then(|status| status.integration_id);
        let _nested = batch.map(|id| api.begin_wait(caller, id, self.wait)).transpose()?;
        let is_news = |status: &FleetStatus| Some(&status.revision) != self.after.as_ref();
        let mut status = api.read_until(caller, Topic::Everything, self.wait, read, is_news)?;
        for worker in &mut status.workers {
            worker.latest_line = transcript::latest_line(&api.host.logs.open(worker.operation_id));
        }
        let (mut known, env) = (providers::built_in(), Inheritance::bare().env);
        known.retain(|name, _| !provider::is_missing(name, &env));
        known.extend(provider::declared(&api.host, &project).unwrap_or_default());
        status.providers =
            known.into_iter().filter(|(_, it)| it.command.is_some()).map(|(name, _)| name).collect();
        Ok(status)
    }
}
