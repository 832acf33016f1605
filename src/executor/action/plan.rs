//! An action as it was declared when an operation was accepted, with the actions that it runs.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::arguments;
use crate::config::project::environment::ProjectEnvironment;
use crate::config::project::values::Script;
use crate::config::project::variables::Variables;
use crate::config::project::{ProjectFile, Step};
use crate::contract::{Environment, Error, OsText, Result, Span};
use crate::services;

/// It holds no secret, and can run in any directory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActionPlan {
    #[serde(flatten)]
    pub(super) sequence: Sequence,
    /// Its own, and those of the actions that it runs.
    pub gates: Vec<String>,
    /// The services that any of them needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) needs: Option<services::Plan>,
    pub(super) project: ProjectEnvironment,
}

/// The steps of one action.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Sequence {
    pub name: String,
    pub steps: Vec<PlannedStep>,
    pub timeout: Option<Span>,
    pub env: Variables,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum PlannedStep {
    Command(CommandStep),
    /// Other actions, side by side.
    Actions {
        actions: Vec<Sequence>,
        env: Variables,
        continue_on_error: bool,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct CommandStep {
    /// Unique in the whole plan: a nested action's steps are called `ACTION/STEP`.
    pub name: String,
    pub run: Script,
    pub cwd: Option<String>,
    pub env: Variables,
    pub timeout: Option<Span>,
    pub retries: u32,
    pub done_if: Option<Script>,
    pub continue_on_error: bool,
}

impl ActionPlan {
    /// Plans the action called `name`, and saves the `env_file` under `root` in `env`.
    pub fn resolve(file: &ProjectFile, root: &Path, name: &str, env: &mut Environment) -> Result<Self> {
        let mut planner = Planner { file, gates: BTreeSet::new(), needs: BTreeSet::new() };
        let sequence = planner.sequence(name, name.to_owned(), "")?;
        let needs = Vec::from_iter(planner.needs);
        let needs =
            (!needs.is_empty()).then(|| services::Plan::resolve(file, root, &needs, env)).transpose()?;
        let project = ProjectEnvironment::resolve(file, root, env)?;
        Ok(Self { sequence, gates: planner.gates.into_iter().collect(), needs, project })
    }

    /// Gives it this time limit, unless it has one.
    pub fn default_timeout(&mut self, length: Span) {
        self.sequence.timeout.get_or_insert(length);
    }

    /// The commands and directories of its steps, as they are written.
    pub fn texts(&self) -> Vec<OsText> {
        let texts =
            |step: &CommandStep| [step.run.argv(), step.cwd.iter().map(OsText::from).collect()].concat();
        self.sequence.commands().into_iter().flat_map(texts).collect()
    }

    /// All that `file` says about what the action called `name` does, for comparing two files.
    pub fn meaning(file: &ProjectFile, name: &str) -> Result<serde_json::Value> {
        let mut planner = Planner { file, gates: BTreeSet::new(), needs: BTreeSet::new() };
        let sequence = planner.sequence(name, name.to_owned(), "")?;
        let services = file.with_needs(&Vec::from_iter(planner.needs))?;
        Ok(crate::contract::to_json(&(sequence, services, &file.env, &file.env_file)))
    }

    /// Refuses arguments that no step would see.
    pub(super) fn check_arguments(&self, args: &[OsText]) -> Result<()> {
        let commands = self.sequence.commands();
        if args.is_empty() || commands.iter().any(|step| arguments::are_used(&step.run, commands.len() == 1))
        {
            return Ok(());
        }
        let name = &self.sequence.name;
        let message = format!(r#"action `{name}` takes no arguments; write "$@" where they should go"#);
        Err(Error::invalid(message).argument("args"))
    }
}

impl Sequence {
    /// Every command, at any depth.
    pub fn commands(&self) -> Vec<&CommandStep> {
        let commands = self.steps.iter().flat_map(|step| match step {
            PlannedStep::Command(command) => vec![command],
            PlannedStep::Actions { actions, .. } => actions.iter().flat_map(Self::commands).collect(),
        });
        commands.collect()
    }
}

struct Planner<'a> {
    file: &'a ProjectFile,
    gates: BTreeSet<String>,
    needs: BTreeSet<String>,
}

impl Planner<'_> {
    /// Plans `action` under `name`, with `prefix` before the names of its steps.
    fn sequence(&mut self, action: &str, name: String, prefix: &str) -> Result<Sequence> {
        let action = self.file.action(action)?;
        self.gates.extend(action.gates.iter().cloned());
        self.needs.extend(action.needs.iter().cloned());
        let steps =
            action.steps().into_iter().map(|step| self.step(step, &name, prefix)).collect::<Result<_>>()?;
        Ok(Sequence { name, steps, timeout: action.timeout, env: action.env.clone() })
    }

    fn step(&mut self, step: Step, action_name: &str, prefix: &str) -> Result<PlannedStep> {
        let mut actions = Vec::new();
        for (action, name) in step.actions().iter().zip(step.names()) {
            actions.push(self.sequence(action, format!("{prefix}{name}"), &format!("{prefix}{name}/"))?);
        }
        let Step { name, run, cwd, env, timeout, retries, done_if, continue_on_error, .. } = step;
        let Some(run) = run else { return Ok(PlannedStep::Actions { actions, env, continue_on_error }) };
        let name = name.map_or_else(|| action_name.to_owned(), |name| format!("{prefix}{name}"));
        Ok(PlannedStep::Command(CommandStep {
            name,
            run,
            cwd,
            env,
            timeout,
            retries,
            done_if,
            continue_on_error,
        }))
    }
}
