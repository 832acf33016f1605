//! Hearing of SIGINT on a thread.

use std::io;

use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

/// Calls `on_interrupt` for each SIGINT that is meant for this process.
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
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([libc::SIGINT])?;
    // SAFETY: the sender is set for every SIGINT, and is 0 for the terminal's.
    let counts = move |signal: &libc::siginfo_t| !is_in_background || unsafe { signal.si_pid() } != 0;
    let listen = move || signals.forever().filter(counts).for_each(|_| on_interrupt());
    super::threads::spawn("interrupts", listen).map(drop)
}
