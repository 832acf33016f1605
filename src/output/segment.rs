//! The format of a segment file: frames of a stream byte, a 24-bit length, a 64-bit time and that many bytes.
//!
//! Logs are never synced, so a crash can leave a torn last frame. A segment ends at its first invalid frame.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Chunk;
use crate::contract::Timestamp;
use crate::contract::log::Stream;
use crate::platform::files;

pub const HEAD: usize = 12;
/// What a file or directory takes at the least on common file systems.
const BLOCK: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// The position of its first byte of output.
    pub start: u64,
    pub file_bytes: u64,
}

/// The disk space that a log of these segments takes.
pub fn footprint(segments: &VecDeque<Segment>) -> u64 {
    let files: u64 = segments.iter().map(|segment| segment.footprint()).sum();
    if segments.is_empty() { 0 } else { files + BLOCK }
}

pub fn head(stream: Stream, length: usize, printed_at: Timestamp) -> [u8; HEAD] {
    let mut head = [0; HEAD];
    head[..4].copy_from_slice(&(length as u32).to_be_bytes());
    head[0] = if stream == Stream::Stdout { 1 } else { 2 };
    head[4..].copy_from_slice(&printed_at.0.to_be_bytes());
    head
}

impl Segment {
    pub fn list(directory: &Path) -> VecDeque<Self> {
        let describe = |entry: fs::DirEntry| {
            let start = entry.file_name().to_str()?.parse::<i64>().ok()?.try_into().ok()?;
            Some(Self { start, file_bytes: entry.metadata().ok()?.len() })
        };
        let mut segments: Vec<_> = files::entries(directory).filter_map(describe).collect();
        segments.sort_by_key(|segment| segment.start);
        segments.into()
    }

    pub fn footprint(self) -> u64 {
        self.file_bytes.next_multiple_of(BLOCK)
    }

    pub fn path(self, directory: &Path) -> PathBuf {
        directory.join(self.start.to_string())
    }

    /// The position after its last whole frame, and whether the file ends there.
    pub fn end(self, directory: &Path) -> (u64, bool) {
        let Ok(mut frames) = self.frames(directory) else { return (self.start, false) };
        let (mut end, mut offset) = (self.start, 0);
        while let Ok((_, length, _)) = frames.head() {
            offset += (HEAD + length) as u64;
            if offset > self.file_bytes || frames.skip(length).is_err() {
                return (end, false);
            }
            end = frames.position;
        }
        (end, offset == self.file_bytes)
    }

    pub fn frames(self, directory: &Path) -> io::Result<Frames> {
        Ok(Frames::new(File::open(self.path(directory))?, self.start))
    }
}

pub struct Frames<R = File> {
    file: BufReader<R>,
    pub segment: u64,
    /// The position of the next frame.
    pub position: u64,
}

impl<R: Read + Seek> Frames<R> {
    pub fn new(source: R, start: u64) -> Self {
        Self { file: BufReader::new(source), segment: start, position: start }
    }
    fn head(&mut self) -> io::Result<(Stream, usize, Timestamp)> {
        let mut head = [0; HEAD];
        self.file.read_exact(&mut head)?;
        let [tag, a, b, c, time @ ..] = head;
        let stream = match tag {
            1 => Stream::Stdout,
            2 => Stream::Stderr,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        Ok((stream, u32::from_be_bytes([0, a, b, c]) as usize, Timestamp(i64::from_be_bytes(time))))
    }

    fn skip(&mut self, length: usize) -> io::Result<()> {
        self.position += length as u64;
        self.file.seek_relative(length as i64)
    }

    /// Moves forward to the frame that holds `position`, and reads it.
    pub fn read_at(&mut self, position: u64) -> io::Result<Chunk> {
        loop {
            let (stream, length, printed_at) = self.head()?;
            if self.position + length as u64 <= position {
                self.skip(length)?;
                continue;
            }
            let mut bytes = vec![0; length];
            self.file.read_exact(&mut bytes)?;
            let chunk = Chunk { position: self.position, stream, printed_at, bytes: bytes.into() };
            self.position = chunk.end();
            return Ok(chunk);
        }
    }
}
