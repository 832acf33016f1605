//! Reading a log from any position, while it is written or after.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::segment::Frames;
use super::{Chunk, Follower, Log};
use crate::platform::poll::Waker;

#[derive(Debug)]
pub enum Piece {
    Chunk(Chunk),
    /// This many bytes are no longer kept.
    Gap(u64),
}

pub struct Reader {
    log: Arc<Log>,
    position: u64,
    frames: Option<Frames>,
    follower: Option<Arc<Follower>>,
    is_attached: bool,
}

impl Log {
    pub fn read_from(self: &Arc<Self>, position: u64) -> Reader {
        Reader { log: Arc::clone(self), position, frames: None, follower: None, is_attached: false }
    }

    /// Where the last `lines` lines start. An unfinished last line counts as one.
    pub fn start_of_tail(self: &Arc<Self>, mut lines: usize) -> u64 {
        let (mut starts, end) = {
            let contents = self.contents.lock();
            let in_memory = contents.unstored.front().map(|chunk| chunk.position);
            let on_disk = contents.segments.iter().map(|segment| segment.start);
            (on_disk.chain(in_memory).collect::<Vec<_>>(), contents.end)
        };
        if lines == 0 {
            return end;
        }
        starts.sort_unstable();
        // A newline that is the log's last byte starts no line.
        let mut until = end.saturating_sub(1);
        for start in starts.into_iter().rev() {
            for chunk in self.chunks_between(start, until).iter().rev() {
                for newline in memchr::memrchr_iter(b'\n', &chunk.bytes) {
                    lines -= 1;
                    if lines == 0 {
                        return chunk.position + newline as u64 + 1;
                    }
                }
            }
            until = until.min(start);
        }
        0
    }

    fn chunks_between(self: &Arc<Self>, start: u64, until: u64) -> Vec<Chunk> {
        let mut reader = self.read_from(start);
        let pieces = std::iter::from_fn(|| reader.next_before(until));
        pieces.filter_map(|piece| if let Piece::Chunk(chunk) = piece { Some(chunk) } else { None }).collect()
    }
}

impl Reader {
    /// Wakes `waker` whenever more is written. An attached reader misses nothing: the writer waits for it instead.
    pub fn follow(mut self, waker: &Arc<Waker>, is_attached: bool) -> Self {
        let needs_from = if is_attached { self.position } else { u64::MAX };
        let follower = Arc::new(Follower { waker: Arc::clone(waker), needs_from: needs_from.into() });
        let mut contents = self.log.contents.lock();
        contents.followers.push(Arc::clone(&follower));
        contents.held_writer.take().inspect(|writer| writer.wake());
        drop(contents);
        (self.follower, self.is_attached) = (Some(follower), is_attached);
        self
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn log_end(&self) -> u64 {
        self.log.end()
    }

    /// The next piece, cut off at `until`, which the caller knows the output to have reached.
    pub fn next_before(&mut self, until: u64) -> Option<Piece> {
        if self.position >= until {
            return None;
        }
        let from = self.position;
        let piece = match self.find() {
            Ok(chunk) => {
                self.position = chunk.end().min(until);
                let range = (from - chunk.position) as usize..(self.position - chunk.position) as usize;
                Piece::Chunk(Chunk { position: from, bytes: chunk.bytes.slice(range), ..chunk })
            }
            Err(resumes_at) => {
                self.position = resumes_at.min(until);
                Piece::Gap(self.position - from)
            }
        };
        Some(piece)
    }

    /// Lets what an attached reader has read so far be dropped.
    pub fn release(&self) {
        if let Some(follower) = self.follower.as_ref().filter(|_| self.is_attached) {
            let mut contents = self.log.contents.lock();
            follower.needs_from.store(self.position, Relaxed);
            contents.held_writer.take().inspect(|writer| writer.wake());
        }
    }

    /// The chunk that holds this reader's position, or else the next position that is kept.
    fn find(&mut self) -> Result<Chunk, u64> {
        let position = self.position;
        let (segment, resumes_at) = {
            let contents = self.log.contents.lock();
            let in_memory = contents.unstored.partition_point(|chunk| chunk.end() <= position);
            let in_memory = contents.unstored.get(in_memory);
            if let Some(chunk) = in_memory.filter(|chunk| chunk.position <= position) {
                return Ok(chunk.clone());
            }
            let following = contents.segments.partition_point(|segment| segment.start <= position);
            let on_disk = contents.segments.get(following).map(|segment| segment.start);
            let resumes_at = on_disk.into_iter().chain(in_memory.map(|chunk| chunk.position)).min();
            let segment = following.checked_sub(1).map(|index| contents.segments[index]);
            (segment, resumes_at.unwrap_or(u64::MAX))
        };
        let segment = segment.ok_or(resumes_at)?;
        let open = self
            .frames
            .take()
            .filter(|frames| frames.segment == segment.start && frames.position <= position);
        let mut frames = open.map_or_else(|| segment.frames(&self.log.directory), Ok).or(Err(resumes_at))?;
        let chunk = frames.read_at(position).or(Err(resumes_at))?;
        self.frames = Some(frames);
        Ok(chunk)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let Some(follower) = &self.follower {
            let mut contents = self.log.contents.lock();
            contents.followers.retain(|other| !Arc::ptr_eq(other, follower));
            contents.held_writer.take().inspect(|writer| writer.wake());
        }
    }
}
