//! A reader that closes the pipe, as `head` does. That is passed on to the command, unless the reader has only died.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use crate::contract::log::Stream;
use crate::platform::poll::{self, Interest};
use crate::platform::stdio;
use crate::platform::tree::{self, Identity};

/// A program that gives up on its child closes the pipes and kills it, in either order. This is time for both.
const SETTLING_TIME: Duration = Duration::from_millis(50);

pub struct Readers {
    /// The streams that are pipes, and open as far as is known.
    watched: Vec<Stream>,
    closed: Vec<Stream>,
    ancestors: Vec<Identity>,
}

pub fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    let [_, stdout, stderr] = stdio::standard_streams();
    if stream == Stream::Stdout { stdout } else { stderr }
}

fn ancestors() -> Vec<Identity> {
    tree::lineage(std::process::id() as i32).map(|process| process.identity).collect()
}

fn has_hung_up(stream: Stream) -> bool {
    poll::wait(&mut [Interest::hangup(&descriptor(stream))], Some(Instant::now())).unwrap_or(false)
}

impl Readers {
    /// `None` if neither stream is a pipe.
    pub fn watch() -> Option<Self> {
        let streams = if stdio::are_outputs_joined() { &[Stream::Stdout] } else { Stream::ALL };
        let watched = Vec::from_iter(streams.iter().copied().filter(|&it| stdio::is_pipe(descriptor(it))));
        (!watched.is_empty()).then(|| Self { watched, closed: Vec::new(), ancestors: ancestors() })
    }

    pub fn watched(&self) -> &[Stream] {
        &self.watched
    }

    /// The streams whose readers closed them on purpose.
    pub fn closed(&self) -> &[Stream] {
        &self.closed
    }

    /// A stream that its reader has closed since the last call, once there has been time to see why.
    pub fn take_hangup(&mut self, known: Option<Stream>) -> Option<Stream> {
        let index = self.watched.iter().position(|&stream| known == Some(stream) || has_hung_up(stream))?;
        std::thread::sleep(SETTLING_TIME);
        Some(self.watched.remove(index))
    }

    /// Takes `stream` as closed on purpose, unless this process has been abandoned. A dropped ssh session or a tool call
    /// that timed out closes both streams, or leaves an orphan.
    pub fn close_unless_abandoned(&mut self, stream: Stream) -> bool {
        let has_lost_both = !stdio::are_outputs_joined() && Stream::ALL.iter().all(|&it| has_hung_up(it));
        let is_on_purpose = !has_lost_both && ancestors() == self.ancestors;
        self.closed.extend(is_on_purpose.then_some(stream));
        is_on_purpose
    }
}
