//! Sleeping until something happens: on a descriptor, in another thread, or at a deadline.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, retry_on_intr};

use super::os;

/// A descriptor to wait on, and afterwards what became of it.
pub struct Interest<'a> {
    fd: Option<BorrowedFd<'a>>,
    wanted: PollFlags,
    happened: PollFlags,
}

impl<'a> Interest<'a> {
    fn new(fd: Option<BorrowedFd<'a>>, wanted: PollFlags) -> Self {
        Self { fd, wanted, happened: PollFlags::empty() }
    }

    pub fn readable(fd: &'a impl AsFd) -> Self {
        Self::new(Some(fd.as_fd()), PollFlags::IN)
    }

    /// Never ready when there is no descriptor.
    pub fn maybe_readable(fd: Option<&'a impl AsFd>) -> Self {
        Self::new(fd.map(AsFd::as_fd), PollFlags::IN)
    }

    pub fn writable(fd: &'a impl AsFd) -> Self {
        Self::new(Some(fd.as_fd()), PollFlags::OUT)
    }

    pub fn hangup(fd: &'a impl AsFd) -> Self {
        Self::new(Some(fd.as_fd()), PollFlags::empty())
    }

    pub fn is_ready(&self) -> bool {
        !self.happened.is_empty()
    }

    pub fn has_hung_up(&self) -> bool {
        self.happened.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL)
    }
}

/// Sleeps until one of `interests` is ready. False if the deadline came first.
pub fn wait(interests: &mut [Interest], deadline: Option<Instant>) -> io::Result<bool> {
    /// macOS takes the time as an `int` of milliseconds.
    const LONGEST_SLEEP: Duration = Duration::from_hours(24);
    let polled = interests.iter().filter_map(|it| Some(PollFd::from_borrowed_fd(it.fd?, it.wanted)));
    let mut polled = Vec::from_iter(polled);
    loop {
        let ready = retry_on_intr(|| {
            let left = deadline.map(|at| at.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP));
            rustix::event::poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
        })?;
        if ready > 0 || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            for (interest, result) in interests.iter_mut().filter(|it| it.fd.is_some()).zip(&polled) {
                interest.happened = result.revents();
            }
            return Ok(ready > 0);
        }
    }
}

pub use super::os::wall_clock_timer;

/// Whether `fd` can be read right now.
pub fn is_readable(fd: &impl AsFd) -> bool {
    wait(&mut [Interest::readable(fd)], Some(Instant::now())).unwrap_or(false)
}

/// Lets any thread wake one that sleeps in [`wait`]. It carries no message: the sleeper clears it, then looks.
pub struct Waker {
    woken: AtomicBool,
    reader: File,
    /// `None` where one descriptor serves as both ends.
    writer: Option<File>,
}

impl Waker {
    /// Every connection needs one, so this is where the last few descriptors are kept back for work that has begun. A
    /// new descriptor is always the lowest free one.
    pub fn new() -> io::Result<Arc<Self>> {
        const KEPT_BACK: u64 = 8;
        let waker = Self::for_begun_work()?;
        if waker.reader.as_raw_fd() as u64 + KEPT_BACK >= super::attributes::open_files_limit() {
            return Err(Errno::MFILE.into());
        }
        Ok(waker)
    }

    pub fn for_begun_work() -> io::Result<Arc<Self>> {
        let (reader, writer) = os::waker_descriptors()?;
        Ok(Arc::new(Self { woken: AtomicBool::new(false), writer, reader }))
    }

    pub fn wake(&self) {
        if !self.woken.swap(true, Ordering::SeqCst) {
            self.writer.as_ref().unwrap_or(&self.reader).write_all(&1_u64.to_ne_bytes()).ok();
        }
    }

    pub fn clear(&self) {
        // Only once the wake-up is read may the flag drop, or the next could be left with nothing to wake by.
        if self.woken.load(Ordering::SeqCst) && (&self.reader).read(&mut [0; 8]).is_ok() {
            self.woken.store(false, Ordering::SeqCst);
        }
    }

    /// Sleeps until it is woken. False if the deadline came first.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        let woken = wait(&mut [Interest::readable(self)], deadline).unwrap_or(false);
        self.clear();
        woken
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}
