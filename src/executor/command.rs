//! `command.run` and `command.batch`.

use super::kind::needs;
use super::run::Command;
use super::{Call, Executor, Halt, Host, Policy, Record, Recorder, Run, Work};
use crate::contract::command::{Batched, RunBatch, RunCommand, Schedule, scheduled};
use crate::contract::fields::{from_json, to_fields};
use crate::contract::request::{Nothing, Role};
use crate::contract::{Error, Operation, OperationId, OsText, Request, Result};
use crate::store::Tx;
use crate::store::transitions::{Accepted, Enqueued};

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
    const POLICY: Policy = Policy::for_role(Role::Worker);

    fn plan(&self, _: &Host, call: &mut Call) -> Result<Work> {
        if self.argv.first().is_none_or(|program| program.bytes().is_empty()) {
            return Err(Error::invalid("`argv` must start with the program to run").argument("argv"));
        }
        check_directories(call, self.cwd.as_ref())?;
        let title = self.argv.iter().take(100).map(OsText::quoted).collect::<Vec<_>>().join(" ");
        Ok(Work { takes_input: true, ..Work::new(title, self.schedule()) })
    }

    fn started(tx: &Tx, operation: &Operation) -> Result<()> {
        let program =
            from_json::<Self>(&operation.request).ok().and_then(|request| request.argv.into_iter().next());
        let name =
            program.as_ref().and_then(|program| program.path().file_name()).unwrap_or("command".as_ref());
        tx.first_step(operation.id, &name.to_string_lossy())
    }

    fn execute(self, run: &mut Run) -> Result<Nothing, Halt> {
        run.set_timeout(self.timeout);
        let (cwd, stdin) = (self.cwd.as_ref().unwrap_or(&run.operation().project), run.take_input());
        run.command(Command { stdin, ..Command::new(&self.argv, cwd.path()) })?;
        Ok(Nothing {})
    }
}

impl Recorder for RunBatch {
    const POLICY: Policy = Policy::for_role(Role::Worker);

    fn plan(self, _: &Host, call: &mut Call) -> Result<Record<Batched>> {
        let count = self.commands.len();
        if count == 0 {
            return Err(Error::invalid("the batch holds no commands").argument("commands"));
        }
        crate::contract::operation::check_queue_length(count)?;
        check_directories(call, self.cwd.as_ref())?;
        let (if_idle, packed) = (self.if_idle, call.inheritance.pack());
        let write = move |tx: &Tx, call: &Call| {
            let schedule = Schedule { if_idle: false, ..self.schedule() };
            let (needs, environment) = (needs(tx, &schedule, &call.project)?, tx.store_environment(&packed)?);
            let work = Enqueued { needs: &needs, plan: None, environment, has_input: false, retry_of: None };
            let (mut first, rest) = (None, Schedule { after: Vec::new(), ..schedule.clone() });
            let enqueue = |line: &OsText| {
                let after = if first.is_none() { schedule.after.clone() } else { Vec::new() };
                let request = scheduled!(
                    RunCommand { argv: shell(line.clone()), cwd: self.cwd.clone() },
                    Schedule { after, ..rest.clone() }
                );
                let id = OperationId::generate();
                let accepted = Accepted {
                    id,
                    key: &id.to_string(),
                    kind: RunCommand::KIND,
                    project: &call.project,
                    actor: &call.actor,
                    request: &to_fields(&request),
                    title: &line.lossy(),
                    label: self.label.as_deref(),
                };
                let ticket = tx.enqueue_in_batch(call.id, &accepted, &work, first.as_ref())?;
                first.get_or_insert(ticket);
                Ok(id)
            };
            Ok(Batched { operation_ids: self.commands.iter().map(enqueue).collect::<Result<_>>()? })
        };
        Ok(Record { if_idle, ..Record::new(format!("batch of {count}"), write) })
    }
}
