//! Receiving signals through a descriptor, and passing on those of a terminal.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::poll::{self, Interest};

pub struct Signals(SignalDelivery<UnixStream, WithRawSiginfo>);

pub struct Received {
    pub signal: i32,
    /// It was typed, and not sent by a process.
    pub is_from_terminal: bool,
}

impl Signals {
    /// Also returns a descriptor that is readable while a signal is pending.
    pub fn catch(signals: impl IntoIterator<Item = i32>) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = UnixStream::pair()?;
        let ready = reader.as_fd().try_clone_to_owned()?;
        Ok((Self(SignalDelivery::with_pipe(reader, writer, WithRawSiginfo, signals)?), ready))
    }

    pub fn wait(&mut self) -> Vec<Received> {
        poll::wait(&mut [Interest::readable(self.0.get_read())], None).ok();
        self.pending()
    }

    pub fn pending(&mut self) -> Vec<Received> {
        let received = |info: libc::siginfo_t| Received {
            signal: info.si_signo,
            is_from_terminal: cfg_select! {
                target_os = "linux" => info.si_code == libc::SI_KERNEL,
                _ => info.si_pid == 0,
            },
        };
        self.0.pending().map(received).collect()
    }
}

enum Action<'a> {
    Keep,
    Default,
    Ignore,
    Restore(&'a libc::sigaction),
}

/// Returns the action that the signal had.
fn swap_action(signal: i32, action: Action) -> libc::sigaction {
    // SAFETY: all zeroes is a valid `sigaction`, and a handler is only ever put back where it was.
    unsafe {
        let (mut before, blank): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        let after = match action {
            Action::Keep => None,
            Action::Default => Some(libc::sigaction { sa_sigaction: libc::SIG_DFL, ..blank }),
            Action::Ignore => Some(libc::sigaction { sa_sigaction: libc::SIG_IGN, ..blank }),
            Action::Restore(earlier) => Some(*earlier),
        };
        libc::sigaction(signal, after.as_ref().map_or(std::ptr::null(), std::ptr::from_ref), &mut before);
        before
    }
}

pub fn is_ignored(signal: i32) -> bool {
    swap_action(signal, Action::Keep).sa_sigaction == libc::SIG_IGN
}

pub fn ignore(signal: i32) {
    swap_action(signal, Action::Ignore);
}

/// Sends `signal` to the rest of this process's group, as its terminal would have if it had not been raw.
pub fn send_to_siblings(signal: i32) {
    let before = swap_action(signal, Action::Ignore);
    Signal::from_named_raw(signal).map(rustix::process::kill_current_process_group);
    swap_action(signal, Action::Restore(&before));
}

/// Takes the signal's default action: dies, or returns when this process has been stopped and continued.
pub fn raise_default(signal: i32) {
    let before = swap_action(signal, Action::Default);
    signal_hook::low_level::raise(signal).ok();
    swap_action(signal, Action::Restore(&before));
}

/// The group's leader must be an unreaped child, so that the number cannot be another's.
pub fn send_to_group(group: i32, signal: i32) {
    if let (Some(group), Some(signal)) = (Pid::from_raw(group), Signal::from_named_raw(signal)) {
        rustix::process::kill_process_group(group, signal).ok();
    }
}

pub fn has_members(group: i32) -> bool {
    Pid::from_raw(group).is_some_and(|group| rustix::process::test_kill_process_group(group).is_ok())
}
