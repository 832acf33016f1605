//! Captured output: written by one keeper, followed by any number of readers, bounded on disk.
//!
//! A log is a directory of segments, each named after its position, which counts bytes of output. Dropping the
//! oldest output is deleting a file, and anything dropped or never written shows as a gap between positions. The
//! newest chunks that could not be written stay in the daemon's memory, where followers find them.

mod live;
mod reader;
mod segment;
mod short;
#[cfg(test)]
mod tests;
mod text;
mod writer;

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

pub use self::live::{Caps, LiveLog};
pub use self::reader::{Piece, Reader};
use self::segment::Segment;
pub use self::text::TextCursor;
pub use self::writer::{Limit, Progress, Writer};
use crate::contract::Timestamp;
use crate::contract::log::Stream;
use crate::platform::poll::Waker;

/// What one read of a command's pipe returned.
#[derive(Debug, Clone)]
pub struct Chunk {
    pub position: u64,
    pub stream: Stream,
    pub printed_at: Timestamp,
    pub bytes: Bytes,
}

impl Chunk {
    pub fn end(&self) -> u64 {
        self.position + self.bytes.len() as u64
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        self.bytes.len() + 256
    }
}

/// Every log, by name.
pub struct Logs {
    root: PathBuf,
    open: Mutex<HashMap<String, Weak<Log>>>,
    /// Other names of logs, each with the true one.
    aliases: Mutex<HashMap<String, String>>,
    /// The disk space of the logs that are being written.
    live_bytes: AtomicU64,
    /// How many of those have any.
    live_count: AtomicU64,
    /// While this is set, what space there is belongs to the database.
    disk_full: Arc<AtomicBool>,
}

impl Logs {
    pub fn new(root: PathBuf, disk_full: Arc<AtomicBool>) -> Arc<Self> {
        Arc::new(Self {
            root,
            open: Mutex::default(),
            aliases: Mutex::default(),
            live_bytes: 0.into(),
            live_count: 0.into(),
            disk_full,
        })
    }

    pub fn add_alias(&self, alias: impl ToString, name: impl ToString) {
        self.aliases.lock().insert(alias.to_string(), name.to_string());
    }

    /// The log of this name, which is empty if nothing was ever written to it.
    pub fn open(self: &Arc<Self>, name: impl ToString) -> Arc<Log> {
        let name = name.to_string();
        let name = self.aliases.lock().get(&name).cloned().unwrap_or(name);
        let mut open = self.open.lock();
        if let Some(log) = open.get(&name).and_then(Weak::upgrade) {
            return log;
        }
        let directory = self.root.join(&name);
        let segments = Segment::list(&directory);
        let end = segments.back().map_or(0, |last| last.end(&directory).0);
        let contents = Mutex::new(Contents { segments, end, ..Contents::default() });
        let log = Arc::new(Log { logs: Arc::clone(self), name: name.clone(), directory, contents });
        open.insert(name, Arc::downgrade(&log));
        log
    }

    /// Deletes a log that no one is writing, unless an attached caller has yet to read it.
    pub fn prune(&self, name: &str) -> bool {
        let open = self.open.lock().get(name).and_then(Weak::upgrade);
        if open.is_some_and(|log| {
            let contents = log.contents.lock();
            contents.is_held_before(contents.end)
        }) {
            return false;
        }
        self.erase(name).inspect_err(|cause| crate::log!("cannot delete the log {name}: {cause}")).ok();
        true
    }

    /// Deletes a log, whoever has yet to read it.
    pub fn erase(&self, name: &str) -> std::io::Result<()> {
        let open = self.open.lock().get(name).and_then(Weak::upgrade);
        if let Some(log) = open {
            let mut contents = log.contents.lock();
            contents.segments.clear();
            contents.unstored.clear();
        }
        fs::remove_dir_all(self.root.join(name)).or_else(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => Ok(()),
            _ => Err(cause),
        })
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes.load(std::sync::atomic::Ordering::Relaxed)
    }
}

pub struct Log {
    logs: Arc<Logs>,
    name: String,
    directory: PathBuf,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    segments: VecDeque<Segment>,
    /// The newest chunks that did not reach the disk, or all of a short log.
    unstored: VecDeque<Chunk>,
    end: u64,
    followers: Vec<Arc<Follower>>,
    /// Woken when an attached reader comes, moves on or leaves, while the keeper waits for that.
    held_writer: Option<Arc<Waker>>,
    is_joined: bool,
}

struct Follower {
    waker: Arc<Waker>,
    /// For an attached reader, the position from which nothing may be dropped.
    needs_from: AtomicU64,
}

impl Contents {
    fn is_held_before(&self, position: u64) -> bool {
        let needs = |follower: &Arc<Follower>| follower.needs_from.load(std::sync::atomic::Ordering::Relaxed);
        self.followers.iter().any(|follower| needs(follower) < position)
    }
}

impl Log {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many bytes have been written to it, as far as what is kept can tell.
    pub fn end(&self) -> u64 {
        self.contents.lock().end
    }

    /// Asks its writer for both streams as one, for as long as the log stays open.
    pub fn join_streams(&self) {
        self.contents.lock().is_joined = true;
    }

    pub fn is_joined(&self) -> bool {
        self.contents.lock().is_joined
    }

    /// How many of the first `printed` bytes come before or after what is kept.
    pub fn dropped_of(&self, printed: u64) -> u64 {
        let contents = self.contents.lock();
        let (on_disk, in_memory) = (contents.segments.front(), contents.unstored.front());
        let first = on_disk.map(|it| it.start).into_iter().chain(in_memory.map(|it| it.position)).min();
        printed - first.map_or(0, |first| contents.end.min(printed).saturating_sub(first))
    }

    pub fn disk_bytes(&self) -> u64 {
        segment::footprint(&self.contents.lock().segments)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let mut open = self.logs.open.lock();
        if open.get(&self.name).is_some_and(|entry| entry.strong_count() == 0) {
            open.remove(&self.name);
        }
    }
}
