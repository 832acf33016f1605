//! Which commands are offered as tools, with which of their parameters.

use serde_json::{Map, Value as Json, json};

use crate::commands;
use crate::commands::agents::mcp::McpOptions;
use crate::commands::args::{Kind, Param};
use crate::commands::table::Command;
use crate::contract::agent::{Acknowledge, SendMessage, SpawnAgent};
use crate::contract::command::RunCommand;
use crate::contract::control::{Cancel, RetryOperation};
use crate::contract::project::RunAction;
use crate::contract::service::{Down, Restart, Up};
use crate::contract::task::{
    CancelTask, ClaimTask, CloseTask, CreateTask, IntegrateTask, RecoverTask, RejectTask, SubmitTask,
};
use crate::contract::text::{clip, suggestion};
use crate::contract::{Error, Request, Result};

/// The flag of `coyard mcp` that a tool needs. Each allows all that those before it do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Grant {
    None,
    Spawn,
    Run,
}

pub struct Tool {
    command: &'static str,
    /// The kind of operation that it submits.
    pub kind: Option<&'static str>,
    pub grant: Grant,
    /// It acts in one checkout, which for an agent that claimed a task through this server is not the server's own.
    takes_directory: bool,
}

impl Tool {
    const fn read(command: &'static str) -> Self {
        Self { command, kind: None, grant: Grant::None, takes_directory: false }
    }

    const fn submit<R: Request>(command: &'static str) -> Self {
        Self { kind: Some(R::KIND), ..Self::read(command) }
    }

    const fn in_checkout(self) -> Self {
        Self { takes_directory: true, ..self }
    }
}

pub const TOOLS: &[Tool] = &[
    Tool::read("prime"),
    Tool::read("progress"),
    Tool::read("inbox"),
    Tool::submit::<Acknowledge>("inbox ack"),
    Tool::submit::<SendMessage>("send"),
    Tool::read("agent list"),
    Tool { grant: Grant::Spawn, ..Tool::submit::<SpawnAgent>("spawn") },
    Tool::submit::<CreateTask>("task create"),
    Tool::read("task list"),
    Tool::read("task show"),
    Tool::submit::<ClaimTask>("task claim"),
    Tool::read("task path"),
    Tool::read("task diff"),
    Tool::submit::<SubmitTask>("task submit"),
    Tool::submit::<RejectTask>("task reject"),
    Tool::submit::<CloseTask>("task close"),
    Tool::submit::<RecoverTask>("task recover"),
    Tool::submit::<CancelTask>("task cancel"),
    Tool::read("assignment show"),
    Tool::submit::<IntegrateTask>("integrate"),
    Tool::submit::<RunAction>("do").in_checkout(),
    Tool::submit::<Up>("up").in_checkout(),
    Tool::submit::<Down>("down").in_checkout(),
    Tool::submit::<Restart>("restart").in_checkout(),
    Tool::read("ps").in_checkout(),
    Tool::read("logs").in_checkout(),
    Tool::read("status").in_checkout(),
    Tool { grant: Grant::Run, ..Tool::submit::<RunCommand>("run").in_checkout() },
    Tool::read("op list").in_checkout(),
    Tool::read("op show"),
    Tool::read("op wait"),
    Tool::submit::<Cancel>("op cancel"),
    Tool::submit::<RetryOperation>("op retry"),
];

fn tool_of(command: &Command) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.command == command.name)
}

/// Parameters for a terminal, or that reach beyond the server's project.
const WITHHELD: &[&str] = &["json", "help", "follow", "operation_id", "no_input", "all_projects", "attach"];

/// What one server lets its client do.
pub struct Offer(pub McpOptions);

pub fn tool_name(command: &Command) -> String {
    command.name.replace(' ', "_")
}

impl Offer {
    /// The flag of `coyard mcp` that this server lacks for `grant`.
    pub(super) fn missing_flag(&self, grant: Grant) -> Option<&'static str> {
        match grant {
            Grant::Run if !self.0.allows_run => Some("--allow-run"),
            Grant::Spawn if !self.0.allows_run && !self.0.allows_spawn => Some("--allow-spawn"),
            _ => None,
        }
    }

    fn commands(&self) -> impl Iterator<Item = &'static Command> {
        commands::all()
            .filter(|command| tool_of(command).is_some_and(|it| self.missing_flag(it.grant).is_none()))
    }

    pub(super) fn find(&self, tool: &str) -> Result<&'static Command> {
        let command = commands::all().find(|command| tool_name(command) == tool);
        let Some((command, Tool { grant, .. })) = command.and_then(|it| Some((it, tool_of(it)?))) else {
            let names: Vec<_> = self.commands().map(tool_name).collect();
            let hint = suggestion(tool, names.iter().map(String::as_str));
            return Err(Error::invalid(format!("there is no tool {:?}{hint}", clip(tool, 64))));
        };
        match self.missing_flag(*grant) {
            Some(flag) => Err(Error::invalid(format!("`{tool}` is offered only by `coyard mcp {flag}`"))),
            None => Ok(command),
        }
    }

    pub(super) fn params(&self, command: &'static Command) -> impl Iterator<Item = Param> {
        command.params().into_iter().filter(move |param| match param.name {
            "project" => tool_of(command).is_some_and(|tool| tool.takes_directory),
            // Bytes are the name of a file to read, or arguments for a program.
            name => !WITHHELD.contains(&name) && (param.kind != Kind::Bytes || self.0.allows_run),
        })
    }

    pub(super) fn describe(&self) -> Vec<Json> {
        let describe = |command: &'static Command| {
            let properties: Map<_, _> =
                self.params(command).map(|it| (it.name.to_owned(), schema(&it))).collect();
            let required: Vec<_> = self.params(command).filter(is_required).map(|it| it.name).collect();
            json!({
                "name": tool_name(command),
                "description": command.summary,
                "inputSchema": {
                    "type": "object",
                    "properties": properties,
                    "required": required,
                    "additionalProperties": false,
                },
                "annotations": { "readOnlyHint": !command.effect.mutates(), "idempotentHint": true },
            })
        };
        self.commands().map(describe).collect()
    }
}

/// A client that times out can repeat a mutation safely only if it chose the key.
pub fn is_required(param: &Param) -> bool {
    param.is_required || param.name == "key"
}

fn schema(param: &Param) -> Json {
    let one = match param.kind {
        Kind::Switch => json!({ "type": "boolean" }),
        Kind::Number => json!({ "type": "integer", "minimum": 0 }),
        Kind::Text | Kind::Choice(_) | Kind::Bytes | Kind::Duration => json!({ "type": "string" }),
    };
    let mut schema = if param.repeats { json!({ "type": "array", "items": one }) } else { one };
    schema["description"] = match param.name {
        "key" => {
            "Idempotency key, 8 to 128 characters. New for each new request; the same only to repeat one"
        }
        "wait" => "How long to wait, such as 10s; at most 25s",
        "detach" => "Return the operation at once",
        "project" => "A task's worktree to act in, in place of this server's project",
        _ => param.help,
    }
    .into();
    schema
}
