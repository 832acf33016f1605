//! Locks between this process's threads, each named by a path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use parking_lot::{Condvar, Mutex};

static LOCKED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static UNLOCKED: Condvar = Condvar::new();

#[must_use]
pub struct PathLock(PathBuf);

impl PathLock {
    pub fn acquire(path: &Path) -> Self {
        let mut locked = LOCKED.lock();
        while !locked.insert(path.to_owned()) {
            UNLOCKED.wait(&mut locked);
        }
        Self(path.to_owned())
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        LOCKED.lock().remove(&self.0);
        UNLOCKED.notify_all();
    }
}
