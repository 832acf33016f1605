//! The programs that `spawn` and `launch` run as agents.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contract::agent::Invocation;
use crate::contract::request::{OPERATION_VARIABLE, TOKEN_VARIABLE};
use crate::contract::{Context, Environment, Error, Result};
use crate::platform::home::{Home, SETTINGS_VARIABLE};
use crate::platform::process::own_program;

/// In each argument, `{prompt}` stands for the prompt, and `{mcp_json}` and `{mcp_toml}` for how to start coyard's
/// MCP server as this agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// For `spawn`.
    pub command: Option<Vec<String>>,
    /// For `launch`.
    pub interactive: Option<Vec<String>>,
}

/// Each may use coyard's tools without asking. With no one there to ask, it may also edit its worktree.
pub fn built_in() -> BTreeMap<String, Provider> {
    let words =
        |parts: &[&str]| Some(parts.iter().flat_map(|part| part.split(' ')).map(str::to_owned).collect());
    let claude_tools = "--mcp-config {mcp_json} --allowedTools mcp__coyard -- {prompt}";
    let claude_alone = "--print --verbose --output-format stream-json --permission-mode acceptEdits";
    let codex_tools = "--config mcp_servers.coyard={mcp_toml} \
                       --config mcp_servers.coyard.default_tools_approval_mode=\"approve\" -- {prompt}";
    let codex_alone = "exec --skip-git-repo-check --sandbox workspace-write \
                       --config sandbox_workspace_write.exclude_slash_tmp=true \
                       --config sandbox_workspace_write.exclude_tmpdir_env_var=true";
    [("claude", claude_alone, claude_tools), ("codex", codex_alone, codex_tools)]
        .map(|(name, alone, tools)| {
            (
                name.to_owned(),
                Provider { command: words(&[name, alone, tools]), interactive: words(&[name, tools]) },
            )
        })
        .into()
}

/// How an agent's program starts `coyard mcp`. The variables are spelled out because some programs pass on none.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct McpServer {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The names of the other variables that the server should inherit, since actions run with its environment.
    #[serde(skip)]
    pub inherited: Vec<String>,
}

impl McpServer {
    /// This program, with these flags of `mcp`, and with the values of coyard's variables in `env` and the names of the
    /// others.
    pub fn new(home: &Home, flags: &[&str], env: &Environment) -> Result<Self> {
        let text = |path: &Path| {
            let refusal =
                || Error::invalid(format!("{} is not UTF-8, as MCP clients require", path.display()));
            path.to_str().map(str::to_owned).ok_or_else(refusal)
        };
        let given = [SETTINGS_VARIABLE, TOKEN_VARIABLE, OPERATION_VARIABLE]
            .into_iter()
            .filter_map(|name| Some((name, env.get(name).filter(|value| !value.bytes().is_empty())?.path())));
        let variables = given.chain([(Home::VARIABLE, home.root())]);
        let names = env.iter().filter_map(|(name, _)| name.0.to_str());
        Ok(Self {
            inherited: names.filter(|name| !name.starts_with("COYARD_")).map(str::to_owned).collect(),
            command: text(&own_program().cannot("find coyard's own program")?)?,
            args: ["mcp"].iter().chain(flags).map(|&word| word.to_owned()).collect(),
            env: variables.map(|(name, value)| Ok((name.to_owned(), text(value)?))).collect::<Result<_>>()?,
        })
    }

    /// As in Claude Code's `.mcp.json`.
    pub fn to_json(&self) -> String {
        json!({ "mcpServers": { "coyard": self } }).to_string()
    }

    /// Its keys and values, as under `mcp_servers` in Codex's `config.toml`.
    pub fn toml_pairs(&self) -> [String; 4] {
        // A JSON string is a TOML one, except that TOML wants DEL escaped too.
        let quote = |text: &String| Value::from(text.as_str()).to_string().replace('\x7f', r"\u007f");
        let list = |items: &[String]| items.iter().map(quote).collect::<Vec<_>>().join(", ");
        let env: Vec<_> = self.env.iter().map(|(name, value)| format!("{name} = {}", quote(value))).collect();
        [
            format!("command = {}", quote(&self.command)),
            format!("args = [{}]", list(&self.args)),
            format!("env = {{ {} }}", env.join(", ")),
            format!("env_vars = [{}]", list(&self.inherited)),
        ]
    }

    fn to_toml(&self) -> String {
        format!("{{ {} }}", self.toml_pairs().join(", "))
    }
}

/// `template` with its placeholders filled in. What is filled in is not searched for more.
pub fn expand(template: &[String], prompt: &str, server: &McpServer) -> Vec<String> {
    let values = [("prompt}", prompt), ("mcp_json}", &server.to_json()), ("mcp_toml}", &server.to_toml())];
    let fill = |after_brace: &str| {
        let filled =
            values.iter().find_map(|(name, value)| Some([value, after_brace.strip_prefix(name)?].concat()));
        filled.unwrap_or_else(|| format!("{{{after_brace}"))
    };
    let expand_one = |argument: &String| {
        let mut pieces = argument.split('{');
        pieces.next().map(str::to_owned).into_iter().chain(pieces.map(fill)).collect()
    };
    template.iter().map(expand_one).collect()
}

/// Tells a provider who it is, in place of whoever started it.
pub fn introduce(env: &mut Environment, invocation: &Invocation, home: &Home) {
    env.set(Home::VARIABLE, home.root());
    env.set(TOKEN_VARIABLE, invocation.token_file.clone());
    env.set("COYARD_AGENT", &invocation.agent);
    env.set("COYARD_TASK_ID", invocation.task_id.map(|id| id.to_string()).unwrap_or_default());
    env.set("COYARD_ASSIGNMENT_ID", invocation.assignment_id.map(|id| id.to_string()).unwrap_or_default());
    if let Some(directory) = &invocation.directory {
        env.set("PWD", directory.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(text: &str) -> McpServer {
        McpServer {
            command: text.into(),
            args: vec![text.into()],
            env: [("A".into(), text.into())].into(),
            inherited: vec![text.into()],
        }
    }

    #[test]
    fn a_prompt_is_never_searched_for_placeholders() {
        let template = ["{{prompt}} ${HOME} {prompt".to_owned(), String::new()];
        assert_eq!(expand(&template, "{mcp_json}", &server("x")), ["{{mcp_json}} ${HOME} {prompt", ""]);
    }

    #[test]
    fn any_path_survives_as_toml() {
        let awkward: String = ('\x01'..='\u{a0}').chain(['🦀']).collect();
        let parsed: toml::Table = format!("it = {}", server(&awkward).to_toml()).parse().unwrap();
        for value in [&parsed["it"]["command"], &parsed["it"]["args"][0], &parsed["it"]["env"]["A"]] {
            assert_eq!(value.as_str(), Some(awkward.as_str()));
        }
    }
}
