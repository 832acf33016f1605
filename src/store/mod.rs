//! The database, and the only SQL.
//!
//! [`Store::write`] hands a closure to the one writer thread and returns once its effect is on disk.
//! [`Store::read`] runs a closure against a snapshot. Each file here adds its tables' methods to [`Db`] and [`Tx`].

pub mod agents;
pub mod environments;
mod journal;
mod kept_logs;
mod open;
pub mod operations;
pub mod queues;
mod recovery;
mod reserve;
pub mod services;
pub mod sql;
mod steps;
pub mod tasks;
pub mod transitions;
pub mod upkeep;
mod writer;

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded};
use rusqlite::Connection;

use self::environments::{EnvironmentId, Packed};
pub use self::queues::Change;
use self::reserve::Reserve;
pub use self::writer::{Follower, Writer};
use self::writer::{Job, Message};
use crate::bus::Bus;
use crate::contract::event::Event;
use crate::contract::{Error, Result, Timestamp};
use crate::platform::home::Home;

/// More queries than this wait for a connection.
const READERS: usize = 4;
/// More writes than this wait to be handed over.
const PENDING_WRITES: usize = 2048;

#[derive(Clone)]
pub struct Store {
    writes: Sender<Message>,
    readers: Arc<Readers>,
    /// Set while the reserve is spent.
    pub disk_full: Arc<AtomicBool>,
    pub bus: Arc<Bus>,
}

/// Slots for read-only connections, each opened when first needed. The most recently used comes out first.
struct Readers {
    path: PathBuf,
    idle: parking_lot::Mutex<Vec<Connection>>,
    turns: (Sender<()>, Receiver<()>),
    is_closed: AtomicBool,
}

impl Store {
    /// Opens and migrates the database. Nothing can be written until the [`Writer`] is started.
    pub fn open(home: &Home) -> Result<(Self, Writer)> {
        let reserve = Reserve::new(home.reserve());
        let connection = open::for_writing(&home.database()).or_else(|error| {
            if sql::is_storage_failure(&error) && reserve.spend() {
                open::for_writing(&home.database())
            } else {
                Err(error)
            }
        })?;
        let (writes, inbox) = bounded(PENDING_WRITES);
        let (idle, turns, is_closed) = (Vec::new().into(), bounded(READERS), false.into());
        let readers = Arc::new(Readers { path: home.database(), idle, turns, is_closed });
        let store = Self { writes, readers, disk_full: reserve.is_spent(), bus: Arc::default() };
        let writer = Writer::new(connection, inbox, reserve, Arc::clone(&store.bus));
        Ok((store, writer))
    }

    /// Runs `change` in a transaction, all or nothing, and waits for the fsync. If the commit fails for lack of
    /// space, `change` is run again, so its only effects must be through the [`Tx`].
    pub fn write<T: Send + 'static>(
        &self,
        change: impl FnMut(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write_then(change, |_, changed| Ok(changed))
    }

    /// Like [`Self::write`], and `then` reads what came of it, which costs far less than a [`Self::read`] afterwards.
    pub fn write_then<A: Send + 'static, T: Send + 'static>(
        &self,
        change: impl FnMut(&Tx) -> Result<A> + Send + 'static,
        then: impl Fn(&Db, A) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, outcome) = Job::new(change, then);
        self.writes.send(Message::Write(job)).map_err(|_| closed())?;
        outcome.recv().map_err(|_| closed())?
    }

    /// Like [`Self::write`], but does not wait. It commits no later than any write that follows it.
    pub fn write_behind(&self, change: impl FnMut(&Tx) -> Result<()> + Send + 'static) {
        self.writes.send(unawaited(change)).ok();
    }

    /// Has the [`Follower`] look again, without waiting. If the writer is too busy to be asked, it will look anyway.
    pub fn nudge(&self) {
        self.writes.try_send(unawaited(|_| Ok(()))).ok();
    }

    /// Runs `query` against one consistent snapshot. It must not call `read` again.
    pub fn read<T>(&self, query: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let _turn = self.readers.take_turn();
        if self.readers.is_closed.load(Ordering::SeqCst) {
            return Err(closed());
        }
        let idle = self.readers.idle.lock().pop();
        let connection = idle.map_or_else(|| open::for_reading(&self.readers.path), Ok)?;
        let db = Db { connection: &connection };
        db.run("BEGIN", ())?;
        let answer = query(&db);
        if db.run("ROLLBACK", ()).is_ok() {
            self.readers.idle.lock().push(connection);
        }
        answer
    }

    /// Closes the readers, then has the writer erase what it should and close. Join its thread to wait for that.
    pub fn close(&self) {
        self.readers.is_closed.store(true, Ordering::SeqCst);
        let _every_turn: Vec<_> = (0..READERS).map(|_| self.readers.take_turn()).collect();
        self.readers.idle.lock().clear();
        self.writes.send(Message::Close).ok();
    }
}

impl Readers {
    fn take_turn(&self) -> impl Drop {
        struct Turn<'a>(&'a Receiver<()>);

        impl Drop for Turn<'_> {
            fn drop(&mut self) {
                self.0.recv().ok();
            }
        }

        self.turns.0.send(()).ok();
        Turn(&self.turns.1)
    }
}

fn unawaited(change: impl FnMut(&Tx) -> Result<()> + Send + 'static) -> Message {
    Message::Write(Job::new(change, |_: &Db, (): ()| Ok(())).0)
}

fn closed() -> Error {
    Error::unavailable("the daemon has closed its database")
}

/// What can be read, from a snapshot or inside a transaction.
pub struct Db<'a> {
    connection: &'a Connection,
}

/// What can be written. Only the writer thread ever has one.
pub struct Tx<'a> {
    db: Db<'a>,
    now: Cell<Timestamp>,
    /// Published once they are committed.
    events: RefCell<Vec<Event>>,
    /// What the [`Follower`] has not been told yet.
    changes: RefCell<Vec<Change>>,
    /// Some environment may no longer be needed, or has a new expiry.
    touched_holds: Cell<bool>,
    unwritten_environments: RefCell<Vec<(EnvironmentId, Packed)>>,
    reserve: &'a Reserve,
}

impl<'a> Deref for Tx<'a> {
    type Target = Db<'a>;

    fn deref(&self) -> &Db<'a> {
        &self.db
    }
}

impl Tx<'_> {
    /// One time for everything that one write records.
    pub fn now(&self) -> Timestamp {
        self.now.get()
    }

    /// Fails unless there is disk space for new work beside the reserve.
    pub fn require_space(&self) -> Result<()> {
        if self.reserve.is_intact() {
            return Ok(());
        }
        Err(Error::unavailable("the disk that holds coyard's data is full; free some space"))
    }
}
