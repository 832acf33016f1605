//! Telling an agent's program how to start the server, and the agent how to use it.

use serde::Serialize;

use crate::config::providers::McpServer;
use crate::contract::{OsText, words};

pub const INSTRUCTIONS: &str = "\
This project uses coyard to coordinate the people and agents who work on it. Call its `prime` tool first: it says who \
you are, what you are assigned and what is ready. Take work with `task_claim`, change files only in that task's \
worktree, and hand the work in with `task_submit`; never merge or push it yourself. Build and test with `do`, passing \
the worktree as `project`. Read `inbox` between steps, `inbox_ack` what you have dealt with, and ask with `send`. Each \
tool that changes something takes a `key`: make up a new one for each new request, and use the same one only to \
repeat a call whose answer you did not get. If a reply's operation is still queued or running, call `op_wait` until \
it has ended.";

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
        let shell_command = |program: &str| {
            let variables =
                server.env.iter().flat_map(|(name, value)| ["--env".to_owned(), format!("{name}={value}")]);
            let words = variables.chain(["--".to_owned(), server.command.clone()]).chain(server.args.clone());
            let words: Vec<_> = words.map(|word| OsText::from(word).quoted()).collect();
            format!("{program} mcp add coyard {}", words.join(" "))
        };
        let text = match audience {
            Audience::Claude | Audience::Codex => shell_command(audience.as_str()),
            Audience::Json => server.to_json(),
            Audience::Instructions => INSTRUCTIONS.to_owned(),
        };
        Self { server, text }
    }
}
