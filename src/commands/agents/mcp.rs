//! `mcp`.

use super::registration::{Audience, Registration};
use crate::commands::args::{Args, Param, args, flag, switch};
use crate::commands::session::{Reply, Session};
use crate::commands::table::{Command, Effect, Run};
use crate::config::providers::McpServer;
use crate::contract::request::{OPERATION_VARIABLE, TOKEN_VARIABLE};
use crate::contract::shape::Shape;
use crate::contract::{Environment, Error, OsText, Result};

use crate::platform::home::{Home, SETTINGS_VARIABLE};

/// What a server lets its client do.
pub struct McpOptions {
    pub project: OsText,
    /// Command lines of the client's choosing may be run, outside whatever sandbox the client is in.
    pub allows_run: bool,
    /// Providers may be started, with prompts of the client's choosing.
    pub allows_spawn: bool,
    /// Replies have every field, and not only those that an agent reads.
    pub is_full: bool,
}

pub const COMMANDS: &[Command] = &[Command {
    name: "mcp",
    summary: "Serve coyard's commands as MCP tools, on standard input and output",
    about: "The tools are named after the commands, as in `task_claim`, and return a brief form of what --json prints. Those that change \
            something require a `key`. No call waits longer than 25 seconds: it returns the operation, for `op_wait`.\n\n\
            The server runs outside its agent's sandbox, so by default it offers the project's declared actions but \
            no way to give a command line. It acts as the agent whose token COYARD_TOKEN_FILE names, and without one \
            as the operator. `spawn` and `launch` register it for the built-in providers by themselves.",
    examples: &[
        ("coyard mcp --print claude", "The command that registers the server with Claude Code"),
        ("coyard mcp --print instructions >> AGENTS.md", "Tell agents how to use it"),
    ],
    effect: Effect::Reads,
    data: Shape::of::<Registration>(),
    run: &Run(run),
}];

args! {
    struct McpArgs {
        print: Option<Audience> =
            flag("WHAT", "Do not serve, but print the registration for claude or codex, the json that other clients take, or \
             instructions for an agent"),
        flags: ServerFlags,
    }

    struct ServerFlags {
        allow_spawn: bool = switch("Also offer `spawn`, which starts providers"),
        allow_run: bool = switch("Also offer `run`, `spawn`, arguments for actions, and any project"),
        full: bool = switch("Reply with all that --json prints"),
    }
}

fn run(session: &Session, McpArgs { print, flags }: McpArgs) -> Result<Reply> {
    if let Some(audience) = print {
        return print_registration(session, audience);
    }
    let Some(serve) = session.mcp.filter(|_| !session.json) else {
        return Err(Error::invalid("`mcp` takes --json only with --print").argument("json"));
    };
    let project = session.project()?;
    serve(McpOptions {
        project,
        allows_run: flags.allow_run,
        allows_spawn: flags.allow_spawn,
        is_full: flags.full,
    })?;
    Ok(Reply::default())
}

fn print_registration(session: &Session, audience: Audience) -> Result<Reply> {
    let mut flags: Vec<_> =
        ServerFlags::params().iter().filter(|it| session.values.has(it)).map(Param::spelling).collect();
    if session.global.project.is_some() {
        flags.extend(["--project".to_owned(), session.project()?.to_string()]);
    }
    let absolute = |name| Some((name, std::path::absolute(std::env::var_os(name)?).ok()?));
    let mut env: Environment = std::env::vars_os().collect();
    env.remove(OPERATION_VARIABLE);
    [SETTINGS_VARIABLE, TOKEN_VARIABLE]
        .into_iter()
        .filter_map(absolute)
        .for_each(|(name, path)| env.set(name, path));
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let registration = Registration::new(audience, McpServer::new(&Home::locate()?, &flags, &env)?);
    session.reply(&registration, |screen| screen.paragraph("", &registration.text))
}
