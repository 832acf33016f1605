//! A keeper's side of a connection. It never blocks, so that a daemon which is stopped holds up no time limit.

use std::io::{self, IoSlice, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::platform::socket::Socket;
use crate::process::channel::{self, Inbox};
use crate::process::protocol::{Event, Request};

pub struct Connection {
    socket: Socket,
    inbox: Inbox,
}

impl Connection {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        let mut socket = Socket::unix(stream)?;
        (socket.read_deadline, socket.write_timeout) = (Some(Instant::now()), Some(Duration::ZERO));
        Ok(Self { socket, inbox: Inbox::default() })
    }

    /// Reads once. False if the connection has ended.
    pub fn receive(&mut self) -> bool {
        self.inbox.fill(|buffer| self.socket.read(buffer))
    }

    pub fn take(&mut self) -> Option<(Request, Bytes)> {
        self.inbox.take()
    }

    pub fn take_descriptors(&mut self) -> Vec<OwnedFd> {
        std::mem::take(&mut self.socket.received)
    }

    /// Sends as much as the socket takes.
    pub fn send(&self, outbox: &mut Outbox) -> io::Result<()> {
        while !outbox.is_empty() {
            match self.socket.send(&[IoSlice::new(&outbox.unsent)], &[]) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => break,
                sent => _ = outbox.unsent.drain(..sent?),
            }
        }
        Ok(())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Events for the daemon. While there is none, they are dropped.
#[derive(Default)]
pub struct Outbox {
    unsent: Vec<u8>,
    is_connected: bool,
}

impl Outbox {
    pub fn connected() -> Self {
        Self { unsent: Vec::new(), is_connected: true }
    }

    pub fn push(&mut self, event: &Event, bytes: &[u8]) {
        if self.is_connected {
            channel::encode(event, bytes, &mut self.unsent);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unsent.is_empty()
    }

    /// No more output should be read until some of this has been sent.
    pub fn is_full(&self) -> bool {
        self.unsent.len() > 64 << 10
    }
}
