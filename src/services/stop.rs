//! Stopping services, each after those that need it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::files::project_directory;
use super::handle::{Goal, Handle};
use super::{Requester, Supervisor, Unfinished};
use crate::contract::operation::StepState;
use crate::contract::service::ServiceState;
use crate::contract::{Failure, FailureCode, OsText, Result};
use crate::platform::poll::Waker;
use crate::store::services::{Instance, ServiceRecord};

impl Supervisor {
    /// Stops services of `project`, whose directory need not exist. After a cancellation, it waits only for those
    /// that have been signalled.
    pub fn stop(
        &self,
        requester: &dyn Requester,
        project: &OsText,
        is_target: impl Fn(&str) -> bool,
    ) -> Result<(), Unfinished> {
        let entry = |record: ServiceRecord| {
            let stops = record.status.state != ServiceState::Stopped && is_target(&record.instance.name);
            (record.instance, stops)
        };
        let waiting = self.records(project)?.into_iter().map(entry).collect();
        let (mut sequence, mut is_cut_short) = (StopSequence::new(self, requester.waker(), waiting), false);
        loop {
            if requester.is_cancelled() {
                is_cut_short |= sequence.abandon();
            }
            if requester.is_killed() {
                sequence.stopping.iter().for_each(|handle| handle.set_goal(Goal::Kill));
            }
            if sequence.advance(|name, state| requester.note_step(&format!("stop {name}"), state, None)) {
                break;
            }
            requester.waker().wait(None);
        }
        if !sequence.stuck.is_empty() {
            let message = format!("some process of {} has outlasted SIGKILL", sequence.stuck.join(", "));
            return Err(Unfinished::Failed(Failure { code: FailureCode::StillRunning, message }));
        }
        if is_cut_short { Err(Unfinished::Cancelled) } else { Ok(()) }
    }

    /// Deletes the logs and files of a project whose services are all stopped, and frees their ports.
    pub fn forget(&self, project: &OsText) -> Result<()> {
        let records = self.store.read(|db| db.services(project))?;
        let logs = records.iter().map(|it| it.instance.key()).filter(|key| self.logs.prune(key));
        let (logs, owned_project) = (Vec::from_iter(logs), project.clone());
        self.store.write(move |tx| {
            logs.iter().try_for_each(|key| tx.forget_log(key))?;
            tx.forget_services(&owned_project)
        })?;
        std::fs::remove_dir_all(project_directory(&self.home, project)).ok();
        Ok(())
    }
}

/// `names`, and the services that need any of them.
pub fn with_dependants(records: &[ServiceRecord], names: &[String]) -> BTreeSet<String> {
    let (mut found, mut open) = (BTreeSet::new(), Vec::from_iter(names));
    while let Some(name) = open.pop() {
        if found.insert(name.clone()) {
            let instances = records.iter().map(|record| &record.instance);
            open.extend(instances.filter(|it| it.definition.needs.contains(name)).map(|it| &it.name));
        }
    }
    found
}

/// Call [`Self::advance`] each time that the waker is woken.
pub(super) struct StopSequence<'a> {
    supervisor: &'a Supervisor,
    waker: &'a Arc<Waker>,
    waiting: Vec<Waiting>,
    stopping: Vec<Arc<Handle>>,
    /// Those with a process that has outlasted SIGKILL.
    stuck: Vec<String>,
}

struct Waiting {
    instance: Instance,
    /// One that is not to stop still determines the order of those that are.
    stops: bool,
    /// How many of those that are waiting or stopping need it.
    dependants: usize,
}

impl<'a> StopSequence<'a> {
    /// Takes each service with whether it is to stop.
    pub fn new(supervisor: &'a Supervisor, waker: &'a Arc<Waker>, services: Vec<(Instance, bool)>) -> Self {
        let waiting = services.iter().map(|(instance, stops)| Waiting {
            instance: instance.clone(),
            stops: *stops,
            dependants: services.iter().filter(|(other, _)| other.needs(instance)).count(),
        });
        Self { supervisor, waker, waiting: waiting.collect(), stopping: Vec::new(), stuck: Vec::new() }
    }

    /// Starts to stop no more of them. True if that spares any.
    fn abandon(&mut self) -> bool {
        std::mem::take(&mut self.waiting).iter().any(|it| it.stops)
    }

    /// Does all that can be done now, and reports each service's progress. True once nothing is left.
    pub fn advance(&mut self, mut progress: impl FnMut(&str, StepState)) -> bool {
        for handle in std::mem::take(&mut self.stopping) {
            let (instance, report) = (&handle.instance, handle.report());
            if report.is_finished {
                // It may have ended by itself just before it was asked to.
                if report.status.state != ServiceState::Stopped {
                    self.supervisor.mark_stopped(instance);
                }
                progress(&instance.name, StepState::Succeeded);
            } else if report.is_stuck {
                self.stuck.push(instance.name.clone());
                progress(&instance.name, StepState::Failed);
            } else {
                self.stopping.push(handle);
                continue;
            }
            self.release_needs_of(instance);
        }
        while let Some(Waiting { instance, stops, .. }) = self.take_next() {
            match self.supervisor.handle(&instance).filter(|_| stops) {
                Some(handle) => {
                    handle.watch(self.waker);
                    handle.set_goal(Goal::Stop);
                    progress(&instance.name, StepState::Running);
                    self.stopping.push(handle);
                    // It may have ended before it was watched.
                    self.waker.wake();
                }
                None => {
                    stops.then(|| self.supervisor.mark_stopped(&instance));
                    self.release_needs_of(&instance);
                }
            }
        }
        self.stopping.is_empty()
    }

    fn release_needs_of(&mut self, gone: &Instance) {
        for need in self.waiting.iter_mut().filter(|it| gone.needs(&it.instance)) {
            need.dependants = need.dependants.saturating_sub(1);
        }
    }

    fn take_next(&mut self) -> Option<Waiting> {
        // Services started from different versions of the file can need each other.
        let is_deadlock = self.stopping.is_empty() && !self.waiting.is_empty();
        let next = self.waiting.iter().position(|it| it.dependants == 0).or(is_deadlock.then_some(0))?;
        Some(self.waiting.remove(next))
    }
}
