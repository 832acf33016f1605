//! Waiting for a service that has started to be ready.

use std::sync::Arc;
use std::time::Instant;

use super::lookout::Lookout;
use super::{End, Monitor, not_ready};
use crate::contract::service::ServiceState;
use crate::contract::{Context, Span};
use crate::process::CommandId;
use crate::services::check::{Check, Probe};
use crate::services::handle::Goal;

const READY_TIMEOUT: Span = Span::seconds(60);

impl Monitor<'_> {
    pub(super) fn become_ready(&mut self) {
        (self.has_been_ready, self.was_ready) = (true, true);
        self.enter(ServiceState::Running);
    }

    pub(super) fn lookout(&self) -> Option<Lookout> {
        let text = self.definition.ready.output.as_ref()?;
        Some(Lookout::new(self.log.log(), self.status.log_offset, text, &self.handle.waker))
    }

    /// Returns when the process `id` is ready or has exited.
    pub(super) fn await_readiness(&mut self, id: CommandId) -> Result<(), End> {
        let (ready, oneshot) = (&self.definition.ready, self.definition.oneshot);
        let timeout = ready.timeout.unwrap_or(if oneshot { Span::FOREVER } else { READY_TIMEOUT });
        let deadline = timeout.deadline();
        let inheritance = self.handle.inheritance.clone().unwrap_or_default();
        let check =
            Check::of(ready, self.handle.instance.port, self.cwd(), &inheritance, &self.supervisor.keepers);
        let probe = check.map(|check| Probe::start(check, deadline, Arc::clone(&self.handle.waker)));
        let probe = probe.transpose().cannot("check whether it is ready")?;
        let mut lookout = self.lookout();
        loop {
            let has_exited = self.has_exited(id);
            let answer = match (&probe, &ready.output) {
                (Some(probe), _) => probe.answer(),
                (None, Some(text)) if !lookout.as_mut().is_some_and(Lookout::finds) => {
                    Err(format!("it has not printed {text:?}"))
                }
                (None, None) if oneshot => Err("it has not exited".to_owned()),
                (None, _) => Ok(()),
            };
            match answer {
                Ok(()) => self.become_ready(),
                Err(_) if has_exited => {}
                Err(_) if self.handle.goal() != Goal::Run => return Err(End::Stopped),
                Err(why) if Instant::now() >= deadline => {
                    for line in probe.iter().flat_map(Probe::output) {
                        self.keeper.say(format_args!("its `ready` command printed: {line}"));
                    }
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
}
