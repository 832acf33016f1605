//! Services as `ps` shows them: their records, beside what is declared now.

use std::collections::BTreeMap;

use super::files::keeper_name;
use super::revision::Revision;
use super::{Supervisor, ports};
use crate::config::project::ProjectFile;
use crate::config::project::environment::ProjectEnvironment;
use crate::contract::service::{Service, ServiceState};
use crate::contract::{Environment, Error, OsText, Result};
use crate::store::services::{Instance, ServiceRecord, Status};

impl Supervisor {
    /// Those of every project that are not stopped.
    pub fn list_all(&self) -> Result<Vec<Service>> {
        let (records, mut services) = (self.store.read(|db| db.services_not_stopped())?, Vec::new());
        for records in records.chunk_by(|a, b| a.instance.project == b.instance.project) {
            let project = &records[0].instance.project;
            let file = ProjectFile::load_or_procfile(project.path()).ok();
            services.extend(self.describe(project, records, file.as_ref()));
        }
        Ok(services)
    }

    /// A project's services by name, and why its file cannot be used. The file never hides what has been started.
    pub fn list(&self, project: &OsText) -> Result<(Vec<Service>, Option<Error>)> {
        let records = self.store.read(|db| db.services(project))?;
        let file = match ProjectFile::load_or_procfile(project.path()) {
            Ok(file) => file,
            Err(problem) => return Ok((self.describe(project, &records, None), Some(problem))),
        };
        let (stopped, started): (Vec<_>, Vec<_>) =
            records.into_iter().partition(|it| it.status.state == ServiceState::Stopped);
        let started = self.describe(project, &started, Some(&file));
        let mut services = BTreeMap::from_iter(started.into_iter().map(|it| (it.name.clone(), it)));
        let is_ready = |it: &Service| {
            it.state == ServiceState::Running || it.oneshot && it.state == ServiceState::Exited
        };
        let ready = Vec::from_iter(services.values().filter(|it| is_ready(it)).map(|it| it.name.clone()));
        let ports = self.store.read(|db| ports::preview(db, project, &file.ports()))?;
        for (name, definition) in file.services {
            let last = stopped.iter().find(|record| record.instance.name == name);
            // A stopped service has a message only if a need held it back, which may have been mended since.
            let held_back = last.and_then(|last| last.status.message.as_ref());
            let need = held_back.and_then(|_| definition.local_needs().find(|need| !ready.contains(need)));
            let status =
                Status { message: need.map(|it| unmet_need(it)), ..Status::new(ServiceState::Stopped) };
            let port = ports.get(&name).copied();
            let declared = Instance { id: String::new(), project: project.clone(), name, definition, port };
            let service = declared.describe(&status, last.map(|last| last.since));
            services.entry(declared.name).or_insert(service);
        }
        Ok((services.into_values().collect(), None))
    }

    fn describe(
        &self,
        project: &OsText,
        records: &[ServiceRecord],
        file: Option<&ProjectFile>,
    ) -> Vec<Service> {
        let revision = |file| {
            let environment = ProjectEnvironment::of(file, project.path());
            let ports = self.store.read(|db| ports::preview_variables(db, project, &environment))?;
            Revision::new(&environment, &Environment::default(), ports)
        };
        let declared = file.and_then(|file| Some((file, revision(file).ok()?)));
        let orphaned = !project.path().is_dir();
        let describe = |record: &ServiceRecord| {
            let handle = self.handle(&record.instance);
            let changed = handle.as_ref().zip(declared.as_ref()).is_some_and(|(handle, (file, revision))| {
                file.services.get(&record.instance.name).is_none_or(|it| revision.outdates(handle, it))
            });
            let usage = record.status.pid.and_then(|_| self.keepers.usage(&keeper_name(&record.instance.id)));
            let cpu_percent = handle.zip(usage).map(|(handle, usage)| handle.cpu_percent(usage.cpu));
            Service {
                changed,
                orphaned,
                cpu_percent,
                memory_bytes: usage.map(|it| it.memory),
                ..record.describe()
            }
        };
        records.iter().map(describe).collect()
    }
}

pub(super) fn unmet_need(need: &str) -> String {
    format!("it needs `{need}`, which is not ready")
}
