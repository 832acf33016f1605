//! The variables that a project gives all its actions and services: its ports, its `env_file` and its `[env]`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::service::{ExternalService, PORT_PREFIX};
use super::values::Port;
use super::variables::Variables;
use super::{ProjectFile, env_file};
use crate::config::source::Source;
use crate::contract::page::fingerprint;
use crate::contract::{Environment, OsText, Result, is_default, to_json};

/// Starts the name of a variable that holds an `env_file` as it was at acceptance. The file cannot be expanded until
/// the ports are reserved, and only an environment may hold secrets.
const SAVED_FILE_PREFIX: &str = "COYARD_ENV_FILE_";

/// Port numbers, by the names of their variables.
pub type PortVariables = BTreeMap<String, String>;

/// Part of a plan, so it holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProjectEnvironment {
    env_file: Option<OsText>,
    env: Variables,
    /// By the name of the service.
    pub ports: BTreeMap<String, Port>,
    /// Those of other projects' services that this one's need, by the name of the variable.
    #[serde(default, skip_serializing_if = "is_default")]
    pub external_ports: BTreeMap<String, ExternalPort>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExternalPort {
    pub project: OsText,
    pub service: String,
    pub port: Port,
}

impl ProjectEnvironment {
    pub fn of(file: &ProjectFile, root: &Path) -> Self {
        // Another project that cannot be read fails only the services that need it.
        let external_port = |need: ExternalService| {
            let (project, service) = (need.root(root), need.name.to_owned());
            let port = ProjectFile::load_or_procfile(&project).ok()?.services.get(&service)?.port?;
            Some((need.port_variable(), ExternalPort { project: project.into(), service, port }))
        };
        Self {
            env_file: file.env_file.as_ref().map(|name| root.join(name).into()),
            env: file.env.clone(),
            ports: file.ports(),
            external_ports: file.external_services().filter_map(external_port).collect(),
        }
    }

    /// Checks that it can be applied to `env`, and saves the `env_file` in `env` for when it is.
    pub fn resolve(file: &ProjectFile, root: &Path, env: &mut Environment) -> Result<Self> {
        let (project, ports) = (Self::of(file, root), file.port_variables());
        if let Some(path) = &project.env_file {
            let source = env_file::read(path.path())?;
            for assignment in env_file::parse(&source)? {
                let fault = |message| source.fault(Some(assignment.at..assignment.at), message);
                super::check::check_port_references(&assignment.value, &ports).map_err(fault)?;
            }
            env.set(saved_file_variable(path), source.text);
        }
        project.apply(env, &ports.into_iter().map(|name| (name, "0".to_owned())).collect())?;
        Ok(project)
    }

    /// The caller's environment, with the project's variables added.
    pub fn apply(&self, caller: &Environment, ports: &PortVariables) -> Result<Environment> {
        // Inherited ports are another checkout's.
        let is_kept = |name: &OsText| {
            ![PORT_PREFIX, SAVED_FILE_PREFIX].iter().any(|prefix| name.bytes().starts_with(prefix.as_bytes()))
        };
        let mut env: Environment = caller
            .iter()
            .filter(|(name, _)| is_kept(name))
            .map(|(name, value)| (&name.0, &value.0))
            .collect();
        ports.iter().for_each(|(name, port)| env.set(name, port));
        if let Some(source) = self.env_file(caller)? {
            env_file::merge(&source, &mut env)?;
        }
        self.env.apply(&mut env)?;
        Ok(env)
    }

    /// Changes when `[env]` or the `env_file` does, apart from comments. It is as secret as that file.
    pub fn digest(&self, caller: &Environment) -> Result<String> {
        let source = self.env_file(caller)?;
        let assignments = source.as_ref().map(env_file::parse).transpose()?.unwrap_or_default();
        let written = to_json(&(&self.env, Vec::from_iter(assignments.iter().map(|it| it.text))));
        Ok(format!("{:016x}", fingerprint(written.to_string())))
    }

    /// As it was saved in `env`, or else as it is now.
    fn env_file(&self, env: &Environment) -> Result<Option<Source>> {
        let source = |path: &OsText| match env.get(&saved_file_variable(path)) {
            Some(text) => Ok(Source { path: path.path().to_owned(), text: text.to_string() }),
            None => env_file::read(path.path()),
        };
        self.env_file.as_ref().map(source).transpose()
    }
}

fn saved_file_variable(path: &OsText) -> String {
    format!("{SAVED_FILE_PREFIX}{:016X}", fingerprint(path.bytes()))
}

/// Where something with this `cwd` runs.
pub fn directory(root: &Path, cwd: Option<&String>) -> PathBuf {
    cwd.map_or_else(|| root.to_owned(), |cwd| root.join(cwd))
}
