//! The daemon's connection to one keeper, and the thread that reads it.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::protocol::{Event, Hello, Request, TreeState, VERSION};
use super::record::{CommandId, Record};
use crate::contract::log::Stream;
use crate::contract::terminal::TerminalStatus;
use crate::output::{Chunk, LiveLog, Progress};
use crate::platform::channel::{self, Inbox};
use crate::platform::poll::{self, Interest, Waker};
use crate::platform::socket::Socket;
use crate::platform::tree::Identity;

/// How long output is kept for an attached reader that has lost its daemon.
pub const RECONNECT_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Captured {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub struct Link {
    pub identity: Identity,
    /// An earlier daemon started it, so it may be of another version.
    pub is_adopted: bool,
    socket: Socket,
    /// Held while a request is sent.
    sending: Mutex<()>,
    /// Wakes the reading thread.
    waker: Arc<Waker>,
    pub state: Mutex<State>,
    on_answer: Condvar,
}

/// What the keeper has said, and whom that concerns.
#[derive(Default)]
pub struct State {
    pub name: Option<String>,
    pub records: Vec<Record>,
    pub tree: TreeState,
    pub terminal: Option<TerminalStatus>,
    pub captured: HashMap<CommandId, Captured>,
    /// Only about this much of the end of each captured stream is wanted.
    pub capture_limit: Option<usize>,
    pub is_closed: bool,
    pub log: Option<Arc<LiveLog>>,
    /// Woken at each change of the above.
    pub owner: Option<Arc<Waker>>,
    progress: Option<Progress>,
    blocked: Option<u64>,
    answers: u64,
}

impl Link {
    /// Waits for the keeper to introduce itself. What else it has said is returned for [`Self::read`].
    pub fn greet(socket: Socket, is_adopted: bool, deadline: Instant) -> io::Result<(Arc<Self>, Inbox)> {
        let mut inbox = Inbox::default();
        let Hello { version, identity, name, records, tree } = loop {
            if let Some((Event::Hello(hello), _)) = inbox.take() {
                break hello;
            }
            if !poll::wait(&mut [Interest::readable(&socket)], Some(deadline))? {
                return Err(io::ErrorKind::TimedOut.into());
            }
            if !receive(&socket, &mut inbox) {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the keeper exited"));
            }
        };
        if version != VERSION {
            return Err(io::Error::new(io::ErrorKind::Unsupported, format!("it speaks version {version}")));
        }
        let (state, waker) = (State { name, records, tree, ..State::default() }, Waker::for_begun_work()?);
        let (sending, on_answer) = Default::default();
        let link = Self { identity, is_adopted, socket, sending, waker, state: state.into(), on_answer };
        Ok((Arc::new(link), inbox))
    }

    /// A failure shows when the connection closes.
    pub fn send(&self, request: &Request, bytes: &[u8], descriptors: &[BorrowedFd]) {
        let _sending = self.sending.lock();
        if send(&self.socket, request, bytes, descriptors).is_err() {
            self.close();
        }
    }

    /// Sends a request that is answered, and waits for that. False if the connection closed first.
    pub fn call(&self, request: &Request, bytes: &[u8], descriptors: &[BorrowedFd]) -> bool {
        let before = self.state.lock().answers;
        self.send(request, bytes, descriptors);
        let mut state = self.state.lock();
        self.on_answer.wait_while(&mut state, |state| state.answers == before && !state.is_closed);
        state.answers != before
    }

    /// Takes all that concerns the keeper's assignment, as it would be left if the keeper exited.
    pub fn clear(&self) -> State {
        let mut state = self.state.lock();
        let cleared = State { is_closed: state.is_closed, answers: state.answers, ..State::default() };
        State { is_closed: true, log: None, ..std::mem::replace(&mut *state, cleared) }
    }

    pub fn close(&self) {
        self.socket.shutdown(Shutdown::Both);
    }

    /// Has the reading thread catch up with a change of [`State::log`].
    pub fn wake(&self) {
        self.waker.wake();
    }

    /// Applies what the keeper says until the connection closes.
    pub fn read(&self, mut inbox: Inbox) {
        let readers_due = self.is_adopted.then(|| Instant::now() + RECONNECT_TIME);
        loop {
            while let Some((event, bytes)) = inbox.take() {
                self.apply(event, bytes);
                self.update_log(readers_due);
            }
            let deadline = self.update_log(readers_due);
            let mut interests = [Interest::readable(&self.socket), Interest::readable(&*self.waker)];
            poll::wait(&mut interests, deadline).ok();
            self.waker.clear();
            if interests[0].is_ready() && !receive(&self.socket, &mut inbox) {
                break;
            }
        }
        let mut state = self.state.lock();
        state.is_closed = true;
        state.owner.iter().for_each(|owner| owner.wake());
        self.on_answer.notify_all();
    }

    fn apply(&self, event: Event, bytes: Bytes) {
        let state = &mut *self.state.lock();
        match event {
            Event::Hello(_) => {}
            Event::Command(record) => {
                let has_ended = record.exit.is_some();
                record.file_in(&mut state.records);
                state.owner.iter().filter(|_| has_ended).for_each(|owner| owner.wake());
            }
            Event::Tree(tree) => {
                state.tree = tree;
                state.owner.iter().filter(|_| tree != TreeState::Occupied).for_each(|owner| owner.wake());
            }
            Event::Terminal(terminal) => {
                state.terminal = Some(terminal);
                state.owner.iter().for_each(|owner| owner.wake());
            }
            Event::Progress(progress) => state.progress = Some(progress),
            Event::Unstored { position, stream, printed_at } => {
                state.log.as_ref().inspect(|log| log.keep(Chunk { position, stream, printed_at, bytes }));
            }
            Event::Captured { command, stream } => {
                let Captured { stdout, stderr } = state.captured.entry(command).or_default();
                let kept = if stream == Stream::Stdout { stdout } else { stderr };
                kept.extend_from_slice(&bytes);
                kept.drain(..kept.len().saturating_sub(state.capture_limit.unwrap_or(usize::MAX)));
                state.owner.iter().for_each(|owner| owner.wake());
            }
            Event::Blocked(position) => state.blocked = Some(position),
            Event::Done => {
                state.answers += 1;
                self.on_answer.notify_all();
            }
        }
    }

    /// Shows readers what has been written, and lets a blocked keeper go on once they have read enough. Until
    /// `readers_due`, an attached reader may yet come back. Returns when to look again.
    fn update_log(&self, readers_due: Option<Instant>) -> Option<Instant> {
        let (log, progress, blocked) = {
            let mut state = self.state.lock();
            (state.log.clone()?, state.progress.take(), state.blocked)
        };
        if let Some(limit) = progress.and_then(|progress| log.update(progress)) {
            self.send(&Request::Limit(limit), &[], &[]);
        }
        let blocked = blocked?;
        let released = match log.needed_from(&self.waker) {
            None if readers_due.is_some_and(|due| Instant::now() < due) => return readers_due,
            None => blocked,
            Some(needed) if needed >= blocked => needed,
            Some(_) => return None,
        };
        self.state.lock().blocked = None;
        self.send(&Request::Release(released), &[], &[]);
        None
    }
}

pub fn send(socket: &Socket, request: &Request, bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut message = Vec::new();
    channel::encode(request, bytes, &mut message);
    socket.send_all(&mut [IoSlice::new(&message)], descriptors)
}

fn receive(socket: &Socket, inbox: &mut Inbox) -> bool {
    inbox.fill(|buffer| Ok(rustix::io::read(socket, buffer)?))
}
