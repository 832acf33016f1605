//! This process's standard streams, and pipes from others.

use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Instant;

use rustix::io::{Errno, retry_on_intr};
pub use rustix::stdio::stdin;

use super::poll::{self, Interest};
use super::{os, socket};

pub fn standard_streams() -> [BorrowedFd<'static>; 3] {
    [stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()]
}

/// The other descriptors that this process was started with, by their rising numbers.
pub fn inherited() -> Vec<(RawFd, BorrowedFd<'static>)> {
    let mut numbers = super::process::open_descriptors();
    numbers.sort_unstable();
    // SAFETY: all that this process opens is close-on-exec, and it never closes another. Only flags are read of the rest.
    let borrow = |number| (number, unsafe { BorrowedFd::borrow_raw(number) });
    let is_inherited = |fd| rustix::io::fcntl_getfd(fd).is_ok_and(|flags| flags.is_empty());
    numbers.into_iter().map(borrow).filter(|&(number, fd)| number > 2 && is_inherited(fd)).collect()
}

/// Some shells and runtimes make their pipes of sockets.
pub fn is_pipe(fd: BorrowedFd) -> bool {
    inspect(fd).is_some_and(|found| found.file_type().is_fifo() || found.file_type().is_socket())
}

/// Descriptors for a command, each with the number that it gets it under.
pub struct Descriptors(pub Vec<(RawFd, OwnedFd)>);

impl Descriptors {
    pub fn numbers(&self) -> Vec<RawFd> {
        self.0.iter().map(|&(number, _)| number).collect()
    }

    pub fn borrow(&self) -> impl Iterator<Item = (RawFd, BorrowedFd<'_>)> {
        self.0.iter().map(|(number, fd)| (*number, fd.as_fd()))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.iter().map(|(number, fd)| Ok((*number, fd.try_clone()?))).collect::<Result<_, _>>().map(Self)
    }
}

/// As standard input.
impl From<OwnedFd> for Descriptors {
    fn from(input: OwnedFd) -> Self {
        Self(vec![(0, input)])
    }
}

pub(super) fn inspect(fd: BorrowedFd) -> Option<Metadata> {
    File::from(fd.try_clone_to_owned().ok()?).metadata().ok()
}

fn is_null(found: &Metadata) -> bool {
    found.file_type().is_char_device()
        && fs::metadata("/dev/null").is_ok_and(|null| null.rdev() == found.rdev())
}

/// Whether standard output and error go to one terminal, pipe or file, where their order shows.
pub fn are_outputs_joined() -> bool {
    let both = inspect(io::stdout().as_fd()).zip(inspect(io::stderr().as_fd()));
    both.is_some_and(|(out, err)| (out.dev(), out.ino()) == (err.dev(), err.ino()) && !is_null(&out))
}

/// Whether `fd` could give a command anything: not a terminal, `/dev/null`, or an empty pipe with no writer.
pub fn is_input(fd: BorrowedFd) -> bool {
    let Some(found) = inspect(fd) else { return false };
    let kind = found.file_type();
    if kind.is_char_device() {
        !fd.is_terminal() && !is_null(&found)
    } else if kind.is_fifo() {
        let mut pipe = [Interest::readable(&fd)];
        poll::wait(&mut pipe, Some(Instant::now())).ok();
        !pipe[0].has_hung_up() || unread_bytes(&fd) > 0
    } else {
        !(kind.is_socket() && socket::is_at_end(fd))
    }
}

/// How much is waiting in a pipe.
pub fn unread_bytes(pipe: &impl AsFd) -> usize {
    rustix::io::ioctl_fionread(pipe).map_or(0, |count| count as usize)
}

/// Lets a busy pipe carry more per wake-up, where the system allows it.
pub fn widen(pipe: &impl AsFd, bytes: usize) {
    os::widen_pipe(pipe.as_fd(), bytes);
}

/// Writes unbuffered, even to a descriptor that another program has made non-blocking.
pub fn write_all(fd: &impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match retry_on_intr(|| rustix::io::write(fd, bytes)) {
            Err(Errno::WOULDBLOCK) => drop(poll::wait(&mut [Interest::writable(fd)], None)?),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

/// The width of the terminal at `fd`, if it is one.
pub fn terminal_width(fd: &impl AsFd) -> Option<usize> {
    Some(usize::from(rustix::termios::tcgetwinsize(fd).ok()?.ws_col)).filter(|&columns| columns > 0)
}
