//! `action.run`, and `project.init`, which writes a file to declare actions in.

mod arguments;
mod plan;
mod steps;

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

pub use self::plan::ActionPlan;
pub use self::steps::{Site, earlier_steps};
use super::command::check_directories;
use super::kind::needs_rerun;
use super::{Call, Executor, Halt, Host, Kind, Policy, Run, Work};
use crate::config::project::{ProjectFile, TEMPLATE};
use crate::contract::command::Schedule;
use crate::contract::operation::StepState;
use crate::contract::project::{InitProject, RunAction, WrittenFile};
use crate::contract::request::{Door, Nothing, Role};
use crate::contract::{Context, Error, Operation, OperationId, OsText, Result, to_json};
use crate::hooks;
use crate::platform::files;
use crate::platform::home::PROJECT_FILE;
use crate::store::Tx;

pub const KINDS: &[Kind] = &[Kind::work::<RunAction>(), Kind::work::<InitProject>()];

impl Executor for RunAction {
    const POLICY: Policy = Policy::for_role(Role::Worker).in_browser();

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        if call.actor.door == Door::Browser && !self.args.is_empty() {
            return Err(Error::denied("the browser cannot give an action arguments").argument("args"));
        }
        check_directories(call, None)?;
        let root = call.project.path();
        let plan =
            ActionPlan::resolve(&ProjectFile::load(root)?, root, &self.action, &mut call.inheritance.env)?;
        plan.check_arguments(&self.args)?;
        let words = self.args.iter().take(100).map(|argument| format!(" {}", argument.quoted()));
        let title = format!("do {}{}", self.action, words.collect::<String>());
        let schedule = Schedule { gates: [&self.gates[..], &plan.gates].concat(), ..self.schedule() };
        Ok(Work { plan: Some(to_json(&plan)), takes_input: true, ..Work::new(title, schedule) })
    }

    fn execute(self, run: &mut Run) -> Result<Nothing, Halt> {
        run.set_timeout(self.timeout);
        run.plan::<ActionPlan>()?.resume(run, &self.args).map(|()| Nothing {})
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        let (plan, earlier) = (stored_plan::<ActionPlan>(last)?, earlier_steps(tx, Some(last.id))?);
        let mut unobservable = plan.steps.iter().filter(|step| step.done_if.is_none());
        match unobservable.find(|step| earlier.get(&step.name) == Some(&StepState::Interrupted)) {
            Some(step) if !rerun => Err(needs_rerun(
                last,
                &format!("whether step `{}`, which has no `done_if`, took effect", step.name),
            )),
            _ => Ok(()),
        }
    }
}

pub fn stored_plan<T: serde::de::DeserializeOwned>(operation: &Operation) -> Result<T> {
    crate::contract::json::read(operation.plan.as_ref().unwrap_or_default())
        .map_err(|error| Error::internal(format!("the plan of {} cannot be read: {error}", operation.id)))
}

impl Executor for InitProject {
    const POLICY: Policy = Policy::for_role(Role::Operator);

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        check_directories(call, None)?;
        let path = call.project.path().join(PROJECT_FILE);
        if path.symlink_metadata().is_ok() {
            return Err(Error::conflict(format!("{} exists already, and is left as it is", path.display())));
        }
        Ok(Work::new("init", Schedule { parallel: true, ..Schedule::default() }))
    }

    fn execute(self, run: &mut Run) -> Result<WrittenFile, Halt> {
        let (path, mode) =
            (run.operation().project.path().join(PROJECT_FILE), 0o666 & !run.attributes().umask);
        hooks::point("init.before_write");
        let created = files::private().create_new(true).mode(mode).open(&path);
        let mut file = created.cannot(format_args!("create {}", path.display()))?;
        let written = file.write_all(TEMPLATE.as_bytes()).and_then(|()| file.sync_all());
        written
            .inspect_err(|_| drop(std::fs::remove_file(&path)))
            .cannot(format_args!("write {}", path.display()))?;
        // The daemon's own umask has no say.
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode)).ok();
        files::sync_parent(&path).ok();
        hooks::point("init.after_write");
        Ok(WrittenFile { path: OsText::from(path) })
    }

    /// It never overwrites, so it is always safe to repeat.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
