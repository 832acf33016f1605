//! Which commands are offered as tools, with which of their parameters.

use serde_json::{Map, Value as Json, json};

use crate::commands;
use crate::commands::agents::mcp::McpOptions;
use crate::commands::args::{Kind, Param};
use crate::commands::table::Command;
use crate::contract::text::{clip, suggestion};
use crate::contract::{Error, Result};

/// These act in one checkout, which for an agent that claimed a task through this server is not the server's own.
const IN_A_CHECKOUT: &[&str] = &["do", "up", "down", "restart", "ps", "logs", "status", "op list", "run"];

const OTHERS: &[&str] = &[
    "prime",
    "progress",
    "inbox",
    "inbox ack",
    "send",
    "agent list",
    "spawn",
    "task create",
    "task list",
    "task show",
    "task claim",
    "task path",
    "task diff",
    "task submit",
    "task reject",
    "task close",
    "task recover",
    "task cancel",
    "assignment show",
    "integrate",
    "op show",
    "op wait",
    "op cancel",
    "op retry",
];

/// Parameters for a terminal, or that reach beyond the server's project.
const WITHHELD: &[&str] = &["json", "help", "follow", "operation_id", "no_input", "all_projects"];

/// What one server lets its client do.
pub struct Offer(pub McpOptions);

pub fn tool_name(command: &Command) -> String {
    command.name.replace(' ', "_")
}

impl Offer {
    /// The flag of `coyard mcp` that this server lacks for the command of this name.
    pub(super) fn missing_flag(&self, command: &str) -> Option<&'static str> {
        match command {
            "run" if !self.0.allows_run => Some("--allow-run"),
            "spawn" if !self.0.allows_run && !self.0.allows_spawn => Some("--allow-spawn"),
            _ => None,
        }
    }

    fn candidates() -> impl Iterator<Item = &'static Command> {
        commands::all()
            .filter(|command| IN_A_CHECKOUT.contains(&command.name) || OTHERS.contains(&command.name))
    }

    fn commands(&self) -> impl Iterator<Item = &'static Command> {
        Self::candidates().filter(|command| self.missing_flag(command.name).is_none())
    }

    pub(super) fn find(&self, tool: &str) -> Result<&'static Command> {
        let Some(command) = Self::candidates().find(|command| tool_name(command) == tool) else {
            let names: Vec<_> = self.commands().map(tool_name).collect();
            let hint = suggestion(tool, names.iter().map(String::as_str));
            return Err(Error::invalid(format!("there is no tool {:?}{hint}", clip(tool, 64))));
        };
        match self.missing_flag(command.name) {
            Some(flag) => Err(Error::invalid(format!("`{tool}` is offered only by `coyard mcp {flag}`"))),
            None => Ok(command),
        }
    }

    pub(super) fn params(&self, command: &'static Command) -> impl Iterator<Item = Param> {
        command.params().into_iter().filter(move |param| match param.name {
            "project" => IN_A_CHECKOUT.contains(&command.name),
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
