//! The tools that one server offers, and their parameters.

use serde_json::{Map, Value as Json, json};

use super::catalogue::{Grant, TOOLS, Tool};
use crate::client::Client;
use crate::commands;
use crate::commands::agents::mcp::McpOptions;
use crate::commands::args::{Kind, Param};
use crate::commands::table::Command;
use crate::contract::agent::Prime;
use crate::contract::request::{Door, Role, TOKEN_VARIABLE};
use crate::contract::text::{clip, suggestion};
use crate::contract::{Error, Result};

/// Parameters for a terminal, or that reach beyond the server's project.
const WITHHELD: &[&str] = &["json", "help", "follow", "operation_id", "no_input", "all_projects", "attach"];

/// What one server lets its client do.
pub struct Offer(pub McpOptions);

pub fn tool_name(command: &Command) -> String {
    command.name.replace([' ', '-'], "_")
}

/// Tools call a thing what their replies do, where commands have shorter flags.
pub fn param_name(param: &Param) -> &'static str {
    match param.name {
        "task" => "task_id",
        "operation" => "operation_id",
        "assignment" => "assignment_id",
        "project" => "directory",
        "after" if !param.repeats => "cursor",
        name => name,
    }
}

fn tools() -> impl Iterator<Item = (&'static Command, &'static Tool)> {
    commands::all()
        .filter_map(|command| Some((command, TOOLS.iter().find(|tool| tool.command == command.name)?)))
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

    fn tools(&self) -> impl Iterator<Item = (&'static Command, &'static Tool)> {
        tools().filter(|(_, tool)| self.missing_flag(tool.grant).is_none())
    }

    pub(super) fn find(&self, name: &str) -> Result<&'static Command> {
        let Some((command, tool)) = tools().find(|(command, _)| tool_name(command) == name) else {
            let names: Vec<_> = self.tools().map(|(command, _)| tool_name(command)).collect();
            let hint = suggestion(name, names.iter().map(String::as_str));
            return Err(Error::invalid(format!("there is no tool {:?}{hint}", clip(name, 64))));
        };
        match self.missing_flag(tool.grant) {
            Some(flag) => Err(Error::invalid(format!("`{name}` is offered only by `coyard mcp {flag}`"))),
            None => Ok(command),
        }
    }

    pub(super) fn params(&self, command: &'static Command) -> impl Iterator<Item = Param> {
        command.params().into_iter().filter(move |param| match param.name {
            "project" => TOOLS.iter().any(|tool| tool.command == command.name && tool.takes_directory),
            // Bytes are the name of a file to read, or arguments for a program.
            "label" if command.name == "op retry" => false,
            name => !WITHHELD.contains(&name) && (param.kind != Kind::Bytes || self.0.allows_run),
        })
    }

    /// An agent whose role cannot be read is listed a worker's tools, whose calls then say what is wrong.
    fn role(&self) -> Role {
        if std::env::var_os(TOKEN_VARIABLE).is_none_or(|file| file.is_empty()) {
            return Role::Operator;
        }
        let prime = Prime { project: Some(self.0.project.clone()) };
        Client::new(Door::Mcp).and_then(|client| client.query(&prime)).map_or(Role::Worker, |it| it.role)
    }

    pub(super) fn describe(&self) -> Vec<Json> {
        let role = self.role();
        let describe = |(command, tool): (&'static Command, &Tool)| {
            let is_listed = |it: &Param| {
                role > Role::Worker || is_required(it) || tool.worker_params.contains(&param_name(it))
            };
            let params = Vec::from_iter(self.params(command).filter(is_listed));
            let properties: Map<_, _> =
                params.iter().map(|it| (param_name(it).to_owned(), schema(it))).collect();
            let required = Vec::from_iter(params.iter().filter(|it| is_required(it)).map(param_name));
            let mut input = json!({ "type": "object", "properties": properties });
            if !required.is_empty() {
                input["required"] = required.into();
            }
            let mut annotations = json!({
                "readOnlyHint": tool.kind.is_none(),
                "destructiveHint": tool.is_destructive,
                "openWorldHint": tool.is_open_world,
            });
            if tool.kind.is_some() {
                annotations["idempotentHint"] = true.into();
            }
            json!({ "name": tool_name(command), "description": command.summary, "inputSchema": input, "annotations": annotations })
        };
        self.tools().filter(|(_, tool)| tool.role <= role).map(describe).collect()
    }
}

/// A client that times out can repeat a mutation safely only if it chose the key.
pub fn is_required(param: &Param) -> bool {
    param.is_required || param.name == "key"
}

fn schema(param: &Param) -> Json {
    let one = match param.kind {
        Kind::Switch => json!({ "type": "boolean" }),
        Kind::Number => json!({ "type": "integer" }),
        Kind::Text | Kind::Choice(_) | Kind::Bytes | Kind::Duration => json!({ "type": "string" }),
    };
    let mut schema = if param.repeats { json!({ "type": "array", "items": one }) } else { one };
    schema["description"] = match param_name(param) {
        "task_id" | "operation_id" => return schema,
        "key" => "Unique, 8 to 128 characters",
        "wait" => "How long to wait, up to 25s",
        "offset" => "The last `next_offset`",
        "detach" => "Return the operation at once",
        "directory" => "A task's; by default, the current one",
        _ => param.help,
    }
    .into();
    schema
}
