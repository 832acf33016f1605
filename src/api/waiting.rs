//! Holding a request until something happens.

use std::time::Instant;

use super::{Api, Caller};
use crate::bus::{Topic, Update, Watch};
use crate::contract::{Error, Operation, OperationId, Page, Result, Span, State};
use crate::engine::NestedWait;
use crate::platform::socket::Wake;
use crate::store::Db;

impl Api {
    pub(super) fn parent_of(&self, caller: &Caller) -> Option<OperationId> {
        self.engine.parent_of(caller.parent, || caller.waiter.caller.peer_pid())
    }

    /// Notes that the caller waits for `id`, if it is inside an operation, and refuses a wait that could never end.
    pub fn begin_wait(
        &self,
        caller: &Caller,
        id: OperationId,
        wait: Option<Span>,
    ) -> Result<Option<NestedWait>> {
        let parent = wait.filter(|wait| !wait.0.is_zero()).and_then(|_| self.parent_of(caller));
        parent.map(|parent| self.engine.wait_inside(parent, id)).transpose()
    }

    /// Sleeps until the caller's waker is woken. False if the deadline came first.
    pub fn sleep(&self, caller: &Caller, deadline: Instant) -> Result<bool> {
        if Instant::now() >= deadline {
            return Ok(false);
        }
        match caller.waiter.sleep(deadline) {
            Wake::Woken => Ok(true),
            Wake::TimedOut => Ok(false),
            Wake::CallerGone => Err(Error::unavailable("the caller has gone")),
        }
    }

    /// Reads, and for up to `wait` reads again after each event on `topic`, until the answer `is_final`.
    pub fn read_until<T>(
        &self,
        caller: &Caller,
        topic: Topic,
        wait: Option<Span>,
        mut read: impl FnMut() -> Result<T>,
        is_final: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let Some(wait) = wait else { return read() };
        let _watch = self.host.store.bus.watch(topic, &caller.waiter.waker);
        self.read_on_each_wake(caller, wait.deadline(), read, is_final)
    }

    fn read_on_each_wake<T>(
        &self,
        caller: &Caller,
        deadline: Instant,
        mut read: impl FnMut() -> Result<T>,
        is_final: impl Fn(&T) -> bool,
    ) -> Result<T> {
        loop {
            // Asked before reading, so that what ended during the shutdown is still reported.
            let closed = self.host.store.bus.closed();
            let answer = read()?;
            match closed {
                _ if is_final(&answer) => return Ok(answer),
                Some(stop) => return Err(stop.refusal()),
                None if !self.sleep(caller, deadline)? => return Ok(answer),
                None => {}
            }
        }
    }

    /// Reads a page, waiting up to `wait` for it to have an item.
    pub fn read_page<T>(
        &self,
        caller: &Caller,
        wait: Option<Span>,
        read: impl Fn(&Db) -> Result<Page<T>>,
    ) -> Result<Page<T>> {
        self.read_until(
            caller,
            Topic::Everything,
            wait,
            || self.host.store.read(&read),
            |page| !page.items.is_empty(),
        )
    }

    pub(super) fn watch(&self, caller: &Caller, id: OperationId) -> Watch<'_> {
        self.host.store.bus.watch(Topic::Operation(id), &caller.waiter.waker)
    }

    /// The operation as it is now. Fails if `nested` waits for it and never could see it end.
    pub(super) fn look_at(
        &self,
        id: OperationId,
        update: Update,
        nested: Option<&NestedWait>,
    ) -> Result<Operation> {
        match update {
            // Only the engine knows what a queued one waits for.
            Update::Operation(now) if now.state != State::Queued && nested.is_none() => Ok(*now),
            _ => self.host.store.read(|db| {
                nested.map(|nested| nested.check(db)).transpose()?;
                self.engine.describe(db, id)
            }),
        }
    }

    /// The operation once it has ended, or as it is when `wait` runs out.
    pub(super) fn await_end(
        &self,
        caller: &Caller,
        id: OperationId,
        wait: Option<Span>,
        nested: Option<&NestedWait>,
    ) -> Result<Operation> {
        let Some(wait) = wait else { return self.look_at(id, Update::None, nested) };
        let watch = self.watch(caller, id);
        let look = || self.look_at(id, watch.take(), nested);
        self.read_on_each_wake(caller, wait.deadline(), look, |operation| operation.state.is_terminal())
    }
}
