//! `service.up`, `service.down` and `service.restart`.

use std::sync::Arc;

use serde::Serialize;

use super::action::{earlier_steps, stored_plan};
use super::command::check_directories;
use super::kind::needs_rerun;
use super::{Call, Executor, Halt, Host, Kind, Policy, Run, Work};
use crate::contract::command::Schedule;
use crate::contract::log::Stream;
use crate::contract::operation::StepState;
use crate::contract::request::Role;
use crate::contract::service::{Affected, Down, Restart, ServiceState, Up};
use crate::contract::{Operation, OperationId, Result, to_json};
use crate::platform::poll::Waker;
use crate::services::{Plan, Requester, Unfinished, with_dependants};
use crate::store::Tx;
use crate::store::environments::Inheritance;

pub const KINDS: &[Kind] = &[Kind::work::<Up>(), Kind::work::<Down>(), Kind::work::<Restart>()];

const POLICY: Policy = Policy::for_role(Role::Worker).in_browser();

impl Executor for Up {
    const POLICY: Policy = POLICY;

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        plan_start("up", &self.services, call)
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let plan = run.plan()?;
        start(run, &plan)
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        check_retry(tx, last, rerun)
    }
}

impl Executor for Restart {
    const POLICY: Policy = POLICY;

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        plan_start("restart", &self.services, call)
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let plan = run.plan()?;
        let earlier = run.host().store.read(|db| earlier_steps(db, run.operation().retry_of))?;
        run.host().services.stop(run, &run.operation().project, |name| {
            let is_named = self.services.is_empty() || self.services.iter().any(|named| named == name);
            // One that an earlier attempt began to start has been stopped already.
            is_named && !earlier.contains_key(name)
        })?;
        start(run, &plan)
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        check_retry(tx, last, rerun)
    }
}

impl Executor for Down {
    const POLICY: Policy = POLICY.essential();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        host.services.check_known(&call.project, &self.services)?;
        // It starts nothing, so it has no use for the caller's secrets.
        call.inheritance.env = Default::default();
        Ok(work("down", &self.services, self))
    }

    fn execute(self, run: &mut Run) -> Result<Affected, Halt> {
        let (services, project) = (&run.host().services, &run.operation().project);
        let records = services.records(project)?;
        let mut targets = with_dependants(&records, &self.services);
        if self.services.is_empty() {
            let up = records.iter().filter(|record| record.status.state != ServiceState::Stopped);
            targets.extend(up.map(|record| record.instance.name.clone()));
        }
        let outcome = services.stop(run, project, |name| targets.contains(name));
        report(run, outcome, |name| targets.contains(name))
    }

    /// What is still running can be seen.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}

fn plan_start(verb: &str, names: &[String], call: &mut Call) -> Result<Work> {
    check_directories(call, None)?;
    Ok(work(verb, names, &Plan::resolve(&call.project, names, &mut call.inheritance.env)?))
}

fn work(verb: &str, names: &[String], plan: &impl Serialize) -> Work {
    let title = format!("{verb} {}", names.join(" "));
    Work { plan: Some(to_json(plan)), ..Work::new(title.trim_end(), Schedule::default()) }
}

fn start(run: &mut Run, plan: &Plan) -> Result<Affected, Halt> {
    let outcome = run.host().services.start(run, plan);
    report(run, outcome, |name| plan.services.contains_key(name))
}

/// Gives the operation its result, whether or not it succeeded.
fn report(
    run: &mut Run,
    outcome: Result<(), Unfinished>,
    is_affected: impl Fn(&str) -> bool,
) -> Result<Affected, Halt> {
    let records = run.host().services.records(&run.operation().project)?;
    let services = records.iter().filter(|it| is_affected(&it.instance.name)).map(|it| it.describe());
    let result = Affected { services: services.collect() };
    run.set_result(&result);
    outcome?;
    Ok(result)
}

/// Refuses to run a one-shot again if its exit status is unknown. All else can be observed.
fn check_retry(tx: &Tx, last: &Operation, rerun: bool) -> Result<()> {
    let (plan, earlier) = (stored_plan::<Plan>(last)?, earlier_steps(tx, Some(last.id))?);
    let unseen = tx.services(&last.project)?.into_iter().find(|record| {
        let name = &record.instance.name;
        plan.services.get(name).is_some_and(|service| service.oneshot)
            && (earlier.get(name) == Some(&StepState::Interrupted) || record.status.end_unseen)
            && record.status.state != ServiceState::Exited
    });
    match unseen.filter(|_| !rerun) {
        Some(record) => Err(needs_rerun(last, &format!("whether `{}` did its work", record.instance.name))),
        None => Ok(()),
    }
}

impl Requester for Run<'_> {
    fn operation(&self) -> &Operation {
        self.operation()
    }

    fn inheritance(&self) -> Inheritance {
        Inheritance { env: self.env().clone(), attributes: self.attributes() }
    }

    fn waker(&self) -> &Arc<Waker> {
        self.waker()
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled()
    }

    fn is_killed(&self) -> bool {
        self.is_killed()
    }

    fn note_step(&self, name: &str, state: StepState, message: Option<&str>) {
        let (id, offset) = (self.operation().id, self.printed());
        let (name, message) = (name.to_owned(), message.map(str::to_owned));
        self.host().store.write_behind(move |tx| tx.step(id, &name, state, message.as_deref(), offset));
    }

    fn begin_step(&self, name: &str) -> Result<()> {
        self.mark(name, StepState::Running, None)
    }

    fn print_error(&mut self, line: &str) {
        self.print(Stream::Stderr, format!("{line}\n"));
    }
}

impl From<Unfinished> for Halt {
    fn from(unfinished: Unfinished) -> Self {
        match unfinished {
            Unfinished::Error(error) => error.into(),
            Unfinished::Failed(failure) => Self::Failed(failure),
            Unfinished::Partial(failure) => Self::Partial(failure),
            Unfinished::Cancelled => Self::Cancelled,
        }
    }
}
