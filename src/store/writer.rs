//! The one connection that writes. All waiting writes commit together, under one fsync, and never on a timer.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use rusqlite::Connection;

use super::reserve::Reserve;
use super::sql::is_storage_failure;
use super::write::{Write, contained};
use super::{Change, Db, Tx, oneshot, open};
use crate::bus::Bus;
use crate::contract::{Error, Result, Span, Timestamp};
use crate::hooks;
use crate::platform::{process, threads};

const LARGEST_GROUP: usize = 256;
/// Secrets are erased once writes pause for this long, or at the latest after the second.
const IDLE_DELAY: Duration = Duration::from_millis(200);
const LATEST_ERASURE: Duration = Duration::from_secs(10);
/// No event says that a disk has room again, so while writes fail they are tried this often.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) enum Message {
    Write(Box<dyn Write>),
    Compact(oneshot::Sender<Result<()>>),
    Close,
}

/// One thread owns this, and alternates between [`Self::receive`] and [`Self::commit`].
pub struct Writer {
    connection: Connection,
    path: PathBuf,
    inbox: Receiver<Message>,
    reserve: Reserve,
    bus: Arc<Bus>,
    /// Since when the files may hold a secret that is no longer needed.
    stale_since: Option<Instant>,
    next_expiry: Option<Instant>,
    last_commit_failed: bool,
    is_open: bool,
    /// The last wait for writes timed out.
    is_idle: bool,
}

impl Writer {
    pub(super) fn new(
        connection: Connection,
        path: PathBuf,
        inbox: Receiver<Message>,
        reserve: Reserve,
        bus: Arc<Bus>,
    ) -> Self {
        // The last daemon may have died before it erased them.
        let (stale_since, next_expiry) = (Some(Instant::now()), None);
        Self {
            connection,
            path,
            inbox,
            reserve,
            bus,
            stale_since,
            next_expiry,
            last_commit_failed: false,
            is_open: true,
            is_idle: false,
        }
    }

    /// Sleeps until there are writes or a commit is due, and erases secrets meanwhile. `None` once the store is closed.
    /// `has_own_writes` says that the caller wants to commit even if no one else does.
    pub fn receive(&mut self, has_own_writes: bool) -> Option<Vec<Box<dyn Write>>> {
        loop {
            let is_due = |since: Instant| self.is_idle || !self.is_open || since.elapsed() > LATEST_ERASURE;
            if self.stale_since.is_some_and(is_due) || self.next_expiry.is_some_and(|at| at <= Instant::now())
            {
                self.erase_secrets();
            }
            if !self.is_open {
                return None;
            }
            let is_failing = self.last_commit_failed || !self.reserve.is_intact();
            let delay = match self.stale_since {
                _ if has_own_writes && !self.last_commit_failed => Some(Duration::ZERO),
                _ if is_failing => Some(RETRY_INTERVAL),
                since => since.map(|_| IDLE_DELAY),
            };
            let first = match delay.map(|delay| Instant::now() + delay).or(self.next_expiry) {
                Some(deadline) => self.inbox.recv_deadline(deadline),
                None => self.inbox.recv().map_err(Into::into),
            };
            self.is_open = !matches!(first, Err(RecvTimeoutError::Disconnected));
            self.is_idle = first.is_err() && !has_own_writes;
            let mut group = Vec::new();
            for message in first.into_iter().chain(self.inbox.try_iter()).take(LARGEST_GROUP) {
                match message {
                    Message::Write(write) => group.push(write),
                    Message::Compact(caller) => caller.send(self.compact()),
                    Message::Close => self.is_open = false,
                }
            }
            if !group.is_empty() || is_failing || has_own_writes {
                return Some(group);
            }
        }
    }

    /// Runs `body` in a transaction, publishes its events once it is on disk, and returns its changes. On a full disk
    /// `body` is run again with part of the reserve, which is sized for `active` operations.
    pub fn commit(&mut self, active: usize, mut body: impl FnMut(&Tx) -> Result<()>) -> Result<Vec<Change>> {
        self.reserve.keep_for(active);
        let (reserved, mut committed) = (self.reserve.bytes(), self.try_commit(&mut body));
        for portion in Reserve::portions() {
            if !committed.as_ref().is_err_and(is_storage_failure) {
                break;
            }
            let has_freed = self.reserve.shrink(portion);
            self.rewind_wal();
            committed = self.try_commit(&mut body);
            if !has_freed {
                break;
            }
        }
        if self.reserve.bytes() < reserved {
            self.rewind_wal();
            self.reserve.regrow(reserved);
        }
        if let Some(error) = committed.as_ref().err().filter(|_| !self.last_commit_failed) {
            crate::log!("cannot commit: {error}");
        }
        self.last_commit_failed = committed.is_err();
        committed
    }

    /// Resizes an intact reserve for `active` operations.
    pub fn reserve_for(&mut self, active: usize) {
        if self.reserve.is_intact() {
            self.reserve.keep_for(active);
        }
    }

    /// After this the WAL is written again from its start, in blocks that it already has.
    fn rewind_wal(&self) {
        self.connection.execute_batch("PRAGMA wal_checkpoint(RESTART)").ok();
    }

    fn begin(&self) -> Result<Tx<'_>> {
        let db = Db { connection: &self.connection };
        db.run("BEGIN IMMEDIATE", ())?;
        let (now, changes_at_start) = (Timestamp::now().into(), self.connection.total_changes());
        Ok(Tx { db, now, changes_at_start, pending: Default::default(), reserve: &self.reserve })
    }

    fn try_commit(&mut self, body: &mut dyn FnMut(&Tx) -> Result<()>) -> Result<Vec<Change>> {
        let written = contained(|| {
            let tx = self.begin()?;
            body(&tx)?;
            tx.write_environments()?;
            let pending = tx.pending.take();
            // Read here, where the pages are cached: a reader would have to fetch each one anew.
            let is_large = |id: &_| {
                pending.changes.iter().any(|it| matches!(it, Change::Deferred { id: it, .. } if it == id))
            };
            let watched = self.bus.watched(&pending.events).into_iter().filter(|id| !is_large(id));
            let operations = watched.filter_map(|id| Some((id, tx.operation(id).ok()?))).collect();
            hooks::point("store.before_commit");
            tx.run("COMMIT", ())?;
            Ok((pending, operations))
        });
        let (pending, operations) = written.inspect_err(|_| {
            self.connection.execute_batch("ROLLBACK").ok();
            // The WAL may have been given some of it.
            self.stale_since.get_or_insert_with(Instant::now);
        })?;
        hooks::point("store.after_commit");
        if pending.has_changed_holds {
            self.stale_since.get_or_insert_with(Instant::now);
        }
        pending.after_commit.into_iter().for_each(run_logging_panic);
        run_logging_panic(|| self.bus.publish(pending.events, &operations));
        Ok(pending.changes)
    }

    fn empty_wal(&self) -> Result<()> {
        match (Db { connection: &self.connection }).value("PRAGMA wal_checkpoint(TRUNCATE)", ())? {
            Some(true) => Err(Error::unavailable("another program is reading the database")),
            _ => Ok(()),
        }
    }

    /// `secure_delete` alone would miss the copies that SQLite leaves in a page's free space when it moves rows.
    fn compact(&self) -> Result<()> {
        self.begin()?
            .erase_unheld_environments()
            .and_then(|_| Ok(self.connection.execute_batch("COMMIT; VACUUM")?))
            .inspect_err(|_| _ = self.connection.execute_batch("ROLLBACK"))?;
        self.empty_wal()
    }

    /// Deletes the environments that nothing holds, then empties the WAL, whose old frames still have them.
    fn erase_secrets(&mut self) {
        let erased = contained(|| {
            let tx = self.begin()?;
            let next_expiry = tx.erase_unheld_environments()?;
            tx.run("COMMIT", ())?;
            self.empty_wal()?;
            // The first write to an empty WAL costs an extra fsync, and a write that lengthens it makes the file system
            // commit too. Do both now, not while a caller waits.
            if self.is_idle && self.reserve.is_intact() {
                open::pad_empty_wal(&self.path).ok();
            }
            let version: i64 = tx.value("PRAGMA user_version", ())?.unwrap_or_default();
            self.connection.pragma_update(None, "user_version", version)?;
            Ok(next_expiry.map(|at| Span(at.since(tx.now())).deadline()))
        });
        self.stale_since = None;
        self.next_expiry = erased.unwrap_or_else(|error| {
            crate::log!("cannot erase unused environments yet: {error}");
            self.connection.execute_batch("ROLLBACK").ok();
            Some(Instant::now() + LATEST_ERASURE)
        });
        if self.is_idle {
            self.connection.release_memory().ok();
            process::release_free_memory();
        }
    }
}

/// For what follows a commit, which a panic must not undo or leave unanswered.
pub fn run_logging_panic(body: impl FnOnce()) {
    if let Err(panic) = threads::contain(body) {
        crate::log!("panicked after a commit: {panic}");
    }
}
