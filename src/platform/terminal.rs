//! A caller's terminal, and the pseudo-terminal that a keeper gives its commands.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, retry_on_intr};
use rustix::process::{self, Pid};
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex as Code, Termios, Winsize,
};

use super::{signals, stdio};
use crate::contract::terminal::{Modes, Size};

const SPECIAL_CODES: [Code; 15] = [
    Code::VINTR,
    Code::VQUIT,
    Code::VERASE,
    Code::VKILL,
    Code::VEOF,
    Code::VTIME,
    Code::VMIN,
    Code::VSTART,
    Code::VSTOP,
    Code::VSUSP,
    Code::VEOL,
    Code::VREPRINT,
    Code::VWERASE,
    Code::VLNEXT,
    Code::VEOL2,
];

fn open(path: impl rustix::path::Arg, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | flags, Mode::empty())?.into())
}

fn set_modes(terminal: &File, modes: &Termios) -> io::Result<()> {
    Ok(retry_on_intr(|| termios::tcsetattr(terminal, OptionalActions::Now, modes))?)
}

/// Runs `body` with the modes changed, and then changes them back.
fn with_modes<T>(
    terminal: &File,
    change: impl FnOnce(&mut Termios),
    body: impl FnOnce() -> T,
) -> io::Result<T> {
    let original = termios::tcgetattr(terminal)?;
    let mut changed = original.clone();
    change(&mut changed);
    set_modes(terminal, &changed)?;
    let result = body();
    set_modes(terminal, &original).map(|()| result)
}

/// Whether `fd` is a terminal that shows a bare line feed without returning to the first column.
pub fn is_raw(fd: &impl AsFd) -> bool {
    termios::tcgetattr(fd).is_ok_and(|modes| !modes.output_modes.contains(OutputModes::OPOST))
}

/// This process's terminal. It is opened anew, so that reading without blocking does not affect other programs.
pub struct Tty {
    file: File,
    /// While it is raw, its modes before and since.
    saved: Option<(Termios, Termios)>,
}

impl Tty {
    /// That of a standard stream, or else the controlling one.
    pub fn find() -> Option<Self> {
        let named =
            stdio::standard_streams().into_iter().find_map(|fd| termios::ttyname(fd, Vec::new()).ok());
        // After `su`, only the second can be opened.
        let file =
            named.into_iter().chain([c"/dev/tty".into()]).find_map(|path| open(path, OFlags::NONBLOCK).ok());
        Some(Self { file: file?, saved: None })
    }

    pub fn is(&self, fd: BorrowedFd) -> bool {
        let device = |fd| rustix::fs::fstat(fd).ok().map(|found| found.st_rdev);
        let is_controlling = |fd| termios::tcgetpgrp(fd).is_ok();
        fd.is_terminal()
            && (device(fd) == device(self.as_fd()) || is_controlling(fd) && is_controlling(self.as_fd()))
    }

    pub fn size(&self) -> Size {
        let size = |it: Winsize| Size {
            rows: it.ws_row,
            columns: it.ws_col,
            pixel_width: it.ws_xpixel,
            pixel_height: it.ws_ypixel,
        };
        termios::tcgetwinsize(self).map(size).unwrap_or_default()
    }

    pub fn modes(&self) -> Option<Modes> {
        let modes = termios::tcgetattr(self).ok()?;
        Some(Modes {
            input: modes.input_modes.bits() as _,
            output: modes.output_modes.bits() as _,
            local: modes.local_modes.bits() as _,
            special_codes: SPECIAL_CODES.map(|code| modes.special_codes[code]).into(),
        })
    }

    /// It gives its reader whole lines, which a pager or a shell's line editor turns off.
    pub fn is_canonical(&self) -> bool {
        termios::tcgetattr(self).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
    }

    /// There is no job control on a terminal that is not the controlling one.
    pub fn is_foreground(&self) -> bool {
        termios::tcgetpgrp(self).ok().is_none_or(|group| group == process::getpgrp())
    }

    /// Stops this process's group until its shell brings it to the foreground, if it has such a shell.
    pub fn await_foreground(&self) {
        if !self.is_foreground() {
            retry_on_intr(|| termios::tcdrain(self)).ok();
        }
    }

    pub fn is_held(&self) -> bool {
        self.saved.is_some()
    }

    /// Makes every key a byte to read. Output is translated as before if the screen `is_shared`. Returns the
    /// lines that were typed ahead.
    pub fn hold(&mut self, is_shared: bool) -> io::Result<Vec<u8>> {
        let (original, mut typed) = (termios::tcgetattr(&self.file)?, Vec::new());
        // An end of input that was typed ahead would turn into a NUL.
        if (&self.file).read_to_end(&mut typed).is_ok() {
            typed.push(original.special_codes[Code::VEOF]);
        }
        let mut raw = original.clone();
        raw.make_raw();
        if is_shared {
            raw.output_modes = original.output_modes;
        }
        set_modes(&self.file, &raw)?;
        self.saved = Some((original, raw));
        Ok(typed)
    }

    /// Restores the modes, unless another program has set its own since.
    pub fn release(&mut self) {
        let is_same =
            |a: &Termios, b: &Termios| (a.local_modes, a.input_modes) == (b.local_modes, b.input_modes);
        if let Some((original, raw)) = self.saved.take()
            && self.is_foreground()
            && termios::tcgetattr(&self.file).is_ok_and(|now| is_same(&now, &raw))
        {
            set_modes(&self.file, &original).ok();
        }
    }

    /// Fails with `WouldBlock` if nothing has been typed.
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.file).read(buffer)
    }

    /// Puts `keys` back for the terminal's next reader. False if the system does not allow that.
    pub fn unread(&self, keys: &[u8]) -> bool {
        // SAFETY: TIOCSTI reads one byte.
        let push = |key: &u8| unsafe { libc::ioctl(self.file.as_raw_fd(), libc::TIOCSTI as _, key) == 0 };
        let quiet = |modes: &mut Termios| modes.local_modes -= LocalModes::ECHO | LocalModes::ISIG;
        self.is_foreground() && with_modes(&self.file, quiet, || keys.iter().all(push)).unwrap_or(false)
    }
}

impl AsFd for Tty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// A pseudo-terminal that is this process's controlling terminal, as a shell's is.
pub struct Pty {
    /// It never blocks.
    pub master: File,
    /// Kept open, so that the terminal lasts from one command to the next.
    pub slave: File,
}

impl Pty {
    /// This process must lead a session that has never had a terminal.
    pub fn open(size: Size, modes: Option<&Modes>) -> io::Result<Self> {
        use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
        let master: OwnedFd = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        grantpt(&master).and_then(|()| unlockpt(&master))?;
        let slave = open(ptsname(&master, Vec::new())?, OFlags::empty())?;
        rustix::io::ioctl_fionbio(&master, true)?;
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]
        {
            signals::ignore(signal);
        }
        process::ioctl_tiocsctty(&slave)?;
        let mut wanted = termios::tcgetattr(&slave)?;
        wanted.input_modes |= InputModes::IUTF8;
        if let Some(Modes { input, output, local, special_codes }) = modes {
            wanted.input_modes = InputModes::from_bits_retain(*input as _);
            wanted.output_modes = OutputModes::from_bits_retain(*output as _);
            wanted.local_modes = LocalModes::from_bits_retain(*local as _);
            SPECIAL_CODES
                .into_iter()
                .zip(special_codes)
                .for_each(|(code, &key)| wanted.special_codes[code] = key);
        }
        set_modes(&slave, &wanted)?;
        let pty = Self { master: master.into(), slave };
        pty.resize(size);
        Ok(pty)
    }

    pub fn resize(&self, size: Size) {
        let Size { rows: ws_row, columns: ws_col, pixel_width: ws_xpixel, pixel_height: ws_ypixel } = size;
        termios::tcsetwinsize(&self.master, Winsize { ws_row, ws_col, ws_xpixel, ws_ypixel }).ok();
    }

    /// Whether `keys` hold Ctrl-C. In raw mode it sends no signal, but a prompt or a nested call may make one of it.
    pub fn interrupts(&self, keys: &[u8]) -> bool {
        termios::tcgetattr(&self.slave).is_ok_and(|modes| keys.contains(&modes.special_codes[Code::VINTR]))
    }

    /// The process group in the foreground, unless that is this process's own.
    pub fn foreground(&self) -> Option<i32> {
        termios::tcgetpgrp(&self.slave).ok().filter(|&group| group != process::getpgrp()).map(Pid::as_raw_pid)
    }

    /// `None` is this process's own group.
    pub fn set_foreground(&self, group: Option<i32>) {
        termios::tcsetpgrp(&self.slave, group.and_then(Pid::from_raw).unwrap_or_else(process::getpgrp)).ok();
    }

    /// Takes the foreground, and all that has been typed and not read.
    pub fn take_unread(&self) -> Vec<u8> {
        self.set_foreground(None);
        let without_waiting = |modes: &mut Termios| {
            modes.local_modes -= LocalModes::ICANON;
            (modes.special_codes[Code::VMIN], modes.special_codes[Code::VTIME]) = (0, 0);
        };
        let mut unread = Vec::new();
        with_modes(&self.slave, without_waiting, || (&self.slave).read_to_end(&mut unread)).ok();
        // Each end of input has become one of these.
        unread.retain(|&byte| byte != 0);
        unread
    }
}
