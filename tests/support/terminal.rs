//! Running a program on a pseudo-terminal, as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, Winsize};

use super::{Coyard, PATIENCE, Running, Sandbox};

/// A command whose three streams and controlling terminal are one pseudo-terminal, of 24 rows and 80 columns.
pub struct Terminal {
    master: File,
    pub command: Running,
    seen: Vec<u8>,
    /// Where the last match of [`Self::shows`] ended.
    matched: usize,
}

impl Sandbox {
    /// An interactive shell with job control, at its prompt.
    pub fn interactive_shell(&self) -> Terminal {
        let mut shell = Terminal::run(self.program("sh").args(["-i"]).env("PS1", Terminal::PROMPT));
        shell.shows(Terminal::PROMPT);
        shell
    }
}

impl Terminal {
    pub const PROMPT: &str = "prompt> ";

    #[allow(unsafe_code)]
    pub fn run(command: Coyard) -> Self {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = pty::openpt(OpenptFlags::from_bits_retain(flags.bits())).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        let slave =
            rustix::fs::open(pty::ptsname(&master, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
        termios::tcsetwinsize(&slave, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let mut command = command.stdin(slave.try_clone().unwrap());
        command.command.stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: these calls are async-signal-safe. Only one who leads no group can start a session.
        unsafe {
            command.command.pre_exec(|| {
                libc::setpgid(0, libc::getpgid(libc::getppid()));
                libc::setsid();
                // Whatever started the tests may have had these ignored.
                for signal in
                    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]
                {
                    libc::signal(signal, libc::SIG_DFL);
                }
                Ok(_ = libc::ioctl(0, libc::TIOCSCTTY as _, 0))
            })
        };
        Self { master: master.into(), command: command.spawn(), seen: Vec::new(), matched: 0 }
    }

    /// False once nothing has the terminal open, or after too long a silence.
    fn read(&mut self) -> bool {
        let (mut block, patience) = ([0; 4096], Timespec::try_from(PATIENCE).unwrap());
        let ready = rustix::event::poll(&mut [PollFd::new(&self.master, PollFlags::IN)], Some(&patience));
        let count = if ready == Ok(0) { 0 } else { self.master.read(&mut block).unwrap_or(0) };
        self.seen.extend(&block[..count]);
        count > 0
    }

    /// Waits for the next `needle`, and returns what came between it and the last.
    #[track_caller]
    pub fn shows(&mut self, needle: &str) -> String {
        let mut from = self.matched;
        loop {
            if let Some(at) = memchr::memmem::find(&self.seen[from..], needle.as_bytes()) {
                let start = std::mem::replace(&mut self.matched, from + at + needle.len());
                return String::from_utf8_lossy(&self.seen[start..from + at]).into_owned();
            }
            from = from.max(self.seen.len().saturating_sub(needle.len()));
            assert!(
                self.read(),
                "no {needle:?} in {:?}",
                String::from_utf8_lossy(&self.seen[self.matched..])
            );
        }
    }

    pub fn types(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a line at a shell's prompt, and returns all that is shown up to the next prompt.
    #[track_caller]
    pub fn enters(&mut self, line: &str) -> String {
        self.types(&format!("{line}\n")).shows("\r\n");
        self.shows(Self::PROMPT)
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&self.master, size).unwrap();
    }

    /// As a dropped connection does. Returns when the command has gone.
    pub fn hang_up(self) {
        drop(self.master);
        self.command.finish();
    }

    /// Returns all that was shown.
    #[track_caller]
    pub fn finish(mut self, status: i32) -> String {
        while self.read() {}
        let (seen, found) = (String::from_utf8_lossy(&self.seen).into_owned(), self.command.finish().status);
        assert_eq!(found, status, "{seen:?}");
        seen
    }
}
