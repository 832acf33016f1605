//! Sleeping until something happens: on a descriptor, in another thread, or at a deadline.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::{checked, os, uninterrupted};

/// A descriptor to wait on, and afterwards what became of it.
#[repr(transparent)]
pub struct Interest(libc::pollfd);

impl Interest {
    fn new(fd: Option<BorrowedFd>, events: libc::c_short) -> Self {
        Self(libc::pollfd { fd: fd.map_or(-1, |fd| fd.as_raw_fd()), events, revents: 0 })
    }

    pub fn readable(fd: &impl AsFd) -> Self {
        Self::new(Some(fd.as_fd()), libc::POLLIN)
    }

    /// Never ready when there is no descriptor.
    pub fn maybe_readable(fd: Option<&impl AsFd>) -> Self {
        Self::new(fd.map(AsFd::as_fd), libc::POLLIN)
    }

    pub fn writable(fd: &impl AsFd) -> Self {
        Self::new(Some(fd.as_fd()), libc::POLLOUT)
    }

    pub fn hangup(fd: &impl AsFd) -> Self {
        Self::new(Some(fd.as_fd()), 0)
    }

    pub fn is_ready(&self) -> bool {
        self.0.revents != 0
    }

    pub fn has_hung_up(&self) -> bool {
        self.0.revents & (libc::POLLHUP | libc::POLLERR | libc::POLLNVAL) != 0
    }
}

/// Sleeps until one of `interests` is ready. False if the deadline came first.
pub fn wait(interests: &mut [Interest], deadline: Option<Instant>) -> io::Result<bool> {
    loop {
        let ready = uninterrupted(|| {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let timeout =
                left.map_or(-1, |left| left.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX));
            // SAFETY: `Interest` has the layout of `pollfd`, and the length is the slice's.
            checked(unsafe { libc::poll(interests.as_mut_ptr().cast(), interests.len() as _, timeout) })
        })?;
        if ready > 0 || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(ready > 0);
        }
    }
}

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
        if waker.reader.as_raw_fd() as u64 + KEPT_BACK
            >= super::attributes::limit(libc::RLIMIT_NOFILE as _).rlim_cur
        {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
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
