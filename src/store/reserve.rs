//! A file whose only purpose is to shrink when the disk fills, so that work can still be cancelled and finished.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::contract::{Context, Result};
use crate::platform::files;

const MINIMUM: u64 = 2 << 20;
const SMALLEST_PORTION: u64 = 64 << 10;
/// Enough to record the rest of an operation's life, in the WAL and then in the database.
const FOR_EACH_ACTIVE: u64 = 2 << 10;

pub struct Reserve {
    file: File,
    bytes: u64,
    is_short: Arc<AtomicBool>,
}

impl Reserve {
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::private().open(path).cannot(format_args!("open {}", path.display()))?;
        let bytes = file.metadata().map_or(0, |found| found.len());
        Ok(Self { file, bytes, is_short: Arc::new((bytes < MINIMUM).into()) })
    }

    pub fn is_short(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.is_short)
    }

    pub fn is_intact(&self) -> bool {
        !self.is_short.load(Ordering::SeqCst)
    }

    /// How much to free before each further try. It starts small, since whatever filled the disk takes what is left over.
    pub fn portions() -> impl Iterator<Item = u64> {
        std::iter::successors(Some(SMALLEST_PORTION), |bytes: &u64| bytes.checked_mul(4))
    }

    /// Frees up to `bytes`. False if there was nothing left to free.
    pub fn shrink(&mut self, bytes: u64) -> bool {
        self.is_short.store(true, Ordering::SeqCst);
        let before = self.bytes;
        self.bytes = before.saturating_sub(bytes);
        self.file.set_len(self.bytes).is_ok() && before > 0
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Grows back towards `bytes`, as far as the disk allows, before whatever filled that takes what was not needed.
    pub fn regrow(&mut self, bytes: u64) {
        let mut step = bytes.saturating_sub(self.bytes);
        while step >= SMALLEST_PORTION {
            if self.bytes + step <= bytes && files::allocate(&self.file, self.bytes + step).is_ok() {
                self.bytes += step;
            }
            self.file.set_len(self.bytes).ok();
            step /= 2;
        }
    }

    /// Sets aside what this many active operations need, if the disk has room for it.
    pub fn keep_for(&mut self, active: usize) {
        let wanted = MINIMUM + active as u64 * FOR_EACH_ACTIVE / MINIMUM * MINIMUM;
        // Shrinking lags by a step, so that a queue which hovers around one does not resize it each time.
        if self.bytes < wanted || self.bytes > wanted + MINIMUM {
            if self.bytes > wanted || files::allocate(&self.file, wanted).is_ok() {
                self.bytes = wanted;
            }
            self.file.set_len(self.bytes).ok();
        }
        self.is_short.store(self.bytes < wanted, Ordering::SeqCst);
    }
}
