//! `project.init`, which writes a project file.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::command::check_directories;
use super::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::config::project::init;
use crate::contract::command::Schedule;
use crate::contract::project::{InitProject, Initialized};
use crate::contract::request::Role;
use crate::contract::{Context, Error, Operation, OperationId, Result};
use crate::hooks;
use crate::platform::files;
use crate::platform::home::PROJECT_FILE;
use crate::store::Tx;

impl Executor for InitProject {
    const POLICY: Policy = Policy::for_role(Role::Operator);

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        check_directories(call, None)?;
        let path = call.project.path().join(PROJECT_FILE);
        if path.symlink_metadata().is_ok() {
            return Err(Error::conflict(format!("{} exists already, and is left as it is", path.display())));
        }
        init::generate(call.project.path())?;
        Ok(Work::new("init", Schedule { parallel: true, ..Schedule::default() }))
    }

    fn execute(self, run: &mut Run) -> Result<Initialized, Halt> {
        let root = run.operation().project.path();
        let (path, (text, file)) = (root.join(PROJECT_FILE), init::generate(root)?);
        hooks::point("init.before_write");
        // An earlier attempt may have written it.
        if !fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            create(&path, &text, 0o666 & !run.attributes().umask)?;
        }
        hooks::point("init.after_write");
        let (actions, services) = (file.actions.into_keys().collect(), file.services.into_keys().collect());
        Ok(Initialized { path: path.into(), actions, services })
    }

    /// It never overwrites, so it is always safe to repeat.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}

fn create(path: &Path, text: &str, mode: u32) -> Result<()> {
    let created = files::private().create_new(true).mode(mode).open(path);
    let mut file = created.cannot(format_args!("create {}", path.display()))?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path))).cannot(format_args!("write {}", path.display()))?;
    // The daemon's own umask does not apply.
    file.set_permissions(Permissions::from_mode(mode)).ok();
    files::sync_parent(path).ok();
    Ok(())
}
