//! Appending to a log, and dropping its oldest part to stay within its limit. This runs in a keeper.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IoSlice, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Chunk;
use super::segment::{self, Segment};
use crate::contract::Timestamp;
use crate::contract::log::Stream;
use crate::platform::files;

/// Bounds the search for a position, which reads a segment from its start.
const LARGEST_SEGMENT: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// The disk space that the log may take.
    pub bytes: u64,
    /// What space there is belongs to the database.
    pub is_disk_full: bool,
}

/// How far a log has been written.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub(super) end: u64,
    /// The first segment and the last.
    pub(super) bounds: Option<(Segment, Segment)>,
    /// Some of it could not be written to disk.
    pub(super) has_lost: bool,
}

/// The one writer of a log. It never fails: what cannot be written is handed back, and noted.
pub struct Writer {
    directory: PathBuf,
    segments: VecDeque<Segment>,
    /// The last segment, while it has room.
    file: Option<File>,
    end: u64,
    limit: Limit,
    /// It follows the first limit, since later ones depend on other logs.
    segment_bytes: u64,
    has_lost: bool,
}

impl Writer {
    /// Goes on from position `end`.
    pub fn open(directory: PathBuf, end: u64, limit: Limit) -> Self {
        let (segments, segment_bytes) =
            (Segment::list(&directory), (limit.bytes / 16).clamp(1, LARGEST_SEGMENT));
        // Or a service would have a file for each time that it was started.
        let last =
            segments.back().filter(|it| it.file_bytes < segment_bytes && it.end(&directory) == (end, true));
        let file = last.and_then(|last| File::options().append(true).open(last.path(&directory)).ok());
        Self { directory, segments, file, end, limit, segment_bytes, has_lost: false }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn set_limit(&mut self, limit: Limit) {
        self.limit = limit;
    }

    pub fn append(&mut self, stream: Stream, bytes: &[u8], mut on_unstored: impl FnMut(Chunk)) {
        let printed_at = Timestamp::now();
        for piece in bytes.chunks(self.segment_bytes as usize) {
            let stored = self.store(&segment::head(stream, piece.len(), printed_at), piece);
            if stored.is_err() {
                self.has_lost = true;
                on_unstored(Chunk { position: self.end, stream, printed_at, bytes: piece.to_vec().into() });
            }
            if stored.is_err()
                || self.segments.back().is_some_and(|last| last.file_bytes >= self.segment_bytes)
            {
                self.file = None;
            }
            self.end += piece.len() as u64;
        }
    }

    fn store(&mut self, head: &[u8], bytes: &[u8]) -> io::Result<()> {
        let file_bytes = (head.len() + bytes.len()) as u64;
        let write = |mut file: &File| match file.write_vectored(&[head, bytes].map(IoSlice::new))? as u64 {
            written if written == file_bytes => Ok(()),
            _ => Err(io::Error::from(io::ErrorKind::StorageFull)),
        };
        if self.limit.is_disk_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if let Some((file, last)) = self.file.as_ref().zip(self.segments.back_mut()) {
            return write(file).map(|()| last.file_bytes += file_bytes);
        }
        let segment = Segment { start: self.end, file_bytes };
        let path = segment.path(&self.directory);
        files::create_private_dir(&self.directory)?;
        let file = files::private().truncate(true).open(&path)?;
        write(&file).inspect_err(|_| drop(fs::remove_file(&path)))?;
        self.file = Some(file);
        // A crash can leave a segment with no whole frame, whose name this one has just taken.
        self.segments.retain(|earlier| earlier.start != segment.start);
        self.segments.push_back(segment);
        Ok(())
    }

    /// Drops the oldest segments until the log is within its limit, but no output from position `released` on. If that
    /// is in the way, it returns the position that would do.
    pub fn trim(&mut self, released: u64) -> Option<u64> {
        let (mut footprint, mut surplus) = (segment::footprint(&self.segments), 0);
        while footprint > self.limit.bytes && surplus + 1 < self.segments.len() {
            footprint -= self.segments[surplus].footprint();
            surplus += 1;
        }
        let needed = self.segments.get(surplus).filter(|_| surplus > 0)?.start;
        while self.segments.get(1).is_some_and(|second| second.start <= needed.min(released)) {
            self.segments.pop_front().map(|oldest| fs::remove_file(oldest.path(&self.directory)));
        }
        (needed > released).then_some(needed)
    }

    pub fn progress(&self) -> Progress {
        let bounds = self.segments.front().copied().zip(self.segments.back().copied());
        Progress { end: self.end, bounds, has_lost: self.has_lost }
    }
}
