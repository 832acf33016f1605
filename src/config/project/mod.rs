//! `coyard.toml`: a project's actions, services and task settings. [`ProjectFile::load`] is the one way to read it.

mod check;
pub mod env_file;
pub mod lock;
pub mod values;
pub mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::values::{Port, Script, Signal};
use self::variables::Variables;
use super::providers::Provider;
use super::source::Source;
use crate::contract::shape::Shape;
use crate::contract::text::{clip, suggestion};
use crate::contract::{Error, Result, Span, words};
use crate::platform::home::PROJECT_FILE;

/// What `init` writes.
pub const TEMPLATE: &str = include_str!("template.toml");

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

/// One command in `run`, or several in `steps`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Action {
    pub description: Option<String>,
    pub run: Option<Script>,
    pub steps: Vec<Step>,
    /// Named gates to hold while it runs.
    pub gates: Vec<String>,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    pub run: Script,
    /// Where it runs, from the project's root. By default, where its action does.
    pub cwd: Option<String>,
    #[serde(default)]
    pub env: Variables,
    /// How long each attempt may run.
    pub timeout: Option<Span>,
    /// How often to repeat it after a non-zero exit.
    #[serde(default)]
    pub retries: u32,
    /// A command that succeeds if the step's work is already done, asked by `coyard op retry`.
    pub done_if: Option<Script>,
    /// If it fails the action goes on, and only partly succeeds.
    #[serde(default)]
    pub continue_on_error: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub description: Option<String>,
    /// It must stay in the foreground.
    pub run: Script,
    /// Where it runs, from the project's root.
    pub cwd: Option<String>,
    #[serde(default)]
    pub env: Variables,
    pub port: Option<Port>,
    /// Services that must be ready before it starts.
    #[serde(default)]
    pub needs: Vec<String>,
    #[serde(default)]
    pub ready: Ready,
    #[serde(default)]
    pub restart: RestartPolicy,
    /// It is ready when it exits with status 0, as a migration does.
    #[serde(default)]
    pub oneshot: bool,
    /// By default, SIGTERM.
    #[serde(default)]
    pub stop_signal: Signal,
    /// How long it has between that signal and SIGKILL. By default, the `cancel_grace` setting.
    pub stop_timeout: Option<Span>,
}

/// How to tell that a service is ready: at most one of `port`, `http`, `command` and `output`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(
    default,
    deny_unknown_fields,
    expecting = r#"a table such as { port = true } or { output = "Ready" }"#
)]
pub struct Ready {
    /// Its port accepts a connection on 127.0.0.1.
    pub port: bool,
    /// A GET of this path on its port is answered with a status below 400.
    pub http: Option<String>,
    /// This command succeeds.
    pub command: Option<Script>,
    /// It prints this text, in whatever colours.
    pub output: Option<String>,
    /// How long it may take. By default, 60s, and no limit for a one-shot.
    pub timeout: Option<Span>,
}

words! {
    /// When a service that ends by itself is started again.
    #[derive(Default)]
    RestartPolicy {
        #[default]
        Never = "never",
        OnFailure = "on-failure",
        Always = "always",
    }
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

    /// Changes whenever the file's text does.
    pub fn revision(root: &Path) -> Result<String> {
        let text = Source::read(&root.join(PROJECT_FILE))?.map(|source| source.text).unwrap_or_default();
        Ok(format!("{:016x}", crate::contract::page::fingerprint(text)))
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

    /// These services, and all that they need.
    pub fn with_needs(&self, names: &[String]) -> Result<BTreeMap<String, Service>> {
        let (mut found, mut open) = (BTreeMap::new(), Vec::from_iter(names));
        while let Some(name) = open.pop() {
            let service = self.service(name)?;
            if found.insert(name.clone(), service.clone()).is_none() {
                open.extend(&service.needs);
            }
        }
        Ok(found)
    }

    /// The port of each service that has one.
    pub fn ports(&self) -> BTreeMap<String, Port> {
        self.services.iter().filter_map(|(name, service)| Some((name.clone(), service.port?))).collect()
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

impl Action {
    /// Its steps. One that has only `run` is a single step called `name`.
    pub fn steps(&self, name: &str) -> Vec<Step> {
        let only = self.run.clone().map(|run| Step {
            name: name.to_owned(),
            run,
            cwd: None,
            env: Variables::default(),
            timeout: None,
            retries: self.retries,
            done_if: self.done_if.clone(),
            continue_on_error: false,
        });
        let steps = only.into_iter().chain(self.steps.iter().cloned());
        steps.map(|step| Step { cwd: step.cwd.or_else(|| self.cwd.clone()), ..step }).collect()
    }
}

impl Ready {
    /// How many ways of telling it names.
    pub fn checks(&self) -> usize {
        let given = [self.port, self.http.is_some(), self.command.is_some(), self.output.is_some()];
        given.into_iter().filter(|&is_given| is_given).count()
    }
}
