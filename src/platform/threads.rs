//! Named threads, and a pool that saves starting one for each short job.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvTimeoutError, Select, Sender, bounded};
use parking_lot::Mutex;

pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    // Boxed, or the standard library's part is compiled anew for each body.
    Builder::new().name(name.to_owned()).spawn(Box::new(body) as Box<dyn FnOnce() -> T + Send>)
}

/// Runs `body`, and gives the message of its panic if it has one.
pub fn contain<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| {
        let text = panic.downcast_ref::<&str>().map(|text| (*text).to_owned());
        text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
}

/// Sleeps at once if there is no message. A plain `recv` first spins and yields, on the processor that the sender needs.
pub fn receive<T>(inbox: &Receiver<T>, deadline: Option<Instant>) -> Result<T, RecvTimeoutError> {
    let mut select = Select::new();
    select.recv(inbox);
    let ready = match deadline {
        Some(deadline) => select.select_deadline(deadline).map_err(|_| RecvTimeoutError::Timeout)?,
        None => select.select(),
    };
    Ok(ready.recv(inbox)?)
}

type Job = Box<dyn FnOnce() + Send>;

/// Gives each job a thread at once. Callers bound how many jobs there are; a few threads are kept between jobs.
pub struct Pool {
    name: &'static str,
    spare: usize,
    idle: Arc<Mutex<Vec<Sender<Job>>>>,
}

impl Pool {
    pub fn new(name: &'static str, spare: usize) -> Self {
        Self { name, spare, idle: Arc::default() }
    }

    pub fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let mut job: Job = Box::new(job);
        let resting = self.idle.lock().pop();
        if let Some(thread) = resting {
            return thread.send(job).map_err(|_| io::Error::other("a pooled thread has ended"));
        }
        let (idle, spare) = (Arc::downgrade(&self.idle), self.spare);
        let work = move || {
            loop {
                contain(job).ok();
                let (sender, inbox) = bounded(1);
                if let Some(idle) = idle.upgrade()
                    && let mut idle = idle.lock()
                    && idle.len() < spare
                {
                    idle.push(sender);
                } else {
                    return;
                }
                let Ok(next) = receive(&inbox, None) else { return };
                job = next;
            }
        };
        spawn(self.name, work).map(drop)
    }
}
