//! What the daemon lends every executor.

use std::sync::{Arc, Weak};

use super::survivors::marker;
use crate::config::settings::SettingsFile;
use crate::contract::OperationId;
use crate::output::{LiveLog, Logs};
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

    /// An operation's keeper, whichever daemon gave it one.
    pub fn keeper_of(&self, id: OperationId, log: &Arc<LiveLog>, waker: &Arc<Waker>) -> Keeper {
        let (name, marker, log) = (id.to_string(), Some(marker(id)), Some(Arc::clone(log)));
        self.keepers.open(Assignment { name, purpose: Purpose::Operation, marker, log }, waker)
    }

    /// All that an operation started and that is still alive, with or without its keeper.
    pub fn processes_of(&self, id: OperationId) -> Tree {
        orphans::find(&self.home, &id.to_string(), Some(marker(id)))
    }
}
