//! `mcp`.

use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Effect, Param, Value};
use crate::config::providers::McpServer;
use crate::contract::request::TOKEN_VARIABLE;
use crate::contract::shape::Shape;
use crate::contract::{Environment, Error, Result};
use crate::mcp::registration::{Audience, Registration};
use crate::mcp::{self, Offer};
use crate::platform::home::{Home, SETTINGS_VARIABLE};

const ALLOWANCES: &[Param] = &[
    Param::switch("allow_spawn", "Also offer `spawn`, which starts providers"),
    Param::switch("allow_run", "Also offer `run`, `spawn`, arguments for actions, and any project"),
];

pub const COMMANDS: &[Command] = &[Command {
    name: "mcp",
    summary: "Serve coyard's commands as MCP tools, on standard input and output",
    about: "The tools are named after the commands, as in `task_claim`, and return what --json prints. Those that change \
            something require a `key`. No call waits longer than 25 seconds: it returns the operation, for `op_wait`.\n\n\
            The server runs outside its agent's sandbox, so by default it offers the project's declared actions but \
            no way to give a command line. It acts as the agent whose token COYARD_TOKEN_FILE names, and without one \
            as the operator. `spawn` and `launch` register it for the built-in providers by themselves.",
    params: &[
        &[Param::flag(
            "print",
            Value::Text,
            "WHAT",
            "Do not serve, but print the registration for claude or codex, the json that other clients take, or \
             instructions for an agent",
        )],
        ALLOWANCES,
    ],
    examples: &[
        ("coyard mcp --print claude", "The command that registers the server with Claude Code"),
        ("coyard mcp --print instructions >> AGENTS.md", "Tell agents how to use it"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Registration>(),
    run,
}];

fn run(session: &Session) -> Result<Reply> {
    let args = &session.args;
    if let Some(audience) = args.parsed("print")? {
        return print_registration(session, audience);
    }
    if session.json {
        return Err(Error::invalid("`mcp` takes --json only with --print").argument("json"));
    }
    let project = session.project()?;
    mcp::serve(Offer { project, allows_run: args.has("allow_run"), allows_spawn: args.has("allow_spawn") })?;
    Ok(Reply::default())
}

fn print_registration(session: &Session, audience: Audience) -> Result<Reply> {
    let mut flags: Vec<_> =
        ALLOWANCES.iter().filter(|it| session.args.has(it.name)).map(Param::spelling).collect();
    if session.args.has("project") {
        flags.extend(["--project".to_owned(), session.project()?.to_string()]);
    }
    let absolute = |name| Some((name, std::path::absolute(std::env::var_os(name)?).ok()?));
    let env: Environment = [SETTINGS_VARIABLE, TOKEN_VARIABLE].into_iter().filter_map(absolute).collect();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let registration = Registration::new(audience, McpServer::new(&Home::locate()?, &flags, &env)?);
    session.reply(&registration, |screen| screen.line(&registration.text))
}
