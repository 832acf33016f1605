//! The command line. One table of commands drives parsing, help, the manual and completions.
//!
//! Parsing validates, a command's handler acts and builds its reply, and errors become exit statuses here.

pub mod args;
pub mod attach;
pub mod commands;
pub mod help;
mod interrupt;
pub mod progress;
pub mod screen;
pub mod session;
pub mod table;
pub mod views;

use std::ffi::OsString;
use std::io;

use self::args::{Parsed, Rejected};
use self::session::{Reply, Session};
use self::table::Effect;
use crate::contract::error::Retry;
use crate::contract::request::Door;
use crate::contract::{Code, Error, FailureCode, Operation, OperationId, Result, State, VERSION, envelope};
use crate::platform::stdio;

/// The shell's status for a process that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;
/// That of timeout(1).
const TIMED_OUT: u8 = 124;

pub fn main(words: &[OsString]) -> u8 {
    let session = match args::parse(words) {
        Ok(Parsed::Help(text)) => return print(&text).map_or(1, |()| 0),
        Ok(Parsed::Version) => return print(format!("coyard {VERSION}\n")).map_or(1, |()| 0),
        Ok(Parsed::Command(args)) => Session::new(args, Door::Cli),
        Err(Rejected { error, command, operation_id }) => {
            let json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
            let mutates = command.is_some_and(|command| command.effect.mutates());
            return fail(error, json, mutates.then(|| operation_id.unwrap_or_else(OperationId::generate)));
        }
    };
    let printed =
        (session.args.command.run)(&session).and_then(|Reply { text, status }| print(&text).map(|()| status));
    printed.unwrap_or_else(|error| conclude(&session, error))
}

fn conclude(session: &Session, error: Error) -> u8 {
    let effect = session.args.command.effect;
    if error.details.contains_key("closed_pipe") {
        die_if_interrupted(session);
        // A reader that has seen enough is no failure, but one who misses an outcome must not take it for success.
        return if effect.mutates() { CLOSED_PIPE } else { 0 };
    }
    if session.json {
        return fail(error, true, session.operation_id());
    }
    let operation =
        error.details.get("operation").and_then(|it| crate::contract::json::read::<Operation>(it).ok());
    let child = operation.as_ref().filter(|_| effect == Effect::StandsIn).and_then(child_status);
    let status = child.unwrap_or(error.code.exit_status());
    // A command that fails has spoken for itself.
    let is_plain_failure = |it: &Operation| it.plan.is_none() && it.failed_with(FailureCode::ExitNonzero);
    if child.is_none() || !operation.as_ref().is_some_and(is_plain_failure) {
        say(for_a_person(session, error, operation.as_ref()));
    }
    die_if_interrupted(session);
    status
}

/// Dying of the signal is what tells a shell to stop the loop or script that this is part of.
fn die_if_interrupted(session: &Session) {
    if session.was_interrupted() {
        signal_hook::low_level::emulate_default_handler(libc::SIGINT).ok();
    }
}

/// The status to pass on for an operation whose command stands for the whole of it.
fn child_status(operation: &Operation) -> Option<u8> {
    if !matches!(operation.kind.as_str(), "command.run" | "action.run")
        || operation.state == State::PartiallySucceeded
    {
        return None;
    }
    if operation.failed_with(FailureCode::TimedOut) {
        return Some(TIMED_OUT);
    }
    operation.exit_code.and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0)
}

/// Advice about IDs and keys is for those who chose one. Others are told the command to type.
fn for_a_person(session: &Session, error: Error, operation: Option<&Operation>) -> String {
    match (operation, session.operation_id()) {
        (Some(it), _) if it.was_interrupted() => {
            format!("{error}; check, then `coyard op retry {}`", it.id.short())
        }
        (Some(it), _) if !it.state.is_terminal() => {
            format!("{error}; `coyard op wait {}` waits for it", it.id.short())
        }
        (_, Some(_)) if session.args.has("key") || session.args.has("operation_id") => {
            let advice = operation.map_or(Retry::SameId, Operation::advice);
            error.advise(advice).to_string()
        }
        (None, Some(id)) if error.code == Code::Unavailable => {
            format!(
                "{}; to repeat this without its running twice, add --operation-id {id}",
                error.without_advice()
            )
        }
        _ => error.without_advice().to_owned(),
    }
}

fn fail(error: Error, json: bool, operation_id: Option<OperationId>) -> u8 {
    let status = error.code.exit_status();
    if json {
        stdio::write_all(&io::stderr(), failure_envelope(operation_id, error).as_bytes()).ok();
    } else {
        say(error);
    }
    status
}

/// A mutation's error, which is one with an `operation_id`, always says how to go on.
pub fn failure_envelope(operation_id: Option<OperationId>, error: Error) -> String {
    let operation =
        error.details.get("operation").and_then(|it| crate::contract::json::read::<Operation>(it).ok());
    let advice = operation.as_ref().map_or(Retry::SameId, Operation::advice);
    envelope::failure(operation_id, if operation_id.is_some() { error.advise(advice) } else { error })
}

/// Writes to standard output.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    stdio::write_all(&io::stdout(), bytes.as_ref()).map_err(unwritable)
}

fn unwritable(cause: io::Error) -> Error {
    let error = Error::io("write the output", &cause);
    if cause.kind() == io::ErrorKind::BrokenPipe { error.with("closed_pipe", true) } else { error }
}

/// Says something of coyard's own, on standard error.
pub fn say(message: impl std::fmt::Display) {
    let line = format!("coyard: {}\n", screen::tame(&message.to_string()));
    stdio::write_all(&io::stderr(), line.as_bytes()).ok();
}
