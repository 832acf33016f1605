//! A connected socket of either family, with deadlines and lent descriptors.

use std::io::{self, IoSlice, Read, Write};
use std::mem;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::poll::{self, Interest, Waker};
use super::stdio::PipeId;
use super::{checked, os, uninterrupted};

pub struct Socket {
    fd: OwnedFd,
    is_tcp: bool,
    /// A read that finds nothing by then fails with `WouldBlock`.
    pub read_deadline: Option<Instant>,
    /// A write that makes no progress for this long fails with `TimedOut`.
    pub write_patience: Option<Duration>,
    /// The descriptor that came with the bytes last read.
    pub received: Option<OwnedFd>,
}

/// Room for a control message with one descriptor, aligned as `cmsghdr` needs.
#[repr(C, align(8))]
struct Control([u8; 32]);

impl Socket {
    pub fn unix(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self::new(stream.into(), false))
    }

    pub fn tcp(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self::new(stream.into(), true))
    }

    fn new(fd: OwnedFd, is_tcp: bool) -> Self {
        Self { fd, is_tcp, read_deadline: None, write_patience: None, received: None }
    }

    /// The session of the process at the other end of a Unix socket.
    pub fn peer_session(&self) -> Option<i32> {
        os::peer_pid(self.fd.as_fd()).filter(|&pid| pid > 0).and_then(super::process::session_of)
    }

    /// The pipe that is the standard output of the process at the other end of a Unix socket. Its output may be on a
    /// network file system that hangs, so only that caller's own thread may ask.
    pub fn peer_output(&self) -> Option<PipeId> {
        os::peer_pid(self.fd.as_fd()).and_then(PipeId::written_by)
    }

    pub fn shutdown(&self, how: Shutdown) {
        let how = match how {
            Shutdown::Read => libc::SHUT_RD,
            Shutdown::Write => libc::SHUT_WR,
            Shutdown::Both => libc::SHUT_RDWR,
        };
        // SAFETY: the descriptor is open.
        unsafe { libc::shutdown(self.fd.as_raw_fd(), how) };
    }

    /// Writes some of `parts`, giving the other end its own copy of `lent` along with the first byte.
    pub fn send(&self, parts: &[IoSlice], lent: Option<BorrowedFd>) -> io::Result<usize> {
        let mut control = Control([0; 32]);
        // SAFETY: all zeroes is an empty `msghdr`.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        message.msg_iov = parts.as_ptr().cast_mut().cast();
        message.msg_iovlen = parts.len().min(1024) as _;
        if let Some(lent) = lent {
            message.msg_control = control.0.as_mut_ptr().cast();
            // SAFETY: `control` is aligned and has room for one header and one descriptor.
            unsafe {
                message.msg_controllen = libc::CMSG_SPACE(size_of::<RawFd>() as _) as _;
                let header = &mut *libc::CMSG_FIRSTHDR(&message);
                header.cmsg_level = libc::SOL_SOCKET;
                header.cmsg_type = libc::SCM_RIGHTS;
                header.cmsg_len = libc::CMSG_LEN(size_of::<RawFd>() as _) as _;
                libc::CMSG_DATA(header).cast::<RawFd>().write_unaligned(lent.as_raw_fd());
            }
        }
        loop {
            // SAFETY: `IoSlice` has the layout of `iovec`, and all that `message` points to is alive.
            match uninterrupted(|| checked(unsafe { libc::sendmsg(self.fd.as_raw_fd(), &message, 0) })) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return sent.map(isize::unsigned_abs),
            }
            let deadline = self.write_patience.map(|patience| Instant::now() + patience);
            if !poll::wait(&mut [Interest::writable(self)], deadline)? {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }

    /// Writes all of `parts`, with as few system calls as the socket allows.
    pub fn send_all(&self, mut parts: &mut [IoSlice], mut lent: Option<BorrowedFd>) -> io::Result<()> {
        while parts.iter().any(|part| !part.is_empty()) {
            let sent = self.send(parts, lent.take())?;
            IoSlice::advance_slices(&mut parts, sent);
        }
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut control = Control([0; 32]);
        let mut part = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // SAFETY: all zeroes is an empty `msghdr`.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        message.msg_iov = &mut part;
        message.msg_iovlen = 1;
        message.msg_control = control.0.as_mut_ptr().cast();
        message.msg_controllen = control.0.len() as _;
        // SAFETY: all that `message` points to is alive and writable. The kernel fills in the control message, and
        // the descriptors in it are new and ours.
        unsafe {
            let count = checked(libc::recvmsg(self.fd.as_raw_fd(), &mut message, os::RECEIVE_FLAGS))?;
            if let Some(header) = libc::CMSG_FIRSTHDR(&message).as_ref()
                && (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS)
            {
                let claimed: usize = header.cmsg_len as _;
                let length = claimed.min(control.0.len()) - libc::CMSG_LEN(0) as usize;
                for index in 0..length / size_of::<RawFd>() {
                    let fd = libc::CMSG_DATA(header).cast::<RawFd>().add(index).read_unaligned();
                    libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
                    self.received = Some(OwnedFd::from_raw_fd(fd));
                }
            } else if message.msg_flags & libc::MSG_CTRUNC != 0 {
                // There was no room for the descriptor; going on would run a command without its input.
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            }
            Ok(count.unsigned_abs())
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match uninterrupted(|| self.receive(buffer)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if !poll::wait(&mut [Interest::readable(self)], self.read_deadline)? {
                        return Err(error);
                    }
                }
                received => return received,
            }
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(&[IoSlice::new(bytes)], None)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether the other end of a socket has finished writing and all that it wrote has been read.
pub(super) fn is_at_end(socket: BorrowedFd) -> bool {
    let flags = libc::MSG_PEEK | libc::MSG_DONTWAIT;
    // SAFETY: the buffer holds the one byte asked for.
    unsafe { libc::recv(socket.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1, flags) == 0 }
}

/// How a thread sleeps on behalf of a caller: until its waker is woken, a deadline passes or the caller hangs up.
pub struct Waiter<'a> {
    pub waker: Arc<Waker>,
    pub caller: &'a Socket,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    Woken,
    TimedOut,
    CallerGone,
}

impl Waiter<'_> {
    pub fn sleep(&self, deadline: Instant) -> Wake {
        // A Unix peer that has only stopped writing still wants its reply. TCP cannot tell that from leaving.
        let mut watch_for_end = self.caller.is_tcp;
        loop {
            let caller =
                if watch_for_end { Interest::readable(self.caller) } else { os::hangup_of(self.caller) };
            let mut interests = [caller, Interest::readable(&*self.waker)];
            let woken = poll::wait(&mut interests, Some(deadline));
            if woken.is_err()
                || interests[0].has_hung_up()
                || (watch_for_end && is_at_end(self.caller.as_fd()))
            {
                return Wake::CallerGone;
            }
            if interests[1].is_ready() {
                self.waker.clear();
                return Wake::Woken;
            }
            if !interests[0].is_ready() {
                return Wake::TimedOut;
            }
            watch_for_end = false;
        }
    }
}
