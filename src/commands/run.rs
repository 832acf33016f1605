//! `run` and `batch`.

use std::ffi::OsStr;
use std::fs::File;
use std::io;

use super::wait;
use crate::commands::args::{Kind, Param, Value, args, flag, operand, rest, switch};
use crate::commands::session::{Reply, Session, TerminalArgs};
use crate::commands::table::{Command, Effect, Run, Waiting};
use crate::console::{say, views};
use crate::contract::command::{Batched, RunBatch, RunCommand, Schedule, scheduled};
use crate::contract::due::Due;
use crate::contract::request::{LARGEST_BODY, Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Code, Error, OsText, Request, Result, Span, fields};
use crate::platform::files;

pub const COMMANDS: &[Command] = &[
    Command {
        name: "run",
        summary: "Run a command when it is the project's turn",
        about: "The command gets your arguments, directory, environment, umask, limits, input and terminal, and its \
                output and exit status are passed on.\n\n\
                On a terminal, Ctrl-C and Ctrl-Z reach the command, and Ctrl-\\ detaches from it. While it is queued, or \
                has no terminal, Ctrl-C cancels it and a second Ctrl-C kills it.\n\n\
                If coyard ends in any other way, the command goes on: pick it up with `coyard attach`, \
                `coyard logs --follow` or `coyard op wait`.",
        examples: &[
            ("coyard run -- make test", "Wait for the project's turn, then act like `make test`"),
            ("coyard run --key deploy-4f2a91c -- ./deploy.sh", "Deploy once, however often this is repeated"),
            ("coyard run --detach --label nightly --timeout 2h -- make all", "Queue it and return at once"),
            ("coyard run --detach --at 02:00 -- make all", "Run it tonight, if the daemon is running then"),
        ],
        effect: Effect::RunsCommand,
        data: Shape::of::<Receipt<Nothing>>(),
        run: &Run(run),
    },
    Command {
        name: "batch",
        summary: "Queue one shell command for each line of a file",
        about: "All the lines are accepted, or none. Each becomes an operation that runs `sh -c LINE` with these \
                options. Blank lines and lines that start with # are skipped.\n\n\
                It prints the operations' IDs and returns at once, unless --wait is given.",
        examples: &[
            (
                "coyard batch --parallel --gate gpu --label sweep jobs.txt",
                "As many at a time as the gate has slots",
            ),
            ("echo 'make test' | coyard batch --wait 1h -", "Queue from a pipe, and wait for all of it"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Batched>>(),
        run: &Run(batch),
    },
];

args! {
    /// The flags that say when an operation may run.
    pub struct ScheduleArgs {
        label: Option<String> = flag("TEXT", "Tag it, to list, await or cancel it with others").short('l'),
        after: Vec<String> = flag("OP", "Run only once this operation has succeeded; may be repeated"),
        at: Option<Due> = flag("TIME", "Run no earlier than 02:00, \"2027-03-01 09:00\" or +20m, in local time"),
        timeout: Option<Span> = flag("DURATION", "Stop it after it has run this long (exit 124)"),
        if_idle: bool = switch("Refuse (exit 5), recording nothing, unless it can start at once"),
        gate: Vec<String> =
            flag("NAME", "Hold a slot of this gate, which all projects share; may be repeated").short('g'),
        parallel: bool =
            switch("It does not change the project, so it need not wait for the project's turn").short('p'),
    }

    struct RunArgs {
        argv: Vec<OsText> = rest("COMMAND", "The program and its arguments, with no shell").required(),
        waiting: Waiting,
        terminal: TerminalArgs,
        schedule: ScheduleArgs,
    }

    struct BatchArgs {
        file: OsText = operand("FILE", "The commands; - reads standard input"),
        waiting: Waiting,
        schedule: ScheduleArgs,
    }
}

impl ScheduleArgs {
    pub fn into_schedule(self, session: &Session) -> Schedule {
        let Self { label, after, at, timeout, if_idle, gate, parallel } = self;
        if at.is_some() && !session.json {
            say(
                "--at needs a running daemon: after a stop or a reboot, the work waits for the next coyard command; \
                 `coyard daemon unit` starts one at login",
            );
        }
        Schedule { label, after, at, timeout, if_idle, gates: gate, parallel }
    }
}

impl Value for Due {
    const KIND: Kind = Kind::Text;

    fn from_word(_: &Param, word: &OsStr) -> Result<Self> {
        word.to_string_lossy().parse()
    }
}

fn run(session: &Session, args: RunArgs) -> Result<Reply> {
    let request = scheduled!(
        RunCommand { argv: args.argv, cwd: Some(session.cwd()?.into()) },
        args.schedule.into_schedule(session)
    );
    session.perform_then(&request, args.waiting, args.terminal, |receipt| session.reply(receipt, |_| {}))
}

fn batch(session: &Session, BatchArgs { file, waiting, schedule }: BatchArgs) -> Result<Reply> {
    let commands = read_commands(&file)?;
    let request = scheduled!(
        RunBatch { commands: commands, cwd: Some(session.cwd()?.into()) },
        schedule.into_schedule(session)
    );
    submit_batch(session, &request, waiting)
}

/// Submits a request that queues many operations, and prints their IDs.
pub fn submit_batch(
    session: &Session,
    request: &impl Request<Result = Batched>,
    waiting: Waiting,
) -> Result<Reply> {
    let waits = waiting.wait.is_some() && !waiting.detach;
    // Told of the wait, the daemon refuses one that could never end before it queues anything.
    let receipt = session.submit_within(request, waits.then(|| session.deadline(waiting.wait)))?;
    let Batched { operation_ids } =
        fields::from_json(receipt.result.as_ref().unwrap_or(&Default::default()))?;
    if waits {
        wait::await_all(session, &operation_ids, waiting.wait).map_err(|mut error| {
            error.details.is_batch = true;
            error
        })?;
    }
    session.reply(&receipt, |screen| {
        if receipt.replayed {
            say("this batch was already accepted; it does not run again");
        }
        operation_ids.is_empty().then(|| say("there was nothing to queue"));
        match screen.is_terminal() && operation_ids.len() > 20 {
            true => screen.line(format!("accepted {}", views::count(operation_ids.len(), "operation"))),
            false => operation_ids.iter().for_each(|id| screen.line(id.to_string())),
        }
    })
}

fn read_commands(file: &OsText) -> Result<Vec<OsText>> {
    let limit = LARGEST_BODY as u64;
    let (name, read) = match file.bytes() {
        b"-" => ("standard input".to_owned(), files::read_bounded(io::stdin(), limit)),
        _ => (file.to_string(), File::open(file.path()).and_then(|file| files::read_bounded(file, limit))),
    };
    let text = files::plain_lines(&read.map_err(|cause| {
        let error = Error::io(format_args!("read {name}"), &cause).argument("file");
        if error.code == Code::Internal { error.coded(Code::InvalidArgument) } else { error }
    })?);
    let mut commands = Vec::new();
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_start)) {
        let fault = |what| Err(Error::invalid(format!("{name}:{number}: {what}")).argument("file"));
        let backslashes = line.iter().rev().take_while(|&&byte| byte == b'\\').count();
        match line {
            _ if line.contains(&0) => {
                return fault("this holds NUL bytes, as UTF-16 does; save the file as UTF-8");
            }
            _ if line.contains(&b'\r') => {
                return fault("this holds a carriage return; end lines with LF or CRLF");
            }
            [] | [b'#', ..] => {}
            _ if backslashes % 2 == 1 => {
                return fault("each line is a command of its own, so it cannot end in `\\`");
            }
            _ => commands.push(OsText::from_bytes(line)),
        }
    }
    if commands.is_empty() {
        return Err(Error::invalid(format!("{name} holds no commands")).argument("file"));
    }
    Ok(commands)
}
