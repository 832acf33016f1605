//! An action as it was declared when an operation was accepted.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::arguments;
use crate::config::project::variables::Variables;
use crate::config::project::{ProjectFile, Step};
use crate::contract::{Environment, Error, OsText, Result, Span};
use crate::services::variables::ProjectVariables;

/// It holds no secret, and can run in any directory.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ActionPlan {
    pub name: String,
    pub gates: Vec<String>,
    pub(super) steps: Vec<Step>,
    pub(super) timeout: Option<Span>,
    pub(super) env: Variables,
    pub(super) project: ProjectVariables,
}

impl ActionPlan {
    /// Plans the action called `name`, and adds the secrets of the `env_file` under `root` to `env`.
    pub fn resolve(file: &ProjectFile, root: &Path, name: &str, env: &mut Environment) -> Result<Self> {
        let action = file.action(name)?;
        Ok(Self {
            name: name.to_owned(),
            gates: action.gates.clone(),
            steps: action.steps(name),
            timeout: action.timeout,
            env: action.env.clone(),
            project: ProjectVariables::resolve(file, root, env)?,
        })
    }

    /// Refuses arguments that no step would see.
    pub(super) fn check_arguments(&self, args: &[OsText]) -> Result<()> {
        if args.is_empty()
            || self.steps.iter().any(|step| arguments::are_used(&step.run, self.steps.len() == 1))
        {
            return Ok(());
        }
        let message =
            format!(r#"action `{}` takes no arguments; write "$@" where they should go"#, self.name);
        Err(Error::invalid(message).argument("args"))
    }
}
