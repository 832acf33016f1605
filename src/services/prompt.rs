//! Noticing that a service which is starting seems to wait at a prompt or in a pager, where no one sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::contract::escapes::Escapes;
use crate::output::{Log, Reader};
use crate::platform::poll::Waker;

/// A line that is left open for this long is taken for a prompt.
const QUIET_TIME: Duration = Duration::from_secs(2);
const SEARCHED_BYTES: usize = 512;

pub struct PromptWatch {
    log: Arc<Log>,
    /// It has the waker woken by new output.
    reader: Reader,
    seen_until: u64,
    pub quiet_at: Option<Instant>,
}

impl PromptWatch {
    /// Watches the output from position `start` on.
    pub fn new(log: Arc<Log>, start: u64, waker: &Arc<Waker>) -> Self {
        Self { reader: log.read_from(start).follow(waker, false), log, seen_until: start, quiet_at: None }
    }

    /// The open line, at the moment when it has been the last output for long enough.
    pub fn check(&mut self) -> Option<String> {
        let (start, end, now) = (self.reader.position(), self.reader.log_end(), Instant::now());
        if std::mem::replace(&mut self.seen_until, end) != end {
            self.quiet_at = Some(now + QUIET_TIME);
        }
        self.quiet_at.take_if(|at| now >= *at)?;
        let text = Escapes::strip(&self.log.last_text_of(start..end, SEARCHED_BYTES));
        let text = String::from_utf8_lossy(&text);
        text.rsplit(['\n', '\r']).next().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned)
    }
}
