//! What diagnostics ask of the system. Nothing here changes anything.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// The bytes that an unprivileged user may still write on the file system that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let found = rustix::fs::statvfs(path)?;
    Ok(found.f_bavail.saturating_mul(found.f_frsize))
}

/// Whether another process holds the lock on `path`.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Whether a signal has stopped the process.
pub fn is_suspended(pid: i32) -> bool {
    super::os::describe(pid).is_some_and(|process| process.is_suspended)
}
