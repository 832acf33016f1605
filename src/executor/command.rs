//! `command.run`.

use super::run::Command;
use super::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::contract::command::RunCommand;
use crate::contract::fields::from_json;
use crate::contract::request::{Nothing, Role};
use crate::contract::{Error, Operation, OsText, Result};
use crate::store::Tx;

/// Checks that a command could start in `cwd`, or without one in the project's root.
pub fn check_directories(call: &Call, cwd: Option<&OsText>) -> Result<()> {
    for (argument, directory) in [("project", &call.project), ("cwd", cwd.unwrap_or(&call.project))] {
        if !directory.path().is_absolute() {
            return Err(Error::invalid(format!("`{argument}` must be an absolute path")).argument(argument));
        }
        if !directory.path().is_dir() {
            return Err(Error::not_found(format!("there is no directory {directory}")).argument(argument));
        }
    }
    Ok(())
}

pub fn shell(line: impl Into<OsText>) -> Vec<OsText> {
    vec!["sh".into(), "-c".into(), line.into()]
}

impl Executor for RunCommand {
    const POLICY: Policy = Policy::for_role(Role::Worker).with_terminal();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        if self.argv.first().is_none_or(|program| program.bytes().is_empty()) {
            return Err(Error::invalid("`argv` must start with the program to run").argument("argv"));
        }
        check_directories(call, self.cwd.as_ref())?;
        let title = self.argv.iter().take(100).map(OsText::quoted).collect::<Vec<_>>().join(" ");
        let schedule = self.schedule();
        let not_before = super::schedule::resolve(&schedule, host, call)?;
        Ok(Work { takes_input: true, not_before, ..Work::new(title, schedule) })
    }

    fn started(tx: &Tx, operation: &Operation) -> Result<()> {
        let program =
            from_json::<Self>(&operation.request).ok().and_then(|request| request.argv.into_iter().next());
        let name =
            program.as_ref().and_then(|program| program.path().file_name()).unwrap_or("command".as_ref());
        tx.only_step(operation.id, &name.to_string_lossy())
    }

    fn execute(self, run: &mut Run) -> Result<Nothing, Halt> {
        run.set_timeout(self.timeout);
        let (cwd, stdin) = (self.cwd.as_ref().unwrap_or(&run.operation().project), run.take_input());
        run.command(Command { stdin, key: Some("command"), ..Command::new(&self.argv, cwd.path()) })?;
        Ok(Nothing {})
    }
}
