//! Starting services, each as soon as those that it needs are ready.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::files::Files;
use super::handle::{Goal, Handle};
use super::listing::unmet_need;
use super::monitor::Origin;
use super::revision::Revision;
use super::starting::Starting;
use super::{Plan, Requester, Supervisor, Unfinished, ports};
use crate::config::project::environment::directory;
use crate::config::project::service::port_variable;
use crate::contract::operation::StepState;
use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::service::{SERVICE_VARIABLE, ServiceState};
use crate::contract::{Error, Failure, FailureCode, OsText, Result};
use crate::store::environments::Inheritance;
use crate::store::services::{Instance, ServiceRecord, Status};

/// What becomes of services that are up already.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// They are left alone.
    Ensure,
    /// Those that have changed are restarted, and one-shots run again.
    Update,
}

const STARTING: &str = "starting";

enum Stage {
    /// On disk, and waiting for its needs.
    Waiting(Box<Launch>),
    Starting(Starting),
    /// With what is still watched, since it could fail again before the others are ready.
    Ready(Option<Starting>),
    Failed(Failure),
}

struct Launch {
    instance: Instance,
    status: Status,
    inheritance: Inheritance,
}

impl Supervisor {
    /// Returns when each of the services that `plan` has for `project` is ready or has failed.
    pub fn start(
        self: &Arc<Self>,
        requester: &mut dyn Requester,
        project: &OsText,
        plan: &Plan,
        mode: Mode,
    ) -> Result<(), Unfinished> {
        let mut sequence =
            StartSequence { supervisor: self, requester, project, plan, mode, stages: BTreeMap::new() };
        let caller = sequence.requester.inheritance();
        // Stopping one service can move its port, which changes the others.
        loop {
            // In this order, a service that has no handle has a record that says how it ended.
            let (handles, records) = (self.handles_in(project), self.records(project)?);
            let ports = ports::reserve_variables(&self.store, project, &plan.project)?;
            let mut env = plan.project.apply(&caller.env, &ports)?;
            let revision = Revision::new(&plan.project, &caller.env, ports)?;
            let replaced = records.iter().filter(|record| sequence.replaces(record, &revision));
            let replaced = Vec::from_iter(replaced.map(|record| record.instance.name.as_str()));
            if sequence.requester.is_cancelled() {
                return Err(Unfinished::Cancelled);
            }
            if replaced.is_empty() {
                revision.save_in(&mut env);
                sequence.prepare(
                    &records,
                    &handles,
                    &Inheritance { env, attributes: caller.attributes },
                    &revision,
                )?;
                return sequence.complete();
            }
            self.stop(sequence.requester, project, |name| replaced.contains(&name))?;
        }
    }
}

struct StartSequence<'a> {
    supervisor: &'a Arc<Supervisor>,
    requester: &'a mut dyn Requester,
    project: &'a OsText,
    plan: &'a Plan,
    mode: Mode,
    stages: BTreeMap<String, Stage>,
}

impl StartSequence<'_> {
    /// Whether a service has to be stopped, to be started anew.
    fn replaces(&self, record: &ServiceRecord, revision: &Revision) -> bool {
        use ServiceState::{Restarting, Stopping, Unhealthy, Waiting};
        let Some(declared) = self.plan.services.get(&record.instance.name) else { return false };
        let handle = self.supervisor.handle(&record.instance);
        let has_changed = handle.as_ref().is_some_and(|it| revision.outdates(it, declared));
        let is_stale = matches!(record.status.state, Restarting | Stopping)
            || self.mode == Mode::Update && (has_changed || record.status.state == Unhealthy);
        record.status.state == Waiting && handle.is_none()
            || is_stale && !self.requester.has_begun(&record.instance.name)
    }

    /// Decides what each service needs, and records all that are to start in one write.
    fn prepare(
        &mut self,
        records: &[ServiceRecord],
        handles: &[Arc<Handle>],
        shared: &Inheritance,
        revision: &Revision,
    ) -> Result<()> {
        let mut admissions = Vec::new();
        for name in self.plan.in_order() {
            let record = records.iter().find(|record| record.instance.name == *name);
            let handle = handles.iter().find(|handle| handle.instance.name == *name);
            let stage = match record.and_then(|record| self.keep(record, handle)) {
                Some(stage) => stage,
                None => {
                    let port = revision.ports.get(&port_variable(name)).and_then(|port| port.parse().ok());
                    let launch = self.launch(name, port, shared)?;
                    admissions.push((
                        launch.instance.clone(),
                        launch.status.clone(),
                        launch.inheritance.pack(),
                    ));
                    Stage::Waiting(Box::new(launch))
                }
            };
            self.stages.insert(name.clone(), stage);
        }
        self.supervisor.store.write(move |tx| {
            admissions
                .iter()
                .try_for_each(|(instance, status, packed)| tx.admit_service(instance, status, packed))
        })
    }

    /// The stage of a service that has been started before, unless it has to be started anew.
    fn keep(&self, record: &ServiceRecord, handle: Option<&Arc<Handle>>) -> Option<Stage> {
        let (name, Status { state, message, .. }) = (&record.instance.name, &record.status);
        // An earlier daemon may have started it for this same operation.
        let has_begun = self.requester.has_begun(name);
        let ready = |state, why| {
            self.requester.note_step(name, state, why);
            Some(Stage::Ready(None))
        };
        match handle.filter(|_| state.is_active()) {
            Some(_) if state.has_been_ready() && !has_begun => {
                ready(StepState::Skipped, Some("already running"))
            }
            Some(handle) => {
                self.requester.note_step(name, StepState::Running, Some(STARTING));
                let crashes = handle.report().crashes;
                Some(Stage::Starting(Starting::watch(
                    self.requester.waker(),
                    &self.supervisor.logs,
                    Arc::clone(handle),
                    crashes,
                )))
            }
            None if has_begun && *state == ServiceState::Exited && record.instance.definition.oneshot => {
                ready(StepState::Succeeded, None)
            }
            None if has_begun && *state != ServiceState::Stopped => {
                let message = message.clone().unwrap_or_default();
                Some(self.fail(name, Failure { code: FailureCode::NotReady, message }))
            }
            None if self.is_done(record) => ready(StepState::Skipped, Some("already done")),
            None => None,
        }
    }

    /// Whether it is a one-shot that need not run again.
    fn is_done(&self, ServiceRecord { instance, status, .. }: &ServiceRecord) -> bool {
        let declared = &self.plan.services[&instance.name];
        let has_run = declared.oneshot && instance.definition.oneshot && status.state == ServiceState::Exited;
        // Its work may have been lost with a service that it needs.
        let is_lost =
            declared.local_needs().any(|need| matches!(self.stages.get(need), Some(Stage::Waiting(_))));
        has_run && !is_lost && (self.mode == Mode::Ensure || self.requester.was_done(&instance.name))
    }

    fn launch(&self, name: &str, port: Option<u16>, shared: &Inheritance) -> Result<Launch> {
        let (id, project) = (ulid::Ulid::generate().to_string(), self.project.clone());
        let instance = Instance {
            id,
            project,
            name: name.to_owned(),
            definition: self.plan.services[name].clone(),
            port,
        };
        let files = Files::of(&self.supervisor.home, &instance);
        let mut inheritance = shared.clone();
        let env = &mut inheritance.env;
        // A service outlives the operation that starts it, and holds none of its gates.
        env.remove(OPERATION_VARIABLE);
        env.remove_slots();
        env.set("PWD", directory(instance.project.path(), instance.definition.cwd.as_ref()));
        env.set("COYARD_SERVICE_DIR", files.data);
        port.inspect(|port| env.set("PORT", port.to_string()));
        instance.definition.env.apply(env)?;
        crate::isolation::confine(env, instance.project.path())?;
        env.set(SERVICE_VARIABLE, files.marker);
        // A one-shot is the operation's own work, so its calls run within that operation's turn.
        if instance.definition.oneshot {
            env.set(OPERATION_VARIABLE, self.requester.id().to_string());
        }
        let log_offset = self.supervisor.logs.open(instance.key()).end();
        Ok(Launch {
            instance,
            status: Status { log_offset, ..Status::new(ServiceState::Waiting) },
            inheritance,
        })
    }

    fn complete(mut self) -> Result<(), Unfinished> {
        let order = self.plan.in_order();
        loop {
            if self.requester.is_cancelled() {
                return self.cancel();
            }
            for &name in &order {
                if let Some(stage) = self.stages.remove(name) {
                    let next = self.advance(stage);
                    self.stages.insert(name.clone(), next);
                }
            }
            if self.starting().next().is_none() {
                return self.outcome(&order);
            }
            for stage in self.stages.values_mut() {
                if let Stage::Starting(it) = stage {
                    it.prompt_notice().inspect(|notice| self.requester.print_error(notice));
                }
            }
            self.requester.waker().wait(self.starting().filter_map(Starting::deadline).min());
        }
    }

    fn starting(&self) -> impl Iterator<Item = &Starting> {
        self.stages.values().filter_map(|stage| if let Stage::Starting(it) = stage { Some(it) } else { None })
    }

    fn advance(&mut self, stage: Stage) -> Stage {
        match stage {
            Stage::Waiting(launch) => {
                let needs = Vec::from_iter(self.plan.services[&launch.instance.name].local_needs());
                let has_failed = |need: &&String| matches!(self.stages.get(*need), Some(Stage::Failed(_)));
                let is_due = needs.iter().all(|need| self.is_usable(need));
                let (state, failure) = match needs.into_iter().find(has_failed) {
                    Some(need) => (
                        ServiceState::Stopped,
                        Failure { code: FailureCode::NotReady, message: unmet_need(need) },
                    ),
                    None if !is_due => return Stage::Waiting(launch),
                    None => match self.spawn(&launch) {
                        Ok(starting) => return Stage::Starting(starting),
                        Err(failure) => (ServiceState::Failed, failure),
                    },
                };
                let status = Status { message: Some(failure.message.clone()), ..Status::new(state) };
                self.supervisor.mark_ended(&launch.instance, status);
                self.fail(&launch.instance.name, failure)
            }
            Stage::Starting(it) | Stage::Ready(Some(it)) if let Some(Err(failure)) = it.outcome() => {
                it.last_lines(&self.supervisor.logs).iter().for_each(|line| self.requester.print_error(line));
                self.fail(&it.handle.instance.name, failure)
            }
            Stage::Starting(it) if it.outcome().is_some_and(|outcome| outcome.is_ok()) => {
                self.requester.note_step(
                    &it.handle.instance.name,
                    StepState::Succeeded,
                    it.ready_message().as_deref(),
                );
                Stage::Ready(Some(it))
            }
            unchanged => unchanged,
        }
    }

    fn spawn(&self, Launch { instance, status, inheritance }: &Launch) -> Result<Starting, Failure> {
        if let Some((port, owner)) = instance.port.and_then(|it| Some((it, self.supervisor.port_owner(it)?)))
        {
            let Instance { name, project, .. } = &owner.instance;
            let message = format!("its port {port} is in use by `{name}` of {project}");
            return Err(Failure { code: FailureCode::PortInUse, message });
        }
        let internal =
            |error: Error| Failure { code: FailureCode::ExecutorFailed, message: error.to_string() };
        // A retry must know that a one-shot may have had its effect.
        match instance.definition.oneshot {
            true => self.requester.begin_step(&instance.name).map_err(internal)?,
            false => self.requester.note_step(&instance.name, StepState::Running, Some(STARTING)),
        }
        let (instance, status, inheritance) = (instance.clone(), status.clone(), Some(inheritance.clone()));
        let handle = self.supervisor.spawn_monitor(instance, status, inheritance, Origin::Fresh);
        Ok(Starting::watch(self.requester.waker(), &self.supervisor.logs, handle.map_err(internal)?, 0))
    }

    fn fail(&self, name: &str, failure: Failure) -> Stage {
        self.requester.note_step(name, StepState::Failed, Some(&failure.message));
        Stage::Failed(failure)
    }

    /// Whether those that need `name` may start. They do not wait while an unchecked service is watched.
    fn is_usable(&self, name: &str) -> bool {
        match self.stages.get(name) {
            Some(Stage::Starting(it)) => it.handle.report().status.state == ServiceState::Running,
            stage => matches!(stage, Some(Stage::Ready(_))),
        }
    }

    /// Keeps what is ready, and stops the rest.
    fn cancel(self) -> Result<(), Unfinished> {
        for stage in self.stages.values() {
            if let Stage::Waiting(launch) = stage {
                self.supervisor.mark_stopped(&launch.instance);
            }
        }
        let unready = Vec::from_iter(self.starting().filter(|it| !self.is_usable(&it.handle.instance.name)));
        while !unready.iter().map(|it| it.handle.report()).all(|it| it.is_finished || it.is_stuck) {
            let goal = if self.requester.is_killed() { Goal::Kill } else { Goal::Stop };
            unready.iter().for_each(|it| it.handle.set_goal(goal));
            self.requester.waker().wait(None);
        }
        Err(Unfinished::Cancelled)
    }

    fn outcome(&self, order: &[&String]) -> Result<(), Unfinished> {
        let failure_of = |&name| match self.stages.get::<String>(name)? {
            Stage::Failed(failure) => Some((name, failure)),
            _ => None,
        };
        let failures = Vec::from_iter(order.iter().filter_map(failure_of));
        let Some(code) = failures.first().map(|(_, failure)| failure.code) else { return Ok(()) };
        let reasons =
            failures.iter().map(|(name, failure)| format!("`{name}` is not ready: {}", failure.message));
        let failure = Failure { code, message: Vec::from_iter(reasons).join("; ") };
        Err(if failures.len() < order.len() {
            Unfinished::Partial(failure)
        } else {
            Unfinished::Failed(failure)
        })
    }
}
