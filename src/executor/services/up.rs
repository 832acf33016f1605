//! Starting services, each as soon as those that it needs are ready.

use std::collections::BTreeMap;

use super::down::stop;
use super::files::Files;
use super::handle::Order;
use super::keeper::Origin;
use super::ports::Ports;
use super::rising::Rising;
use super::supervisor::{entrust, mark_stopped, settled_records};
use super::{ServicePlan, note_step};
use crate::contract::operation::StepState;
use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::service::{SERVICE_VARIABLE, ServiceState};
use crate::contract::{Environment, Error, Failure, FailureCode, Result};
use crate::executor::action::surroundings::directory;
use crate::executor::{Halt, Run};
use crate::store::environments::Inheritance;
use crate::store::services::{Instance, ServiceRecord, Status};

enum Stage {
    /// On disk, and waiting for its needs.
    Waiting(Box<Launch>),
    Rising(Rising),
    /// With what is still watched, since it could fail again before the others are ready.
    Ready(Option<Rising>),
    Failed(Failure),
}

struct Launch {
    instance: Instance,
    status: Status,
    inheritance: Inheritance,
}

pub(super) fn start(run: &mut Run, plan: &ServicePlan) -> Result<(), Halt> {
    let project = &run.operation().project;
    let mut records = settled_records(run.host(), project)?;
    // One that is pausing before a restart, or on its way out, makes way for a new one.
    let is_spent = |it: &&ServiceRecord| {
        matches!(it.status.state, ServiceState::Waiting | ServiceState::Restarting | ServiceState::Stopping)
            && plan.services.contains_key(&it.instance.name)
    };
    let spent = Vec::from_iter(records.iter().filter(is_spent).map(|it| it.instance.name.clone()));
    if !spent.is_empty() {
        stop(run, records, |name| spent.iter().any(|spent| spent == name))?;
        records = settled_records(run.host(), project)?;
    }
    run.check()?;
    let stages = prepare(run, plan, &records)?;
    Ascent { plan, stages }.complete(run)
}

/// Decides what each service needs, and records all that are to start in one write.
fn prepare(run: &Run, plan: &ServicePlan, records: &[ServiceRecord]) -> Result<BTreeMap<String, Stage>> {
    let (env, ports) = plan.project.enter(run, &run.operation().project)?;
    let (mut stages, mut admissions) = (BTreeMap::new(), Vec::new());
    for name in plan.in_order() {
        let definition = &plan.services[name];
        let record = records.iter().find(|record| record.instance.name == *name);
        let kept = record.and_then(|record| run.host().services.handle(&record.instance));
        let skip = |why: &str| {
            let has_changed = record.is_some_and(|record| record.instance.definition != *definition);
            let hint = if has_changed {
                format!("; `coyard restart {name}` applies its changes")
            } else {
                String::new()
            };
            note_step(run, name.clone(), StepState::Skipped, Some(format!("{why}{hint}")));
            Stage::Ready(None)
        };
        // A one-shot's work may have been lost with a service that it needs.
        let is_done = definition.oneshot
            && record
                .is_some_and(|it| it.status.state == ServiceState::Exited && it.instance.definition.oneshot)
            && !definition.needs.iter().any(|need| matches!(stages.get(need), Some(Stage::Waiting(_))));
        let stage = match kept.map(|handle| (handle.report(), handle)) {
            Some((report, _)) if report.status.state == ServiceState::Running => skip("already running"),
            Some((report, handle)) => {
                note_step(run, name.clone(), StepState::Running, None);
                Stage::Rising(Rising::watch(run, handle, report.relapses, report.status.log_offset))
            }
            None if is_done => skip("already done"),
            None => {
                let launch = Launch::new(run, plan, name, &env, &ports);
                admissions.push((launch.instance.clone(), launch.status.clone(), launch.inheritance.pack()));
                Stage::Waiting(Box::new(launch))
            }
        };
        stages.insert(name.clone(), stage);
    }
    run.host().store.write(move |tx| {
        admissions
            .iter()
            .try_for_each(|(instance, status, packed)| tx.admit_service(instance, status, packed))
    })?;
    Ok(stages)
}

impl Launch {
    fn new(run: &Run, plan: &ServicePlan, name: &str, env: &Environment, ports: &Ports) -> Self {
        let instance = Instance {
            id: ulid::Ulid::generate().to_string(),
            project: run.operation().project.clone(),
            name: name.to_owned(),
            definition: plan.services[name].clone(),
            port: ports.get(name).copied(),
        };
        let files = Files::of(&run.host().home, &instance);
        // What a predecessor left must not be taken for this one's.
        files.clear();
        // A service outlives the operation that starts it, and holds none of its gates.
        let mut env = env.clone();
        env.remove(OPERATION_VARIABLE);
        env.remove_slots();
        env.set("PWD", directory(instance.project.path(), instance.definition.cwd.as_ref()));
        env.set("COYARD_SERVICE_DIR", files.data);
        instance.port.inspect(|port| env.set("PORT", port.to_string()));
        instance.definition.env.apply(&mut env);
        env.set(SERVICE_VARIABLE, files.marker);
        // A one-shot is the operation's own work, so after a crash the gate stays shut until it is gone.
        if instance.definition.oneshot {
            env.set(OPERATION_VARIABLE, run.operation().id.to_string());
        }
        let log_offset = run.host().logs.open(instance.key()).end();
        let status = Status { log_offset, ..Status::new(ServiceState::Waiting) };
        Self { instance, status, inheritance: Inheritance { env, attributes: run.attributes() } }
    }

    fn go(self, run: &Run) -> Stage {
        let Self { instance, status, inheritance } = self;
        let own_fault =
            |error: Error| Failure { code: FailureCode::ExecutorFailed, message: error.to_string() };
        let go = || {
            if let Some(rival) = run.host().services.rival(&instance) {
                let Instance { name, project, port, .. } = &rival.instance;
                let message =
                    format!("its port {} is in use by `{name}` of {project}", port.unwrap_or_default());
                return Err(Failure { code: FailureCode::PortInUse, message });
            }
            // A retry must know that a one-shot may have had its effect.
            match instance.definition.oneshot {
                true => run.mark(&instance.name, StepState::Running, None).map_err(own_fault)?,
                false => note_step(run, instance.name.clone(), StepState::Running, None),
            }
            entrust(run.host(), instance.clone(), status.clone(), Some(inheritance), Origin::Fresh)
                .map_err(own_fault)
        };
        match go() {
            Ok(handle) => Stage::Rising(Rising::watch(run, handle, 0, status.log_offset)),
            Err(failure) => give_up(run, &instance, failure),
        }
    }
}

/// For a service that was never started.
fn give_up(run: &Run, instance: &Instance, failure: Failure) -> Stage {
    mark_stopped(run.host(), instance, Some(failure.message.clone()));
    note_step(run, instance.name.clone(), StepState::Failed, Some(failure.message.clone()));
    Stage::Failed(failure)
}

/// For one that was.
fn fail(run: &mut Run, rising: &Rising, failure: Failure) -> Stage {
    rising.quote_output(run, &failure);
    note_step(run, rising.handle.instance.name.clone(), StepState::Failed, Some(failure.message.clone()));
    Stage::Failed(failure)
}

struct Ascent<'a> {
    plan: &'a ServicePlan,
    stages: BTreeMap<String, Stage>,
}

impl Ascent<'_> {
    fn complete(mut self, run: &mut Run) -> Result<(), Halt> {
        let order = self.plan.in_order();
        loop {
            if run.is_cancelled() {
                return self.cancel(run);
            }
            for &name in &order {
                if let Some(stage) = self.stages.remove(name) {
                    let next = self.advance(run, stage);
                    self.stages.insert(name.clone(), next);
                }
            }
            if self.rising().next().is_none() {
                return self.outcome(&order);
            }
            let running = self.rising().filter(|it| it.handle.report().status.state == ServiceState::Running);
            run.waker().wait(running.filter_map(|it| it.settled_at).min());
        }
    }

    fn rising(&self) -> impl Iterator<Item = &Rising> {
        self.stages.values().filter_map(|stage| if let Stage::Rising(it) = stage { Some(it) } else { None })
    }

    fn advance(&self, run: &mut Run, stage: Stage) -> Stage {
        match stage {
            Stage::Waiting(launch) => {
                let mut needs = launch.instance.definition.needs.iter();
                if let Some(need) =
                    needs.clone().find(|&need| matches!(self.stages.get(need), Some(Stage::Failed(_))))
                {
                    let message = format!("it needs `{need}`, which is not ready");
                    return give_up(run, &launch.instance, Failure { code: FailureCode::NotReady, message });
                }
                if needs.all(|need| self.serves(need)) { launch.go(run) } else { Stage::Waiting(launch) }
            }
            Stage::Rising(rising) => match rising.verdict() {
                None => Stage::Rising(rising),
                Some(Ok(())) => {
                    note_step(run, rising.handle.instance.name.clone(), StepState::Succeeded, None);
                    Stage::Ready(Some(rising))
                }
                Some(Err(failure)) => fail(run, &rising, failure),
            },
            Stage::Ready(Some(risen)) => match risen.verdict() {
                Some(Err(failure)) => fail(run, &risen, failure),
                _ => Stage::Ready(Some(risen)),
            },
            settled => settled,
        }
    }

    /// Whether those that need `name` may start. They do not wait for an unchecked service to settle.
    fn serves(&self, name: &str) -> bool {
        match self.stages.get(name) {
            Some(Stage::Rising(rising)) => rising.handle.report().status.state == ServiceState::Running,
            stage => matches!(stage, Some(Stage::Ready(_))),
        }
    }

    /// Keeps what is ready, and stops the rest.
    fn cancel(self, run: &Run) -> Result<(), Halt> {
        for stage in self.stages.values() {
            if let Stage::Waiting(launch) = stage {
                mark_stopped(run.host(), &launch.instance, None);
            }
        }
        let unready = Vec::from_iter(self.rising().filter(|it| !self.serves(&it.handle.instance.name)));
        while !unready.iter().map(|it| it.handle.report()).all(|report| report.is_over || report.is_stuck) {
            let order = if run.is_killed() { Order::Kill } else { Order::Stop };
            unready.iter().for_each(|it| it.handle.give(order));
            run.waker().wait(None);
        }
        Err(Halt::Cancelled)
    }

    fn outcome(&self, order: &[&String]) -> Result<(), Halt> {
        let failure_of = |&name| match self.stages.get::<String>(name)? {
            Stage::Failed(failure) => Some((name, failure)),
            _ => None,
        };
        let failures = Vec::from_iter(order.iter().filter_map(failure_of));
        let Some(code) = failures.first().map(|(_, failure)| failure.code) else { return Ok(()) };
        let reasons =
            failures.iter().map(|(name, failure)| format!("`{name}` is not ready: {}", failure.message));
        let failure = Failure { code, message: Vec::from_iter(reasons).join("; ") };
        Err(if failures.len() < order.len() { Halt::Partial(failure) } else { Halt::Failed(failure) })
    }
}
