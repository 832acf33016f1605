//! Telling whether a service that is up would be started differently now.

use serde::{Deserialize, Serialize};

use super::handle::Handle;
use crate::config::project::Service;
use crate::config::project::environment::{PortVariables, ProjectEnvironment};
use crate::contract::{Environment, Result, json, to_json};
use crate::store::environments::Inheritance;

/// The service's environment holds it, since nothing else may hold what derives from secrets.
const VARIABLE: &str = "COYARD_SERVICE_REVISION";

/// What a project gives its services, beside their own declarations.
#[derive(Serialize, Deserialize)]
pub struct Revision {
    digest: String,
    pub ports: PortVariables,
}

impl Revision {
    pub fn new(project: &ProjectEnvironment, caller: &Environment, ports: PortVariables) -> Result<Self> {
        Ok(Self { digest: project.digest(caller)?, ports })
    }

    pub fn save_in(&self, env: &mut Environment) {
        env.set(VARIABLE, to_json(self).to_string());
    }

    /// Whether the service of `handle` was started with anything other than this and `declared`. A port that has
    /// only been added or removed does not count.
    pub fn outdates(&self, handle: &Handle, declared: &Service) -> bool {
        // One that coyard 0.1.0 started has no revision, so it may have been started with anything.
        let is_outdated =
            |started: &Inheritance| Self::read(&started.env).is_none_or(|old| self.differs_from(&old));
        declared.differs_from(&handle.instance.definition)
            || handle.inheritance.as_ref().is_some_and(is_outdated)
    }

    fn read(env: &Environment) -> Option<Self> {
        json::parse(env.get(VARIABLE)?.bytes()).ok()
    }

    fn differs_from(&self, old: &Self) -> bool {
        let has_moved = |(name, port)| self.ports.get(name).is_some_and(|new| new != port);
        old.digest != self.digest || old.ports.iter().any(has_moved)
    }
}
