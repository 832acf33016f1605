//! Taking over a service from the last daemon.

use super::{End, Monitor, not_ready};
use crate::contract::service::ServiceState;
use crate::contract::{Context, Failure};
use crate::platform::tree::Identity;

impl Monitor<'_> {
    /// Goes on with the run that the last daemon started.
    pub(super) fn adopt(&mut self) -> End {
        let (is_stopping, leader) =
            (self.status.state == ServiceState::Stopping, Identity::recorded(&self.files.note));
        let end = match leader {
            // It never started, or the machine has restarted since.
            None => End::Stopped,
            Some(_) if is_stopping && !self.status.end_unseen => End::Stopped,
            // Its `up` has been interrupted. It may have done its work, and must not do it twice.
            Some(_) if self.definition.oneshot => {
                End::Fatal(self.unseen_end("it was interrupted with the daemon that started it"))
            }
            Some(leader) => (!is_stopping)
                .then(|| self.take_over(leader))
                .flatten()
                .unwrap_or_else(|| End::Failed(self.unseen_end("it ended after the daemon that started it"))),
        };
        if self.stop_tree(leader) { end } else { End::Stopped }
    }

    fn unseen_end(&mut self, how: &str) -> Failure {
        self.status.end_unseen = true;
        not_ready(format!("{how}, so its exit status is unknown"))
    }

    fn take_over(&mut self, leader: Identity) -> Option<End> {
        let exit = leader.watch_exit();
        if matches!(exit, Ok(None)) {
            return None;
        }
        if let Err(error) = self.capture.connect(&self.files).cannot("collect its output") {
            return Some(error.into());
        }
        if self.status.pid.replace(leader.pid) != Some(leader.pid)
            || self.status.state != ServiceState::Running
        {
            self.enter(ServiceState::Starting);
            self.capture.look_for(self.definition.ready.output.as_ref());
            self.capture
                .look_back(&self.supervisor.logs.open(self.handle.instance.key()), self.status.log_offset);
        }
        self.handle.update(|report| report.is_current = true);
        self.watch(exit)
    }
}
