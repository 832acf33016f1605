//! `service.up`, `service.down` and `service.restart`.
//!
//! Each holds its project's lock on services. One that covers several projects takes their locks one at a time, so
//! that two such operations cannot deadlock.

mod requester;

use std::collections::BTreeSet;

use serde::Serialize;

pub use self::requester::{remove_all, start, stop};
use super::action::{earlier_steps, stored_plan};
use super::command::check_directories;
use super::kind::needs_rerun;
use super::{Call, Executor, Halt, Host, Kind, Policy, Run, Work};
use crate::config::project::ProjectFile;
use crate::contract::command::Schedule;
use crate::contract::operation::StepState;
use crate::contract::request::Role;
use crate::contract::service::{Affected, Down, Restart, Service, ServiceState, Up};
use crate::contract::{Error, Operation, OperationId, OsText, Request, Result, State, to_json};
use crate::platform::home::PROJECT_FILE;
use crate::services::{Mode, Plan, with_dependants};
use crate::store::operations::Filter;
use crate::store::queues::Lock;
use crate::store::services::ServiceRecord;
use crate::store::sql::NEWEST;
use crate::store::{Db, Tx};

pub const KINDS: &[Kind] = &[Kind::work::<Up>(), Kind::work::<Down>(), Kind::work::<Restart>()];

const POLICY: Policy = Policy::for_role(Role::Worker).in_browser();

impl Executor for Up {
    const POLICY: Policy = POLICY;

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        plan_start("up", &self.services, self.now, call)
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let (plan, project): (Plan, _) = (run.plan()?, &run.operation().project);
        let is_undeclared = |name: &str| self.services.is_empty() && !plan.services.contains_key(name);
        let records = run.host().store.read(|db| db.services(project))?;
        // First, since a service that has been renamed still holds its port.
        if records
            .iter()
            .any(|it| it.status.state != ServiceState::Stopped && is_undeclared(&it.instance.name))
        {
            stop(run, project, is_undeclared)?;
        }
        start_and_report(run, &plan, Mode::Update)
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        check_retry(tx, last, &stored_plan(last)?, "", rerun)
    }
}

impl Executor for Restart {
    const POLICY: Policy = POLICY;

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        plan_start("restart", &self.services, self.now, call)
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let (plan, operation) = (run.plan()?, run.operation());
        let earlier = run.host().store.read(|db| earlier_steps(db, operation.retry_of))?;
        stop(run, &operation.project, |name| {
            let is_named = self.services.is_empty() || self.services.iter().any(|named| named == name);
            // One that an earlier attempt began to start has been stopped already.
            is_named && !earlier.contains_key(name) && operation.steps.iter().all(|step| step.name != name)
        })?;
        start_and_report(run, &plan, Mode::Ensure)
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        check_retry(tx, last, &stored_plan(last)?, "", rerun)
    }
}

impl Executor for Down {
    const POLICY: Policy = POLICY.essential();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        if self.all_projects && !self.services.is_empty() {
            return Err(
                Error::invalid("give either services or --all-projects, not both").argument("all_projects")
            );
        }
        host.services.check_known(&call.project, &self.services)?;
        // It starts nothing, so it has no use for the caller's secrets.
        call.inheritance.env = Default::default();
        let (request, verb) = (self.clone(), if self.all_projects { "down --all-projects" } else { "down" });
        Ok(Work {
            lock: (!self.all_projects).then_some(Lock::Services),
            on_accept: Some(Box::new(move |tx, call| request.cancel_starts(tx, call))),
            ..work(verb, &self.services, self.now || self.all_projects, self)
        })
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let mut projects = BTreeSet::from([run.operation().project.clone()]);
        if self.all_projects {
            let records = run.host().store.read(|db| db.services_not_stopped())?;
            projects.extend(records.into_iter().map(|record| record.instance.project));
        }
        let (mut services, mut outcome) = (Vec::new(), Ok(()));
        for project in &projects {
            let targets = self.targets(&run.host().services.records(project)?);
            outcome = outcome.and(stop(run, project, |name| targets.contains(name)));
            services.extend(describe(run, project, |name| targets.contains(name))?);
        }
        report(run, outcome, services)
    }

    /// What is still running can be seen.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}

impl Down {
    /// Those named and all that need them, or without names, all that are not stopped.
    fn targets(&self, records: &[ServiceRecord]) -> BTreeSet<String> {
        let up =
            records.iter().filter(|it| self.services.is_empty() && it.status.state != ServiceState::Stopped);
        up.map(|it| it.instance.name.clone()).chain(with_dependants(records, &self.services)).collect()
    }

    /// Cancels each `up` or `restart` that is waiting for a service that this is to stop.
    fn cancel_starts(&self, tx: &Tx, call: &Call) -> Result<()> {
        let project = (!self.all_projects).then_some(&call.project);
        let running = Filter { project, states: &[State::Running], ..Filter::default() };
        for (_, id) in tx.select(&running, NEWEST, NEWEST as usize)? {
            let operation = tx.operation(id)?;
            if ![Up::KIND, Restart::KIND].contains(&operation.kind.as_str()) {
                continue;
            }
            let targets = self.targets(&tx.services(&operation.project)?);
            let has_ended = |name: &String| {
                operation.steps.iter().any(|step| step.name == *name && step.state != StepState::Running)
            };
            let mut awaited =
                stored_plan::<Plan>(&operation)?.services.into_keys().filter(|it| !has_ended(it));
            if awaited.any(|name| self.services.is_empty() || targets.contains(&name)) {
                tx.cancel(id, false, &call.actor)?;
            }
        }
        Ok(())
    }
}

fn plan_start(verb: &str, names: &[String], now: bool, call: &mut Call) -> Result<Work> {
    check_directories(call, None)?;
    let (project, root) = (&call.project, call.project.path());
    let file = ProjectFile::load_or_procfile(root)?;
    if file.services.is_empty() && names.is_empty() {
        let has_file = root.join(PROJECT_FILE).exists();
        let hint = if has_file { "add a [services.NAME] to" } else { "`coyard init` writes a" };
        return Err(Error::not_found(format!("{project} declares no services; {hint} {PROJECT_FILE}")));
    }
    let plan = Plan::resolve(&file, root, names, &mut call.inheritance.env)?;
    Ok(Work { lock: plan.external.is_empty().then_some(Lock::Services), ..work(verb, names, now, &plan) })
}

fn work(verb: &str, names: &[String], now: bool, plan: &impl Serialize) -> Work {
    let (title, schedule) =
        (format!("{verb} {}", names.join(" ")), Schedule { parallel: now, ..Schedule::default() });
    Work { plan: Some(to_json(plan)), ..Work::new(title.trim_end(), schedule) }
}

fn start_and_report(run: &mut Run, plan: &Plan, mode: Mode) -> Result<Affected, Halt> {
    let project = &run.operation().project;
    let outcome = start(run, project, plan, mode, "");
    let services = describe(run, project, |name| plan.services.contains_key(name))?;
    report(run, outcome, services)
}

fn describe(run: &Run, project: &OsText, is_affected: impl Fn(&str) -> bool) -> Result<Vec<Service>> {
    let records = run.host().services.records(project)?;
    Ok(records.iter().filter(|it| is_affected(&it.instance.name)).map(ServiceRecord::describe).collect())
}

/// Gives the operation its result, whether or not it succeeded.
fn report(run: &mut Run, outcome: Result<(), Halt>, services: Vec<Service>) -> Result<Affected, Halt> {
    let result = Affected { services };
    run.set_result(&result);
    outcome.map(|()| result)
}

/// Refuses to run a one-shot again if its exit status is unknown. All else can be observed.
pub fn check_retry(db: &Db, last: &Operation, plan: &Plan, prefix: &str, rerun: bool) -> Result<()> {
    let earlier = earlier_steps(db, Some(last.id))?;
    let unseen = db.services(&last.project)?.into_iter().find(|record| {
        let name = &record.instance.name;
        plan.services.get(name).is_some_and(|service| service.oneshot)
            && (earlier.get(&format!("{prefix}{name}")) == Some(&StepState::Interrupted)
                || record.status.end_unseen)
            && record.status.state != ServiceState::Exited
    });
    match unseen.filter(|_| !rerun) {
        Some(record) => Err(needs_rerun(last, &format!("whether `{}` did its work", record.instance.name))),
        None => Ok(()),
    }
}
