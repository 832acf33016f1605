//! What the daemon lends every executor.

use std::sync::{Arc, Weak};

use crate::config::settings::SettingsFile;
use crate::contract::Result;
use crate::output::{self, Caps, Logs};
use crate::platform::home::Home;
use crate::services::Supervisor;
use crate::store::Store;

pub struct Host {
    pub home: Home,
    pub store: Store,
    pub logs: Arc<Logs>,
    pub settings: Arc<SettingsFile>,
    pub services: Arc<Supervisor>,
}

impl Host {
    pub fn new(home: Home, store: Store, settings: SettingsFile) -> Arc<Self> {
        let logs = Logs::new(home.logs(), Arc::clone(&store.disk_full));
        let settings = Arc::new(settings);
        Arc::new_cyclic(|host: &Weak<Self>| {
            let host = host.clone();
            let prune_logs = Box::new(move || host.upgrade().iter().for_each(|host| host.prune_logs()));
            let services =
                Supervisor::new(home.clone(), store.clone(), logs.clone(), settings.clone(), prune_logs);
            Self { home, store, logs, settings, services }
        })
    }

    /// Starts or continues the log of this name, within the caps of the settings.
    pub fn write_log(self: &Arc<Self>, name: impl ToString) -> output::Writer {
        let (settings, host) = (self.settings.current(), Arc::clone(self));
        let (each, total) = (settings.max_output.0, settings.max_output_total.0);
        output::Writer::new(
            self.logs.open(name),
            Caps { each, total, reclaim: Box::new(move || host.prune_logs()) },
        )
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
