//! The command line: parses it, runs its command, and turns an error into a message and an exit status.

pub mod help;
mod parser;

use std::ffi::OsString;
use std::io;

use self::parser::{Parsed, Rejected};
use crate::commands::session::{McpServer, Reply, Session, failure_envelope};

use crate::console::{print, say};
use crate::contract::command::RunCommand;
use crate::contract::error::Retry;
use crate::contract::project::RunAction;

use crate::contract::{Code, Error, FailureCode, Operation, OperationId, Request, State, VERSION};
use crate::platform::{signals, stdio};

/// The shell's status for a process that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;
/// That of timeout(1).
const TIMED_OUT: u8 = 124;

pub fn main(words: &[OsString], mcp: McpServer) -> u8 {
    let (session, action) = match parser::parse(words) {
        Ok(Parsed::Help(text)) => return print(&text).map_or(1, |()| 0),
        Ok(Parsed::Version) => return print(format!("coyard {VERSION}\n")).map_or(1, |()| 0),
        Ok(Parsed::Command(invocation, action)) => (Session::for_cli(invocation, mcp), action),
        Err(Rejected { error, command, operation_id }) => {
            let json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
            let mutates = command.is_some_and(|command| command.effect.mutates());
            return fail(error, json, mutates.then(|| operation_id.unwrap_or_else(OperationId::generate)));
        }
    };
    let printed = action(&session).and_then(|Reply { text, status }| print(&text).map(|()| status));
    printed.unwrap_or_else(|error| report_failure(&session, error))
}

fn report_failure(session: &Session, error: Error) -> u8 {
    let effect = session.command.effect;
    if error.details.closed_pipe {
        die_if_interrupted(session);
        // A reader that has seen enough is no failure, but one who misses an outcome must not take it for success.
        return if effect.mutates() { CLOSED_PIPE } else { 0 };
    }
    if session.json {
        return fail(error, true, session.operation_id());
    }
    let operation = error.details.operation.clone();
    let passes_on_status = effect.passes_on_status() && !error.details.is_batch;
    let child = operation.as_ref().filter(|_| passes_on_status).and_then(child_status);
    let status = child.unwrap_or(error.code.exit_status());
    // A command that fails has printed its own error, and a shell says nothing of SIGPIPE.
    let is_plain_failure = |it: &Operation| {
        it.plan.is_none() && (it.failed_with(FailureCode::ExitNonzero) || status == CLOSED_PIPE)
    };
    if child.is_none() || !operation.as_ref().is_some_and(is_plain_failure) {
        say(message_with_advice(session, error, operation.as_ref()));
    }
    die_if_interrupted(session);
    status
}

/// Dying of the signal is what tells a shell to stop the loop or script that this is part of.
fn die_if_interrupted(session: &Session) {
    if session.was_interrupted() {
        signals::raise_default(libc::SIGINT);
    }
}

/// The status to pass on for an operation whose command stands for the whole of it.
fn child_status(operation: &Operation) -> Option<u8> {
    if !matches!(operation.kind.as_str(), RunCommand::KIND | RunAction::KIND)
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
fn message_with_advice(session: &Session, error: Error, operation: Option<&Operation>) -> String {
    match (operation, session.operation_id()) {
        (Some(it), _) if it.was_interrupted() => {
            format!("{error}; check, then `coyard op retry {}`", it.id.short())
        }
        (Some(it), _) if !it.state.is_terminal() => {
            format!("{error}; `coyard op wait {}` waits for it", it.id.short())
        }
        (_, Some(_)) if session.identity.is_given() => {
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
