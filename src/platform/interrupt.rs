//! Handling SIGINT on a thread.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use parking_lot::Mutex;
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::poll::{self, Interest};

/// Calls a function for each SIGINT that is meant for this process.
///
/// A script starts its background jobs with SIGINT ignored, so that Ctrl-C at the terminal passes them by. That is
/// respected, but a signal that another process sends on purpose still counts.
pub struct Listener {
    signals: Mutex<SignalDelivery<UnixStream, WithRawSiginfo>>,
    was_ignored: bool,
    on_interrupt: Box<dyn Fn() + Send + Sync>,
}

impl Listener {
    pub fn start(on_interrupt: impl Fn() + Send + Sync + 'static) -> io::Result<Arc<Self>> {
        let (was_ignored, (reader, writer)) = (is_ignored(libc::SIGINT), UnixStream::pair()?);
        let signals = SignalDelivery::with_pipe(reader.try_clone()?, writer, WithRawSiginfo, [libc::SIGINT])?;
        let listener =
            Arc::new(Self { signals: signals.into(), was_ignored, on_interrupt: Box::new(on_interrupt) });
        let shared = Arc::clone(&listener);
        super::threads::spawn("interrupts", move || {
            while poll::wait(&mut [Interest::readable(&reader)], None).is_ok() {
                shared.handle_pending();
            }
        })?;
        Ok(listener)
    }

    /// Returns when every signal so far has been handled.
    pub fn handle_pending(&self) {
        let mut signals = self.signals.lock();
        for signal in signals.pending() {
            if !(self.was_ignored && is_from_terminal(&signal)) {
                (self.on_interrupt)();
            }
        }
    }
}

fn is_from_terminal(signal: &libc::siginfo_t) -> bool {
    cfg_select! {
        target_os = "linux" => signal.si_code == libc::SI_KERNEL,
        _ => signal.si_pid == 0,
    }
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
