//! Named threads, and a pool that saves starting one for each short job.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{Builder, JoinHandle};

use crossbeam_channel::{Sender, bounded};
use parking_lot::Mutex;

pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    Builder::new().name(name.to_owned()).spawn(body)
}

/// Runs `body`, and gives the message of its panic if it has one.
pub fn contain<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| {
        let text = panic.downcast_ref::<&str>().map(|text| (*text).to_owned());
        text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default()
    })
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
                let Ok(next) = inbox.recv() else { return };
                job = next;
            }
        };
        spawn(self.name, work).map(drop)
    }
}
