//! How the engine reaches a running operation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::contract::OperationId;
use crate::platform::poll::Waker;

pub struct Control {
    /// Woken by each request below. The executor may have others wake it too.
    pub waker: Arc<Waker>,
    /// The ID that its processes know it by.
    pub first_id: OperationId,
    cancelled: AtomicBool,
    killed: AtomicBool,
    /// During a handover, whom to tell once the executor is suspended.
    handover: Mutex<Option<Arc<Waker>>>,
    suspended: AtomicBool,
}

impl Control {
    pub fn new(waker: Arc<Waker>, first_id: OperationId) -> Arc<Self> {
        let (cancelled, killed, handover, suspended) = Default::default();
        Arc::new(Self { waker, first_id, cancelled, killed, handover, suspended })
    }

    pub fn cancel(&self, kill: bool) {
        self.killed.fetch_or(kill, SeqCst);
        self.cancelled.store(true, SeqCst);
        self.waker.wake();
    }

    /// Where an executor could be cancelled it can also be left to the next daemon, so during a handover this blocks.
    pub fn is_cancelled(&self) -> bool {
        while let Some(on_suspended) = self.handover() {
            self.suspended.store(true, SeqCst);
            on_suspended.wake();
            self.waker.wait(None);
        }
        if self.suspended.swap(false, SeqCst) {
            // The wake-ups that were taken above may have been meant for the executor.
            self.waker.wake();
        }
        self.cancelled.load(SeqCst)
    }

    /// There is to be no grace period.
    pub fn is_killed(&self) -> bool {
        self.killed.load(SeqCst)
    }

    fn handover(&self) -> Option<Arc<Waker>> {
        self.handover.lock().clone()
    }

    /// Asks the executor to do no more, or with `None` to go on after all.
    pub fn suspend(&self, on_suspended: Option<Arc<Waker>>) {
        *self.handover.lock() = on_suspended;
        self.waker.wake();
    }

    pub fn is_suspended(&self) -> bool {
        self.handover().is_some() && self.suspended.load(SeqCst)
    }
}
