//! What `doctor` asks of the system. Nothing here changes anything.

use std::ffi::CString;
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::checked;

/// The bytes that an unprivileged user may still write on the file system that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: all zeroes is a valid `statvfs`, the path is NUL-terminated, and the call writes one.
    let found = unsafe {
        let mut found: libc::statvfs = std::mem::zeroed();
        checked(libc::statvfs(path.as_ptr(), &mut found))?;
        found
    };
    #[allow(clippy::useless_conversion, reason = "the fields' widths differ between systems")]
    Ok(u64::from(found.f_bavail).saturating_mul(found.f_frsize.into()))
}

/// Whether another process holds the lock on `path`.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
