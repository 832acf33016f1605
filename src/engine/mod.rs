//! Decides when operations run. It knows no kind of operation, and nothing of how callers reach it.
//!
//! Scheduling happens on the store's writer thread, inside the transaction that made it possible: a free project
//! accepts and starts an operation under one fsync, and one operation's end commits with the next one's start.
//! Workers and signals act only after that commit.

mod admission;
mod gates;
mod inspect;
mod nested;
mod recovery;
mod retry;
mod scheduler;
mod shutdown;
mod worker;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use self::admission::{Admission, Admitted};
use self::gates::{GateMap, Starts};
pub use self::nested::NestedWait;
use crate::contract::OperationId;
use crate::contract::daemon::StopDaemon;
use crate::executor::Host;
use crate::executor::run::Control;
use crate::platform::poll::Waker;
use crate::platform::stdio::PipeId;
use crate::platform::threads::Pool;

pub struct Engine {
    pub host: Arc<Host>,
    me: Weak<Self>,
    state: Mutex<State>,
    workers: Pool,
    /// Woken when a worker finishes while the daemon is stopping.
    on_progress: Arc<Waker>,
}

#[derive(Default)]
struct State {
    gates: GateMap,
    /// The gate map matches the database. It is reloaded at the start, and after a failed commit.
    is_loaded: bool,
    /// Nothing starts until recovery has been written, and nothing may if its commit then fails.
    is_recovered: bool,
    recovery_is_on_disk: bool,
    stop: Option<StopDaemon>,
    /// What to do once the open transaction is on disk.
    effects: Vec<scheduler::Effect>,
    /// The lent standard input of queued operations.
    inputs: HashMap<OperationId, Arc<OwnedFd>>,
    /// The active operations whose standard input is a pipe.
    readers: Vec<(OperationId, PipeId)>,
    /// The operations that have a worker.
    controls: HashMap<OperationId, Arc<Control>>,
    /// Those of them whose worker has yet to be woken.
    due: Vec<worker::Assigned>,
    /// Operations that are `running` on disk but could not be given a worker, and why.
    stillborn: HashMap<OperationId, String>,
    /// The leftovers that a worker is stopping.
    sweeping: HashMap<OperationId, recovery::Sweep>,
}

impl State {
    fn starts(&self) -> Starts {
        match self.stop {
            None => Starts::All,
            Some(StopDaemon { drain: true, .. }) => Starts::Awaited,
            Some(_) => Starts::None,
        }
    }
}

impl Engine {
    /// Nothing runs until the store's writer follows this engine and [`Self::recover`] has returned.
    pub fn new(host: Arc<Host>, on_progress: Arc<Waker>) -> Arc<Self> {
        let (state, workers) = (Mutex::default(), Pool::new("worker", 8));
        Arc::new_cyclic(|me| Self { host, me: me.clone(), state, workers, on_progress })
    }
}
