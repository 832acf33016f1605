//! Where output is kept once it has been written, and which of it goes when there is too much.

use std::sync::Arc;

use super::Host;
use super::agents::transcript;
use crate::contract::agent::SpawnAgent;
use crate::contract::{Operation, OperationId, Request, Result};
use crate::output::{Caps, LiveLog, Log};
use crate::store::kept_logs::KeptLog;

impl Host {
    /// What a running operation printed last, as a person would read it. Its keeper goes by its `first` ID.
    pub fn latest_line(&self, operation: &Operation, first: OperationId) -> Option<String> {
        if self.keepers.terminal(&first.to_string()).is_some_and(|terminal| terminal.is_full_screen) {
            return None;
        }
        let log = self.logs.open(operation.id);
        if operation.kind == SpawnAgent::KIND { transcript::latest_line(&log) } else { log.latest_line() }
    }

    /// Starts or continues the log of this name, within the caps of the settings.
    pub fn live_log(self: &Arc<Self>, name: impl ToString) -> Arc<LiveLog> {
        let ((each, total), host) = (self.settings.current().live_output_caps(), Arc::clone(self));
        LiveLog::new(self.logs.open(name), Caps { each, total, reclaim: Box::new(move || host.prune_logs()) })
    }

    /// The log of an operation or service that may have ended. It must not be called while reading the database.
    pub fn stored_log(&self, name: impl ToString) -> Result<Arc<Log>> {
        let log = self.logs.open(name);
        if let (0, Ok(id)) = (log.end(), log.name().parse::<OperationId>()) {
            self.store.read(|db| db.short_log(id))?.into_iter().for_each(|frames| log.load(&frames));
        }
        Ok(log)
    }

    /// What to record of a log that is finished. Once that is on disk, call [`Self::log_kept`].
    pub fn log_to_keep(&self, log: &Log) -> KeptLog {
        log.short_frames().map_or_else(|| KeptLog::Files(log.disk_bytes()), KeptLog::Short)
    }

    pub fn log_kept(&self, log: &Log, kept: &KeptLog) {
        match kept {
            KeptLog::Short(frames) => log.replace_files(frames),
            KeptLog::Files(0) => {}
            KeptLog::Files(_) => self.prune_logs(),
        }
    }

    /// Deletes the logs of ended work until all logs fit within their cap.
    pub fn prune_logs(&self) {
        while self.prune_some_logs().inspect_err(|error| crate::log!("cannot prune output: {error}"))
            == Ok(true)
        {}
    }

    /// The oldest go first, among those of a project that is over its share if there is one. False if it is done.
    fn prune_some_logs(&self) -> Result<bool> {
        let settings = self.settings.current();
        let room = settings.max_output_total.0.saturating_sub(self.logs.live_bytes());
        let (mut excess, candidates) = self.store.read(|db| {
            let (total, largest) = db.kept_log_bytes()?;
            match (total.saturating_sub(room), largest) {
                (0, _) => Ok((0, Vec::new())),
                (excess, Some((project, bytes))) if bytes > settings.output_share() => {
                    Ok((excess.min(bytes - settings.output_share()), db.oldest_logs(Some(project), 256)?))
                }
                (excess, _) => Ok((excess, db.oldest_logs(None, 256)?)),
            }
        })?;
        let mut pruned = Vec::new();
        for (name, bytes) in candidates {
            if excess > 0 && self.logs.prune(&name) {
                excess = excess.saturating_sub(bytes);
                pruned.push(name);
            }
        }
        let has_pruned = !pruned.is_empty();
        self.forget_logs(pruned).map(|()| has_pruned)
    }

    pub(super) fn forget_logs(&self, names: Vec<String>) -> Result<()> {
        for part in names.chunks(256).map(<[_]>::to_vec) {
            self.store.write(move |tx| part.iter().try_for_each(|name| tx.forget_log(name)))?;
        }
        Ok(())
    }
}
