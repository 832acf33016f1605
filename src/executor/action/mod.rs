//! `action.run`.

mod arguments;
mod attempt;
mod execution;
mod plan;
mod steps;

pub use self::execution::{History, Site, earlier_steps};
pub use self::plan::ActionPlan;
use super::command::check_directories;
use super::kind::needs_rerun;
use super::{Call, Executor, Halt, Host, Kind, Policy, Run, Work};
use crate::config::project::ProjectFile;
use crate::contract::command::Schedule;
use crate::contract::operation::StepState;
use crate::contract::project::{InitProject, RunAction};
use crate::contract::request::{Door, Nothing, Role};
use crate::contract::{Error, Operation, OperationId, Result, to_json};
use crate::store::Tx;

pub const KINDS: &[Kind] = &[Kind::work::<RunAction>(), Kind::work::<InitProject>()];

/// Starts the name of each step that brings up a service.
const NEEDS_PREFIX: &str = "up ";

impl Executor for RunAction {
    const POLICY: Policy = Policy::for_role(Role::Worker).with_terminal().in_browser();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        if call.actor.door == Door::Browser && !self.args.is_empty() {
            return Err(Error::denied("the browser cannot give an action arguments").argument("args"));
        }
        check_directories(call, None)?;
        let root = call.project.path();
        let file = ProjectFile::load(root)?;
        let plan = ActionPlan::resolve(&file, root, &self.action, &mut call.inheritance.env)?;
        plan.check_arguments(&self.args)?;
        let words = self.args.iter().take(100).map(|argument| format!(" {}", argument.quoted()));
        let title = format!("do {}{}", self.action, words.collect::<String>());
        let (gates, parallel) =
            ([&self.gates[..], &plan.gates].concat(), file.action(&self.action)?.parallel);
        let schedule = Schedule { gates, parallel: parallel || self.parallel, ..self.schedule() };
        let not_before = super::schedule::resolve(&schedule, host, call)?;
        Ok(Work { not_before, plan: Some(to_json(&plan)), takes_input: true, ..Work::new(title, schedule) })
    }

    fn execute(self, run: &mut Run) -> Result<Nothing, Halt> {
        run.set_timeout(self.timeout);
        run.plan::<ActionPlan>()?.resume(run, &self.args).map(|()| Nothing {})
    }

    fn retrying(tx: &Tx, last: &Operation, _: OperationId, rerun: bool) -> Result<()> {
        let (plan, earlier) = (stored_plan::<ActionPlan>(last)?, earlier_steps(tx, Some(last.id))?);
        plan.needs
            .iter()
            .try_for_each(|needs| super::services::check_retry(tx, last, needs, NEEDS_PREFIX, rerun))?;
        let mut unobservable = plan.sequence.commands().into_iter().filter(|step| step.done_if.is_none());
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
