//! Taking over a service from the last daemon.

use super::{End, Keeper, not_ready};
use crate::contract::service::ServiceState;
use crate::contract::{Context, Failure};
use crate::platform::tree::Identity;

impl Keeper<'_> {
    /// Goes on with the life that the last daemon saw the start of.
    pub(super) fn live_on(&mut self) -> End {
        let (is_stopping, leader) =
            (self.status.state == ServiceState::Stopping, Identity::recorded(&self.files.note));
        let end = match leader {
            // It never started, or the machine has restarted since.
            None => End::Ordered,
            Some(_) if is_stopping && !self.status.end_unseen => End::Ordered,
            // Its `up` has been interrupted. It may have done its work, and must not do it twice.
            Some(_) if self.definition.oneshot => {
                End::Fatal(self.unseen_end("it was interrupted with the daemon that started it"))
            }
            Some(leader) => (!is_stopping).then(|| self.take_over(leader)).flatten().unwrap_or_else(|| {
                End::Trouble(self.unseen_end("it ended after the daemon that started it"))
            }),
        };
        if self.clear_out(leader) { end } else { End::Ordered }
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
            self.capture.look_back(&self.host.logs.open(self.handle.instance.key()), self.status.log_offset);
        }
        self.handle.update(|report| report.is_surveyed = true);
        self.attend(exit)
    }
}
