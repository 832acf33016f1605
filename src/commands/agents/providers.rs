//! `spawn` and `launch`.

use std::io;
use std::os::unix::process::ExitStatusExt;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::commands::args::{Param, args, flag, operand};
use crate::commands::session::{Reply, Session, TerminalArgs};
use crate::commands::table::{Command, Effect, Run, Waiting};
use crate::config::providers;
use crate::console::say;
use crate::console::screen::Screen;
use crate::contract::agent::{Invocation, LaunchAgent, ReportExit, SpawnAgent, Spawned};
use crate::contract::error::Retry;
use crate::contract::request::{Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::task::TaskState;
use crate::contract::{Environment, Error, FailureCode, OperationId, Result, Span, fields};
use crate::platform::threads;
use crate::platform::tree::Identity;

/// The shell's statuses for a program that could not start.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

const PROVIDER: Param = operand("PROVIDER", "claude, codex, or one declared under [providers]");
const TASK: Param = flag("TASK", "The task's name or ID, or a unique ending of the ID");

pub const COMMANDS: &[Command] = &[
    Command {
        name: "launch",
        summary: "Run an agent's program on this terminal, as a lead or as a task's worker",
        about: "The provider gets a new agent's token, coyard's MCP server and a short prompt. With --task it runs in that \
                task's worktree. Without PROVIDER it is the only one that you have declared, or else whichever of claude \
                and codex is installed.\n\n\
                The provider owns the terminal, so there is no --json, and its exit status is passed on. Its token is \
                revoked when it exits; its task stays as it left it.",
        examples: &[
            ("coyard launch claude", "Talk to a lead, which creates tasks and spawns workers"),
            ("coyard launch codex --task Q69G5FAV", "Work on one task together with an agent"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Nothing>>(),
        run: &Run(launch),
    },
    Command {
        name: "spawn",
        summary: "Claim a task for a new worker, and run an agent's program in its worktree",
        about: "The operation lasts as long as the provider does and holds no gate. Its output is the transcript, and \
                cancelling it stops the provider. That the provider exits says nothing about the task: only its \
                `task submit` hands the work in.\n\n\
                If the task was rejected, failed to integrate or has lost its worker, the new one resumes in the same \
                worktree, with the reason in its prompt.",
        examples: &[("coyard spawn claude --task Q69G5FAV --detach", "Start a worker and return at once")],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Spawned>>(),
        run: &Run(spawn),
    },
];

args! {
    struct LaunchArgs {
        provider: Option<String> = PROVIDER,
        task: Option<String> = TASK,
    }

    struct SpawnArgs {
        provider: String = PROVIDER,
        task: String = TASK,
        timeout: Option<Span> = flag("DURATION", "Stop the provider after it has run this long; 1h by default"),
        waiting: Waiting,
        terminal: TerminalArgs,
    }
}

fn spawn(
    session: &Session,
    SpawnArgs { provider, task, timeout, waiting, terminal }: SpawnArgs,
) -> Result<Reply> {
    let (request, is_detached) = (SpawnAgent { provider, task_id: task, timeout }, waiting.detach);
    let Receipt { operation, replayed, first_id, output_tail, dropped_bytes, .. } = if is_detached {
        session.submit_detached(&request, terminal)?
    } else {
        session.follow(session.mutation(&request)?, terminal, waiting.wait)?
    };
    if !is_detached {
        session.check_status(&operation, output_tail.as_ref())?;
    }
    let known = operation.result.as_ref().or(operation.plan.as_ref()).and_then(|it| it.as_object());
    let spawned: Spawned = fields::from_json(known.unwrap_or(&Default::default()))?;
    let receipt =
        Receipt { operation, replayed, first_id, output_tail, dropped_bytes, result: Some(&spawned) };
    session.reply(&receipt, |screen| {
        if is_detached {
            draw_started(screen, &spawned, receipt.operation_id())
        } else {
            say_exited(&spawned)
        }
    })
}

fn draw_started(screen: &mut Screen, spawned: &Spawned, id: OperationId) {
    if screen.is_terminal() {
        say(format_args!("started {}; follow it with `coyard logs -f {}`", spawned.agent, id.short()));
    }
    screen.line(id.to_string());
}

fn say_exited(Spawned { agent, task_id, task_state, .. }: &Spawned) {
    match task_state {
        Some(TaskState::Assigned) | None => {
            say(format_args!(
                "{agent} exited with {task_id} not submitted; `spawn` resumes it, `task recover` reopens it"
            ));
        }
        Some(state) => say(format_args!("{agent} exited, and {task_id} is {state}")),
    }
}

fn launch(session: &Session, args: LaunchArgs) -> Result<Reply> {
    if session.json {
        return Err(
            Error::invalid("`launch` takes no --json: the provider owns the terminal").argument("json")
        );
    }
    let request = LaunchAgent { provider: args.provider, task_id: args.task };
    let Receipt { operation, replayed, result, .. } =
        session.follow(session.mutation(&request)?, TerminalArgs::NONE, None)?;
    let is_not_installed = operation.failed_with(FailureCode::SpawnFailed) && operation.steps.is_empty();
    if let Some(failure) = operation.failure.as_ref().filter(|_| is_not_installed) {
        say(&failure.message);
        return Ok(Reply { text: String::new(), status: NOT_FOUND });
    }
    session.check_status(&operation, None)?;
    // A replay that the caller did not ask for only follows a broken connection, and nothing has been run yet.
    if replayed && session.identity.is_given() {
        let refusal = Error::conflict(format!("{} has been launched already", operation.named()));
        return Err(refusal.advise(Retry::NewId));
    }
    let invocation: Invocation = fields::from_json(&result.unwrap_or_default())?;
    let mut env = std::env::vars_os().collect();
    providers::introduce(&mut env, &invocation, &session.client()?.home);
    let confined =
        invocation.directory.iter().try_for_each(|it| crate::isolation::confine(&mut env, it.path()));
    let status = confined.map_err(io::Error::other).and_then(|()| run_on_terminal(&invocation, &env));
    let status = status.unwrap_or_else(|cause| {
        say(format_args!(
            "cannot run {}: {cause}",
            invocation.argv.first().cloned().unwrap_or_default().quoted()
        ));
        if cause.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE }
    });
    if let Err(error) = report_exit(session, &invocation.agent, status) {
        let (error, agent) = (error.without_advice(), &invocation.agent);
        say(format_args!("{agent} still has its token ({error}); `coyard agent remove {agent}` revokes it"));
    }
    Ok(Reply { text: String::new(), status })
}

/// Returns the status as a shell reports it. It outlives every signal that it can, so that the exit gets recorded.
fn run_on_terminal(invocation: &Invocation, env: &Environment) -> io::Result<u8> {
    let (program, arguments) = invocation.argv.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = std::process::Command::new(&program.0);
    command
        .args(arguments.iter().map(|word| &word.0))
        .envs(env.iter().map(|(name, value)| (&name.0, &value.0)));
    invocation.directory.as_ref().map(|directory| command.current_dir(directory.path()));
    let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGHUP])?;
    let mut child = command.spawn()?;
    let provider = i32::try_from(child.id()).ok().and_then(Identity::of);
    let pass_on = move || {
        // The terminal sends the other two to the provider itself.
        for signal in signals.forever().filter(|signal| [SIGTERM, SIGHUP].contains(signal)) {
            provider.inspect(|provider| provider.signal(signal));
        }
    };
    threads::spawn("signals", pass_on).ok();
    let status = child.wait()?;
    Ok(status
        .code()
        .or(status.signal().map(|signal| 128 + signal))
        .and_then(|it| it.try_into().ok())
        .unwrap_or(1))
}

fn report_exit(session: &Session, agent: &str, status: u8) -> Result<()> {
    let mut mutation =
        session.mutation(&ReportExit { name: agent.to_owned(), exit_code: Some(status.into()) })?;
    let id = OperationId::generate();
    (mutation.submission.operation_id, mutation.key) = (Some(id), id.to_string());
    session.client()?.submit(&mutation, None).map(drop)
}
