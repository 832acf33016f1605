//! One caller's channel to a keeper.

use std::io;
use std::os::fd::OwnedFd;

use crate::contract::terminal::{FromKeeper, Join};
use crate::platform::channel::{Connection, Outbox};
use crate::platform::poll::Interest;

/// How far a caller that does not hold the command back may fall behind, before it misses output.
const LONGEST_BACKLOG: usize = 256 << 10;

pub struct Caller {
    pub connection: Connection,
    outbox: Outbox,
    /// Present if it has a terminal.
    pub join: Option<Join>,
    pub has_joined: bool,
    /// It has stopped itself along with the command.
    pub is_suspended: bool,
}

impl Caller {
    pub fn new(channel: OwnedFd) -> io::Result<Self> {
        let (connection, outbox) = (Connection::new(channel.into())?, Outbox::connected());
        Ok(Self { connection, outbox, join: None, has_joined: false, is_suspended: false })
    }

    pub fn is_foreground(&self) -> bool {
        self.join.as_ref().is_some_and(|join| join.is_foreground)
    }

    fn is_visitor(&self) -> bool {
        self.join.as_ref().is_some_and(|join| join.is_visitor)
    }

    /// No more output should be read until it has taken some.
    pub fn holds_back(&self) -> bool {
        self.outbox.is_full() && !self.is_visitor() && !self.is_suspended
    }

    pub fn tell(&mut self, message: &FromKeeper, bytes: &[u8]) {
        self.outbox.push(message, bytes);
        self.flush();
    }

    pub fn show(&mut self, output: &[u8]) {
        if !output.is_empty() && (self.holds_back() || self.outbox.len() < LONGEST_BACKLOG) {
            self.tell(&FromKeeper::Output, output);
        }
    }

    /// Sends what it can. True if nothing is left to send.
    pub fn flush(&mut self) -> bool {
        if self.connection.send(&mut self.outbox).is_err() {
            self.outbox = Outbox::default();
        }
        self.outbox.is_empty()
    }

    /// Ready when more can be sent.
    pub fn interest(&self) -> Option<Interest<'_>> {
        (!self.outbox.is_empty()).then(|| Interest::writable(&self.connection))
    }
}
