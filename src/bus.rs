//! Tells threads about events once they are committed. Publishing never waits for anyone.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::contract::daemon::StopDaemon;
use crate::contract::event::{Event, STEP};
use crate::contract::{Operation, OperationId};
use crate::platform::poll::Waker;

/// A subscriber with this many events unread is dropped at the next commit, and recovers from the journal.
const BACKLOG: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Everything,
    Operation(OperationId),
    /// Only the bus's closing.
    Closing,
}

/// What has happened since a watcher last asked.
#[derive(Default)]
pub enum Update {
    #[default]
    None,
    Changed,
    /// The operation that it watches is now this, which saves it a query.
    Operation(Box<Operation>),
}

#[derive(Default)]
pub struct Bus {
    listeners: Mutex<HashMap<Topic, Vec<Arc<Listener>>>>,
    closed: OnceLock<StopDaemon>,
    published: Mutex<Published>,
}

/// What has been published since [`Bus::take_published`].
#[derive(Default)]
pub struct Published {
    /// The sequence number of the latest event, or 0.
    pub latest: u64,
    /// The operations that ended while a caller was watching them.
    pub ended_in_view: Vec<OperationId>,
}

struct Listener {
    waker: Arc<Waker>,
    update: Mutex<Update>,
    feed: Option<Sender<Arc<[Event]>>>,
    unread: AtomicUsize,
    fell_behind: AtomicBool,
}

impl Listener {
    fn notify(&self, what: Update) {
        *self.update.lock() = what;
        self.waker.wake();
    }

    fn send(&self, events: &Arc<[Event]>) {
        if let Some(feed) = self.feed.as_ref().filter(|_| !self.fell_behind.load(Ordering::SeqCst)) {
            let has_room = self.unread.fetch_add(events.len(), Ordering::SeqCst) < BACKLOG;
            let taken = has_room && feed.try_send(Arc::clone(events)).is_ok();
            self.fell_behind.store(!taken, Ordering::SeqCst);
        }
        self.notify(Update::Changed);
    }
}

impl Bus {
    /// A copy, so that no one is woken while the lock is held.
    fn listeners(&self, topic: Topic) -> Vec<Arc<Listener>> {
        self.listeners.lock().get(&topic).cloned().unwrap_or_default()
    }

    /// The watched operations that these events move. Steps do not count, since there may be many and a long plan.
    pub fn watched(&self, events: &[Event]) -> HashSet<OperationId> {
        let listeners = self.listeners.lock();
        let moved = events.iter().filter(|event| event.kind != STEP).filter_map(|event| event.operation_id);
        moved.filter(|&id| listeners.contains_key(&Topic::Operation(id))).collect()
    }

    /// `operations` are those of [`Self::watched`], as the commit left them.
    pub fn publish(&self, events: Vec<Event>, operations: &HashMap<OperationId, Operation>) {
        if events.is_empty() {
            return;
        }
        let mut published = self.published.lock();
        published.latest = events.last().map_or(0, |event| event.sequence);
        published
            .ended_in_view
            .extend(operations.values().filter(|it| it.state.is_terminal()).map(|it| it.id));
        drop(published);
        let mut subjects = Vec::from_iter(events.iter().filter_map(|event| event.operation_id));
        subjects.dedup();
        for id in subjects {
            let now =
                || operations.get(&id).cloned().map(Box::new).map_or(Update::Changed, Update::Operation);
            self.listeners(Topic::Operation(id)).iter().for_each(|listener| listener.notify(now()));
        }
        let events: Arc<[Event]> = events.into();
        self.listeners(Topic::Everything).iter().for_each(|listener| listener.send(&events));
    }

    /// For the one listener that sends notifications.
    pub fn take_published(&self) -> Published {
        std::mem::take(&mut self.published.lock())
    }

    /// Wakes every listener, although there is no new event.
    pub fn wake_all(&self) {
        self.listeners.lock().values().flatten().for_each(|listener| listener.notify(Update::Changed));
    }

    /// Wakes `waker` after each event on `topic`, and when the bus closes.
    pub fn watch(&self, topic: Topic, waker: &Arc<Waker>) -> Watch<'_> {
        self.listen(topic, waker, None)
    }

    /// Like watching everything, and keeps the events too.
    pub fn subscribe(&self, waker: &Arc<Waker>) -> Subscription<'_> {
        let (feed, commits) = crossbeam_channel::bounded(BACKLOG);
        Subscription { watch: self.listen(Topic::Everything, waker, Some(feed)), commits }
    }

    fn listen(&self, topic: Topic, waker: &Arc<Waker>, feed: Option<Sender<Arc<[Event]>>>) -> Watch<'_> {
        let (update, fell_behind) = Default::default();
        let listener =
            Arc::new(Listener { waker: Arc::clone(waker), update, feed, unread: 0.into(), fell_behind });
        self.listeners.lock().entry(topic).or_default().push(Arc::clone(&listener));
        Watch { bus: self, topic, listener }
    }

    /// Wakes every listener for the last time.
    pub fn close(&self, stop: StopDaemon) {
        self.closed.get_or_init(|| stop);
        self.wake_all();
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
    pub fn take(&self) -> Update {
        std::mem::take(&mut self.listener.update.lock())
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
