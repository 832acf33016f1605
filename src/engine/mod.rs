//! Decides when operations run. It knows no kind of operation, and nothing of how callers reach it.

mod admission;
mod alarm;
mod background;
mod deferred;
mod directories;
mod expected;
mod gates;
mod input;
mod inspect;
mod nested;
mod pipelines;
mod recovery;
mod retry;
mod scheduler;
mod shutdown;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::admission::{Admission, Admitted};
use self::gates::{GateMap, Starts};
pub use self::input::Input;
pub use self::nested::NestedWait;
pub use self::scheduler::Scheduler;
use crate::contract::OperationId;
use crate::contract::daemon::StopDaemon;
use crate::executor::Host;
use crate::executor::run::Control;
use crate::platform::directory::OpenDirectory;
use crate::platform::poll::Waker;
use crate::platform::stdio::Descriptors;

use crate::platform::threads::Pool;
use crate::store::projects::ProjectId;

pub struct Engine {
    pub host: Arc<Host>,
    state: Mutex<State>,
    workers: Pool,
    /// Woken when a worker finishes while the daemon is stopping.
    on_progress: Arc<Waker>,
}

#[derive(Default)]
struct State {
    gates: GateMap,
    /// Nothing starts until recovery is on disk.
    is_recovered: bool,
    stop: Option<StopDaemon>,
    /// The lent standard input of queued operations.
    inputs: HashMap<OperationId, Arc<Descriptors>>,
    /// Those of active operations.
    pipes: HashMap<OperationId, crate::platform::pipes::Pipes>,
    alarm: Option<alarm::Alarm>,
    /// Those of the projects that have queued operations.
    directories: HashMap<ProjectId, Arc<OpenDirectory>>,
    /// The operations that have a worker.
    controls: HashMap<OperationId, Arc<Control>>,
    /// The leftovers that a worker is stopping.
    stopping_leftovers: HashMap<OperationId, recovery::StopProgress>,
}

impl State {
    fn starts(&self) -> Starts {
        match self.stop {
            _ if !self.is_recovered => Starts::None,
            None => Starts::All,
            Some(StopDaemon { drain: true, .. }) => Starts::Awaited,
            Some(_) => Starts::None,
        }
    }
}

impl Engine {
    /// Nothing runs until a [`Scheduler`] runs for it and [`Self::recover`] has returned.
    pub fn new(host: Arc<Host>, on_progress: Arc<Waker>) -> Arc<Self> {
        Arc::new(Self { host, state: Mutex::default(), workers: Pool::new("worker", 8), on_progress })
    }
}
