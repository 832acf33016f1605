//! A channel for one answer. crossbeam's would spin before it sleeps, on a processor that the writer could use.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

struct Shared<T> {
    /// The value, and whether the sender is gone.
    state: Mutex<(Option<T>, bool)>,
    on_closed: Condvar,
}

pub struct Sender<T>(Arc<Shared<T>>);
pub struct Receiver<T>(Arc<Shared<T>>);

pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let shared = Arc::new(Shared { state: Mutex::new((None, false)), on_closed: Condvar::new() });
    (Sender(Arc::clone(&shared)), Receiver(shared))
}

impl<T> Sender<T> {
    pub fn send(self, value: T) {
        self.0.state.lock().0 = Some(value);
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.state.lock().1 = true;
        self.0.on_closed.notify_one();
    }
}

impl<T> Receiver<T> {
    /// `None` if the sender was dropped unused.
    pub fn receive(self) -> Option<T> {
        let mut state = self.0.state.lock();
        self.0.on_closed.wait_while(&mut state, |(_, is_closed)| !*is_closed);
        state.0.take()
    }
}
