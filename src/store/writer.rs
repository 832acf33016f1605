//! The one thread that writes. Whatever is waiting commits together, under one fsync, and never on a timer.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use rusqlite::Connection;

use super::reserve::Reserve;
use super::sql::is_storage_failure;
use super::{Change, Db, Tx, open};
use crate::bus::{Bus, News};
use crate::contract::{Error, Result, Span, Timestamp};
use crate::hooks;
use crate::platform::threads;

const LARGEST_GROUP: usize = 256;
/// Secrets are erased once writes pause for this long, or at the latest after the second.
const QUIET: Duration = Duration::from_millis(200);
const LATEST_SWEEP: Duration = Duration::from_secs(10);
/// No event says that a disk has room again, so while writes fail they are tried this often.
const AFTER_FAILURE: Duration = Duration::from_secs(1);

/// Keeps state in memory in step with the database, and may add to each transaction.
pub trait Follower: Send + Sync {
    /// Called inside the transaction: at its start, after each write, and again after each write of its own.
    fn follow(&self, tx: &Tx, changes: Vec<Change>) -> Result<()>;
    /// All that it followed is on disk.
    fn committed(&self);
    /// The callers have their answers, or their errors.
    fn answered(&self);
    /// All that it followed since the last commit is undone.
    fn rolled_back(&self);
    /// How many operations have yet to end.
    fn active(&self) -> usize;
}

pub(super) enum Message {
    Write(Job),
    Close,
}

/// What a write returns, with its type hidden so that the writer is compiled once.
pub(super) type Answer = Box<dyn Any + Send>;
type Changing = Box<dyn FnMut(&Tx) -> Result<Answer> + Send>;
type Concluding = Box<dyn Fn(&Db, Answer) -> Result<Answer> + Send>;

pub(super) struct Job {
    change: Changing,
    /// Completes the answer, once the follower has acted on the change.
    then: Option<Concluding>,
    outcome: Option<Result<Answer>>,
    caller: Sender<Result<Answer>>,
}

impl Job {
    pub fn new(change: Changing, then: Option<Concluding>) -> (Self, Receiver<Result<Answer>>) {
        let (caller, outcome) = bounded(1);
        (Self { change, then, outcome: None, caller }, outcome)
    }

    fn run(&mut self, tx: &Tx) -> Result<()> {
        self.outcome.insert(contained(|| (self.change)(tx))).as_ref().map(drop).map_err(Clone::clone)
    }

    fn conclude(&mut self, db: &Db) {
        if let Some(then) = &self.then {
            self.outcome = self.outcome.take().map(|changed| contained(|| then(db, changed?)));
        }
    }

    fn answer(self, committed: Result<()>) {
        committed.err().map(Err).or(self.outcome).map(|outcome| self.caller.send(outcome));
    }
}

fn contained<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    threads::contain(body).unwrap_or_else(|panic| Err(Error::internal(format!("a write panicked: {panic}"))))
}

pub struct Writer {
    connection: Connection,
    path: PathBuf,
    inbox: Receiver<Message>,
    reserve: Reserve,
    bus: Arc<Bus>,
    /// Since when the files may hold a secret that is no longer needed.
    unswept_since: Option<Instant>,
    next_expiry: Option<Instant>,
    last_commit_failed: bool,
}

impl Writer {
    pub(super) fn new(
        connection: Connection,
        path: PathBuf,
        inbox: Receiver<Message>,
        reserve: Reserve,
        bus: Arc<Bus>,
    ) -> Self {
        // The last daemon may have died before its sweep.
        let unswept_since = Some(Instant::now());
        Self {
            connection,
            path,
            inbox,
            reserve,
            bus,
            unswept_since,
            next_expiry: None,
            last_commit_failed: false,
        }
    }

    /// Serves writes until the store is closed.
    pub fn run(mut self, follower: &dyn Follower) {
        let mut is_open = true;
        while is_open {
            let first = match self.next_chore() {
                Some(due) => self.inbox.recv_deadline(due),
                None => self.inbox.recv().map_err(Into::into),
            };
            is_open = !matches!(first, Err(RecvTimeoutError::Disconnected));
            let is_quiet = first.is_err();
            let mut group = Vec::new();
            for message in first.into_iter().chain(self.inbox.try_iter()).take(LARGEST_GROUP) {
                match message {
                    Message::Write(job) => group.push(job),
                    Message::Close => is_open = false,
                }
            }
            if !group.is_empty() || self.is_struggling() {
                self.commit(group, follower);
            }
            let is_due = |since: Instant| is_quiet || !is_open || since.elapsed() > LATEST_SWEEP;
            if self.unswept_since.is_some_and(is_due)
                || self.next_expiry.is_some_and(|at| at <= Instant::now())
            {
                self.sweep(is_quiet);
            }
        }
    }

    fn is_struggling(&self) -> bool {
        self.last_commit_failed || !self.reserve.is_intact()
    }

    fn next_chore(&self) -> Option<Instant> {
        match self.unswept_since {
            _ if self.is_struggling() => Some(Instant::now() + AFTER_FAILURE),
            Some(_) => Some(Instant::now() + QUIET),
            None => self.next_expiry,
        }
    }

    fn commit(&mut self, mut group: Vec<Job>, follower: &dyn Follower) {
        self.reserve.keep_for(follower.active());
        let (reserved, mut committed) = (self.reserve.bytes(), self.attempt(&mut group, follower));
        for portion in Reserve::portions() {
            if !committed.as_ref().is_err_and(is_storage_failure) {
                break;
            }
            let has_freed = self.reserve.spend(portion);
            self.rewind_wal();
            committed = self.attempt(&mut group, follower);
            if !has_freed {
                break;
            }
        }
        if self.reserve.bytes() < reserved {
            self.rewind_wal();
            self.reserve.take_back(reserved);
        }
        if self.reserve.is_intact() {
            self.reserve.keep_for(follower.active());
        }
        if let Some(error) = committed.as_ref().err().filter(|_| !self.last_commit_failed) {
            crate::log!("cannot commit: {error}");
        }
        self.last_commit_failed = committed.is_err();
        group.into_iter().for_each(|job| job.answer(committed.clone()));
        follower.answered();
    }

    /// After this the WAL is written again from its start, in blocks that it already has.
    fn rewind_wal(&self) {
        self.connection.execute_batch("PRAGMA wal_checkpoint(RESTART)").ok();
    }

    fn begin(&self) -> Result<Tx<'_>> {
        let db = Db { connection: &self.connection };
        db.run("BEGIN IMMEDIATE", ())?;
        let (events, changes, touched_holds, unwritten_environments) = Default::default();
        Ok(Tx {
            db,
            now: Timestamp::now().into(),
            events,
            changes,
            touched_holds,
            unwritten_environments,
            reserve: &self.reserve,
        })
    }

    fn attempt(&mut self, group: &mut [Job], follower: &dyn Follower) -> Result<()> {
        let written = contained(|| {
            let tx = self.begin()?;
            let untouched = self.connection.total_changes();
            tx.settle(follower)?;
            for job in group.iter_mut() {
                tx.isolate(job, self.connection.total_changes() == untouched)?;
                tx.settle(follower)?;
                job.conclude(&tx);
            }
            let events = tx.events.take();
            // Read here, where the pages are at hand: a reader would have to fetch each one anew.
            let awaited =
                self.bus.awaited(&events).into_iter().filter_map(|id| Some((id, tx.operation(id).ok()?)));
            let news = News { operations: awaited.collect(), events };
            hooks::point("store.before_commit");
            tx.run("COMMIT", ())?;
            Ok((news, tx.touched_holds.get()))
        });
        let (news, touched_holds) = written.inspect_err(|_| {
            self.connection.execute_batch("ROLLBACK").ok();
            follower.rolled_back();
            // The WAL may have been given some of it.
            self.unswept_since.get_or_insert_with(Instant::now);
        })?;
        hooks::point("store.after_commit");
        if touched_holds {
            self.unswept_since.get_or_insert_with(Instant::now);
        }
        follower.committed();
        self.bus.publish(news);
        Ok(())
    }

    /// Deletes the environments that nothing holds, then empties the WAL, whose old frames still have them.
    fn sweep(&mut self, is_quiet: bool) {
        let swept = contained(|| {
            let tx = self.begin()?;
            let next_expiry = tx.erase_unheld_environments()?;
            tx.run("COMMIT", ())?;
            if tx.value("PRAGMA wal_checkpoint(TRUNCATE)", ())? == Some(true) {
                return Err(Error::unavailable("another program is reading the database"));
            }
            // The first write to an empty WAL costs an extra fsync, and a write that lengthens it makes the file system
            // commit too. Spend both now, not while a caller waits.
            if is_quiet && self.reserve.is_intact() {
                open::pad_empty_wal(&self.path).ok();
            }
            let version: i64 = tx.value("PRAGMA user_version", ())?.unwrap_or_default();
            self.connection.pragma_update(None, "user_version", version)?;
            Ok(next_expiry.map(|at| Span(at.since(tx.now())).deadline()))
        });
        self.unswept_since = None;
        self.next_expiry = swept.unwrap_or_else(|_| {
            self.connection.execute_batch("ROLLBACK").ok();
            Some(Instant::now() + LATEST_SWEEP)
        });
        if is_quiet {
            self.connection.release_memory().ok();
        }
    }
}

impl Tx<'_> {
    /// Runs one job so that its failure undoes only itself. An error here fails the whole group.
    fn isolate(&self, job: &mut Job, is_first_write: bool) -> Result<()> {
        let events_before = self.events.borrow().len();
        self.now.set(Timestamp::now());
        // A savepoint copies each page that is changed, and is not needed while there is nothing else to keep.
        let [enter, undo, leave]: [&[&str]; 3] = match is_first_write {
            true => [&[], &["ROLLBACK", "BEGIN IMMEDIATE"], &[]],
            false => [&["SAVEPOINT job"], &["ROLLBACK TO job"], &["RELEASE job"]],
        };
        let run = |statements: &[&str]| statements.iter().try_for_each(|sql| self.run(sql, ()).map(drop));
        run(enter)?;
        if let Err(error) = job.run(self) {
            if is_storage_failure(&error) || self.connection.is_autocommit() {
                return Err(error);
            }
            run(undo)?;
            self.events.borrow_mut().truncate(events_before);
            self.changes.take();
            self.unwritten_environments.take();
        }
        self.write_environments()?;
        run(leave)
    }

    fn settle(&self, follower: &dyn Follower) -> Result<()> {
        loop {
            follower.follow(self, self.changes.take())?;
            self.write_environments()?;
            if !self.has_unseen_changes() {
                return Ok(());
            }
        }
    }
}
