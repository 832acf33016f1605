//! Tells threads about events once they are committed. Publishing never waits for anyone.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::contract::OperationId;
use crate::contract::daemon::StopDaemon;
use crate::contract::event::Event;
use crate::platform::poll::Bell;

/// A subscriber with this many events unread is dropped at the next commit, and recovers from the journal.
const BACKLOG: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Everything,
    Operation(OperationId),
    /// Only the bus's closing.
    Closing,
}

#[derive(Default)]
pub struct Bus {
    listeners: Mutex<HashMap<Topic, Vec<Arc<Listener>>>>,
    closed: OnceLock<StopDaemon>,
}

struct Listener {
    bell: Arc<Bell>,
    fired: AtomicBool,
    feed: Option<Sender<Arc<[Event]>>>,
    unread: AtomicUsize,
    fell_behind: AtomicBool,
}

impl Listener {
    fn notify(&self) {
        self.fired.store(true, Ordering::SeqCst);
        self.bell.ring();
    }

    fn offer(&self, events: &Arc<[Event]>) {
        if let Some(feed) = self.feed.as_ref().filter(|_| !self.fell_behind.load(Ordering::SeqCst)) {
            let has_room = self.unread.fetch_add(events.len(), Ordering::SeqCst) < BACKLOG;
            let taken = has_room && feed.try_send(Arc::clone(events)).is_ok();
            self.fell_behind.store(!taken, Ordering::SeqCst);
        }
        self.notify();
    }
}

impl Bus {
    pub fn publish(&self, events: Vec<Event>) {
        if events.is_empty() {
            return;
        }
        let events: Arc<[Event]> = events.into();
        let listeners = self.listeners.lock();
        let on = |topic| listeners.get(&topic).into_iter().flatten();
        for id in events.iter().filter_map(|event| event.operation_id) {
            on(Topic::Operation(id)).for_each(|listener| listener.notify());
        }
        on(Topic::Everything).for_each(|listener| listener.offer(&events));
    }

    /// Wakes those who watch an operation, although it has no new event.
    pub fn nudge(&self, id: OperationId) {
        let listeners = self.listeners.lock();
        listeners.get(&Topic::Operation(id)).into_iter().flatten().for_each(|listener| listener.notify());
    }

    /// Rings `bell` after each event on `topic`, and when the bus closes.
    pub fn watch(&self, topic: Topic, bell: &Arc<Bell>) -> Watch<'_> {
        self.listen(topic, bell, None)
    }

    /// Like watching everything, and keeps the events too.
    pub fn subscribe(&self, bell: &Arc<Bell>) -> Subscription<'_> {
        let (feed, commits) = crossbeam_channel::bounded(BACKLOG);
        Subscription { watch: self.listen(Topic::Everything, bell, Some(feed)), commits }
    }

    fn listen(&self, topic: Topic, bell: &Arc<Bell>, feed: Option<Sender<Arc<[Event]>>>) -> Watch<'_> {
        let (fired, fell_behind) = (false.into(), false.into());
        let listener =
            Arc::new(Listener { bell: Arc::clone(bell), fired, feed, unread: 0.into(), fell_behind });
        self.listeners.lock().entry(topic).or_default().push(Arc::clone(&listener));
        Watch { bus: self, topic, listener }
    }

    /// Wakes every listener for the last time.
    pub fn close(&self, stop: StopDaemon) {
        self.closed.get_or_init(|| stop);
        self.listeners.lock().values().flatten().for_each(|listener| listener.notify());
    }

    pub fn closed(&self) -> Option<StopDaemon> {
        self.closed.get().copied()
    }
}

pub struct Watch<'a> {
    bus: &'a Bus,
    topic: Topic,
    listener: Arc<Listener>,
}

impl Watch<'_> {
    /// Whether anything has happened since this was last asked.
    pub fn has_fired(&self) -> bool {
        self.listener.fired.swap(false, Ordering::SeqCst)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut listeners = self.bus.listeners.lock();
        let others = listeners.entry(self.topic).or_default();
        others.retain(|other| !Arc::ptr_eq(other, &self.listener));
        if others.is_empty() {
            listeners.remove(&self.topic);
        }
    }
}

pub struct Subscription<'a> {
    watch: Watch<'a>,
    commits: Receiver<Arc<[Event]>>,
}

impl Subscription<'_> {
    /// The events of the oldest unread commit.
    pub fn take(&self) -> Option<Arc<[Event]>> {
        let events = self.commits.try_recv().ok()?;
        self.watch.listener.unread.fetch_sub(events.len(), Ordering::SeqCst);
        Some(events)
    }

    /// Events after those still unread have been dropped.
    pub fn fell_behind(&self) -> bool {
        self.watch.listener.fell_behind.load(Ordering::SeqCst)
    }
}
