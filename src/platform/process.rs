//! This process, and its children.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use super::os;
use super::tree::Usage;
use crate::contract::OsText;

/// A process of either name is no part of the tree that it was started in.
pub const KEEPER_NAME: &str = "coyard-keeper";
pub(super) const DAEMON_NAME: &str = "coyard-daemon";

/// Leaves the daemon's session and descriptors. Returns whether this process now inherits its descendants' orphans.
pub fn become_keeper() -> io::Result<bool> {
    close_inherited();
    os::set_name(KEEPER_NAME);
    rustix::process::setsid()?;
    Ok(os::become_reaper())
}

/// The numbers of this process's descriptors, and of the one by which they were listed.
pub(super) fn open_descriptors() -> Vec<i32> {
    let entries = super::files::entries(os::DESCRIPTORS.as_ref());
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Closes every descriptor above 2. Call it before anything else has been opened.
pub(super) fn close_inherited() {
    for fd in open_descriptors().into_iter().filter(|&fd| fd > 2) {
        // SAFETY: no Rust value owns it.
        unsafe { libc::close(fd) };
    }
}

/// What `/proc` shows for a descriptor, in any process that has it.
pub fn link_of(fd: &OwnedFd) -> Option<PathBuf> {
    std::fs::read_link(format!("{}/{}", os::DESCRIPTORS, fd.as_raw_fd())).ok()
}

pub enum Reaped {
    /// `usage` covers the descendants that it had reaped.
    Child {
        pid: i32,
        status: ExitStatus,
        usage: Usage,
    },
    /// It has not been reaped.
    Stopped {
        pid: i32,
        signal: i32,
    },
    NoneHasExited,
    NoChildren,
}

pub fn reap_any() -> Reaped {
    let mut status = 0;
    // SAFETY: all zeroes is a valid `rusage`, and the call writes one of those and one int.
    let (pid, used) = unsafe {
        let mut used: libc::rusage = std::mem::zeroed();
        (libc::wait4(-1, &mut status, libc::WNOHANG | libc::WUNTRACED, &mut used), used)
    };
    let time =
        |it: libc::timeval| Duration::from_secs(it.tv_sec as _) + Duration::from_micros(it.tv_usec as _);
    let usage = Usage {
        cpu: time(used.ru_utime) + time(used.ru_stime),
        memory: used.ru_maxrss as u64 * os::RSS_UNIT,
    };
    let status = ExitStatus::from_raw(status);
    match pid {
        0 => Reaped::NoneHasExited,
        1.. if let Some(signal) = status.stopped_signal() => Reaped::Stopped { pid, signal },
        1.. => Reaped::Child { pid, status, usage },
        _ => Reaped::NoChildren,
    }
}

/// Whether the process `pid` ended within `patience`. It is only watched, never signalled.
pub fn await_exit(pid: i32, patience: Duration) -> bool {
    let Ok(Some(exit)) = os::watch_exit(pid) else { return true };
    let deadline = std::time::Instant::now() + patience;
    super::poll::wait(&mut [super::poll::Interest::readable(&exit)], Some(deadline)).unwrap_or(false)
}

/// Gives freed memory back to the system. glibc would keep most of what a burst of work has used.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer.
    unsafe {
        libc::malloc_trim(0)
    };
}

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

/// This program's path. After an upgrade, that leads to the new version.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(replaced.map(|name| OsText::from_bytes(name).0.into()).unwrap_or(path))
}

/// A path that runs this very version, where the system has one, even after an upgrade.
pub fn running_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { own_program() }
}
