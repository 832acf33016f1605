//! An operation as the supervisor of services sees it.

use std::sync::Arc;

use crate::contract::log::Stream;
use crate::contract::operation::StepState;
use crate::contract::{Failure, OperationId, OsText, Result};
use crate::executor::action::{History, earlier_steps};
use crate::executor::{Halt, Run};
use crate::platform::poll::Waker;
use crate::services::{Mode, Plan, Requester, Unfinished};
use crate::store::environments::Inheritance;
use crate::store::queues::Lock;

/// Starts the services of `plan` in `project`, after those that they need of other projects. `prefix` goes before
/// the name of each step.
pub fn start(run: &mut Run, project: &OsText, plan: &Plan, mode: Mode, prefix: &str) -> Result<(), Halt> {
    for external in &plan.external {
        let prefix = format!("{prefix}{}:", external.written);
        start(run, &external.project, &external.plan, Mode::Ensure, &prefix).map_err(|halt| match halt {
            Halt::Failed(Failure { code, message }) | Halt::Partial(Failure { code, message }) => {
                Halt::failed(code, format!("in {}, {message}", external.written))
            }
            other => other,
        })?;
    }
    let host = run.host();
    let earlier = host.store.read(|db| earlier_steps(db, run.operation().retry_of))?;
    run.hold_lock(Lock::Services, project, |run| {
        Ok(host.services.start(&mut Steps { run, prefix, earlier }, project, plan, mode)?)
    })
}

/// Stops services of `project`, whose directory need not exist.
pub fn stop(run: &mut Run, project: &OsText, is_target: impl Fn(&str) -> bool) -> Result<(), Halt> {
    let prefix = if *project == run.operation().project { String::new() } else { format!("{project}: ") };
    let host = run.host();
    run.hold_lock(Lock::Services, project, |run| {
        Ok(host.services.stop(
            &Steps { run, prefix: &prefix, earlier: History::new() },
            project,
            is_target,
        )?)
    })
}

/// Stops all the services of a project that is going away, and deletes what they leave.
pub fn remove_all(run: &mut Run, project: &OsText) -> Result<(), Halt> {
    stop(run, project, |_| true)?;
    Ok(run.host().services.forget(project)?)
}

struct Steps<'a, 'r> {
    run: &'a mut Run<'r>,
    prefix: &'a str,
    earlier: History,
}

impl Steps<'_, '_> {
    fn name(&self, step: &str) -> String {
        format!("{}{step}", self.prefix)
    }
}

impl Requester for Steps<'_, '_> {
    fn id(&self) -> OperationId {
        self.run.operation().id
    }

    fn inheritance(&self) -> Inheritance {
        Inheritance { env: self.run.env().clone(), attributes: self.run.attributes() }
    }

    fn waker(&self) -> &Arc<Waker> {
        self.run.waker()
    }

    fn is_cancelled(&self) -> bool {
        self.run.is_cancelled()
    }

    fn is_killed(&self) -> bool {
        self.run.is_killed()
    }

    fn was_done(&self, step: &str) -> bool {
        matches!(self.earlier.get(&self.name(step)), Some(StepState::Succeeded | StepState::Skipped))
    }

    fn has_begun(&self, step: &str) -> bool {
        self.run.has_begun(&self.name(step))
    }

    fn note_step(&self, step: &str, state: StepState, message: Option<&str>) {
        let (id, offset) = (self.id(), self.run.printed());
        let (name, message) = (self.name(step), message.map(str::to_owned));
        // A continuation comes to steps that have been recorded already.
        let recorded = self.run.operation().steps.iter().find(|it| it.name == name).map(|it| it.state);
        if recorded.is_some_and(|it| it == state || it != StepState::Running && state != StepState::Failed) {
            return;
        }
        self.run.host().store.write_behind(move |tx| tx.step(id, &name, state, message.as_deref(), offset));
    }

    fn begin_step(&self, step: &str) -> Result<()> {
        self.run.mark(&self.name(step), StepState::Running, None)
    }

    fn print_error(&mut self, line: &str) {
        self.run.print(Stream::Stderr, format!("{line}\n"));
    }
}

impl From<Unfinished> for Halt {
    fn from(unfinished: Unfinished) -> Self {
        match unfinished {
            Unfinished::Error(error) => error.into(),
            Unfinished::Failed(failure) => Self::Failed(failure),
            Unfinished::Partial(failure) => Self::Partial(failure),
            Unfinished::Cancelled => Self::Cancelled,
        }
    }
}
