//! Gives each running operation a thread, and records how it ends whatever its executor does.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::scheduler::work_kind;
use super::{Engine, State};
use crate::contract::request::{Actor, OPERATION_VARIABLE};
use crate::contract::text::variable_name;
use crate::contract::{self, Code, Error, Operation, OperationId, Result};
use crate::executor::Run;
use crate::executor::run::Control;
use crate::hooks;
use crate::platform::poll::Waker;
use crate::platform::stdio::Descriptors;
use crate::platform::threads;
use crate::store::environments::{Inheritance, Packed};
use crate::store::kept_logs::KeptLog;
use crate::store::{Db, Tx};

/// How long callers have to lend their standard input again.
pub const INPUT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Job {
    pub id: OperationId,
    /// As its executor sees it.
    pub operation: Operation,
    pub slots: Vec<String>,
    /// Its project's, if it had to wait.
    pub directory: Option<Arc<crate::platform::directory::OpenDirectory>>,
    pub environment: Option<Packed>,
}

impl Job {
    pub fn read(db: &Db, id: OperationId, slots: Vec<String>) -> Result<Self> {
        let environment = db.held_environment(id)?.map(|(_, packed)| packed);
        Ok(Self { id, operation: db.as_first(id)?, slots, directory: None, environment })
    }

    fn inheritance(&self) -> Result<Inheritance> {
        let packed =
            self.environment.as_ref().ok_or_else(|| Error::internal("its environment is missing"))?;
        let mut inheritance = packed.unpack()?;
        inheritance.env.set(OPERATION_VARIABLE, self.operation.id.to_string());
        for (gate, slot) in self.operation.gates.iter().zip(&self.slots) {
            inheritance.env.set(variable_name("COYARD_SLOT", gate), slot);
        }
        Ok(inheritance)
    }
}

pub struct Assigned {
    job: Job,
    input: Option<Arc<Descriptors>>,
    control: io::Result<Arc<Control>>,
}

impl State {
    /// From here on the operation counts as having a worker, and can be cancelled.
    pub(super) fn assign(&mut self, job: Job) -> Assigned {
        let (id, control) =
            (job.id, Waker::for_begun_work().map(|waker| Control::new(waker, job.operation.id)));
        control.iter().filter(|_| job.operation.cancel_requested).for_each(|control| control.cancel(false));
        self.controls.extend(control.iter().map(|control| (id, Arc::clone(control))));
        Assigned { job, input: self.inputs.remove(&id), control }
    }
}

impl Engine {
    /// Hands a job to a worker thread, or returns its ID and why there is none.
    pub(super) fn dispatch(self: &Arc<Self>, assigned: Assigned) -> Result<(), (OperationId, String)> {
        let Assigned { mut job, input, control } = assigned;
        let (engine, id) = (Arc::clone(self), job.id);
        let started = control.and_then(|control| {
            self.workers.run(move || {
                engine.follow_move(&mut job);
                engine.work(&job, input, &control);
            })
        });
        started.map_err(|cause| {
            self.report_progress(|state| _ = state.controls.remove(&id));
            (id, format!("the daemon could not start a worker for it: {cause}"))
        })
    }

    fn work(&self, job: &Job, input: Option<Arc<Descriptors>>, control: &Control) {
        let (host, operation, id) = (&self.host, &job.operation, job.id);
        let mut run = Run::new(host, operation, control);
        let outcome = threads::contain(|| {
            hooks::point("executor.start");
            let unknown = || Error::internal(format!("this version cannot run a {}", operation.kind));
            let kind = work_kind(&operation.kind).ok_or_else(unknown)?;
            let awaits_input = run.is_continuation() && host.store.read(|db| db.ticket(id))?.has_input;
            let input = if awaits_input { self.await_input(id, control) } else { input };
            if run.is_continuation() {
                run.prepare_replay(awaits_input && input.is_none())?;
            }
            let owned = input.map(|input| Arc::try_unwrap(input).or_else(|shared| shared.try_clone()));
            let input = owned.transpose().map_err(|cause| Error::io("pass on standard input", &cause))?;
            run.inherit(job.inheritance()?, input);
            (kind.execute)(&mut run)
        });
        let (log, first_id) = (host.logs.open(id), operation.id);
        let (ending, mut keeper) = run.end(outcome);
        let (has_leftovers, has_background) =
            (ending.has_leftovers, !ending.has_leftovers && !keeper.is_empty());
        let kept = Arc::new(if has_background { KeptLog::Files(0) } else { host.log_to_keep(&log) });
        let to_record = Arc::clone(&kept);
        // What starts next should see any slots that have been added meanwhile.
        host.settings.refresh().ok();
        hooks::point("executor.before_end");
        let is_recorded = self.write_until_stored(&control.waker, move |tx| {
            tx.keep_operation_log(first_id, &to_record)?;
            tx.end(id, contract::State::Running, &ending, &Actor::daemon()).map(drop)
        });
        if is_recorded {
            host.log_kept(&log, &kept);
        }
        if is_recorded && !has_leftovers && !has_background {
            keeper.forget();
        }

        self.report_progress(|state| _ = state.controls.remove(&id));
        if is_recorded && has_background {
            self.follow_background(first_id, keeper, &control.waker);
        }
    }

    /// What the caller of a continued operation lends again, for the commands that have yet to start.
    fn await_input(&self, id: OperationId, control: &Control) -> Option<Arc<Descriptors>> {
        let deadline = Instant::now() + INPUT_TIMEOUT;
        loop {
            let input = self.state.lock().inputs.remove(&id);
            if input.is_some() || control.is_cancelled() || !control.waker.wait(Some(deadline)) {
                return input;
            }
        }
    }

    /// Repeats a write until there is room for it, since an outcome that is known must not be lost. It gives up,
    /// and returns false, only if the daemon stops, and then the next one finds the operation interrupted.
    pub(super) fn write_until_stored(
        &self,
        waker: &Waker,
        change: impl Fn(&Tx) -> Result<()> + Clone + Send + 'static,
    ) -> bool {
        while let Err(error) = self.host.store.write(change.clone()) {
            if error.code != Code::Unavailable || self.state.lock().stop.is_some_and(|stop| !stop.drain) {
                crate::log!("an outcome could not be recorded: {error}");
                return false;
            }
            waker.wait(Some(Instant::now() + Duration::from_millis(500)));
        }
        true
    }
}
