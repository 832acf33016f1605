//! A service that an operation has started, and is waiting for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::handle::{Handle, Report};
use crate::contract::log::Stream;
use crate::contract::service::ServiceState;
use crate::contract::{Failure, FailureCode};
use crate::executor::Run;
use crate::output::TextCursor;

/// How long `up` watches a service that has no `ready`, so that a command that fails at once is reported.
const SETTLING: Duration = Duration::from_millis(100);
pub const MUST_STAY: &str = "it must stay in the foreground, or set `oneshot = true`";
const QUOTED_LINES: usize = 15;
const QUOTED_BYTES: usize = 4 << 10;

pub struct Rising {
    pub handle: Arc<Handle>,
    /// As they were when this operation began to watch.
    relapses: u32,
    log_offset: u64,
    /// When an unchecked service counts as ready.
    pub settled_at: Option<Instant>,
}

impl Rising {
    pub fn watch(run: &Run, handle: Arc<Handle>, relapses: u32, log_offset: u64) -> Self {
        handle.watch(run.waker());
        let definition = &handle.instance.definition;
        let is_unchecked = definition.ready.checks() == 0 && !definition.oneshot;
        Self { relapses, log_offset, settled_at: is_unchecked.then(|| Instant::now() + SETTLING), handle }
    }

    /// `None` until it is ready, or has failed.
    pub fn verdict(&self) -> Option<Result<(), Failure>> {
        let Report { status, relapses, code, is_stuck, is_over, .. } = self.handle.report();
        let failed = |code, message: String| Some(Err(Failure { code, message }));
        let why = status.message.unwrap_or_else(|| "it was stopped".to_owned());
        match status.state {
            _ if is_stuck => {
                failed(FailureCode::StillRunning, "some process has outlasted SIGKILL".to_owned())
            }
            _ if relapses > self.relapses => failed(code, format!("{why}, and is being restarted")),
            ServiceState::Running if self.settled_at.is_none_or(|at| Instant::now() >= at) => Some(Ok(())),
            ServiceState::Exited if is_over && self.handle.instance.definition.oneshot => Some(Ok(())),
            ServiceState::Exited if is_over => failed(code, format!("{why}; {MUST_STAY}")),
            _ if is_over => failed(code, why),
            _ => None,
        }
    }

    /// Copies its last lines to the operation's output, since they usually say why it failed.
    pub fn quote_output(&self, run: &mut Run, failure: &Failure) {
        let instance = &self.handle.instance;
        let log = run.host().logs.open(instance.key());
        let end = log.end();
        let start = self.log_offset.max(end.saturating_sub(QUOTED_BYTES as u64));
        let text = log.read_text(TextCursor::at(start), end, usize::MAX, QUOTED_BYTES).into_text();
        // The keeper notes each failure in the log, and the operation says that itself.
        let is_news = |line: &&str| {
            let note = line.strip_prefix("coyard: ").and_then(|note| note.split("; ").next());
            note.is_none_or(|note| !failure.message.starts_with(note))
        };
        let lines = Vec::from_iter(text.lines().filter(is_news));
        for line in &lines[lines.len().saturating_sub(QUOTED_LINES)..] {
            run.print(Stream::Stderr, format!("{} | {line}\n", instance.name));
        }
    }
}
