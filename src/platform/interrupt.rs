//! Hearing of SIGINT. That takes a thread, which costs a tenth of a quick call, so it starts only once it may be needed.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::poll::{self, Interest};

/// Until then, signals are only collected.
const UNATTENDED_FOR: Duration = Duration::from_millis(10);

static LISTENER: Mutex<Option<Listener>> = Mutex::new(None);
/// Until a thread attends to it: the socket that each signal makes readable, and when that thread is due.
static UNATTENDED: Mutex<Option<(UnixStream, Instant)>> = Mutex::new(None);

struct Listener {
    signals: SignalDelivery<UnixStream, WithRawSiginfo>,
    on_signal: Box<dyn Fn(libc::siginfo_t) + Send>,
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
    let (reader, writer) = UnixStream::pair()?;
    *UNATTENDED.lock() = Some((reader.try_clone()?, Instant::now() + UNATTENDED_FOR));
    let signals = SignalDelivery::with_pipe(reader, writer, WithRawSiginfo, [libc::SIGINT])?;
    *LISTENER.lock() = Some(Listener { signals, on_signal });
    Ok(())
}

/// Call it before anything that may block for long.
pub fn attend() {
    if let Some((reader, _)) = UNATTENDED.lock().take() {
        let keep_up = move || {
            while poll::wait(&mut [Interest::readable(&reader)], None).is_ok() {
                catch_up();
            }
        };
        super::threads::spawn("interrupts", keep_up).ok();
    }
}

/// Like [`attend`], unless `fd` has something to read very soon.
pub fn attend_unless_readable(fd: &impl AsFd) {
    let deadline = UNATTENDED.lock().as_ref().map(|&(_, due)| due);
    let is_quick = |deadline| {
        Instant::now() < deadline
            && poll::wait(&mut [Interest::readable(fd)], Some(deadline)).unwrap_or(false)
    };
    if !deadline.is_none_or(is_quick) {
        attend();
    }
}

/// Returns when every signal so far has been dealt with.
pub fn catch_up() {
    if let Some(Listener { signals, on_signal }) = &mut *LISTENER.lock() {
        signals.pending().for_each(on_signal);
    }
}
