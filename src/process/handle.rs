//! The daemon's hold on the tree of one operation, service or check.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;

use super::link::{Captured, Link, State};
use super::protocol::{Assign, Launch, LogTarget, Purpose, Request, Stop, TreeState};
use super::record::{CommandId, Exit, Record};
use super::status::{self, Found};
use super::{Keepers, orphans};
use crate::contract::log::Stream;
use crate::contract::terminal::TerminalStatus;
use crate::output::LiveLog;
use crate::platform::poll::Waker;
use crate::platform::tree::Tree;

/// How much of the end of a check's output is kept.
const CHECK_OUTPUT: usize = 4 << 10;

pub struct Assignment {
    /// A file name, by which a later daemon opens it again.
    pub name: String,
    pub purpose: Purpose,
    /// `VARIABLE=value`, which its commands have in their environment. It finds them where no keeper can.
    pub marker: Option<String>,
    pub log: Option<Arc<LiveLog>>,
}

impl Assignment {
    pub fn check() -> Self {
        Self { name: String::new(), purpose: Purpose::Check, marker: None, log: None }
    }
}

/// It has a keeper process from the first time that it needs one. When it is dropped, a keeper whose tree is empty
/// becomes a spare, and any other can be opened again, by this daemon or the next.
pub struct Keeper {
    keepers: Arc<Keepers>,
    assignment: Assignment,
    waker: Arc<Waker>,
    link: Option<Arc<Link>>,
    /// While there is no link, what the last keeper left.
    left: State,
}

impl Keepers {
    /// Takes over what an earlier daemon left under this name, if anything. `waker` is woken when a command ends,
    /// and when the tree becomes empty, stuck or lost.
    pub fn open(self: &Arc<Self>, assignment: Assignment, waker: &Arc<Waker>) -> Keeper {
        let (keepers, waker, mut left) = (Arc::clone(self), Arc::clone(waker), State::default());
        let link = self.claim(&assignment.name);
        let may_have_status = link.is_none() && assignment.purpose != Purpose::Check;
        let is_lost = match may_have_status.then(|| status::read(&self.home, &assignment.name)) {
            None | Some(Found::Nothing | Found::Stale) => false,
            Some(Found::Unreadable) => true,
            Some(Found::Status(_, records)) => {
                left.records = records;
                left.records.iter().any(|record| record.exit.is_none())
            }
        };
        (left.is_closed, left.tree) = (true, if is_lost { TreeState::Occupied } else { TreeState::Empty });
        let mut keeper = Keeper { keepers, assignment, waker, link: None, left };
        if let Some(link) = link {
            keeper.hold(Arc::clone(&link));
            link.wake();
        }
        keeper
    }
}

impl Keeper {
    fn hold(&mut self, link: Arc<Link>) {
        let Assignment { name, purpose, log, .. } = &self.assignment;
        let mut state = link.state.lock();
        (state.name, state.log, state.owner) = (Some(name.clone()), log.clone(), Some(self.waker.clone()));
        state.capture_limit = (*purpose == Purpose::Check).then_some(CHECK_OUTPUT);
        drop(state);
        self.link = Some(link);
    }

    fn state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        match &self.link {
            Some(link) => read(&link.state.lock()),
            None => read(&self.left),
        }
    }

    /// A keeper that went while its tree was empty is replaced.
    fn connect(&mut self) -> io::Result<Arc<Link>> {
        if self.is_lost() || self.keepers.is_detached() {
            return Err(io::Error::other("its keeper has gone"));
        }
        if let Some(link) = self.link.as_ref().filter(|link| !link.state.lock().is_closed) {
            return Ok(Arc::clone(link));
        }
        let (link, records) = (self.keepers.take()?, self.records());
        link.state.lock().records.clone_from(&records);
        let keepers = Arc::clone(&self.keepers);
        let mut channels = keepers.channels.lock();
        self.hold(Arc::clone(&link));
        let Assignment { name, purpose, marker, log } = &self.assignment;
        let log = log.as_ref().map(|live| LogTarget {
            name: live.log().name().to_owned(),
            end: live.log().end(),
            limit: live.limit(),
        });
        let assign = Assign { name: name.clone(), purpose: *purpose, marker: marker.clone(), log, records };
        link.send(&Request::Assign(assign), &[], &[]);
        channels.hand_over(name, &link);
        // A service does not give its keeper back, and the next one is usually about to start.
        if *purpose == Purpose::Service {
            keepers.prepare_spare();
        }
        Ok(link)
    }

    /// Starts a command, with each of `descriptors` under its number. One that cannot start has an [`Exit`] at once.
    /// An error means that there was no keeper to ask.
    pub fn start(&mut self, launch: Launch, descriptors: &[(RawFd, BorrowedFd)]) -> io::Result<CommandId> {
        let link = self.connect()?;
        let id = {
            let mut state = link.state.lock();
            let id = CommandId(state.records.last().map_or(0, |last| last.id.0 + 1));
            if self.assignment.purpose != Purpose::Operation {
                state.records.retain(|record| record.exit.is_none());
            }
            id
        };
        let (numbers, descriptors): (_, Vec<_>) = descriptors.iter().copied().unzip();
        let env = launch.env.pack();
        if !link.call(&Request::Start { id, launch: Box::new(launch), numbers }, &env, &descriptors) {
            // It may have started.
            link.state.lock().tree = TreeState::Occupied;
        }
        Ok(id)
    }

    /// Every command that is remembered, oldest first, whichever daemon started it.
    pub fn records(&self) -> Vec<Record> {
        self.state(|state| state.records.clone())
    }

    pub fn record(&self, id: CommandId) -> Option<Record> {
        self.state(|state| state.records.iter().rfind(|record| record.id == id).cloned())
    }

    /// `None` while it runs. By the time that there is one, the command's output has arrived.
    pub fn exit(&self, id: CommandId) -> Option<Exit> {
        self.record(id)?.exit
    }

    /// What a command whose output is captured has printed since the last call.
    pub fn take_output(&self, id: CommandId) -> Captured {
        self.link.as_ref().and_then(|link| link.state.lock().captured.remove(&id)).unwrap_or_default()
    }

    /// Returns once the signal has been sent.
    pub fn stop(&mut self, stop: Stop) {
        self.link.iter().for_each(|link| _ = link.call(&Request::Stop(stop), &[], &[]));
    }

    pub fn terminal(&self) -> Option<TerminalStatus> {
        self.state(|state| state.terminal)
    }

    pub fn is_empty(&self) -> bool {
        self.state(|state| state.tree.is_empty() && state.records.iter().all(|it| it.exit.is_some()))
    }

    /// Something has outlasted SIGKILL: it is another user's, or stuck in the kernel.
    pub fn is_stuck(&self) -> bool {
        self.state(|state| state.tree == TreeState::Stuck)
    }

    /// The keeper has gone and left processes behind. Only [`Self::orphans`] can find them.
    pub fn is_lost(&self) -> bool {
        self.state(|state| state.is_closed) && !self.is_empty()
    }

    pub fn orphans(&self) -> Tree {
        orphans::find(&self.keepers.home, &self.assignment.name, self.assignment.marker.clone())
    }

    /// Adds to the log. False if there was no keeper to do so.
    pub fn print(&mut self, stream: Stream, text: &str) -> bool {
        self.write(Request::Print { stream, ends_open_lines: false }, text)
    }

    /// Ends any unfinished lines, and adds one of coyard's own.
    pub fn say(&mut self, line: impl std::fmt::Display) {
        let request = Request::Print { stream: Stream::Stderr, ends_open_lines: true };
        self.write(request, &format!("coyard: {line}\n"));
    }

    fn write(&mut self, request: Request, text: &str) -> bool {
        self.connect().is_ok_and(|link| link.call(&request, text.as_bytes(), &[]))
    }

    /// Lets go of the keeper process. Its status file stays until [`Self::forget`].
    pub fn release(&mut self) {
        let is_empty = self.is_empty();
        let Some(link) = self.link.take() else { return };
        if !is_empty && self.assignment.purpose != Purpose::Check && !link.state.lock().is_closed {
            self.left.records = link.state.lock().records.clone();
            return self.keepers.set_aside(&self.assignment.name, link);
        }
        let is_reusable = link.state.lock().tree == TreeState::Empty
            && link.call(&Request::Unassign, &[], &[])
            && !link.is_adopted;
        self.left = link.clear();
        // Not every system lets a session have a second terminal.
        if self.left.terminal.take().is_some() {
            link.close();
            self.keepers.prepare_spare();
        } else if is_reusable {
            self.keepers.put_back(link);
        } else {
            link.close();
        }
    }

    /// Releases it and deletes its status file, after which it is as new. Call it once the outcome is in the database.
    pub fn forget(&mut self) {
        self.release();
        self.keepers.claim(&self.assignment.name).inspect(|link| link.close());
        self.left = State::default();
        orphans::forget(&self.keepers.home, &self.assignment.name);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.release();
    }
}
