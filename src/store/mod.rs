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
mod origin;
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
use self::writer::{Answer, Job, Message};
pub use self::writer::{Follower, Writer};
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
        let mut reserve = Reserve::open(&home.reserve())?;
        let open = || {
            let connection = open::for_writing(&home.database())?;
            Db { connection: &connection }.settle_in(home).map(|()| connection)
        };
        let connection = open().or_else(|error| {
            if sql::is_storage_failure(&error) && reserve.spend(512 << 10) { open() } else { Err(error) }
        })?;
        let (writes, inbox) = bounded(PENDING_WRITES);
        let (idle, turns, is_closed) = (Vec::new().into(), bounded(READERS), false.into());
        let readers = Arc::new(Readers { path: home.database(), idle, turns, is_closed });
        let store = Self { writes, readers, disk_full: reserve.is_spent(), bus: Arc::default() };
        let writer = Writer::new(connection, home.database(), inbox, reserve, Arc::clone(&store.bus));
        Ok((store, writer))
    }

    /// Runs `change` in a transaction, all or nothing, and waits for the fsync. If the commit fails for lack of
    /// space, `change` is run again, so its only effects must be through the [`Tx`].
    pub fn write<T: Send + 'static>(
        &self,
        mut change: impl FnMut(&Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        reveal(self.commit(Job::new(Box::new(move |tx| change(tx).map(hide)), None))?)
    }

    /// Like [`Self::write`], and `then` reads what came of it, which costs far less than a [`Self::read`] afterwards.
    pub fn write_then<T: Send + 'static>(
        &self,
        mut change: impl FnMut(&Tx) -> Result<T> + Send + 'static,
        then: impl Fn(&Db, T) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let then = Box::new(move |db: &Db, changed| then(db, reveal(changed)?).map(hide));
        reveal(self.commit(Job::new(Box::new(move |tx| change(tx).map(hide)), Some(then)))?)
    }

    fn commit(&self, (job, outcome): (Job, Receiver<Result<Answer>>)) -> Result<Answer> {
        self.writes.send(Message::Write(job)).map_err(|_| closed(&self.bus))?;
        outcome.recv().map_err(|_| closed(&self.bus))?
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
        let (mut query, mut answer) = (Some(query), None);
        self.readers.lend(&mut |db| answer = query.take().map(|query| query(db)))?;
        answer.unwrap_or_else(|| Err(closed(&self.bus)))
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
    /// Once the readers are closed, `query` is not called.
    fn lend(&self, query: &mut dyn FnMut(&Db)) -> Result<()> {
        let _turn = self.take_turn();
        if self.is_closed.load(Ordering::SeqCst) {
            return Ok(());
        }
        let idle = self.idle.lock().pop();
        let connection = idle.map_or_else(|| open::for_reading(&self.path), Ok)?;
        let db = Db { connection: &connection };
        db.run("BEGIN", ())?;
        query(&db);
        if db.run("ROLLBACK", ()).is_ok() {
            self.idle.lock().push(connection);
        }
        Ok(())
    }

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

fn unawaited(mut change: impl FnMut(&Tx) -> Result<()> + Send + 'static) -> Message {
    Message::Write(Job::new(Box::new(move |tx| change(tx).map(hide)), None).0)
}

fn hide(answer: impl Send + 'static) -> Answer {
    Box::new(answer)
}

fn reveal<T: 'static>(answer: Answer) -> Result<T> {
    answer
        .downcast()
        .map(|answer| *answer)
        .map_err(|_| Error::internal("a write gave an answer of another type"))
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
