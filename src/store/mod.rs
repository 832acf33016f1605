//! The database, and the only SQL.
//!
//! [`Store::write`] hands a closure to the one writer thread and returns once its effect is on disk.
//! [`Store::read`] runs a closure against a snapshot. Each file here adds its tables' methods to [`Db`] and [`Tx`].

pub mod agents;
mod continuations;
pub mod deferred;
mod ended;
pub mod environments;
mod erasure;
pub mod fleets;
mod journal;
pub mod kept_logs;
mod moves;
mod oneshot;
mod open;
pub mod operations;
mod origin;
pub mod projects;
pub mod queues;
mod recovery;
mod reserve;
pub mod services;
pub mod sql;
mod steps;
mod streams;
pub mod tasks;
pub mod transitions;
pub mod upkeep;
mod write;
mod writer;

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;
use rusqlite::Connection;

use self::environments::{EnvironmentId, Packed};
pub use self::queues::Change;
use self::reserve::Reserve;
pub use self::write::Write;
use self::writer::Message;
pub use self::writer::{Writer, run_logging_panic};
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
    /// Set while the reserve is below its size.
    pub disk_full: Arc<AtomicBool>,
    pub bus: Arc<Bus>,
}

/// Slots for read-only connections, each opened when first needed. The most recently used comes out first.
struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    permits: (Sender<()>, Receiver<()>),
    is_closed: AtomicBool,
}

impl Store {
    /// Opens and migrates the database. Nothing can be written until the [`Writer`] is started.
    pub fn open(home: &Home) -> Result<(Self, Writer)> {
        let mut reserve = Reserve::open(&home.reserve())?;
        let open = || {
            let connection = open::for_writing(&home.database())?;
            Db { connection: &connection }.claim_for(home).map(|()| connection)
        };
        let connection = open().or_else(|error| {
            if sql::is_storage_failure(&error) && reserve.shrink(512 << 10) { open() } else { Err(error) }
        })?;
        let (writes, inbox) = bounded(PENDING_WRITES);
        let (idle, permits, is_closed) = (Vec::new().into(), bounded(READERS), false.into());
        let readers = Arc::new(Readers { path: home.database(), idle, permits, is_closed });
        let store = Self { writes, readers, disk_full: reserve.is_short(), bus: Arc::default() };
        let writer = Writer::new(connection, home.database(), inbox, reserve, Arc::clone(&store.bus));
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
    pub fn write_then<T: Send + 'static>(
        &self,
        change: impl FnMut(&Tx) -> Result<T> + Send + 'static,
        then: impl Fn(&Db, T) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, answer) = oneshot::channel();
        self.send(write::new(change, then, move |outcome| caller.send(outcome)))?;
        answer.receive().ok_or_else(|| closed(&self.bus))?
    }

    /// Like [`Self::write`], but does not wait, and logs a failure. It commits no later than any write that follows it.
    pub fn write_behind(&self, change: impl FnMut(&Tx) -> Result<()> + Send + 'static) {
        let log_failure = |outcome: Result<()>| {
            if let Err(error) = outcome {
                crate::log!("a write failed: {error}");
            }
        };
        log_failure(self.send(write::new(change, |_, ()| Ok(()), log_failure)));
    }

    /// Rewrites the database's files, so that they hold nothing that has been deleted. Writes wait meanwhile.
    pub fn compact(&self) -> Result<()> {
        let (caller, answer) = oneshot::channel();
        self.writes.send(Message::Compact(caller)).map_err(|_| closed(&self.bus))?;
        answer.receive().ok_or_else(|| closed(&self.bus))?
    }

    fn send(&self, write: Box<dyn Write>) -> Result<()> {
        self.writes.send(Message::Write(write)).map_err(|_| closed(&self.bus))
    }

    /// Runs `query` against one consistent snapshot. It must not call `read` again.
    pub fn read<T>(&self, query: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let _permit = self.readers.acquire();
        if self.readers.is_closed.load(Ordering::SeqCst) {
            return Err(closed(&self.bus));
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
        let _permits: Vec<_> = (0..READERS).map(|_| self.readers.acquire()).collect();
        self.readers.idle.lock().clear();
        self.writes.send(Message::Close).ok();
    }
}

impl Readers {
    fn acquire(&self) -> impl Drop {
        struct Permit<'a>(&'a Receiver<()>);

        impl Drop for Permit<'_> {
            fn drop(&mut self) {
                self.0.recv().ok();
            }
        }

        self.permits.0.send(()).ok();
        Permit(&self.permits.1)
    }
}

/// The store closes only when the daemon stops, and a caller has to know whether another follows.
fn closed(bus: &Bus) -> Error {
    bus.closed().unwrap_or_default().refusal()
}

/// What can be read, from a snapshot or inside a transaction.
pub struct Db<'a> {
    connection: &'a Connection,
}

/// What can be written. Only the writer thread ever has one.
pub struct Tx<'a> {
    db: Db<'a>,
    now: Cell<Timestamp>,
    /// SQLite's count of changed rows when the transaction began.
    changes_at_start: u64,
    pending: RefCell<Pending>,
    reserve: &'a Reserve,
}

/// What a transaction has gathered beside its SQL.
#[derive(Default)]
struct Pending {
    /// Published once they are committed.
    events: Vec<Event>,
    changes: Vec<Change>,
    /// How many of `changes` the scheduler has read.
    changes_read: usize,
    after_commit: Vec<Box<dyn FnOnce()>>,
    /// Not written yet.
    environments: Vec<(EnvironmentId, Packed)>,
    /// Some environment may no longer be needed, or has a new expiry.
    has_changed_holds: bool,
}

impl Pending {
    fn lengths(&self) -> [usize; 4] {
        [self.events.len(), self.changes.len(), self.after_commit.len(), self.environments.len()]
    }

    fn truncate(&mut self, [events, changes, after_commit, environments]: [usize; 4]) {
        self.events.truncate(events);
        self.changes.truncate(changes);
        self.after_commit.truncate(after_commit);
        self.environments.truncate(environments);
    }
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

    /// Runs `action` on the writer thread if this write commits, before anyone is told. It must be quick.
    pub fn after_commit(&self, action: impl FnOnce() + 'static) {
        self.pending.borrow_mut().after_commit.push(Box::new(action));
    }

    /// Fails unless there is disk space for new work beside the reserve.
    pub fn require_space(&self) -> Result<()> {
        if self.reserve.is_intact() {
            return Ok(());
        }
        Err(Error::unavailable("the disk that holds coyard's data is full; free some space"))
    }
}
