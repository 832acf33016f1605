//! What the daemon lends every executor.

use std::sync::{Arc, Weak};

use super::survivors::marker;
use crate::config::settings::SettingsFile;
use crate::contract::{OperationId, Result};
use crate::output::{Caps, LiveLog, Logs};
use crate::platform::home::Home;
use crate::platform::poll::Waker;
use crate::platform::tree::Tree;
use crate::process::{Assignment, Keeper, Keepers, Purpose, orphans};
use crate::services::Supervisor;
use crate::store::Store;

pub struct Host {
    pub home: Home,
    pub store: Store,
    pub logs: Arc<Logs>,
    pub keepers: Arc<Keepers>,
    pub settings: Arc<SettingsFile>,
    pub services: Arc<Supervisor>,
    pub(super) directories: super::moves::KnownDirectories,
}

impl Host {
    pub fn new(home: Home, store: Store, keepers: Arc<Keepers>, settings: SettingsFile) -> Arc<Self> {
        let logs = Logs::new(home.logs(), Arc::clone(&store.disk_full));
        let settings = Arc::new(settings);
        Arc::new_cyclic(|host: &Weak<Self>| {
            let host = host.clone();
            let prune_logs = Box::new(move || host.upgrade().iter().for_each(|host| host.prune_logs()));
            let services = Supervisor::new(
                home.clone(),
                store.clone(),
                logs.clone(),
                keepers.clone(),
                settings.clone(),
                prune_logs,
            );
            Self { home, store, logs, keepers, settings, services, directories: Default::default() }
        })
    }

    /// Starts or continues the log of this name, within the caps of the settings.
    pub fn live_log(self: &Arc<Self>, name: impl ToString) -> Arc<LiveLog> {
        let (settings, host) = (self.settings.current(), Arc::clone(self));
        let (each, total) = (settings.max_output.0, settings.max_output_total.0);
        LiveLog::new(self.logs.open(name), Caps { each, total, reclaim: Box::new(move || host.prune_logs()) })
    }

    /// An operation's keeper, whichever daemon gave it one.
    pub fn keeper_of(&self, id: OperationId, log: &Arc<LiveLog>, waker: &Arc<Waker>) -> Keeper {
        let (name, marker, log) = (id.to_string(), Some(marker(id)), Some(Arc::clone(log)));
        self.keepers.open(Assignment { name, purpose: Purpose::Operation, marker, log }, waker)
    }

    /// All that an operation started and that is still alive, with or without its keeper.
    pub fn processes_of(&self, id: OperationId) -> Tree {
        orphans::find(&self.home, &id.to_string(), Some(marker(id)))
    }

    /// Deletes the logs of ended work, old successes first, until all logs fit within their cap.
    pub fn prune_logs(&self) {
        while self.prune_some_logs().unwrap_or(false) {}
    }

    fn prune_some_logs(&self) -> Result<bool> {
        let room = self.settings.current().max_output_total.0.saturating_sub(self.logs.live_bytes());
        let (mut excess, candidates) =
            self.store.read(|db| match db.kept_log_bytes()?.saturating_sub(room) {
                0 => Ok((0, Vec::new())),
                excess => Ok((excess, db.expendable_logs(256)?)),
            })?;
        let mut pruned = Vec::new();
        for (name, bytes) in candidates {
            if excess > 0 && self.logs.prune(&name) {
                excess = excess.saturating_sub(bytes);
                pruned.push(name);
            }
        }
        if pruned.is_empty() {
            return Ok(false);
        }
        self.store.write(move |tx| pruned.iter().try_for_each(|name| tx.forget_log(name)))?;
        Ok(excess > 0)
    }
}
