//! Messages on a stream socket: two 32-bit lengths, that much JSON, and that many raw bytes.

use std::io::{self, IoSlice, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::poll::{self, Interest};
use super::socket::Socket;

const HEAD: usize = 8;

pub fn encode(message: &impl Serialize, bytes: &[u8], into: &mut Vec<u8>) {
    let json = serde_json::to_vec(message).unwrap_or_default();
    into.extend([json.len(), bytes.len()].map(|length| (length as u32).to_be_bytes()).as_flattened());
    into.extend(json);
    into.extend(bytes);
}

/// What has been read and not yet taken.
#[derive(Default)]
pub struct Inbox(BytesMut);

impl Inbox {
    /// Reads once. False if the connection has ended.
    pub fn fill(&mut self, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> bool {
        let mut buffer = [0; 16 << 10];
        match read(&mut buffer) {
            Ok(count) => {
                self.0.extend_from_slice(&buffer[..count]);
                count > 0
            }
            Err(error) => matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted),
        }
    }

    /// The next whole message that this version understands.
    pub fn take<T: DeserializeOwned>(&mut self) -> Option<(T, Bytes)> {
        loop {
            let mut head = self.0.get(..HEAD)?;
            let (json, bytes) = (head.get_u32() as usize, head.get_u32() as usize);
            if self.0.len() < HEAD + json + bytes {
                return None;
            }
            let whole = self.0.split_to(HEAD + json + bytes).freeze();
            if let Ok(message) = crate::contract::json::parse(&whole[HEAD..HEAD + json]) {
                return Some((message, whole.slice(HEAD + json..)));
            }
        }
    }
}

/// One end, which never blocks, so that a peer which is stopped holds up nothing else.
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

    pub fn take<T: DeserializeOwned>(&mut self) -> Option<(T, Bytes)> {
        self.inbox.take()
    }

    /// The oldest of the descriptors that have come.
    pub fn take_descriptors(&mut self, count: usize) -> Vec<OwnedFd> {
        let received = &mut self.socket.received;
        received.drain(..count.min(received.len())).collect()
    }

    pub fn has_hung_up(&self) -> bool {
        poll::wait(&mut [Interest::hangup(self)], Some(Instant::now())).unwrap_or(false)
    }

    pub fn shutdown(&self, how: Shutdown) {
        self.socket.shutdown(how);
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

/// Messages to send. While there is no connection, they are dropped.
#[derive(Default)]
pub struct Outbox {
    unsent: Vec<u8>,
    is_connected: bool,
}

impl Outbox {
    pub fn connected() -> Self {
        Self { unsent: Vec::new(), is_connected: true }
    }

    pub fn push(&mut self, message: &impl Serialize, bytes: &[u8]) {
        if self.is_connected {
            encode(message, bytes, &mut self.unsent);
        }
    }

    pub fn len(&self) -> usize {
        self.unsent.len()
    }

    pub fn is_empty(&self) -> bool {
        self.unsent.is_empty()
    }

    /// No more output should be read until some of this has been sent.
    pub fn is_full(&self) -> bool {
        self.unsent.len() > 64 << 10
    }
}
