//! The commands that are tools, and who is offered each.

use crate::contract::Request;
use crate::contract::agent::{Acknowledge, SendMessage, SpawnAgent};
use crate::contract::command::RunCommand;
use crate::contract::control::{Cancel, RetryOperation};
use crate::contract::project::RunAction;
use crate::contract::request::Role;
use crate::contract::service::{Down, Restart, Up};
use crate::contract::task::{
    CancelTask, ClaimTask, CloseTask, CreateTask, EditTask, GiveUpTask, IntegrateTask, RecoverTask,
    RejectTask, SubmitTask, SyncTask,
};

/// The flag of `coyard mcp` that a tool needs.
#[derive(Clone, Copy)]
pub enum Grant {
    None,
    Spawn,
    Run,
}

#[derive(Clone, Copy)]
pub struct Tool {
    pub command: &'static str,
    /// The kind of operation that it submits.
    pub kind: Option<&'static str>,
    pub grant: Grant,
    /// The least role that it is listed for. The daemon decides who may call it.
    pub role: Role,
    /// The optional parameters that are listed for a worker, whose every turn pays for the list.
    pub worker_params: &'static [&'static str],
    /// It acts in one checkout, which for an agent that claimed a task through this server is not the server's own.
    pub takes_directory: bool,
    /// It may stop, replace or remove something.
    pub is_destructive: bool,
    /// It may reach beyond this machine.
    pub is_open_world: bool,
}

const fn read(command: &'static str) -> Tool {
    Tool {
        command,
        kind: None,
        grant: Grant::None,
        role: Role::Lead,
        worker_params: &[],
        takes_directory: false,
        is_destructive: false,
        is_open_world: false,
    }
}

const fn submit<R: Request>(command: &'static str) -> Tool {
    Tool { kind: Some(R::KIND), ..read(command) }
}

impl Tool {
    const fn for_workers(self, worker_params: &'static [&'static str]) -> Self {
        Self { role: Role::Worker, worker_params, ..self }
    }

    const fn in_checkout(self) -> Self {
        Self { takes_directory: true, ..self }
    }

    const fn destructive(self) -> Self {
        Self { is_destructive: true, ..self }
    }

    /// It runs commands of the project's or the caller's, which can do anything.
    const fn runs_commands(self) -> Self {
        Self { is_open_world: true, ..self.destructive() }
    }
}

pub const TOOLS: &[Tool] = &[
    read("prime").for_workers(&[]),
    read("progress"),
    read("inbox").for_workers(&["wait"]),
    submit::<Acknowledge>("inbox ack").for_workers(&[]),
    submit::<SendMessage>("send").for_workers(&[]),
    read("agent list"),
    Tool { grant: Grant::Spawn, ..submit::<SpawnAgent>("spawn").runs_commands() },
    read("fleet status"),
    submit::<CreateTask>("task create"),
    submit::<EditTask>("task edit").destructive(),
    read("task list").for_workers(&["ready"]),
    read("task show").for_workers(&["offset"]),
    submit::<ClaimTask>("task claim").for_workers(&["task_id"]),
    read("task path"),
    read("task diff").for_workers(&["offset"]),
    submit::<SubmitTask>("task submit").for_workers(&["commit"]),
    submit::<SyncTask>("task sync").for_workers(&["commit"]),
    submit::<GiveUpTask>("task give-up").for_workers(&[]),
    submit::<RejectTask>("task reject"),
    submit::<CloseTask>("task close").destructive(),
    submit::<RecoverTask>("task recover"),
    Tool { role: Role::Operator, ..submit::<CancelTask>("task cancel").destructive() },
    read("assignment show"),
    submit::<IntegrateTask>("integrate").runs_commands(),
    submit::<RunAction>("do").in_checkout().runs_commands().for_workers(&["action", "args", "directory"]),
    submit::<Up>("up").in_checkout().runs_commands().for_workers(&["services", "directory"]),
    submit::<Down>("down").in_checkout().destructive().for_workers(&["services", "directory"]),
    submit::<Restart>("restart").in_checkout().runs_commands(),
    read("ps").in_checkout().for_workers(&["directory"]),
    read("logs").in_checkout().for_workers(&["operation_id", "service", "tail", "directory"]),
    read("status").in_checkout(),
    Tool {
        grant: Grant::Run,
        ..submit::<RunCommand>("run").in_checkout().runs_commands().for_workers(&["directory"])
    },
    read("op list").in_checkout(),
    read("op show"),
    read("op wait").for_workers(&["operation_id"]),
    submit::<Cancel>("op cancel").destructive().for_workers(&["operation_id"]),
    submit::<RetryOperation>("op retry").runs_commands(),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_is_a_command_and_is_listed_only_for_those_who_may_call_it() {
        for tool in TOOLS {
            let command = crate::commands::all().find(|it| it.name == tool.command).expect(tool.command);
            assert_eq!(command.effect.mutates(), tool.kind.is_some(), "{}", tool.command);
            let names = Vec::from_iter(command.params().iter().map(crate::mcp::tools::param_name));
            assert!(tool.worker_params.iter().all(|it| names.contains(it)), "{}: {names:?}", tool.command);
            assert!(tool.kind.is_none_or(|it| crate::executor::kind(it).unwrap().policy.role <= tool.role));
        }
    }
}
