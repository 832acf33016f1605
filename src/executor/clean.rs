//! `data.clean`: listing and freeing disk space that no work needs.

use std::io::ErrorKind;
use std::path::Path;

use super::{Call, Executor, Halt, Host, Policy, Run, Work, tasks};
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::upkeep::{Clean, CleanItem, CleanKind, Cleaned};
use crate::contract::{Operation, OperationId, Result, Span, Timestamp};
use crate::platform::files;
use crate::services::files::project_directory;
use crate::store::Tx;
use crate::store::sql::NEWEST;

const OLD_OUTPUT: Span = Span::seconds(30 * 24 * 60 * 60);

/// Measures what is at `path`, which must be before it is deleted.
pub(super) fn item(kind: CleanKind, path: &Path, description: String) -> CleanItem {
    CleanItem { kind, path: path.into(), description, bytes: files::disk_usage(path), kept_because: None }
}

impl Clean {
    fn service_files(&self, run: &mut Run) -> Result<Vec<CleanItem>, Halt> {
        let (host, mut items) = (run.host(), Vec::new());
        for project in host.store.read(|db| db.project_paths())? {
            if !project.path().symlink_metadata().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
                continue;
            }
            let (services, moved_to) =
                host.store.read(|db| Ok((db.services(&project)?, db.moved_from(&project)?)))?;
            let directory = project_directory(&host.home, &project);
            if services.is_empty() && !directory.exists() {
                continue;
            }
            let kept_because = match moved_to.filter(|it| it.path().is_dir()) {
                _ if services.iter().any(|it| it.status.state.is_active()) => Some(format!(
                    "its services are running; `coyard down --project {}` stops them",
                    project.quoted()
                )),
                Some(moved_to) => Some(format!("the project has moved to {moved_to}, and may need them")),
                None => None,
            };
            let files = item(CleanKind::ServiceFiles, &directory, project.to_string());
            let logs: u64 = services.iter().map(|it| host.logs.open(it.instance.key()).disk_bytes()).sum();
            if self.yes && kept_because.is_none() {
                super::services::remove_all(run, &project)?;
            }
            items.push(CleanItem { bytes: files.bytes + logs, kept_because, ..files });
        }
        Ok(items)
    }

    fn old_output(&self, host: &Host) -> Result<Option<CleanItem>> {
        let age = self.older_than.unwrap_or(OLD_OUTPUT);
        // Files that have been deleted by hand count as old.
        let is_old = |(name, _): &(String, u64)| {
            let written = files::entries(&host.home.logs().join(name))
                .filter_map(|it| it.metadata().ok()?.modified().ok());
            written.max().is_none_or(|last| Timestamp::now().since(last.into()) >= age.0)
        };
        let mut logs = host.store.read(|db| db.oldest_logs(None, NEWEST as usize))?;
        logs.retain(|log| is_old(log) && (!self.yes || host.logs.prune(&log.0)));
        let description = format!("{} logs that are over {age} old", logs.len());
        let (bytes, path) = (logs.iter().map(|&(_, bytes)| bytes).sum(), host.home.logs().into());
        if self.yes {
            host.forget_logs(logs.into_iter().map(|(name, _)| name).collect())?;
        }
        Ok((bytes > 0).then_some(CleanItem {
            kind: CleanKind::Output,
            path,
            description,
            bytes,
            kept_because: None,
        }))
    }
}

impl Executor for Clean {
    const POLICY: Policy = Policy::for_role(Role::Operator).essential();

    fn plan(&self, _: &Host, _: &mut Call) -> Result<Work> {
        let title = if self.yes { "free disk space" } else { "list what could be freed" };
        Ok(Work {
            is_uncounted: true,
            ..Work::new(title, Schedule { parallel: true, ..Schedule::default() })
        })
    }

    fn execute(self, run: &mut Run) -> Result<Cleaned, Halt> {
        let mut items = tasks::cleaning::worktrees(run, self.yes)?;
        items.extend(tasks::cleaning::verify_caches(run, self.yes)?);
        items.extend(self.service_files(run)?);
        items.extend(self.old_output(run.host())?);
        let bytes = items.iter().filter(|item| item.kept_because.is_none()).map(|item| item.bytes).sum();
        Ok(Cleaned { items, bytes, freed: self.yes })
    }

    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
