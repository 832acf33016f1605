//! The services that are up, from one daemon to the next.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::handle::{Goal, Handle};
use super::monitor::{Monitor, Origin};
use super::stop::StopSequence;
use super::upgrade;
use crate::config::project::{ProjectFile, undeclared};
use crate::config::settings::SettingsFile;
use crate::contract::service::ServiceState;
use crate::contract::{Context, OsText, Result};
use crate::log;
use crate::output::{Caps, LiveLog, Logs};
use crate::platform::home::Home;
use crate::platform::poll::Waker;
use crate::platform::threads;
use crate::process::Keepers;
use crate::store::Store;
use crate::store::environments::Inheritance;
use crate::store::services::{Instance, ServiceRecord, Status};

pub struct Supervisor {
    pub(super) home: Home,
    pub(super) store: Store,
    pub(super) logs: Arc<Logs>,
    pub(super) keepers: Arc<Keepers>,
    pub(super) settings: Arc<SettingsFile>,
    prune_logs: Box<dyn Fn() + Send + Sync>,
    /// Each service that has a monitor, by the ID of its instance.
    handles: Mutex<HashMap<String, Arc<Handle>>>,
}

impl Supervisor {
    pub fn new(
        home: Home,
        store: Store,
        logs: Arc<Logs>,
        keepers: Arc<Keepers>,
        settings: Arc<SettingsFile>,
        prune_logs: Box<dyn Fn() + Send + Sync>,
    ) -> Arc<Self> {
        Arc::new(Self { home, store, logs, keepers, settings, prune_logs, handles: Mutex::default() })
    }

    /// Takes over the services that the last daemon left. No operation has started yet.
    pub fn adopt(self: &Arc<Self>, only_to_stop: bool) -> Result<()> {
        let mut records = self.store.read(|db| db.services_not_stopped())?;
        records.retain(|it| it.status.state.is_active());
        let (waker, grace) =
            (Waker::new().cannot("take over services")?, self.settings.current().cancel_grace);
        let mut origins = Vec::new();
        while !records.is_empty() {
            let is_needed =
                |it: &ServiceRecord| records.iter().any(|other| other.instance.needs(&it.instance));
            let record = records.remove(records.iter().position(|it| !is_needed(it)).unwrap_or(0));
            let was_running = upgrade::stop(&self.home, &record.instance, grace).filter(|_| !only_to_stop);
            origins.push((
                record,
                was_running.map_or(Origin::Adopted, |was_running| Origin::Upgraded { was_running }),
            ));
        }
        for (ServiceRecord { instance, status, .. }, origin) in origins.into_iter().rev() {
            let held = self.store.read(|db| db.held_environment(instance.key()))?;
            let inheritance = held.map(|(_, packed)| packed.unpack()).transpose()?;
            // What it finds is recorded before anyone can ask.
            self.spawn_monitor(instance, status, inheritance, origin)?
                .wait(&waker, |report| report.is_current);
        }
        Ok(())
    }

    /// Stops every service, or for a restart leaves them to the next daemon. No operation is running any more.
    pub fn shut_down(&self, restart: bool) {
        let waker = match Waker::new() {
            Ok(waker) => waker,
            Err(cause) => return log!("services were left running: {cause}"),
        };
        let handles = Vec::from_iter(self.handles.lock().values().cloned());
        if !restart {
            // The database may have been deleted, so it is asked only for those that have ended already.
            let records = self.store.read(|db| db.services_not_stopped()).unwrap_or_default().into_iter();
            let has_ended = |it: &Instance| handles.iter().all(|handle| handle.instance.id != it.id);
            let ended = records.map(|it| it.instance).filter(has_ended);
            let all = ended.chain(handles.iter().map(|handle| handle.instance.clone()));
            let mut sequence = StopSequence::new(self, &waker, all.map(|it| (it, true)).collect());
            while !sequence.advance(|_, _| {}) {
                waker.wait(None);
            }
        }
        for handle in handles {
            handle.set_goal(Goal::Detach);
            handle.wait(&waker, |_| false);
        }
    }

    /// A project's services, once all that their monitors have handed to the writer is on disk.
    pub fn records(&self, project: &OsText) -> Result<Vec<ServiceRecord>> {
        let project = project.clone();
        self.store.write(move |tx| tx.services(&project))
    }

    /// Refuses a name that the project neither declares nor has ever started. Only then is its file read.
    pub fn check_known(&self, project: &OsText, names: &[String]) -> Result<()> {
        let records = self.store.read(|db| db.services(project))?;
        let started = Vec::from_iter(records.into_iter().map(|it| it.instance.name));
        if names.iter().all(|name| started.contains(name)) {
            return Ok(());
        }
        let file = ProjectFile::load_or_procfile(project.path())?;
        match names.iter().find(|&name| !started.contains(name) && !file.services.contains_key(name)) {
            Some(name) => Err(undeclared("service", name, started.iter().chain(file.services.keys()))),
            None => Ok(()),
        }
    }

    pub(super) fn handle(&self, instance: &Instance) -> Option<Arc<Handle>> {
        self.handles.lock().get(&instance.id).cloned()
    }

    pub(super) fn handles_in(&self, project: &OsText) -> Vec<Arc<Handle>> {
        self.handles.lock().values().filter(|it| it.instance.project == *project).cloned().collect()
    }

    pub(super) fn needs_of(&self, instance: &Instance) -> Vec<Arc<Handle>> {
        self.handles.lock().values().filter(|it| instance.needs(&it.instance)).cloned().collect()
    }

    /// The service that has been given `port`, whether or not it listens yet.
    pub(super) fn port_owner(&self, port: u16) -> Option<Arc<Handle>> {
        self.handles.lock().values().find(|it| it.instance.port == Some(port)).cloned()
    }

    pub(super) fn live_log(self: &Arc<Self>, instance: &Instance) -> Arc<LiveLog> {
        let (settings, supervisor) = (self.settings.current(), Arc::clone(self));
        let (each, total) = settings.live_output_caps();
        let reclaim = Box::new(move || (supervisor.prune_logs)());
        LiveLog::new(self.logs.open(instance.key()), Caps { each, total, reclaim })
    }

    /// Starts the monitor of a service whose record is on disk.
    pub(super) fn spawn_monitor(
        self: &Arc<Self>,
        instance: Instance,
        status: Status,
        inheritance: Option<Inheritance>,
        origin: Origin,
    ) -> Result<Arc<Handle>> {
        let handle = Handle::new(instance, status, inheritance, Waker::new().cannot("monitor a service")?);
        let id = &handle.instance.id;
        self.handles.lock().insert(id.clone(), Arc::clone(&handle));
        let (supervisor, own) = (Arc::clone(self), Arc::clone(&handle));
        let started = threads::spawn("service", move || {
            if let Err(panic) = threads::contain(|| Monitor::new(&supervisor, &own).run(origin)) {
                log!("the monitor of service {} panicked: {panic}", own.instance.name);
                own.set_goal(Goal::Stop);
                threads::contain(|| Monitor::new(&supervisor, &own).run(Origin::Adopted)).ok();
            }
            supervisor.handles.lock().remove(&own.instance.id);
            own.update(|report| report.is_finished = true);
        });
        started.inspect_err(|_| drop(self.handles.lock().remove(id))).cannot("monitor a service")?;
        Ok(handle)
    }

    /// Records as stopped a service that has no monitor.
    pub(super) fn mark_stopped(&self, instance: &Instance) {
        self.mark_ended(instance, Status::new(ServiceState::Stopped));
    }

    pub(super) fn mark_ended(&self, instance: &Instance, status: Status) {
        let (instance, bytes) = (instance.clone(), self.logs.open(instance.key()).disk_bytes());
        self.store.write_behind(move |tx| {
            tx.keep_service_log(&instance.key(), bytes)?;
            tx.set_service_status(&instance, &status)
        });
    }
}
