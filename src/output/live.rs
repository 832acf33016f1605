//! The daemon's side of a log that a keeper is writing: what readers see of it, and its share of the caps.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::segment::{self, Segment};
use super::{Chunk, Limit, Log, Progress};
use crate::platform::poll::Waker;

/// How much of the newest output that could not be stored stays in memory.
const UNSTORED_BYTES: usize = 1 << 20;

pub struct Caps {
    /// Disk space for this log.
    pub each: u64,
    /// Disk space for all logs that are being written.
    pub total: u64,
    /// Prunes logs that are no longer being written, until they fit beside those that are.
    pub reclaim: Box<dyn Fn() + Send + Sync>,
}

pub struct LiveLog {
    log: Arc<Log>,
    caps: Caps,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    /// This log's share of [`super::Logs::live_bytes`].
    counted: u64,
    /// What the keeper was last told.
    limit: Option<Limit>,
    unstored_bytes: usize,
    has_lost: bool,
}

impl LiveLog {
    pub fn new(log: Arc<Log>, caps: Caps) -> Arc<Self> {
        Arc::new(Self { log, caps, account: Mutex::default() })
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    /// Some of it could not be written to disk.
    pub fn has_lost(&self) -> bool {
        self.account.lock().has_lost
    }

    /// The limit for a keeper to start with.
    pub fn limit(&self) -> Limit {
        *self.account.lock().limit.insert(self.limit_beside(0))
    }

    fn limit_beside(&self, others: u64) -> Limit {
        // However much the others have, it may have an equal part, and they shrink to theirs as they are written to.
        let equal_part = self.caps.total / self.log.logs.live_count.load(Relaxed).max(1);
        let bytes = self.caps.each.min(self.caps.total.saturating_sub(others).max(equal_part));
        Limit { bytes, is_disk_full: self.log.logs.disk_full.load(Relaxed) }
    }

    /// Shows readers what the keeper has written. Returns the keeper's limit if that has changed.
    pub fn update(&self, progress: Progress) -> Option<Limit> {
        let mut contents = self.log.contents.lock();
        let starts = |(first, last): (Segment, Segment)| (first.start, last.start);
        let known = contents.segments.front().copied().zip(contents.segments.back().copied());
        let has_other_files = known.map(starts) != progress.bounds.map(starts);
        match progress.bounds {
            Some((first, last)) if first.start == last.start => contents.segments = [last].into(),
            Some((_, last)) if !has_other_files => {
                contents.segments.back_mut().into_iter().for_each(|it| *it = last)
            }
            _ => contents.segments = Segment::list(&self.log.directory),
        }
        contents.end = contents.end.max(progress.end);
        contents.followers.iter().for_each(|follower| follower.waker.wake());
        let bytes = segment::footprint(&contents.segments);
        drop(contents);

        let mut account = self.account.lock();
        account.has_lost |= progress.has_lost;
        let limit = self.limit_beside(self.count(&mut account, bytes).saturating_sub(bytes));
        let is_news = account.limit.replace(limit) != Some(limit);
        drop(account);
        if has_other_files && known.is_some() {
            (self.caps.reclaim)();
        }
        is_news.then_some(limit)
    }

    /// Updates this log's share of the live total, and returns that total.
    fn count(&self, account: &mut Account, bytes: u64) -> u64 {
        self.log
            .logs
            .live_count
            .fetch_add(u64::from(bytes > 0).wrapping_sub((account.counted > 0).into()), Relaxed);
        let change = bytes.wrapping_sub(std::mem::replace(&mut account.counted, bytes));
        self.log.logs.live_bytes.fetch_add(change, Relaxed).wrapping_add(change)
    }

    /// Keeps output that could not be stored where followers find it.
    pub fn keep(&self, chunk: Chunk) {
        let (mut account, mut contents) = (self.account.lock(), self.log.contents.lock());
        account.unstored_bytes += chunk.weight();
        contents.unstored.push_back(chunk);
        while let Some(oldest) = contents.unstored.front()
            && account.unstored_bytes > UNSTORED_BYTES
            && !contents.is_held_before(oldest.end())
        {
            account.unstored_bytes = account.unstored_bytes.saturating_sub(oldest.weight());
            contents.unstored.pop_front();
        }
    }

    /// The first position that an attached reader has yet to read, if there is such a reader. `waker` is woken when
    /// that may have changed.
    pub fn needed_from(&self, waker: &Arc<Waker>) -> Option<u64> {
        let mut contents = self.log.contents.lock();
        contents.held_writer = Some(Arc::clone(waker));
        contents.followers.iter().map(|it| it.needs_from.load(Relaxed)).filter(|&it| it < u64::MAX).min()
    }

    /// Takes it off the live total, since it is about to be counted among the ended logs.
    pub fn finish(&self) {
        self.count(&mut self.account.lock(), 0);
    }
}

impl Drop for LiveLog {
    fn drop(&mut self) {
        self.finish();
    }
}
