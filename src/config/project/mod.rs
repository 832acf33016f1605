//! `coyard.toml`: a project's actions, services and task settings.

mod action;
mod check;
mod env_file;
pub mod environment;
mod expansion;
pub mod init;
pub mod lock;
pub mod procfile;
pub mod service;
pub mod values;
pub mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::action::{Action, Step};
pub use self::service::Service;
use self::service::{ExternalService, port_variable};
use self::values::Port;
use self::variables::Variables;
use super::providers::Provider;
use super::source::Source;
use crate::contract::shape::Shape;
use crate::contract::text::{clip, suggestion};
use crate::contract::{Error, Result};
use crate::platform::home::PROJECT_FILE;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ProjectFile {
    /// A file of secret variables, such as ".env". The caller's own values win over it.
    pub env_file: Option<String>,
    /// Variables for every action and service.
    pub env: Variables,
    /// What `coyard do` runs.
    pub actions: BTreeMap<String, Action>,
    /// What `coyard up` starts.
    pub services: BTreeMap<String, Service>,
    pub tasks: Tasks,
    /// Agent programs, beside the built-in ones and those of the settings.
    pub providers: BTreeMap<String, Provider>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Tasks {
    /// An action to run in each new worktree.
    pub setup: Option<String>,
    /// Untracked files that each new worktree needs, from the project's root.
    pub copy: Vec<String>,
    /// An action to run on the merged result before the branch moves.
    pub verify: Option<String>,
    /// Build caches to keep between checks, beside directories that hold a CACHEDIR.TAG: names, or paths with a `/`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    /// Where worktrees go, from the repository's root, such as "..". By default, as the user's settings say.
    pub worktrees: Option<String>,
}

impl ProjectFile {
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests that write schemas/ read it"))]
    pub const SHAPE: Shape = Shape::of::<Self>();

    /// The valid file of the project at `root`, which agrees with `coyard.lock` if there is one. A project without
    /// a file has an empty one.
    pub fn load(root: &Path) -> Result<Self> {
        let file = Self::read(root)?;
        lock::verify(root, file.as_ref())?;
        Ok(file.unwrap_or_default())
    }

    /// Changes whenever the text of the file does, or of the Procfile that stands in for it.
    pub fn revision(root: &Path) -> Result<String> {
        let source = match Source::read(&root.join(PROJECT_FILE))? {
            None => procfile::find(root)?,
            file => file,
        };
        let text = source.map(|source| source.text).unwrap_or_default();
        Ok(format!("{:016x}", crate::contract::page::fingerprint(text)))
    }

    /// Like [`Self::load`], but a project without a file has the services of its Procfile.
    pub fn load_or_procfile(root: &Path) -> Result<Self> {
        let file = Self::load(root)?;
        let procfile = if root.join(PROJECT_FILE).exists() { None } else { procfile::find(root)? };
        procfile.map_or(Ok(file), |source| procfile::parse(&source))
    }

    fn read(root: &Path) -> Result<Option<Self>> {
        Source::read(&root.join(PROJECT_FILE))?.as_ref().map(Self::from_source).transpose()
    }

    /// A file that is not on disk, and so has no lock. `path` names it in errors.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        Self::from_source(&Source::new(path, Ok(bytes))?)
    }

    fn from_source(source: &Source) -> Result<Self> {
        let file = source.parse()?;
        check::check(&file).map_err(|fault| fault.within(source))?;
        Ok(file)
    }

    pub fn action(&self, name: &str) -> Result<&Action> {
        self.actions.get(name).ok_or_else(|| undeclared("action", name, self.actions.keys()))
    }

    pub fn service(&self, name: &str) -> Result<&Service> {
        self.services.get(name).ok_or_else(|| undeclared("service", name, self.services.keys()))
    }

    /// These services, and all of this project's that they need.
    pub fn with_needs(&self, names: &[String]) -> Result<BTreeMap<String, Service>> {
        let (mut found, mut open) = (BTreeMap::new(), Vec::from_iter(names));
        while let Some(name) = open.pop() {
            let service = self.service(name)?;
            if found.insert(name.clone(), service.clone()).is_none() {
                open.extend(service.local_needs());
            }
        }
        Ok(found)
    }

    /// The port of each service that has one.
    pub fn ports(&self) -> BTreeMap<String, Port> {
        self.services.iter().filter_map(|(name, service)| Some((name.clone(), service.port?))).collect()
    }

    /// The services of other projects that this one's need.
    pub fn external_services(&self) -> impl Iterator<Item = ExternalService<'_>> {
        self.services.values().flat_map(Service::external_needs)
    }

    /// The names of the variables that hold ports.
    fn port_variables(&self) -> BTreeSet<String> {
        let own = self.ports().into_keys().map(|name| port_variable(&name));
        own.chain(self.external_services().map(|need| need.port_variable())).collect()
    }
}

/// The error for a `noun` called `name`, which is not among `declared`.
pub fn undeclared<'a>(noun: &str, name: &str, declared: impl IntoIterator<Item = &'a String>) -> Error {
    let declared: BTreeSet<&str> = declared.into_iter().map(String::as_str).collect();
    let hint = match suggestion(name, declared.iter().copied()) {
        _ if declared.is_empty() => format!("; {PROJECT_FILE} declares none"),
        hint if hint.is_empty() => {
            format!("; choose from {}", clip(&Vec::from_iter(declared).join(", "), 200))
        }
        hint => hint,
    };
    Error::not_found(format!("there is no {noun} called {:?}{hint}", clip(name, 64))).argument(noun)
}
