//! Copying what commands print to the log, or to the daemon.

use std::io::{self, PipeReader, Read};
use std::os::fd::{OwnedFd, RawFd};
use std::time::Instant;

use crate::contract::log::Stream;
use crate::output::{Limit, Progress, Writer};
use crate::platform::channel::Outbox;
use crate::platform::home::Home;
use crate::platform::poll::Interest;
use crate::platform::stdio;
use crate::process::link::RECONNECT_TIME;
use crate::process::protocol::{self, Event, LogTarget};
use crate::process::record::CommandId;

/// The most that one read of a pipe takes.
const LARGEST_READ: usize = 256 << 10;
/// How much output that could not be stored may wait in the daemon's memory for an attached reader.
const UNSTORED_LIMIT: usize = 512 << 10;
/// How much a command's children may print after its exit without waiting for an attached reader.
const LATE_BYTES: usize = 4 << 20;
/// A longer line is broken, when lines have a prefix.
const LONGEST_LINE: usize = 64 << 10;

pub struct Output {
    pipes: Vec<Pipe>,
    /// The streams whose reader at the caller's end has closed them.
    closed: Vec<Stream>,
    log: Option<Sink>,
}

struct Pipe {
    command: CommandId,
    stream: Stream,
    reader: PipeReader,
    is_captured: bool,
    /// The prefix of each line, and the start of one that has not ended.
    lines: Option<(String, Vec<u8>)>,
    /// How much is still to be read even if the log is blocked.
    allowance: usize,
    is_wide: bool,
}

/// The log, and what the daemon knows and has said of it.
struct Sink {
    writer: Writer,
    /// For each stream, whether its last line is unfinished.
    is_mid_line: [bool; 2],
    /// The streams that are a terminal, and what has been logged to them that the terminal did not show.
    mirrored: (Vec<Stream>, Vec<u8>),
    reported: Option<Progress>,
    /// Output before this position may be dropped.
    released: u64,
    waits_for_readers: bool,
    /// What has to be released before more is read.
    blocked: Option<u64>,
    /// How much has been sent to the daemon in place of being stored, and where that ends, until it is released.
    unstored: (usize, u64),
    /// While there is no daemon, when to stop waiting for the readers that it had.
    readers_due: Option<Instant>,
}

impl Output {
    pub fn new(home: &Home, target: Option<LogTarget>, waits_for_readers: bool) -> Self {
        let sink = |LogTarget { name, end, limit }| {
            let writer = Writer::open(home.logs().join(name), end, limit);
            Sink {
                reported: Some(writer.progress()),
                writer,
                is_mid_line: [false; 2],
                mirrored: Default::default(),
                released: 0,
                waits_for_readers,
                blocked: None,
                unstored: (0, 0),
                readers_due: None,
            }
        };
        Self { pipes: Vec::new(), closed: Vec::new(), log: target.map(sink) }
    }

    /// Makes a command's standard output and error, except for those that are among its `terminal` descriptors.
    pub fn open(
        &mut self,
        command: CommandId,
        output: &protocol::Output,
        terminal: &[RawFd],
    ) -> io::Result<Vec<(RawFd, OwnedFd)>> {
        let mut writers: Vec<(RawFd, OwnedFd)> = Vec::new();
        for (number, stream) in [(1, Stream::Stdout), (2, Stream::Stderr)] {
            match writers.first() {
                _ if terminal.contains(&number) => {}
                Some((_, stdout)) if output.is_joined => writers.push((number, stdout.try_clone()?)),
                _ => {
                    let ((reader, writer), is_captured) = (io::pipe()?, output.is_captured);
                    let lines = output.prefix.clone().map(|prefix| (prefix, Vec::new()));
                    let pipe =
                        Pipe { command, stream, reader, is_captured, lines, allowance: 0, is_wide: false };
                    self.pipes.extend((is_captured || !self.closed.contains(&stream)).then_some(pipe));
                    writers.push((number, writer.into()));
                }
            }
        }
        Ok(writers)
    }

    /// From now on, a command that writes to `stream` finds that it has no reader.
    pub fn close_stream(&mut self, stream: Stream, outbox: &mut Outbox) {
        self.closed.push(stream);
        let closed = self.pipes.extract_if(.., |pipe| pipe.stream == stream && !pipe.is_captured);
        closed.for_each(|mut pipe| pipe.drain(&mut self.log, outbox));
    }

    /// From now on, keeps what is logged to `streams` for [`Self::take_mirrored`].
    pub fn mirror(&mut self, streams: Vec<Stream>) {
        self.log.iter_mut().for_each(|log| log.mirrored.0.clone_from(&streams));
    }

    pub fn take_mirrored(&mut self) -> Vec<u8> {
        self.log.as_mut().map(|log| std::mem::take(&mut log.mirrored.1)).unwrap_or_default()
    }

    pub fn log_terminal(&mut self, stream: Stream, bytes: &[u8], outbox: &mut Outbox) {
        self.log.iter_mut().for_each(|log| log.store(stream, bytes, outbox));
    }

    /// The position in the log of whatever comes next.
    pub fn end(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.writer.end())
    }

    pub fn is_blocked(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.blocked.is_some())
    }

    /// Whether anything can still write to the pipes of a command, or of any.
    pub fn is_open(&self, command: Option<CommandId>) -> bool {
        self.pipes.iter().any(|pipe| pipe.is_of(command))
    }

    /// One for each pipe. `is_held` if a caller has to catch up first.
    pub fn interests(&self, outbox: &Outbox, is_held: bool) -> impl Iterator<Item = Interest<'_>> + use<'_> {
        let (is_full, is_blocked) = (outbox.is_full(), is_held || self.is_blocked());
        let has_room =
            move |pipe: &&Pipe| !is_full && (!is_blocked || pipe.is_captured || pipe.allowance > 0);
        self.pipes
            .iter()
            .map(move |pipe| Interest::maybe_readable(Some(pipe).filter(has_room).map(|it| &it.reader)))
    }

    /// Reads once from each pipe whose interest is ready.
    pub fn copy(&mut self, ready: &[bool], outbox: &mut Outbox) {
        let mut ready = ready.iter();
        self.pipes.retain_mut(|pipe| {
            let is_open = ready.next() != Some(&true) || pipe.copy(&mut self.log, LARGEST_READ, outbox) > 0;
            if !is_open {
                pipe.drain(&mut self.log, outbox);
            }
            is_open
        });
    }

    /// A command has exited, so the rest of its output must not wait for a slow reader.
    pub fn hurry(&mut self, command: CommandId) {
        self.pipes
            .iter_mut()
            .filter(|pipe| pipe.command == command)
            .for_each(|pipe| pipe.allowance = LATE_BYTES);
    }

    /// Copies all that is waiting in a command's pipes.
    pub fn drain(&mut self, command: CommandId, outbox: &mut Outbox) {
        let pipes = self.pipes.iter_mut().filter(|pipe| pipe.command == command);
        pipes.for_each(|pipe| pipe.drain(&mut self.log, outbox));
    }

    /// Drains and closes the pipes of a command, or of all.
    pub fn close(&mut self, command: Option<CommandId>, outbox: &mut Outbox) {
        let closed = self.pipes.extract_if(.., |pipe| pipe.is_of(command));
        closed.for_each(|mut pipe| pipe.drain(&mut self.log, outbox));
    }

    pub fn print(&mut self, stream: Stream, bytes: &[u8], ends_open_lines: bool, outbox: &mut Outbox) {
        let Some(log) = &mut self.log else { return };
        for &open in Stream::ALL {
            if ends_open_lines && log.is_mid_line[open as usize] {
                log.append(open, b"\n", outbox);
            }
        }
        log.append(stream, bytes, outbox);
    }

    pub fn set_limit(&mut self, limit: Limit) {
        self.log.iter_mut().for_each(|log| log.writer.set_limit(limit));
    }

    pub fn release(&mut self, position: u64) {
        if let Some(log) = &mut self.log {
            // The daemon may have meant the log of this keeper's last job.
            (log.released, log.blocked) = (position.min(log.writer.end()), None);
        }
    }

    pub fn lose_daemon(&mut self) {
        self.log.iter_mut().for_each(|log| log.readers_due = Some(Instant::now() + RECONNECT_TIME));
    }

    /// A new daemon is told everything afresh.
    pub fn meet_daemon(&mut self) {
        if let Some(log) = &mut self.log {
            (log.reported, log.blocked, log.readers_due) = (None, None, None);
        }
    }

    /// Like [`Self::report`], but a daemon that is behind is told only the latest news.
    pub fn advance(&mut self, outbox: &mut Outbox) {
        self.log.iter_mut().for_each(|log| log.report(outbox.is_empty(), outbox));
    }

    /// Drops what is over the limit, and tells the daemon how far the log has got.
    pub fn report(&mut self, outbox: &mut Outbox) {
        self.log.iter_mut().for_each(|log| log.report(true, outbox));
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.log.as_ref().and_then(|log| log.blocked.and(log.readers_due))
    }
}

impl Sink {
    fn append(&mut self, stream: Stream, bytes: &[u8], outbox: &mut Outbox) {
        if self.mirrored.0.contains(&stream) {
            self.mirrored.1.extend(bytes);
        }
        self.store(stream, bytes, outbox);
    }

    fn store(&mut self, stream: Stream, bytes: &[u8], outbox: &mut Outbox) {
        let Some(&last) = bytes.last() else { return };
        self.is_mid_line[stream as usize] = last != b'\n';
        self.writer.append(stream, bytes, |chunk| {
            let (position, printed_at) = (chunk.position, chunk.printed_at);
            outbox.push(&Event::Unstored { position, stream, printed_at }, &chunk.bytes);
            self.unstored = (self.unstored.0 + chunk.weight(), chunk.end());
        });
    }

    fn report(&mut self, tells_progress: bool, outbox: &mut Outbox) {
        let has_readers = self.waits_for_readers && self.readers_due.is_none_or(|due| Instant::now() < due);
        let released = if has_readers { self.released } else { u64::MAX };
        if self.unstored.1 <= released {
            self.unstored.0 = 0;
        }
        let backlog = (self.unstored.0 > UNSTORED_LIMIT).then_some(self.unstored.1);
        let blocked = self.writer.trim(released).max(backlog);
        let newly_blocked = blocked.filter(|_| self.blocked != blocked);
        let progress = self.writer.progress();
        if (tells_progress || newly_blocked.is_some()) && self.reported.replace(progress) != Some(progress) {
            outbox.push(&Event::Progress(progress), &[]);
        }
        newly_blocked.inspect(|&position| outbox.push(&Event::Blocked(position), &[]));
        self.blocked = blocked;
    }
}

impl Pipe {
    fn is_of(&self, command: Option<CommandId>) -> bool {
        command.is_none_or(|id| id == self.command)
    }

    /// Copies up to `most` bytes of those that are waiting. Returns how many.
    fn copy(&mut self, log: &mut Option<Sink>, most: usize, outbox: &mut Outbox) -> usize {
        let mut bytes = vec![0; stdio::unread_bytes(&self.reader).min(most)];
        if self.reader.read_exact(&mut bytes).is_err() {
            return 0;
        }
        let count = bytes.len();
        // Wide pipes come out of a quota for each user, so only a busy command gets one.
        if count >= 32 << 10 && !std::mem::replace(&mut self.is_wide, true) {
            stdio::widen(&self.reader, LARGEST_READ);
        }
        self.allowance = self.allowance.saturating_sub(count);
        if let Some((prefix, unfinished)) = &mut self.lines {
            bytes = with_prefix(prefix, unfinished, &bytes);
        }
        self.deliver(log, &bytes, outbox);
        count
    }

    /// Copies what has been written so far, and no more.
    fn drain(&mut self, log: &mut Option<Sink>, outbox: &mut Outbox) {
        self.copy(log, usize::MAX, outbox);
        if let Some((prefix, unfinished)) = self.lines.as_mut().filter(|(_, it)| !it.is_empty()) {
            let last = with_prefix(prefix, unfinished, b"\n");
            self.deliver(log, &last, outbox);
        }
        self.allowance = 0;
    }

    fn deliver(&self, log: &mut Option<Sink>, bytes: &[u8], outbox: &mut Outbox) {
        match log {
            _ if bytes.is_empty() => {}
            Some(log) if !self.is_captured => log.append(self.stream, bytes, outbox),
            _ => outbox.push(&Event::Captured { command: self.command, stream: self.stream }, bytes),
        }
    }
}

/// The lines that `bytes` finish, each after `prefix`. The rest is left in `unfinished`.
fn with_prefix(prefix: &str, unfinished: &mut Vec<u8>, bytes: &[u8]) -> Vec<u8> {
    let mut lines = Vec::new();
    for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
        unfinished.extend(piece);
        if piece.ends_with(b"\n") || unfinished.len() > LONGEST_LINE {
            lines.extend(prefix.as_bytes());
            lines.append(unfinished);
            lines.extend((!piece.ends_with(b"\n")).then_some(b'\n'));
        }
    }
    lines
}
