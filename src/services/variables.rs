//! The variables that a project gives all its actions and services.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ports::{self, Ports};
use crate::config::project::values::Port;
use crate::config::project::variables::Variables;
use crate::config::project::{ProjectFile, env_file};
use crate::contract::{Environment, OsText, Result};
use crate::store::Store;

/// Set in an environment that has been given the `env_file`. That of `op retry --current-env` has not.
const MERGED: &str = "COYARD_MERGED_ENV_FILE";

/// Part of a plan, so it holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectVariables {
    env_file: Option<OsText>,
    env: Variables,
    ports: BTreeMap<String, Port>,
}

impl ProjectVariables {
    /// Adds the secrets of the `env_file` under `root` to `env`.
    pub fn resolve(file: &ProjectFile, root: &Path, env: &mut Environment) -> Result<Self> {
        let env_file = file.env_file.as_ref().map(|name| OsText::from(root.join(name)));
        if let Some(path) = &env_file {
            env_file::merge(path.path(), env)?;
            env.set(MERGED, path.clone());
        }
        Ok(Self { env_file, env: file.env.clone(), ports: file.ports() })
    }

    /// The caller's environment with the project's variables, and the ports of `project`, which are reserved now.
    pub fn apply(
        &self,
        store: &Store,
        project: &OsText,
        mut env: Environment,
    ) -> Result<(Environment, Ports)> {
        let merged = env.remove(MERGED);
        if let Some(path) = self.env_file.as_ref().filter(|_| merged.is_none()) {
            env_file::merge(path.path(), &mut env)?;
        }
        let ports = ports::reserve(store, project, &self.ports)?;
        ports::variables(&ports).for_each(|(name, port)| env.set(name, port));
        self.env.apply(&mut env);
        Ok((env, ports))
    }
}

/// Where something with this `cwd` runs.
pub fn directory(root: &Path, cwd: Option<&String>) -> PathBuf {
    cwd.map_or_else(|| root.to_owned(), |cwd| root.join(cwd))
}
