//! The caller's terminal, standing in for the command's: its modes, its keys and its job control.
//!
//! A command that has the terminal to itself gets every key from its start. In a pipeline or a background job, another
//! program may be reading them, so the command starts in its own terminal's background and gets them only once the
//! system stops it for trying to use that terminal.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use crate::console::{say, views};
use crate::contract::log::Stream;
use crate::contract::screen_modes::ScreenModes;
use crate::contract::terminal::{FromCaller, FromKeeper, Join, LineFeeds, streams_among};
use crate::platform::channel::Outbox;
use crate::platform::terminal::{self, Tty};
use crate::platform::{signals, stdio};

/// Ctrl-\, as itself and as a program may have asked for it by kitty's and xterm's protocols.
const DETACH_KEYS: [&[u8]; 3] = [b"\x1c", b"\x1b[92;5u", b"\x1b[27;5;92~"];

pub struct Terminal {
    tty: Tty,
    /// This process's descriptors that are the terminal.
    pub descriptors: Vec<i32>,
    is_visitor: bool,
    /// No other program of this job is likely to use it.
    is_exclusive: bool,
    is_running: bool,
    /// The running command has tried to use its terminal.
    has_asked: bool,
    /// As the keeper was last told.
    is_foreground: bool,
    screen: ScreenModes,
    line_feeds: LineFeeds,
    /// What was typed and not read, which is for the next command or else the shell.
    unread: Vec<u8>,
    /// The last command died of Ctrl-C. It is `true` if the rest of this job never saw that key.
    interruption: Option<bool>,
}

/// Why the caller must leave while the work goes on.
pub enum Leave {
    Detached,
    HungUp,
}

/// Whether the next program of a pipeline may be using the terminal too.
fn is_piped() -> bool {
    stdio::is_pipe(super::readers::descriptor(Stream::Stdout))
}

impl Terminal {
    pub fn find(is_visitor: bool) -> Option<Self> {
        let tty = Tty::find()?;
        let all = (0..).zip(stdio::standard_streams()).chain(stdio::inherited());
        let descriptors = Vec::from_iter(all.filter(|&(_, fd)| tty.is(fd)).map(|(number, _)| number));

        let is_exclusive = descriptors.contains(&0) && !is_piped() && !terminal::is_raw(&tty);
        Some(Self {
            tty,
            descriptors,
            is_visitor,
            is_exclusive,
            is_running: false,
            has_asked: false,
            is_foreground: false,
            screen: ScreenModes::default(),
            line_feeds: LineFeeds::default(),
            unread: Vec::new(),
            interruption: None,
        })
    }

    pub fn join(&mut self, outbox: &mut Outbox) {
        self.is_foreground = self.wants_keys();
        // Otherwise they are those of a pager, or of the shell's line editor.
        let has_own_modes = self.is_foreground || self.tty.is_canonical();
        let join = Join {
            streams: if self.is_visitor { Stream::ALL.to_vec() } else { streams_among(&self.descriptors) },
            size: self.tty.size(),
            modes: self.tty.modes().filter(|_| has_own_modes),
            is_foreground: self.is_foreground,
            is_visitor: self.is_visitor,
        };
        outbox.push(&FromCaller::Join(join), &[]);
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// A descriptor to wait for keys on, while they are the command's.
    pub fn keyboard(&self) -> Option<BorrowedFd<'_>> {
        self.tty.is_held().then(|| self.tty.as_fd())
    }

    pub fn duplicate(&self) -> io::Result<OwnedFd> {
        self.tty.as_fd().try_clone_to_owned()
    }

    fn wants_keys(&self) -> bool {
        (self.is_exclusive || self.has_asked) && self.tty.is_foreground()
    }

    /// Takes the keyboard if the command is to have it. `must_resume` if the command is stopped.
    pub fn synchronize(&mut self, must_resume: bool, outbox: &mut Outbox) {
        self.tty.release();
        let wants_keys = self.wants_keys();
        let typed = (wants_keys && self.is_running).then(|| self.tty.hold(is_piped()));
        // With no shell to bring this job to the foreground, the command waits at its prompt.
        let is_foreground = wants_keys || self.has_asked;
        self.resize(outbox);
        if std::mem::replace(&mut self.is_foreground, is_foreground) != is_foreground || must_resume {
            outbox.push(&FromCaller::Resume { is_foreground }, &[]);
        }
        if let Some(Ok(typed)) = typed {
            outbox.push(&FromCaller::Keys, &[std::mem::take(&mut self.unread), typed].concat());
        }
    }

    pub fn resize(&self, outbox: &mut Outbox) {
        outbox.push(&FromCaller::Resize(self.tty.size()), &[]);
    }

    pub fn handle(&mut self, message: FromKeeper, bytes: &[u8], outbox: &mut Outbox) -> Result<(), Leave> {
        match message {
            FromKeeper::Joined { .. } => {}
            FromKeeper::Started => {
                (self.is_running, self.interruption) = (true, None);
                self.synchronize(false, outbox);
            }
            FromKeeper::Output => {
                self.screen.observe(bytes);
                // A terminal that is not raw translates line feeds itself.
                let plain = (!terminal::is_raw(&self.tty)).then(|| self.line_feeds.restore(bytes));
                stdio::write_all(&self.tty, plain.as_deref().unwrap_or(bytes)).map_err(|_| Leave::HungUp)?;
            }
            FromKeeper::NeedsTerminal => {
                self.tty.await_foreground();
                self.has_asked = true;
                self.synchronize(true, outbox);
            }
            FromKeeper::Stopped => self.suspend(outbox),
            FromKeeper::Exited { was_interrupted } => {
                self.interruption = was_interrupted.then_some(self.tty.is_held());
                (self.is_running, self.has_asked) = (false, false);
                self.synchronize(false, outbox);
            }
            FromKeeper::Unread => self.unread.extend(bytes),
        }
        Ok(())
    }

    /// Stops this job as Ctrl-Z does, and returns when it is continued.
    pub fn suspend(&mut self, outbox: &mut Outbox) {
        let was_held = self.tty.is_held();
        self.tty.release();
        if was_held {
            signals::send_to_siblings(libc::SIGTSTP);
        }
        signals::raise_default(libc::SIGTSTP);
        self.has_asked &= self.tty.is_foreground();
        self.synchronize(true, outbox);
    }

    pub fn pass_keys(&mut self, outbox: &mut Outbox) -> Result<(), Leave> {
        let mut buffer = [0; 4096];
        let keys = match self.keyboard().map(|_| self.tty.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => &buffer[..count],
            Some(Err(error))
                if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
            {
                return Ok(());
            }
            Some(_) => return Err(Leave::HungUp),
            None => return Ok(()),
        };
        let detach = DETACH_KEYS.iter().filter_map(|key| memchr::memmem::find(keys, key)).min();
        outbox.push(&FromCaller::Keys, &keys[..detach.unwrap_or(keys.len())]);
        detach.map_or(Ok(()), |_| Err(Leave::Detached))
    }

    /// Leaves the terminal as it was found. Returns whether the last command died of Ctrl-C.
    pub fn restore(&mut self) -> bool {
        stdio::write_all(&self.tty, std::mem::take(&mut self.screen).resetting().as_bytes()).ok();
        self.tty.release();
        let unread = std::mem::take(&mut self.unread);
        if !unread.is_empty() && !self.tty.unread(&unread) {
            let keys = views::count(unread.len(), "key");
            say(format_args!(
                "{keys} typed while the command ran went unread, and cannot be passed on to the shell"
            ));
        }
        // A script stops at Ctrl-C only if its shell gets the signal too.
        if self.interruption == Some(true) {
            signals::send_to_siblings(libc::SIGINT);
        }
        self.interruption.take().is_some()
    }
}
