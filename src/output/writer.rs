//! Appending to a log, and dropping its oldest part to stay within the caps.

use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::segment::{self, Segment};
use super::{Chunk, Contents, Log};
use crate::contract::Timestamp;
use crate::contract::log::Stream;
use crate::platform::files;
use crate::platform::poll::Waker;

/// How much of the newest output stays in memory, counting each chunk's overhead.
const RECENT_BYTES: usize = 1 << 20;
const CHUNK_OVERHEAD: usize = 128;
/// Bounds the search for a position, which reads a segment from its start.
const LARGEST_SEGMENT: u64 = 4 << 20;

pub struct Caps {
    /// Disk space for this log.
    pub each: u64,
    /// Disk space for all logs.
    pub total: u64,
    /// Prunes logs that are no longer being written, until they fit beside those that are.
    pub reclaim: Box<dyn Fn() + Send>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Written {
    pub bytes: u64,
    pub disk_bytes: u64,
    /// Some of it could not be written to disk.
    pub lost: bool,
}

/// The one writer of a log. It never fails: what cannot be written is lost, and noted.
pub struct Writer {
    log: Arc<Log>,
    caps: Caps,
    /// The last segment, while it has room.
    file: Option<File>,
    recent_bytes: usize,
    /// This log's share of [`super::Logs::live_bytes`].
    counted: u64,
    lost: bool,
    /// Something is due to be dropped that an attached reader has yet to read.
    is_held: bool,
}

impl Writer {
    pub fn new(log: Arc<Log>, caps: Caps) -> Self {
        let recent_bytes = log.contents.lock().recent.iter().map(|(chunk, _)| weight(chunk)).sum();
        Self { log, caps, file: None, recent_bytes, counted: 0, lost: false, is_held: false }
    }

    pub fn is_joined(&self) -> bool {
        self.log.contents.lock().is_joined
    }

    pub fn append(&mut self, stream: Stream, mut bytes: Bytes) {
        while !bytes.is_empty() {
            let piece = bytes.split_to(bytes.len().min(self.segment_bytes() as usize));
            let position = self.log.end();
            self.push(Chunk { position, stream, printed_at: Timestamp::now(), bytes: piece });
        }
    }

    fn segment_bytes(&self) -> u64 {
        (self.caps.each.min(self.caps.total) / 16).clamp(1, LARGEST_SEGMENT)
    }

    fn push(&mut self, chunk: Chunk) {
        let stored = self.store(&chunk).is_ok();
        let log = Arc::clone(&self.log);
        let mut contents = log.contents.lock();
        let is_full = contents.segments.back().is_some_and(|last| last.file_bytes >= self.segment_bytes());
        if !stored || is_full {
            self.file = None;
        }
        self.lost |= !stored;
        self.recent_bytes += weight(&chunk);
        (contents.end, contents.ends_cleanly) = (chunk.end(), stored);
        contents.recent.push_back((chunk, stored));
        self.trim(&mut contents);
        contents.followers.iter().for_each(|follower| follower.waker.wake());
        drop(contents);
        if stored && is_full {
            (self.caps.reclaim)();
        }
    }

    fn store(&mut self, chunk: &Chunk) -> io::Result<()> {
        if self.log.logs.disk_full.load(Relaxed) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let head = segment::head_of(chunk);
        let frame = [IoSlice::new(&head), IoSlice::new(&chunk.bytes)];
        let file_bytes = (head.len() + chunk.bytes.len()) as u64;
        let write = |mut file: &File| match file.write_vectored(&frame)? as u64 == file_bytes {
            true => Ok(()),
            false => Err(io::Error::from(io::ErrorKind::StorageFull)),
        };
        self.file = self.file.take().or_else(|| self.reopen_last());
        if let Some(file) = &self.file {
            write(file)?;
            if let Some(last) = self.log.contents.lock().segments.back_mut() {
                last.file_bytes += file_bytes;
            }
            return Ok(());
        }
        let segment = Segment { start: chunk.position, file_bytes };
        let path = segment.path(&self.log.directory);
        files::create_private_dir(&self.log.directory)?;
        let file = files::private().truncate(true).open(&path)?;
        write(&file).inspect_err(|_| drop(fs::remove_file(&path)))?;
        self.file = Some(file);
        let segments = &mut self.log.contents.lock().segments;
        // A crash can leave a segment with no whole frame, whose name this one has just taken.
        segments.retain(|earlier| earlier.start != segment.start);
        segments.push_back(segment);
        Ok(())
    }

    /// Or a service would have a file for each time that it was started.
    fn reopen_last(&self) -> Option<File> {
        let contents = self.log.contents.lock();
        let last = contents
            .segments
            .back()
            .filter(|last| contents.ends_cleanly && last.file_bytes < self.segment_bytes())?;
        File::options().append(true).open(last.path(&self.log.directory)).ok()
    }

    fn trim(&mut self, contents: &mut Contents) {
        self.is_held = false;
        while let Some((oldest, stored)) =
            contents.recent.front().filter(|_| self.recent_bytes > RECENT_BYTES)
        {
            self.is_held = !stored && contents.is_held_before(oldest.end());
            if self.is_held {
                break;
            }
            self.recent_bytes -= weight(oldest);
            contents.recent.pop_front();
        }
        loop {
            let live = self.count(segment::footprint(&contents.segments));
            let is_over = self.counted > self.caps.each || live > self.caps.total;
            let Some(second) = contents.segments.get(1).filter(|_| is_over) else { return };
            if contents.is_held_before(second.start) {
                self.is_held = true;
                return;
            }
            if let Some(oldest) = contents.segments.pop_front() {
                fs::remove_file(oldest.path(&self.log.directory)).ok();
            }
        }
    }

    /// Updates this log's share of the live total, and returns that total.
    fn count(&mut self, bytes: u64) -> u64 {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.counted, bytes));
        self.log.logs.live_bytes.fetch_add(change, Relaxed).wrapping_add(change)
    }

    /// Whether to read more from the command. If not, `waker` is woken when an attached reader has moved on.
    pub fn has_room(&mut self, waker: &Arc<Waker>) -> bool {
        if self.is_held {
            let log = Arc::clone(&self.log);
            let mut contents = log.contents.lock();
            self.trim(&mut contents);
            contents.held_writer = self.is_held.then(|| Arc::clone(waker));
        }
        !self.is_held
    }

    pub fn written(&self) -> Written {
        Written { bytes: self.log.end(), disk_bytes: self.log.disk_bytes(), lost: self.lost }
    }
}

fn weight(chunk: &Chunk) -> usize {
    chunk.bytes.len() + CHUNK_OVERHEAD
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.count(0);
    }
}
