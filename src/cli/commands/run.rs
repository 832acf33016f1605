//! `run` and `batch`.

use std::fs::File;
use std::io;

use super::wait;
use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Effect, Param, Value, WAITING};
use crate::cli::{say, views};
use crate::contract::command::{Batched, RunBatch, RunCommand, Schedule, scheduled};
use crate::contract::request::{LARGEST_BODY, Nothing, Receipt};
use crate::contract::shape::Shape;
use crate::contract::{Code, Error, OsText, Result, Span, fields};
use crate::platform::files;

/// The flags that say when an operation may run.
pub const SCHEDULE: &[Param] = &[
    Param::flag("label", Value::Text, "TEXT", "Tag it, to list, await or cancel it with others").short('l'),
    Param::flag("after", Value::Text, "OP", "Run only once this operation has succeeded; may be repeated")
        .repeated(),
    Param::flag("timeout", Value::Duration, "DURATION", "Stop it after it has run this long (exit 124)"),
    Param::switch("if_idle", "Refuse (exit 5), recording nothing, unless it can start at once"),
    Param::flag(
        "gate",
        Value::Text,
        "NAME",
        "Hold a slot of this gate, which all projects share; may be repeated",
    )
    .short('g')
    .repeated(),
    Param::switch("parallel", "It does not change the project, so it need not wait for the project's turn")
        .short('p'),
];

pub fn schedule(session: &Session) -> Schedule {
    let args = &session.args;
    Schedule {
        label: args.text("label"),
        after: args.texts("after"),
        timeout: args.duration("timeout"),
        if_idle: args.has("if_idle"),
        gates: args.texts("gate"),
        parallel: args.has("parallel"),
    }
}

pub const COMMANDS: &[Command] = &[
    Command {
        name: "run",
        summary: "Run a command when it is the project's turn",
        about: "The command gets your arguments, directory, environment, umask, limits and piped input, and its output and \
                exit status are passed on. It has no terminal, so it cannot prompt.\n\n\
                Ctrl-C cancels it, and a second Ctrl-C kills it. If coyard ends in any other way, the command goes \
                on: pick it up with `coyard logs --follow` or `coyard op wait`.",
        params: &[
            &[Param::rest("argv", "COMMAND", "The program and its arguments, with no shell").required()],
            WAITING,
            SCHEDULE,
        ],
        examples: &[
            ("coyard run -- make test", "Wait for the project's turn, then act like `make test`"),
            ("coyard run --key deploy-4f2a91c -- ./deploy.sh", "Deploy once, however often this is repeated"),
            ("coyard run --detach --label nightly --timeout 2h -- make all", "Queue it and return at once"),
        ],
        effect: Effect::StandsIn,
        data: Shape::of::<Receipt<Nothing>>(),
        run,
    },
    Command {
        name: "batch",
        summary: "Queue one shell command for each line of a file",
        about: "All the lines are accepted, or none. Each becomes an operation that runs `sh -c LINE` with these \
                options. Blank lines and lines that start with # are skipped.\n\n\
                It prints the operations' IDs and returns at once, unless --wait is given.",
        params: &[
            &[Param::operand("file", Value::Bytes, "FILE", "The commands; - reads standard input")
                .required()],
            WAITING,
            SCHEDULE,
        ],
        examples: &[
            (
                "coyard batch --parallel --gate gpu --label sweep jobs.txt",
                "As many at a time as the gate has slots",
            ),
            ("echo 'make test' | coyard batch --wait 1h -", "Queue from a pipe, and wait for all of it"),
        ],
        effect: Effect::Mutates,
        data: Shape::of::<Receipt<Batched>>(),
        run: batch,
    },
];

fn run(session: &Session) -> Result<Reply> {
    let (argv, cwd) = (session.args.bytes("argv"), Some(session.cwd()?.into()));
    session.perform(&scheduled!(RunCommand { argv: argv, cwd: cwd }, schedule(session)), |_, _| {})
}

fn batch(session: &Session) -> Result<Reply> {
    let commands = read_commands(&session.args.bytes("file").pop().unwrap_or_default())?;
    let request =
        scheduled!(RunBatch { commands: commands, cwd: Some(session.cwd()?.into()) }, schedule(session));
    let waits = session.args.has("wait") && !session.args.has("detach");
    // Told of the wait, the daemon refuses one that could never end before it queues anything.
    let receipt = session.submit_within(&request, waits.then(|| session.deadline(Span::FOREVER)))?;
    let Batched { operation_ids } =
        fields::from_json(receipt.result.as_ref().unwrap_or(&Default::default()))?;
    if waits {
        wait::await_all(session, &operation_ids)?;
    }
    session.reply(&receipt, |screen| {
        if receipt.replayed {
            say("this batch was already accepted; it does not run again");
        }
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
