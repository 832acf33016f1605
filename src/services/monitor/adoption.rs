//! Taking over a service from the last daemon.

use super::{End, Monitor, not_ready};
use crate::contract::service::ServiceState;
use crate::services::handle::Goal;

impl Monitor<'_> {
    /// Goes on with the run that the last daemon started.
    pub(super) fn adopt(&mut self) -> End {
        let is_stopping = self.status.state == ServiceState::Stopping;
        let was_asked_to_stop = is_stopping && !self.status.end_unseen;
        match self.keeper.records().pop() {
            // It never started, or the machine has restarted since.
            None if !self.keeper.is_lost() => End::Stopped,
            record if was_asked_to_stop => self.conclude(record.map(|it| it.id), Some(End::Stopped)),
            None => self.conclude(None, None),
            // It has failed its checks, so how it takes the signal does not matter.
            Some(record) if is_stopping && let Some(why) = self.status.message.clone() => {
                self.has_been_ready = true;
                self.conclude(Some(record.id), Some(End::Failed(not_ready(why))))
            }
            Some(record) if record.exit.is_some() || self.keeper.is_lost() => {
                self.was_ready = self.status.state != ServiceState::Starting
                    || self.search_for_ready_text().is_some_and(|mut search| search.check().is_ok());
                self.conclude(Some(record.id), None)
            }
            Some(record) => {
                let pid = record.leader.map(|leader| leader.pid);
                self.was_ready = self.status.state.has_been_ready() && self.status.pid == pid;
                self.status.pid = pid;
                if !self.was_ready {
                    self.enter(ServiceState::Starting);
                }
                self.handle.update(|report| report.is_current = true);
                self.supervise(record.id)
            }
        }
    }

    /// Goes on with a service that had no keeper, and so has just been stopped.
    pub(super) fn replace(&mut self, was_running: bool) -> End {
        match self.status.state {
            ServiceState::Stopping if !self.status.end_unseen => End::Stopped,
            ServiceState::Starting | ServiceState::Running if was_running && !self.definition.oneshot => {
                self.status.pid = None;
                self.enter(ServiceState::Starting);
                self.await_needs();
                if self.handle.goal() != Goal::Run {
                    return End::Stopped;
                }
                self.keeper.say("stopped, since coyard has been upgraded");
                self.run_once()
            }
            _ => self.unseen_end("it ended after the daemon that started it"),
        }
    }

    fn await_needs(&self) {
        for need in self.supervisor.needs_of(&self.handle.instance) {
            need.watch(&self.handle.waker);
            while need.report().status.state == ServiceState::Starting && self.handle.goal() == Goal::Run {
                self.handle.waker.wait(None);
            }
        }
    }

    pub(super) fn unseen_end(&mut self, how: &str) -> End {
        self.status.end_unseen = true;
        let why = not_ready(format!("{how}, so its exit status is unknown"));
        // A one-shot may have done its work, and must not do it twice.
        if self.definition.oneshot { End::Fatal(why) } else { End::Failed(why) }
    }
}
