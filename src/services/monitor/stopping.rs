//! Stopping all of a service's processes: by its `stop` command, by its signal, and then by SIGKILL.

use super::Monitor;
use crate::contract::Span;
use crate::contract::service::ServiceState;
use crate::hooks;
use crate::platform::tree::Stopping;
use crate::process::{CommandId, Stop};
use crate::services::handle::Goal;

/// `docker stop` alone waits for 10 seconds.
const STOP_COMMAND_TIMEOUT: Span = Span::seconds(30);

impl Monitor<'_> {
    /// Stops every process of the service. False if they are left to the next daemon instead.
    pub(super) fn stop_tree(&mut self, leader: Option<CommandId>) -> bool {
        let timeout = self.definition.stop_timeout.unwrap_or(match self.definition.stop {
            Some(_) => STOP_COMMAND_TIMEOUT,
            None => self.supervisor.settings.current().cancel_grace,
        });
        if self.handle.goal() != Goal::Detach && !self.keeper.is_empty() {
            self.enter(ServiceState::Stopping);
            hooks::point("service.before_signal");
        }
        let is_in_time = leader.is_none_or(|id| self.run_stop_command(id, timeout));
        // A keeper that cannot inherit orphans looks for them only when it is told to stop them.
        let (mut told, mut orphans) = (None, None::<Stopping>);
        loop {
            let (signal, grace) = match self.handle.goal() {
                Goal::Detach => return false,
                Goal::Run | Goal::Stop if is_in_time => (Some(self.definition.stop_signal.0), timeout),
                _ => (None, Span::default()),
            };
            if told.replace(grace) != Some(grace) {
                self.keeper.stop(Stop { command: None, signal, grace: grace.0 });
            }
            if self.keeper.is_lost() {
                let stopping = orphans.get_or_insert_with(|| self.keeper.orphans().stop(signal, grace));
                stopping.shorten(grace);
                if stopping.is_done() {
                    self.keeper.forget();
                }
            }
            if self.keeper.is_empty() {
                hooks::point("service.after_exit");
                return true;
            }
            if self.keeper.is_stuck() || orphans.as_ref().is_some_and(|it| it.is_stuck()) {
                self.handle.update(|report| report.is_stuck = true);
            }
            match &orphans {
                Some(stopping) => stopping.sleep(&self.handle.waker),
                None => _ = self.handle.waker.wait(None),
            }
        }
    }

    /// Runs the `stop` command, if there is one, and waits for it and for the process `id`. False if either is still
    /// running after `timeout`.
    fn run_stop_command(&mut self, id: CommandId, timeout: Span) -> bool {
        let is_patient = |monitor: &Self| monitor.handle.goal() <= Goal::Stop;
        let (Some(script), Some(_)) = (&self.definition.stop, &self.handle.inheritance) else { return true };
        if self.has_exited(id) || !is_patient(self) {
            return true;
        }
        let started = self.supervisor.keepers.start_check(self.launch(script), &[], &self.handle.waker);
        let Ok(mut command) = started.inspect_err(|why| self.keeper.say(why)) else { return true };
        let deadline = timeout.deadline();
        while is_patient(self) {
            match command.outcome("its `stop` command") {
                Some(Ok(())) if self.has_exited(id) => break,
                Some(Err(why)) => {
                    self.quote("stop", command.last_lines());
                    self.keeper.say(why);
                    break;
                }
                _ if !self.handle.waker.wait(Some(deadline)) => return false,
                _ => {}
            }
        }
        true
    }
}
