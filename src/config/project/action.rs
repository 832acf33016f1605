//! `[actions.NAME]`.

use serde::{Deserialize, Serialize};

use super::values::{Names, Script};
use super::variables::Variables;
use crate::contract::Span;

/// One command in `run`, or several in `steps`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Action {
    pub description: Option<String>,
    pub run: Option<Script>,
    pub steps: Vec<Step>,
    /// Services to bring up first.
    pub needs: Vec<String>,
    /// Named gates to hold while it runs.
    pub gates: Vec<String>,
    /// It does not change the project, so it does not wait for the project's turn.
    pub parallel: bool,
    /// Where it runs, from the project's root.
    pub cwd: Option<String>,
    pub env: Variables,
    /// How long the whole action may run.
    pub timeout: Option<Span>,
    /// With `run`: how often to repeat it after a non-zero exit.
    pub retries: u32,
    /// With `run`: a command that succeeds if the work is already done, asked by `coyard op retry`.
    pub done_if: Option<Script>,
}

/// A command with `name` and `run`, or other actions in `action`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub name: Option<String>,
    pub run: Option<Script>,
    /// Another action to run, or several to run side by side.
    pub action: Option<Names>,
    /// Where it runs, from the project's root. By default, where its action does.
    pub cwd: Option<String>,
    pub env: Variables,
    /// How long each attempt may run.
    pub timeout: Option<Span>,
    /// How often to repeat it after a non-zero exit.
    pub retries: u32,
    /// A command that succeeds if the step's work is already done, asked by `coyard op retry`.
    pub done_if: Option<Script>,
    /// If it fails the action goes on, and only partly succeeds.
    pub continue_on_error: bool,
}

impl Action {
    /// Its steps. One that has only `run` is a single step with no name.
    pub fn steps(&self) -> Vec<Step> {
        let (retries, done_if) = (self.retries, self.done_if.clone());
        let only = self.run.clone().map(|run| Step { run: Some(run), retries, done_if, ..Step::default() });
        let steps = only.into_iter().chain(self.steps.iter().cloned());
        steps.map(|step| Step { cwd: step.cwd.or_else(|| self.cwd.clone()), ..step }).collect()
    }

    /// The actions that its steps run.
    pub fn nested(&self) -> impl Iterator<Item = &String> {
        self.steps.iter().flat_map(Step::actions)
    }
}

impl Step {
    pub fn actions(&self) -> &[String] {
        self.action.as_ref().map_or(&[], |names| &names.0)
    }

    /// What its command, or each of its [`Self::actions`], is called.
    pub fn names(&self) -> Vec<String> {
        match (&self.name, self.actions()) {
            (Some(name), [] | [_]) => vec![name.clone()],
            (Some(name), actions) => actions.iter().map(|action| format!("{name}/{action}")).collect(),
            (None, actions) => actions.to_vec(),
        }
    }
}
