//! `service.up`, `service.down` and `service.restart`.
//!
//! An operation only decides the order. Each service that is up has a [`keeper`], which outlives the operation, and
//! holds its output in FIFOs, which outlive the daemon. That a service is to start is on disk before it does. Its
//! later states are handed to the writer without waiting, and commit no later than the operation that saw them.

mod capture;
mod descent;
mod down;
pub(super) mod files;
mod handle;
mod keeper;
pub mod ports;
mod probe;
mod rising;
mod supervisor;
mod up;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::down::{remove_all, stop_all};
use self::supervisor::settled_records;
pub use self::supervisor::{Supervisor, adopt, shut_down};
use super::action::surroundings::Surroundings;
use super::action::{earlier_steps, stored_plan};
use super::command::check_directories;
use super::kind::needs_rerun;
use super::{Call, Executor, Halt, Host, Kind, Policy, Run, Work};
use crate::config::project::{ProjectFile, Service, undeclared};
use crate::contract::command::Schedule;
use crate::contract::operation::StepState;
use crate::contract::request::Role;
use crate::contract::service::{Affected, Down, Restart, ServiceState, Up};
use crate::contract::{Error, Operation, OperationId, OsText, Result, to_json};
use crate::platform::home::PROJECT_FILE;
use crate::store::Tx;

pub const KINDS: &[Kind] = &[Kind::work::<Up>(), Kind::work::<Down>(), Kind::work::<Restart>()];

const POLICY: Policy = Policy::for_role(Role::Worker).in_browser();

/// The services to start, with all that they need, as they were declared when the operation was accepted.
#[derive(Serialize, Deserialize)]
struct ServicePlan {
    services: BTreeMap<String, Service>,
    project: Surroundings,
}

impl ServicePlan {
    fn work(verb: &str, names: &[String], call: &mut Call) -> Result<Work> {
        check_directories(call, None)?;
        let root = call.project.path();
        let file = ProjectFile::load(root)?;
        let services = if names.is_empty() { file.services.clone() } else { file.with_needs(names)? };
        if services.is_empty() {
            let hint = if root.join(PROJECT_FILE).exists() {
                "add a [services.NAME] to"
            } else {
                "`coyard init` writes a"
            };
            return Err(Error::not_found(format!(
                "{} declares no services; {hint} {PROJECT_FILE}",
                call.project
            )));
        }
        let plan = Self { services, project: Surroundings::resolve(&file, root, &mut call.inheritance.env)? };
        Ok(work(verb, names, &plan))
    }

    /// Each after all that it needs.
    fn in_order(&self) -> Vec<&String> {
        let mut order = Vec::new();
        while let Some((next, _)) = self.services.iter().find(|(name, service)| {
            !order.contains(name) && service.needs.iter().all(|need| order.contains(&need))
        }) {
            order.push(next);
        }
        order
    }

    fn start(&self, run: &mut Run) -> Result<Affected, Halt> {
        let outcome = up::start(run, self);
        conclude(run, outcome, |name| self.services.contains_key(name))
    }

    /// Refuses to run a one-shot again if no one saw how it ended. All else can be observed.
    fn check_retry(tx: &Tx, last: &Operation, rerun: bool) -> Result<()> {
        let (plan, earlier) = (stored_plan::<Self>(last)?, earlier_steps(tx, Some(last.id))?);
        let unseen = tx.services(&last.project)?.into_iter().find(|record| {
            let name = &record.instance.name;
            plan.services.get(name).is_some_and(|service| service.oneshot)
                && (earlier.get(name) == Some(&StepState::Interrupted) || record.status.end_unseen)
                && record.status.state != ServiceState::Exited
        });
        match unseen.filter(|_| !rerun) {
            Some(record) => {
                Err(needs_rerun(last, &format!("whether `{}` did its work", record.instance.name)))
            }
            None => Ok(()),
        }
    }
}

fn work(verb: &str, names: &[String], plan: &impl Serialize) -> Work {
    let title = format!("{verb} {}", names.join(" "));
    Work { plan: Some(to_json(plan)), ..Work::new(title.trim_end(), Schedule::default()) }
}

/// Gives an operation its result, however it went.
fn conclude(
    run: &mut Run,
    outcome: Result<(), Halt>,
    concerns: impl Fn(&str) -> bool,
) -> Result<Affected, Halt> {
    let records = settled_records(run.host(), &run.operation().project)?;
    let services = records.iter().filter(|it| concerns(&it.instance.name)).map(|it| it.describe()).collect();
    let result = Affected { services };
    run.set_result(&result);
    outcome.map(|()| result)
}

/// Records a step's new state without waiting for the disk.
fn note_step(run: &Run, name: String, state: StepState, message: Option<String>) {
    let (id, offset) = (run.operation().id, run.printed());
    run.host().store.write_behind(move |tx| tx.step(id, &name, state, message.as_deref(), offset));
}

/// Refuses a name that the project neither declares nor has ever started. Only then is its file read.
pub fn check_known(host: &Host, project: &OsText, names: &[String]) -> Result<()> {
    let started =
        Vec::from_iter(host.store.read(|db| db.services(project))?.into_iter().map(|it| it.instance.name));
    if names.iter().all(|name| started.contains(name)) {
        return Ok(());
    }
    let file = ProjectFile::load(project.path())?;
    match names.iter().find(|&name| !started.contains(name) && !file.services.contains_key(name)) {
        Some(name) => Err(undeclared("service", name, started.iter().chain(file.services.keys()))),
        None => Ok(()),
    }
}

impl Executor for Up {
    const POLICY: Policy = POLICY;

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        ServicePlan::work("up", &self.services, call)
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        run.plan::<ServicePlan>()?.start(run)
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        ServicePlan::check_retry(tx, last, rerun)
    }
}

impl Executor for Restart {
    const POLICY: Policy = POLICY;

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        ServicePlan::work("restart", &self.services, call)
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let plan = run.plan::<ServicePlan>()?;
        let earlier = run.host().store.read(|db| earlier_steps(db, run.operation().retry_of))?;
        down::stop(run, settled_records(run.host(), &run.operation().project)?, |name| {
            let is_named = self.services.is_empty() || self.services.iter().any(|named| named == name);
            // One that an earlier attempt began to start has been stopped already.
            is_named && !earlier.contains_key(name)
        })?;
        plan.start(run)
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        ServicePlan::check_retry(tx, last, rerun)
    }
}

impl Executor for Down {
    const POLICY: Policy = POLICY.essential();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        check_known(host, &call.project, &self.services)?;
        // It starts nothing, so it has no use for the caller's secrets.
        call.inheritance.env = Default::default();
        Ok(work("down", &self.services, self))
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let records = settled_records(run.host(), &run.operation().project)?;
        let mut targets = down::with_dependants(&records, &self.services);
        if self.services.is_empty() {
            let up = records.iter().filter(|record| record.status.state != ServiceState::Stopped);
            targets.extend(up.map(|record| record.instance.name.clone()));
        }
        let outcome = down::stop(run, records, |name| targets.contains(name));
        conclude(run, outcome, |name| targets.contains(name))
    }

    /// What is still running can be seen.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
