//! Waiting for a service that has started to be ready, and then watching its health.

use std::time::Instant;

use super::probe::{Findings, Schedule};
use super::text_search::TextSearch;
use super::{End, Monitor, not_ready};
use crate::config::project::service::{Check, RestartPolicy};
use crate::contract::Span;
use crate::contract::service::ServiceState;
use crate::process::CommandId;
use crate::services::handle::Goal;

const READY_TIMEOUT: Span = Span::seconds(60);
const HEALTH_PAUSE: Span = Span::seconds(10);
const HEALTH_TIMEOUT: Span = Span::seconds(10);
/// This many failed checks in a row make a service unhealthy.
const MOST_FAILURES: u32 = 3;

impl Monitor<'_> {
    pub(super) fn become_ready(&mut self) {
        (self.has_been_ready, self.was_ready) = (true, true);
        self.enter(ServiceState::Running);
    }

    /// For a service whose `ready` check is `output`.
    pub(super) fn search_for_ready_text(&self) -> Option<TextSearch> {
        let text = self.definition.ready.output.as_ref()?;
        Some(TextSearch::new(self.log.log(), self.status.log_offset, text).follow(&self.handle.waker))
    }

    /// Returns when the process `id` is ready or has exited.
    pub(super) fn await_readiness(&mut self, id: CommandId) -> Result<(), End> {
        let (ready, oneshot) = (&self.definition.ready, self.definition.oneshot);
        let timeout = ready.timeout.unwrap_or(if oneshot { Span::FOREVER } else { READY_TIMEOUT });
        let (deadline, mut search) = (timeout.deadline(), self.search_for_ready_text());
        let repeated = ready.checks().pop().filter(|check| !matches!(check, Check::Output(_)));
        let probe = repeated.map(|check| self.start_probe(check, Schedule::UntilReady)).transpose()?;
        loop {
            let has_exited = self.has_exited(id);
            let findings = probe.as_ref().map(|probe| probe.findings());
            let answer = match (&findings, &mut search) {
                (Some(Findings { latest: Some(latest), .. }), _) => latest.clone(),
                (Some(_), _) => Err("its `ready` check has not answered".to_owned()),
                (None, Some(search)) => search.check(),
                (None, None) if oneshot => Err("it has not exited".to_owned()),
                (None, None) => Ok(()),
            };
            match answer {
                Ok(()) => self.become_ready(),
                Err(_) if has_exited => {}
                Err(_) if self.handle.goal() != Goal::Run => return Err(End::Stopped),
                Err(why) if Instant::now() >= deadline => {
                    self.quote("ready", findings.unwrap_or_default().printed);
                    let why = not_ready(format!("it was not ready after {timeout}: {why}"));
                    return Err(if self.has_been_ready { End::Failed(why) } else { End::Fatal(why) });
                }
                Err(_) => {
                    self.handle.waker.wait(Some(deadline));
                    continue;
                }
            }
            return Ok(());
        }
    }

    /// Returns when the process `id` has exited, or with the reason to stop it.
    pub(super) fn await_exit(&mut self, id: CommandId) -> Result<(), End> {
        let probe = self.definition.health.as_ref().and_then(|health| {
            let (pause, timeout) =
                (health.every.unwrap_or(HEALTH_PAUSE), health.timeout.unwrap_or(HEALTH_TIMEOUT));
            Some(self.start_probe(health.checks().pop()?, Schedule::Every { pause, timeout }))
        });
        let probe = probe.transpose()?;
        while !self.has_exited(id) {
            if self.handle.goal() != Goal::Run {
                return Err(End::Stopped);
            }
            probe.iter().try_for_each(|probe| self.update_health(probe.findings()))?;
            self.handle.waker.wait(None);
        }
        Ok(())
    }

    /// Fails if the service is to be restarted.
    fn update_health(
        &mut self,
        Findings { latest, failures_in_a_row, printed }: Findings,
    ) -> Result<(), End> {
        let restarts = self.definition.restart != RestartPolicy::Never;
        // The last daemon may have left it unhealthy just before it would have stopped it.
        let needs_action = self.status.state == ServiceState::Running || restarts;
        match (self.status.state, latest) {
            (_, Some(Err(why))) if needs_action && failures_in_a_row >= MOST_FAILURES => {
                let why = not_ready(format!("it failed {MOST_FAILURES} health checks in a row: {why}"));
                self.quote("health", printed);
                self.status.message = Some(why.message.clone());
                self.enter(ServiceState::Unhealthy);
                if restarts {
                    return Err(End::Failed(why));
                }
                self.keeper.say(why.message);
            }
            (ServiceState::Unhealthy, Some(Ok(()))) => {
                self.keeper.say("it is healthy again");
                self.status.message = None;
                self.enter(ServiceState::Running);
            }
            _ => {}
        }
        Ok(())
    }

    /// Adds to the log what the command under `key` printed.
    pub(super) fn quote(&mut self, key: &str, lines: Vec<String>) {
        lines.iter().for_each(|line| self.keeper.say(format_args!("its `{key}` command printed: {line}")));
    }
}
