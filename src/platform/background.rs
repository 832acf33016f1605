//! Turning this process into a daemon that keeps nothing of its starter's.

use std::io;

use rustix::process::Resource;

use super::{attributes, checked, os};

/// Leaves the starter's session, process tree, descriptors and limits. Call it before any thread exists.
pub fn detach() -> io::Result<()> {
    super::process::close_inherited();
    os::set_name(super::process::DAEMON_NAME);
    // SAFETY: with one thread a forked copy is whole.
    unsafe {
        // A shell's job leads a group, so only its child can begin a session.
        if let child @ 1.. = checked(libc::fork())? {
            // Until the child has left the terminal's session, this exit could hang it up.
            libc::waitpid(child, std::ptr::null_mut(), 0);
            libc::_exit(0);
        }
        checked(libc::setsid())?;
        // The third process leads no session, so it can never acquire a terminal.
        if checked(libc::fork())? != 0 {
            libc::_exit(0);
        }
        // ioprio_set(IOPRIO_WHO_PROCESS, self, IOPRIO_CLASS_NONE), which needs no privilege.
        #[cfg(target_os = "linux")]
        libc::syscall(libc::SYS_ioprio_set, 1, 0, 0);
    }
    // What one caller chose for itself would otherwise hold back everyone's work.
    for resource in [Resource::As, Resource::Cpu, Resource::Data, Resource::Fsize, Resource::Nproc] {
        attributes::set_limit(resource, None);
    }
    attributes::set_niceness(0);
    os::use_every_processor();
    Ok(())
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
    }
    rustix::process::umask(rustix::fs::Mode::from_raw_mode((attributes::umask() & 0o077) as _));
    // Every connection may hold a socket, a waker and lent input.
    attributes::set_limit(Resource::Nofile, Some(attributes::open_files_limit().max(8192)));
}
