//! This process's standard streams, and pipes from others.

use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Instant;

use super::poll::{self, Interest};
use super::{checked, os, socket, uninterrupted};

pub fn stdin() -> BorrowedFd<'static> {
    // SAFETY: `entry::run` opens descriptor 0 if it is closed, and nothing closes it.
    unsafe { BorrowedFd::borrow_raw(0) }
}

fn inspect(fd: BorrowedFd) -> Option<Metadata> {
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

/// A pipe, the same from both its ends.
#[derive(Clone, Copy, PartialEq)]
pub struct PipeId(u64, u64);

impl PipeId {
    fn from(found: Metadata) -> Option<Self> {
        found.file_type().is_fifo().then(|| Self(found.dev(), found.ino()))
    }

    pub fn of(fd: &impl AsFd) -> Option<Self> {
        Self::from(inspect(fd.as_fd())?)
    }

    /// The standard output of another process. Where there is no `/proc`, it is not to be had.
    pub(super) fn written_by(pid: i32) -> Option<Self> {
        Self::from(fs::metadata(format!("/proc/{pid}/fd/1")).ok()?)
    }

    /// This pipe, and those that it leads to through filters. It looks at every process.
    pub fn and_downstream(self) -> Vec<Self> {
        // Following the link could hang on someone's network file system.
        let pipe = |pid: i32, fd: u8| {
            let link = fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?;
            Some(Self(self.0, link.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()?))
        };
        let filter = |pid| Some((pipe(pid, 0)?, pipe(pid, 1)?));
        let (mut filters, mut pipes) = (Vec::from_iter(os::pids().filter_map(filter)), vec![self]);
        while let Some(next) = filters.iter().position(|(input, _)| pipes.contains(input)) {
            pipes.push(filters.swap_remove(next).1);
        }
        pipes
    }
}

/// Whether `fd` could give a command anything: not a terminal, `/dev/null`, or a pipe that has run dry for good.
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
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int.
    unsafe { libc::ioctl(pipe.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) };
    count.try_into().unwrap_or(0)
}

/// Reads once, into the spare capacity of `buffer`.
pub fn read_into(fd: &impl AsFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let spare = buffer.spare_capacity_mut();
    // SAFETY: the kernel writes at most `spare.len()` bytes, and says how many.
    unsafe {
        let read = || checked(libc::read(fd.as_fd().as_raw_fd(), spare.as_mut_ptr().cast(), spare.len()));
        let count = uninterrupted(read)?.unsigned_abs();
        buffer.set_len(buffer.len() + count);
        Ok(count)
    }
}

/// Like [`read_into`], but leaves the bytes in the pipe. Only Linux can.
pub fn peek_into(pipe: &impl AsFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let (copy, into_copy) = io::pipe()?;
    os::tee(pipe.as_fd(), into_copy.as_fd(), buffer.capacity() - buffer.len())?;
    drop(into_copy);
    read_into(&copy, buffer)
}

/// Lets a busy pipe carry more per wake-up, where the system allows it.
pub fn widen(pipe: &impl AsFd, bytes: usize) {
    os::widen_pipe(pipe.as_fd(), bytes);
}

/// Writes unbuffered, even to a descriptor that another program has made non-blocking.
pub fn write_all(fd: &impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the pointer and length are the slice's.
        let write =
            || checked(unsafe { libc::write(fd.as_fd().as_raw_fd(), bytes.as_ptr().cast(), bytes.len()) });
        match uninterrupted(write) {
            Ok(count) => bytes = &bytes[count.unsigned_abs()..],
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                poll::wait(&mut [Interest::writable(fd)], None)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The width of the terminal at `fd`, if it is one.
pub fn terminal_width(fd: &impl AsFd) -> Option<usize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: TIOCGWINSZ writes one `winsize`.
    checked(unsafe { libc::ioctl(fd.as_fd().as_raw_fd(), libc::TIOCGWINSZ, &mut size) }).ok()?;
    Some(usize::from(size.ws_col)).filter(|&columns| columns > 0)
}
