//! How operations and a service's keeper reach each other.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::contract::{FailureCode, OperationId};
use crate::platform::poll::Waker;
use crate::store::services::{Instance, Status};

/// Each order stands over those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    Run,
    Stop,
    /// Stop with no grace period.
    Kill,
    /// Leave its processes to the next daemon.
    Leave,
}

/// What a keeper knows, which is ahead of what is on disk.
#[derive(Debug, Clone)]
pub struct Report {
    pub status: Status,
    /// How often it has ended after having been ready.
    pub relapses: u32,
    /// The kind of trouble that the status's message tells of.
    pub code: FailureCode,
    /// The keeper has looked at what the last daemon left.
    pub is_surveyed: bool,
    /// Some process has outlasted SIGKILL.
    pub is_stuck: bool,
    /// The keeper has done all that it ever will.
    pub is_over: bool,
}

pub struct Handle {
    pub instance: Instance,
    /// For a one-shot, the operation whose work it is.
    pub work_of: Option<OperationId>,
    /// Wakes the keeper.
    pub waker: Arc<Waker>,
    order: Mutex<Order>,
    report: Mutex<Report>,
    watchers: Mutex<Vec<Weak<Waker>>>,
}

impl Handle {
    pub fn new(
        instance: Instance,
        status: Status,
        work_of: Option<OperationId>,
        waker: Arc<Waker>,
    ) -> Arc<Self> {
        let report = Report {
            status,
            relapses: 0,
            code: FailureCode::NotReady,
            is_surveyed: false,
            is_stuck: false,
            is_over: false,
        };
        Arc::new(Self {
            instance,
            work_of,
            waker,
            order: Order::Run.into(),
            report: report.into(),
            watchers: Mutex::default(),
        })
    }

    pub fn order(&self) -> Order {
        *self.order.lock()
    }

    pub fn give(&self, order: Order) {
        let mut standing = self.order.lock();
        if order > *standing {
            *standing = order;
            self.waker.wake();
        }
    }

    pub fn report(&self) -> Report {
        self.report.lock().clone()
    }

    /// Wakes `waker` at each change of the report, for as long as the waker exists.
    pub fn watch(&self, waker: &Arc<Waker>) {
        let mut watchers = self.watchers.lock();
        watchers.retain(|watcher| watcher.strong_count() > 0);
        watchers.push(Arc::downgrade(waker));
    }

    /// Sleeps on `waker` until the keeper has done all that it ever will, or its report `is_enough`.
    pub fn wait(&self, waker: &Arc<Waker>, is_enough: fn(&Report) -> bool) {
        self.watch(waker);
        while let report = self.report()
            && !report.is_over
            && !is_enough(&report)
        {
            waker.wait(None);
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.report.lock());
        self.watchers.lock().iter().filter_map(Weak::upgrade).for_each(|waker| waker.wake());
    }
}
