//! Starting services, each as soon as those that it needs are ready.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::Files;
use super::handle::Goal;
use super::monitor::Origin;
use super::ports::Ports;
use super::starting::Starting;
use super::variables::{ProjectVariables, directory};
use super::{Requester, Supervisor, Unfinished};
use crate::config::project::{ProjectFile, Service};
use crate::contract::operation::StepState;
use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::service::{SERVICE_VARIABLE, ServiceState};
use crate::contract::{Environment, Error, Failure, FailureCode, OsText, Result};
use crate::platform::home::PROJECT_FILE;
use crate::store::environments::Inheritance;
use crate::store::services::{Instance, ServiceRecord, Status};

/// The services to start, with all that they need, as they were declared when the operation was accepted.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub services: BTreeMap<String, Service>,
    project: ProjectVariables,
}

impl Plan {
    /// Plans the services called `names`, or without any all of them, and adds the project's secrets to `env`.
    pub fn resolve(project: &OsText, names: &[String], env: &mut Environment) -> Result<Self> {
        let root = project.path();
        let file = ProjectFile::load(root)?;
        let services = if names.is_empty() { file.services.clone() } else { file.with_needs(names)? };
        if services.is_empty() {
            let has_file = root.join(PROJECT_FILE).exists();
            let hint = if has_file { "add a [services.NAME] to" } else { "`coyard init` writes a" };
            return Err(Error::not_found(format!("{project} declares no services; {hint} {PROJECT_FILE}")));
        }
        Ok(Self { services, project: ProjectVariables::resolve(&file, root, env)? })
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
}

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
    /// Returns when each service of `plan` is ready or has failed.
    pub fn start(self: &Arc<Self>, requester: &mut dyn Requester, plan: &Plan) -> Result<(), Unfinished> {
        let project = &requester.operation().project;
        let mut records = self.records(project)?;
        // One that is pausing before a restart, or on its way out, is replaced.
        let is_ending = |it: &&ServiceRecord| {
            matches!(
                it.status.state,
                ServiceState::Waiting | ServiceState::Restarting | ServiceState::Stopping
            ) && plan.services.contains_key(&it.instance.name)
        };
        let ending = Vec::from_iter(records.iter().filter(is_ending).map(|it| it.instance.name.clone()));
        if !ending.is_empty() {
            self.stop(requester, project, |name| ending.iter().any(|it| it == name))?;
            records = self.records(project)?;
        }
        if requester.is_cancelled() {
            return Err(Unfinished::Cancelled);
        }
        let mut sequence = StartSequence { supervisor: self, requester, plan, stages: BTreeMap::new() };
        sequence.prepare(&records)?;
        sequence.complete()
    }
}

struct StartSequence<'a> {
    supervisor: &'a Arc<Supervisor>,
    requester: &'a mut dyn Requester,
    plan: &'a Plan,
    stages: BTreeMap<String, Stage>,
}

impl StartSequence<'_> {
    /// Decides what each service needs, and records all that are to start in one write.
    fn prepare(&mut self, records: &[ServiceRecord]) -> Result<()> {
        let (store, requester) = (&self.supervisor.store, &*self.requester);
        let (project, env) = (&requester.operation().project, requester.inheritance().env);
        let (env, ports) = self.plan.project.apply(store, project, env)?;
        let mut admissions = Vec::new();
        for name in self.plan.in_order() {
            let definition = &self.plan.services[name];
            let record = records.iter().find(|record| record.instance.name == *name);
            let handle = record.and_then(|record| self.supervisor.handle(&record.instance));
            let skip = |why: &str| {
                let changed = record.filter(|record| record.instance.definition != *definition);
                let hint = changed.map(|_| format!("; `coyard restart {name}` applies its changes"));
                let message = format!("{why}{}", hint.unwrap_or_default());
                requester.note_step(name, StepState::Skipped, Some(&message));
                Stage::Ready(None)
            };
            // A one-shot's work may have been lost with a service that it needs.
            let is_done = definition.oneshot
                && record.is_some_and(|it| {
                    it.status.state == ServiceState::Exited && it.instance.definition.oneshot
                })
                && !definition
                    .needs
                    .iter()
                    .any(|need| matches!(self.stages.get(need), Some(Stage::Waiting(_))));
            let stage = match handle.map(|handle| (handle.report(), handle)) {
                Some((report, _)) if report.status.state == ServiceState::Running => skip("already running"),
                Some((report, handle)) => {
                    requester.note_step(name, StepState::Running, None);
                    Stage::Starting(Starting::watch(requester.waker(), handle, report.crashes))
                }
                None if is_done => skip("already done"),
                None => {
                    let launch = self.launch(name, &env, &ports);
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
        store.write(move |tx| {
            admissions
                .iter()
                .try_for_each(|(instance, status, packed)| tx.admit_service(instance, status, packed))
        })
    }

    fn launch(&self, name: &str, env: &Environment, ports: &Ports) -> Launch {
        let operation = self.requester.operation();
        let instance = Instance {
            id: ulid::Ulid::generate().to_string(),
            project: operation.project.clone(),
            name: name.to_owned(),
            definition: self.plan.services[name].clone(),
            port: ports.get(name).copied(),
        };
        let files = Files::of(&self.supervisor.home, &instance);
        // A service outlives the operation that starts it, and holds none of its gates.
        let mut env = env.clone();
        env.remove(OPERATION_VARIABLE);
        env.remove_slots();
        env.set("PWD", directory(instance.project.path(), instance.definition.cwd.as_ref()));
        env.set("COYARD_SERVICE_DIR", files.data);
        instance.port.inspect(|port| env.set("PORT", port.to_string()));
        instance.definition.env.apply(&mut env);
        env.set(SERVICE_VARIABLE, files.marker);
        // A one-shot is the operation's own work, so its calls run within that operation's turn.
        if instance.definition.oneshot {
            env.set(OPERATION_VARIABLE, operation.id.to_string());
        }
        let log_offset = self.supervisor.logs.open(instance.key()).end();
        let status = Status { log_offset, ..Status::new(ServiceState::Waiting) };
        let attributes = self.requester.inheritance().attributes;
        Launch { instance, status, inheritance: Inheritance { env, attributes } }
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
            let running =
                self.starting().filter(|it| it.handle.report().status.state == ServiceState::Running);
            self.requester.waker().wait(running.filter_map(|it| it.watched_until).min());
        }
    }

    fn starting(&self) -> impl Iterator<Item = &Starting> {
        self.stages.values().filter_map(|stage| if let Stage::Starting(it) = stage { Some(it) } else { None })
    }

    fn advance(&mut self, stage: Stage) -> Stage {
        match stage {
            Stage::Waiting(launch) => {
                let mut needs = launch.instance.definition.needs.iter();
                let has_failed = |need: &&String| matches!(self.stages.get(*need), Some(Stage::Failed(_)));
                let started = match needs.clone().find(has_failed) {
                    Some(need) => {
                        let message = format!("it needs `{need}`, which is not ready");
                        Err(Failure { code: FailureCode::NotReady, message })
                    }
                    None if needs.all(|need| self.is_usable(need)) => self.spawn(&launch),
                    None => return Stage::Waiting(launch),
                };
                started.map(Stage::Starting).unwrap_or_else(|failure| {
                    self.supervisor.mark_stopped(&launch.instance, Some(failure.message.clone()));
                    self.fail(&launch.instance.name, failure)
                })
            }
            Stage::Starting(it) | Stage::Ready(Some(it)) if let Some(Err(failure)) = it.outcome() => {
                it.last_lines(&self.supervisor.logs).iter().for_each(|line| self.requester.print_error(line));
                self.fail(&it.handle.instance.name, failure)
            }
            Stage::Starting(it) if it.outcome().is_some_and(|outcome| outcome.is_ok()) => {
                self.requester.note_step(&it.handle.instance.name, StepState::Succeeded, None);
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
            false => self.requester.note_step(&instance.name, StepState::Running, None),
        }
        let (instance, status, inheritance) = (instance.clone(), status.clone(), Some(inheritance.clone()));
        let handle = self.supervisor.spawn_monitor(instance, status, inheritance, Origin::Fresh);
        Ok(Starting::watch(self.requester.waker(), handle.map_err(internal)?, 0))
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
                self.supervisor.mark_stopped(&launch.instance, None);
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
