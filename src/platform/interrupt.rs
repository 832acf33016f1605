//! Hearing of SIGINT. That takes a thread, which costs a tenth of a quick call, so it starts only once it may be needed.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::poll::{self, Interest};

/// Until then, signals are only collected.
const UNATTENDED_FOR: Duration = Duration::from_millis(10);

static UNATTENDED: Mutex<Option<Listener>> = Mutex::new(None);

struct Listener {
    signals: SignalsInfo<WithRawSiginfo>,
    on_signal: Box<dyn Fn(libc::siginfo_t) + Send>,
    attend_by: Instant,
}

/// Calls `on_interrupt` for each SIGINT that is meant for this process, from the next [`attend`] or [`catch_up`] on.
///
/// A script starts its background jobs with SIGINT ignored, so that Ctrl-C at the terminal passes them by. That is
/// respected, but a signal that another process sends on purpose still counts.
pub fn listen(on_interrupt: impl Fn() + Send + 'static) -> io::Result<()> {
    // SAFETY: all zeroes is a valid `sigaction`, and the call only fills it in.
    let is_in_background = unsafe {
        let mut inherited: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &mut inherited);
        inherited.sa_sigaction == libc::SIG_IGN
    };
    let on_signal = Box::new(move |signal: libc::siginfo_t| {
        // SAFETY: the sender is set for every SIGINT, and is 0 for the terminal's.
        if !is_in_background || unsafe { signal.si_pid() } != 0 {
            on_interrupt();
        }
    });
    let signals = SignalsInfo::new([libc::SIGINT])?;
    *UNATTENDED.lock() = Some(Listener { signals, on_signal, attend_by: Instant::now() + UNATTENDED_FOR });
    Ok(())
}

/// Call it before anything that may block for long.
pub fn attend() {
    if let Some(Listener { mut signals, on_signal, .. }) = UNATTENDED.lock().take() {
        super::threads::spawn("interrupts", move || signals.forever().for_each(on_signal)).ok();
    }
}

/// Like [`attend`], unless `fd` has something to read very soon.
pub fn attend_unless_readable(fd: &impl AsFd) {
    let deadline = UNATTENDED.lock().as_ref().map(|listener| listener.attend_by);
    let is_quick = |deadline| {
        Instant::now() < deadline
            && poll::wait(&mut [Interest::readable(fd)], Some(deadline)).unwrap_or(false)
    };
    if !deadline.is_none_or(is_quick) {
        attend();
    }
}

/// Deals with the signals that have been collected, on this thread.
pub fn catch_up() {
    if let Some(Listener { signals, on_signal, .. }) = &mut *UNATTENDED.lock() {
        signals.pending().for_each(on_signal);
    }
}
