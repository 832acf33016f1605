//! Logs that are too short to be worth a file. Once finished they are stored elsewhere, and read from memory.

use std::fs;
use std::io::Cursor;

use super::Log;
use super::segment::Frames;

/// A file and its directory would take eight times this.
const LONGEST: u64 = 1024;

impl Log {
    /// All of its frames, if they are few enough.
    pub fn short_frames(&self) -> Option<Vec<u8>> {
        let contents = self.contents.lock();
        let only = *contents.segments.front().filter(|it| it.start == 0 && it.file_bytes <= LONGEST)?;
        let is_all = contents.segments.len() == 1 && contents.unstored.is_empty();
        is_all.then(|| fs::read(only.path(&self.directory)).ok())?
    }

    /// Makes these its frames, for as long as it stays open.
    pub fn load(&self, frames: &[u8]) {
        let mut frames = Frames::new(Cursor::new(frames), 0);
        let chunks = std::iter::from_fn(|| frames.read_at(frames.position).ok()).collect();
        let mut contents = self.contents.lock();
        contents.segments.clear();
        contents.unstored = chunks;
        contents.end = contents.end.max(contents.unstored.back().map_or(0, |last| last.end()));
    }

    /// Deletes its files, now that `frames` are stored elsewhere.
    pub fn replace_files(&self, frames: &[u8]) {
        self.load(frames);
        fs::remove_dir_all(&self.directory).ok();
    }
}
