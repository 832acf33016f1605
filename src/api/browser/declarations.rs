//! What the project file declares now, to compare with what a page shows or an operation ran.

use crate::api::{Answer, Api, Caller, project};
use crate::config::project::ProjectFile;
use crate::contract::browser::{CurrentPlan, FileRevision, ShowCurrentPlan, ShowProjectFile};
use crate::contract::project::RunAction;
use crate::contract::request::{Actor, Door};
use crate::contract::service::{Restart, Up};
use crate::contract::{OperationId, Request, Result};
use crate::executor::kind::Plan;
use crate::executor::{self, Call};
use crate::store::environments::Inheritance;

/// The kinds whose plan comes from the project file.
const DECLARED: [&str; 3] = [RunAction::KIND, Up::KIND, Restart::KIND];

impl Answer for ShowProjectFile {
    fn answer(self, _: &Api, _: &Caller) -> Result<FileRevision> {
        Ok(FileRevision { revision: ProjectFile::revision(project(&self.project)?.path())? })
    }
}

impl Answer for ShowCurrentPlan {
    fn answer(self, api: &Api, _: &Caller) -> Result<CurrentPlan> {
        let id = api.find(&self.id, None)?;
        let (operation, held) =
            api.host.store.read(|db| Ok((db.operation(id)?, db.held_environment(id)?)))?;
        if !DECLARED.contains(&operation.kind.as_str()) {
            return Ok(CurrentPlan { plan: operation.plan, is_changed: false });
        }
        let mut call = Call {
            id: OperationId::generate(),
            project: operation.project.clone(),
            origin: operation.project,
            actor: Actor::operator(Door::Daemon),
            inheritance: held.map_or_else(|| Ok(Inheritance::bare()), |(_, packed)| packed.unpack())?,
        };
        let plan = match (executor::kind(&operation.kind)?.plan)(&operation.request, &api.host, &mut call)? {
            Plan::Work(work) => work.plan,
            _ => None,
        };
        Ok(CurrentPlan { is_changed: plan != operation.plan, plan })
    }
}
