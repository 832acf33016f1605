//! A connected socket of either family, with deadlines and lent descriptors.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::{Errno, FdFlags, retry_on_intr};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::os;
use super::pipes::PipeId;
use super::poll::{self, Interest, Waker};

/// How many descriptors one message can carry.
pub const MAX_DESCRIPTORS: usize = 64;
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));
/// macOS cannot mark descriptors close-on-exec as it delivers them.
const RECEIVE_FLAGS: RecvFlags = cfg_select! {
    target_os = "linux" => RecvFlags::CMSG_CLOEXEC,
    _ => RecvFlags::empty(),
};

pub struct Socket {
    fd: OwnedFd,
    is_tcp: bool,
    /// A read that finds nothing by then fails with `WouldBlock`.
    pub read_deadline: Option<Instant>,
    /// A write that makes no progress for this long fails with `TimedOut`.
    pub write_timeout: Option<Duration>,
    /// The descriptors that have come with the bytes read so far.
    pub received: Vec<OwnedFd>,
}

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
        Self { fd, is_tcp, read_deadline: None, write_timeout: None, received: Vec::new() }
    }

    /// The process at the other end of a Unix socket, unless it is outside this PID namespace.
    pub fn peer_pid(&self) -> Option<i32> {
        os::peer_pid(self.fd.as_fd()).filter(|&pid| pid > 0)
    }

    /// The pipe that is the standard output of the process at the other end of a Unix socket. Its output may be on a
    /// network file system that hangs, so only that caller's own thread may ask.
    pub fn peer_output(&self) -> Option<PipeId> {
        os::peer_pid(self.fd.as_fd()).and_then(PipeId::written_by)
    }

    pub fn shutdown(&self, how: Shutdown) {
        let how = match how {
            Shutdown::Read => net::Shutdown::Read,
            Shutdown::Write => net::Shutdown::Write,
            Shutdown::Both => net::Shutdown::Both,
        };
        net::shutdown(self, how).ok();
    }

    /// Writes some of `parts`, giving the other end its own copies of `lent` along with the first byte.
    pub fn send(&self, parts: &[IoSlice], lent: &[BorrowedFd]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !lent.is_empty() && !control.push(SendAncillaryMessage::ScmRights(lent)) {
            return Err(Errno::TOOMANYREFS.into());
        }
        loop {
            match retry_on_intr(|| {
                net::sendmsg(self, &parts[..parts.len().min(1024)], &mut control, SendFlags::empty())
            }) {
                Err(Errno::WOULDBLOCK) => {}
                sent => return Ok(sent?),
            }
            let deadline = self.write_timeout.map(|timeout| Instant::now() + timeout);
            if !poll::wait(&mut [Interest::writable(self)], deadline)? {
                return Err(io::ErrorKind::TimedOut.into());
            }
        }
    }

    /// Writes all of `parts`, with as few system calls as the socket allows.
    pub fn send_all(&self, mut parts: &mut [IoSlice], mut lent: &[BorrowedFd]) -> io::Result<()> {
        while parts.iter().any(|part| !part.is_empty()) {
            let sent = self.send(parts, std::mem::take(&mut lent))?;
            IoSlice::advance_slices(&mut parts, sent);
        }
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
        let (mut control, mut parts) = (RecvAncillaryBuffer::new(&mut space), [IoSliceMut::new(buffer)]);
        let message = retry_on_intr(|| net::recvmsg(&self.fd, &mut parts, &mut control, RECEIVE_FLAGS))?;
        for part in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = part {
                for fd in descriptors {
                    rustix::io::fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
                    self.received.push(fd);
                }
            }
        }
        if message.flags.contains(ReturnFlags::CTRUNC) || self.received.len() > MAX_DESCRIPTORS {
            // Going on would run a command without a descriptor that it was given.
            return Err(Errno::MFILE.into());
        }
        Ok(message.bytes)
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
            match self.receive(buffer) {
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
        self.send(&[IoSlice::new(bytes)], &[])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether the other end of a socket has finished writing and all that it wrote has been read.
pub(super) fn is_at_end(socket: BorrowedFd) -> bool {
    matches!(net::recv(socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT), Ok((0, _)))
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
