//! The services that an operation is to start, as they were declared when it was accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::project::environment::ProjectEnvironment;
use crate::config::project::{ProjectFile, Service};
use crate::contract::{Code, Environment, Error, OsText, Result};

/// It holds no secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    /// With all of the same project's that they need.
    pub services: BTreeMap<String, Service>,
    pub(super) project: ProjectEnvironment,
    /// What they need of other projects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external: Vec<ExternalPlan>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExternalPlan {
    /// The project's path as `needs` has it.
    pub written: String,
    pub project: OsText,
    pub plan: Plan,
}

impl Plan {
    /// Plans the services called `names`, or without any all of them, and saves their projects' secrets in `env`.
    pub fn resolve(file: &ProjectFile, root: &Path, names: &[String], env: &mut Environment) -> Result<Self> {
        Self::resolve_within(file, &[root.to_owned()], root, names, env)
    }

    /// `chain` is the projects whose needs lead to `root`, which is the last of them.
    fn resolve_within(
        file: &ProjectFile,
        chain: &[PathBuf],
        root: &Path,
        names: &[String],
        env: &mut Environment,
    ) -> Result<Self> {
        let services = if names.is_empty() { file.services.clone() } else { file.with_needs(names)? };
        let needs = services.values().flat_map(Service::external_needs).map(|need| (need.text, need));
        let mut external = Vec::new();
        for need in BTreeMap::from_iter(needs).into_values() {
            let project = need.root(root);
            let invalid = |why: &dyn std::fmt::Display| {
                let message = format!("a service of {} needs `{}`, but {why}", root.display(), need.text);
                Error::new(Code::InvalidConfiguration, message)
            };
            if chain.contains(&project) {
                return Err(invalid(&"that leads back to this project; remove one of those needs"));
            }
            if !project.is_dir() {
                return Err(invalid(&format_args!("there is no directory {}", project.display())));
            }
            let (file, chain) =
                (ProjectFile::load_or_procfile(&project)?, [chain, std::slice::from_ref(&project)].concat());
            file.service(need.name).map_err(|error| invalid(&error))?;
            let plan = Self::resolve_within(&file, &chain, &project, &[need.name.to_owned()], env)?;
            external.push(ExternalPlan { written: need.path.to_owned(), project: project.into(), plan });
        }
        Ok(Self { services, project: ProjectEnvironment::resolve(file, root, env)?, external })
    }

    /// Each after all that it needs.
    pub(super) fn in_order(&self) -> Vec<&String> {
        let (mut order, mut placed) = (Vec::new(), BTreeSet::new());
        while let Some((next, _)) = self.services.iter().find(|(name, service)| {
            !placed.contains(name) && service.local_needs().all(|need| placed.contains(need))
        }) {
            order.push(next);
            placed.insert(next);
        }
        order
    }
}
