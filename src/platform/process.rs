//! Watching, signalling and reaping a child.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use rustix::process::{Pid, Signal};

use super::os;
use crate::contract::OsText;

pub(super) fn session_of(pid: i32) -> Option<i32> {
    os::describe(pid).map(|process| process.session)
}

/// A child that has not been reaped, so its PID, process group and session cannot be another's.
#[must_use = "an unreaped child stays a zombie"]
pub struct Child(pub(super) std::process::Child);

impl Child {
    pub fn pid(&self) -> i32 {
        self.0.id() as i32
    }

    /// A descriptor that becomes readable when the child exits, or `None` if it is known to have.
    pub fn watch_exit(&self) -> io::Result<Option<OwnedFd>> {
        os::watch_exit(self.pid())
    }

    /// Signals the child's whole process group.
    pub fn signal_group(&self, signal: i32) {
        signal_group(self.pid(), signal);
    }

    /// Waits for the child to exit.
    pub fn reap(mut self) -> io::Result<ExitStatus> {
        self.0.wait()
    }
}

pub(super) fn signal_group(leader: i32, signal: i32) {
    if let (Some(leader), Some(signal)) = (Pid::from_raw(leader), Signal::from_named_raw(signal)) {
        rustix::process::kill_process_group(leader, signal).ok();
    }
}

/// Whether the process `pid` ended within `patience`. It is only watched, never signalled.
pub fn await_exit(pid: i32, patience: std::time::Duration) -> bool {
    let Ok(Some(exit)) = os::watch_exit(pid) else { return true };
    let deadline = std::time::Instant::now() + patience;
    super::poll::wait(&mut [super::poll::Interest::readable(&exit)], Some(deadline)).unwrap_or(false)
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

/// The numbers of this process's descriptors, and of the one by which they were listed.
pub fn open_descriptors() -> Vec<i32> {
    let entries = super::files::entries(os::DESCRIPTORS.as_ref());
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
