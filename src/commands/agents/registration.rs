//! Telling an agent's program how to start the server, and the agent how to use it.

use serde::Serialize;

use crate::config::providers::McpServer;
use crate::contract::{OsText, words};

pub const INSTRUCTIONS: &str = "\
This project uses coyard to coordinate the people and agents who work on it. Unless you were given a task, call \
`prime` first: it says who you are and what is ready. Take work with `task_claim`, change files only in that task's \
`directory`, and hand the work in with `task_submit`; never merge or push it yourself. If you cannot do it, call \
`task_give_up`. Build and test with `do` in that `directory`. Read `inbox` between steps, `inbox_ack` what you have \
dealt with, and ask with `send`. A tool that changes something takes a `key`: make up a new one for each request, \
starting with your name, and reuse one only to repeat a call whose answer you did not get. If a reply's operation is \
still queued or running, call `op_wait`. Replies are brief; any tool takes `full: true` for every field.";

words! {
    Audience { Claude = "claude", Codex = "codex", Json = "json", Instructions = "instructions" }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Registration {
    pub server: McpServer,
    /// What is printed without `--json`.
    pub text: String,
}

impl Registration {
    pub fn new(audience: Audience, server: McpServer) -> Self {
        let text = match audience {
            Audience::Claude => {
                let variables = server
                    .env
                    .iter()
                    .flat_map(|(name, value)| ["--env".to_owned(), format!("{name}={value}")]);
                let words =
                    variables.chain(["--".to_owned(), server.command.clone()]).chain(server.args.clone());
                let words: Vec<_> = words.map(|word| OsText::from(word).quoted()).collect();
                format!("claude mcp add coyard {}", words.join(" "))
            }
            // `codex mcp add` can neither pass variables on nor approve tools.
            Audience::Codex => format!(
                "mkdir -p \"${{CODEX_HOME:-$HOME/.codex}}\" && codex mcp remove coyard >/dev/null &&\n\
                 cat >>\"${{CODEX_HOME:-$HOME/.codex}}/config.toml\" <<'END'\n\n\
                 [mcp_servers.coyard]\n{}\ndefault_tools_approval_mode = \"approve\"\nEND",
                server.toml_pairs().join("\n")
            ),
            Audience::Json => server.to_json(),
            Audience::Instructions => INSTRUCTIONS.to_owned(),
        };
        Self { server, text }
    }
}
