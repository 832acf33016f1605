//! The pseudo-terminal of a keeper's commands. The keeper leads its session, and does job control as a shell would.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use crate::contract::log::Stream;
use crate::contract::screen_modes::ScreenModes;
use crate::contract::terminal::{Join, LineFeeds, Size, streams_among};
use crate::platform::poll::Interest;
use crate::platform::signals;
use crate::platform::terminal::Pty;
use crate::process::record::CommandId;

const DEFAULT_SIZE: Size = Size { rows: 24, columns: 80, pixel_width: 0, pixel_height: 0 };
/// How long a full-screen program has to notice a wrong size. Many redraw only if the size changes.
const REDRAW_TIME: Duration = Duration::from_millis(60);

pub struct Terminal {
    pty: Pty,
    /// The descriptors under which a command gets it.
    numbers: Vec<RawFd>,
    pub command: Option<Command>,
    /// Keys that it has had no room for yet.
    input: Vec<u8>,
    line_feeds: LineFeeds,
    pub screen: ScreenModes,
    size: Size,
    /// When to put the true size back.
    redraw: Option<Instant>,
}

/// The command that has the terminal.
pub struct Command {
    pub id: CommandId,
    /// Its leader, and so its process group.
    pub pid: i32,
    /// Its leader has been reaped.
    pub has_exited: bool,
    pub stopped_by: Option<i32>,
    pub has_had_ctrl_c: bool,
}

impl Terminal {
    /// It is made like the terminal of `caller`, if there is one.
    pub fn open(numbers: &[RawFd], caller: Option<&Join>) -> io::Result<Self> {
        let size = caller.map_or(DEFAULT_SIZE, |caller| caller.size);
        Ok(Self {
            pty: Pty::open(size, caller.and_then(|caller| caller.modes.as_ref()))?,
            numbers: numbers.into(),
            command: None,
            input: Vec::new(),
            line_feeds: LineFeeds::default(),
            screen: ScreenModes::default(),
            size,
            redraw: None,
        })
    }

    pub fn slave(&self) -> BorrowedFd<'_> {
        self.pty.slave.as_fd()
    }

    /// The command's output streams that are the terminal. What it shows is logged as the first of them.
    pub fn streams(&self) -> Vec<Stream> {
        streams_among(&self.numbers)
    }

    /// Returns what has been printed, up to about `most` bytes, as it is and as it is logged.
    pub fn read(&mut self, most: usize) -> (Vec<u8>, Vec<u8>) {
        let (mut shown, mut block) = (Vec::new(), [0; 4096]);
        while shown.len() < most
            && let Ok(count @ 1..) = (&self.pty.master).read(&mut block)
        {
            shown.extend_from_slice(&block[..count]);
        }
        self.screen.observe(&shown);
        let logged = self.line_feeds.restore(&shown);
        (shown, logged)
    }

    pub fn type_keys(&mut self, keys: &[u8]) {
        if let Some(command) = &mut self.command {
            command.has_had_ctrl_c = command.has_had_ctrl_c || self.pty.interrupts(keys);
        }
        self.input.extend(keys);
        self.write_input();
    }

    fn write_input(&mut self) {
        if !self.input.is_empty()
            && let Ok(count) = (&self.pty.master).write(&self.input)
        {
            self.input.drain(..count);
        }
    }

    pub fn has_room_for_keys(&self) -> bool {
        self.input.len() < 64 << 10
    }

    /// All that has been typed and not read.
    pub fn take_unread(&mut self) -> Vec<u8> {
        [self.pty.take_unread(), std::mem::take(&mut self.input)].concat()
    }

    pub fn resize(&mut self, size: Size) {
        if std::mem::replace(&mut self.size, size) != size {
            self.pty.resize(size);
            // The system tells only the foreground.
            if self.pty.foreground().is_none() {
                self.signal(libc::SIGWINCH);
            }
        }
    }

    /// Has the command draw itself again, for a caller that has just joined.
    pub fn redraw(&mut self) {
        if self.screen.is_full_screen() {
            self.pty.resize(Size { columns: self.size.columns.saturating_sub(1), ..self.size });
            self.redraw = Some(Instant::now() + REDRAW_TIME);
        } else if let Some(group) = self.pty.foreground() {
            signals::send_to_group(group, libc::SIGWINCH);
        }
    }

    pub fn signal(&mut self, signal: i32) {
        if let Some(command) = self.command.as_mut().filter(|command| !command.has_exited) {
            command.has_had_ctrl_c |= signal == libc::SIGINT;
            signals::send_to_group(command.pid, signal);
        }
    }

    /// Moves the command to the foreground or the background, and continues it if it is stopped.
    pub fn resume(&mut self, is_foreground: bool) {
        let Some(command) = self.command.as_mut().filter(|command| !command.has_exited) else { return };
        // A command that is a shell may have given the foreground to a job of its own.
        if self.pty.foreground().is_some() != is_foreground {
            self.pty.set_foreground(is_foreground.then_some(command.pid));
        }
        if command.stopped_by.take().is_some() {
            self.signal(libc::SIGCONT);
        }
    }

    pub fn advance(&mut self) {
        self.write_input();
        if self.redraw.take_if(|due| Instant::now() >= *due).is_some() {
            self.pty.resize(self.size);
        }
    }

    pub fn interests(&self, wants_output: bool) -> impl Iterator<Item = Interest<'_>> {
        let master = &self.pty.master;
        let input = (!self.input.is_empty()).then(|| Interest::writable(master));
        input.into_iter().chain(wants_output.then(|| Interest::readable(master)))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.redraw
    }
}
