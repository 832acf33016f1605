//! Turning this process into a daemon that keeps nothing of its starter's.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use super::{checked, os};

/// Leaves the starter's session, process tree and descriptors. Call it before any thread exists.
pub fn detach() -> io::Result<()> {
    // SAFETY: with one thread the forked copy is whole, and no Rust value owns a descriptor above 2 yet.
    unsafe {
        os::close_inherited();
        checked(libc::setsid())?;
        // The second process leads no session, so it can never acquire a terminal.
        if checked(libc::fork())? != 0 {
            libc::_exit(0);
        }
    }
    Ok(())
}

/// Makes descriptor `target` (1 or 2) another name for `file`.
pub fn redirect(target: i32, file: &impl AsFd) -> io::Result<()> {
    // SAFETY: both descriptors are open, and the standard streams have no owner to surprise.
    checked(unsafe { libc::dup2(file.as_fd().as_raw_fd(), target) }).map(drop)
}

/// Undoes what the starter may have done to signals and limits that the daemon depends on.
pub fn normalize() {
    // SAFETY: each call is given a valid pointer to a value of the type that it expects.
    unsafe {
        let mut none: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
        // While SIGCHLD is ignored, children leave no exit status.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // A file size limit then gives an error to report instead of killing the daemon.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);

        // Every connection may hold a socket, a bell and lent input.
        let mut limits = super::descriptor_limits();
        limits.rlim_cur = limits.rlim_cur.max(8192).min(limits.rlim_max);
        libc::setrlimit(libc::RLIMIT_NOFILE, &limits);
        libc::umask((super::process::umask() & 0o077) as _);
    }
    os::tune_allocator();
}

/// Gives memory that is no longer used back to the system.
pub fn release_memory() {
    os::release_memory();
}
