//! The project file and its actions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::command::scheduled_request;
use super::request::Nothing;
use super::{OsText, Page, Query, Request, Span, is_default};

/// Writes a `coyard.toml` with the actions and services that the project's other files suggest.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct InitProject {}

impl Request for InitProject {
    const KIND: &str = "project.init";
    type Result = Initialized;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Initialized {
    pub path: OsText,
    /// The names of what the file declares.
    #[serde(default)]
    pub actions: Vec<String>,
    #[serde(default)]
    pub services: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct WrittenFile {
    pub path: OsText,
}

scheduled_request! {
    /// Runs an action that the project file declares.
    RunAction {
        pub action: String,
        /// Passed on to its commands. The browser may give none.
        #[serde(default, skip_serializing_if = "is_default")]
        pub args: Vec<OsText>,
    }
}

impl Request for RunAction {
    const KIND: &str = "action.run";
    type Result = Nothing;
}

/// Lists the actions that a project declares, by name.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ListActions {
    pub project: OsText,
    pub after: Option<String>,
    pub limit: Option<usize>,
}

impl Query for ListActions {
    const PATH: &str = "/actions";
    type Data = Page<DeclaredAction>;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DeclaredAction {
    pub name: String,
    pub description: Option<String>,
    /// Its command, or the names of its steps, in one line.
    pub summary: String,
    pub steps: Vec<String>,
    pub gates: Vec<String>,
    /// Services that it brings up first.
    pub needs: Vec<String>,
    pub parallel: bool,
}

/// Reads the variables that coyard adds for a project's actions and services.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ShowEnv {
    pub project: OsText,
}

impl Query for ShowEnv {
    const PATH: &str = "/env";
    type Data = ProjectEnv;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProjectEnv {
    /// A `COYARD_PORT_<SERVICE>` for each service that has a port.
    pub variables: BTreeMap<String, String>,
}
