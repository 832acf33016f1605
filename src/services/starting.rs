//! A service that an operation has started, and is waiting for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::handle::{Handle, Report};
use super::prompt::PromptWatch;
use crate::contract::service::ServiceState;
use crate::contract::text::clip;
use crate::contract::{Failure, FailureCode};
use crate::output::Logs;
use crate::platform::poll::Waker;

/// How long `up` watches a service that has no `ready`, so that a command that fails at once is reported.
const WATCH_TIME: Duration = Duration::from_secs(1);
pub const FOREGROUND_HINT: &str = "it must stay in the foreground, or set `oneshot = true`";
const QUOTED_LINES: usize = 15;
const QUOTED_BYTES: usize = 4 << 10;

pub struct Starting {
    pub handle: Arc<Handle>,
    /// As it was when this operation began to watch.
    crashes: u32,
    /// When an unchecked service counts as ready.
    watched_until: Option<Instant>,
    /// Until a prompt has been reported.
    prompt: Option<Box<PromptWatch>>,
}

impl Starting {
    pub fn watch(waker: &Arc<Waker>, logs: &Arc<Logs>, handle: Arc<Handle>, crashes: u32) -> Self {
        handle.watch(waker);
        let (instance, start) = (&handle.instance, handle.report().status.log_offset);
        let is_unchecked = instance.definition.is_unchecked();
        let prompt = (instance.definition.has_terminal() && !is_unchecked)
            .then(|| PromptWatch::new(logs.open(instance.key()), start, waker).into());
        Self { crashes, watched_until: is_unchecked.then(|| Instant::now() + WATCH_TIME), prompt, handle }
    }

    /// When to look at it again, if nothing happens first.
    pub fn deadline(&self) -> Option<Instant> {
        let watched_until =
            self.watched_until.filter(|_| self.handle.report().status.state == ServiceState::Running);
        watched_until.or_else(|| self.prompt.as_ref()?.quiet_at)
    }

    /// What to tell the caller, the first time that it seems to wait for input.
    pub fn prompt_notice(&mut self) -> Option<String> {
        let (line, name) = (self.prompt.as_mut()?.check()?, &self.handle.instance.name);
        self.prompt = None;
        let line = clip(&line, 80);
        Some(format!(
            "coyard: {name} may be waiting for input at {line:?}; `coyard attach {name}` reaches it"
        ))
    }

    /// `None` until it is ready, or has failed.
    pub fn outcome(&self) -> Option<Result<(), Failure>> {
        let Report { status, crashes, code, is_stuck, is_finished, .. } = self.handle.report();
        let failed = |code, message: String| Some(Err(Failure { code, message }));
        let why = status.message.unwrap_or_else(|| "it was stopped".to_owned());
        match status.state {
            _ if is_stuck => {
                failed(FailureCode::StillRunning, "some process has outlasted SIGKILL".to_owned())
            }
            _ if crashes > self.crashes => failed(code, format!("{why}, and is being restarted")),
            ServiceState::Unhealthy => failed(code, why),
            ServiceState::Running if self.watched_until.is_none_or(|at| Instant::now() >= at) => Some(Ok(())),
            ServiceState::Exited if is_finished && self.handle.instance.definition.oneshot => Some(Ok(())),
            ServiceState::Exited if is_finished => failed(code, format!("{why}; {FOREGROUND_HINT}")),
            _ if is_finished => failed(code, why),
            _ => None,
        }
    }

    /// How to report that it is ready. A one-shot has only succeeded.
    pub fn ready_message(&self) -> Option<String> {
        let service = self.handle.instance.describe(&self.handle.report().status, None);
        let address = service.address().map(|address| format!(" at {address}"));
        (!service.oneshot).then(|| format!("ready{}", address.unwrap_or_default()))
    }

    /// The last lines of the process that failed, which usually say why it did.
    pub fn last_lines(&self, logs: &Arc<Logs>) -> Vec<String> {
        let (instance, output) = (&self.handle.instance, self.handle.report().last_output);
        let text = logs.open(instance.key()).last_text_of(output, QUOTED_BYTES);
        let skipped = text.lines().count().saturating_sub(QUOTED_LINES);
        text.lines().skip(skipped).map(|line| format!("{} | {line}", instance.name)).collect()
    }
}
