//! Running a planned action: the services that it needs, its variables, and then its steps.

use crate::platform::stdio::Descriptors;
use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use super::{ActionPlan, NEEDS_PREFIX, steps};
use crate::contract::operation::StepState;
use crate::contract::{Environment, OperationId, OsText, Result};
use crate::executor::run::Timeout;
use crate::executor::{Halt, Run, services};
use crate::services::{Mode, Plan, ports};
use crate::store::Db;

/// Where an action runs.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// Stands for the project's root.
    pub directory: &'a Path,
    /// Whose ports and services it uses.
    pub project: &'a OsText,
    /// Goes before the name of each step.
    pub prefix: &'a str,
}

/// What is the same for every step.
pub(super) struct Context<'a> {
    pub site: Site<'a>,
    pub args: &'a [OsText],
    pub is_one_command: bool,
    pub earlier: History,
    /// Shared by the steps, as by the commands of a script.
    pub input: Option<Descriptors>,
}

/// What a step has from the actions around it.
#[derive(Clone)]
pub(super) struct Scope {
    pub env: Environment,
    /// Goes before each line of output, where actions run side by side.
    pub label: Option<String>,
    /// The nearest time limit of a nested action.
    pub timeout: Option<Timeout>,
}

impl Scope {
    pub fn is_late(&self) -> bool {
        self.timeout.is_some_and(|timeout| Instant::now() >= timeout.at)
    }
}

pub type History = HashMap<String, StepState>;

/// The latest state of each step in the chain of attempts that ends with `attempt`.
pub fn earlier_steps(db: &Db, mut attempt: Option<OperationId>) -> Result<History> {
    let mut states = History::new();
    while let Some(id) = attempt {
        let operation = db.operation(id)?;
        for step in operation.steps {
            states.entry(step.name).or_insert(step.state);
        }
        attempt = operation.retry_of;
    }
    Ok(states)
}

impl ActionPlan {
    /// Runs every step, as part of any operation. The services that it needs are stopped afterwards, or the next run
    /// there would find them serving older code.
    pub fn run(&self, run: &mut Run, site: Site) -> Result<(), Halt> {
        let outcome = self.execute(run, site, &[], History::new());
        let stop = |needs: &Plan| services::stop(run, site.project, |it| needs.services.contains_key(it));
        outcome.and(self.needs.as_ref().map_or(Ok(()), stop))
    }

    /// Runs the steps that earlier attempts at this operation left undone.
    pub(super) fn resume(&self, run: &mut Run, args: &[OsText]) -> Result<(), Halt> {
        let (project, previous) = (&run.operation().project, run.operation().retry_of);
        let earlier =
            previous.map(|_| run.host().store.read(|db| earlier_steps(db, previous))).transpose()?;
        let site = Site { directory: project.path(), project, prefix: "" };
        self.execute(run, site, args, earlier.unwrap_or_default())
    }

    fn execute(&self, run: &mut Run, site: Site, args: &[OsText], earlier: History) -> Result<(), Halt> {
        let commands = self.sequence.commands();
        let has_begun = commands.iter().any(|step| run.has_begun(&format!("{}{}", site.prefix, step.name)));
        if let Some(needs) = self.needs.as_ref().filter(|_| !has_begun) {
            match services::start(
                run,
                site.project,
                needs,
                Mode::Update,
                &format!("{}{NEEDS_PREFIX}", site.prefix),
            ) {
                Err(Halt::Partial(failure)) => return Err(Halt::Failed(failure)),
                outcome => outcome?,
            }
        }
        let ports = ports::reserve_variables(&run.host().store, site.project, &self.project)?;
        let scope = Scope { env: self.project.apply(run.env(), &ports)?, label: None, timeout: None };
        let context =
            Context { site, args, is_one_command: commands.len() == 1, earlier, input: run.take_input() };
        run.within(self.sequence.timeout, |run| steps::run_all(run, &context, &self.sequence, scope))
    }
}
