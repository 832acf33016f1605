//! The commands for agents, their messages and their tools.

mod bearings;
mod mcp;
mod messages;
mod providers;
mod roster;

use crate::cli::session::Session;
use crate::cli::table::{Command, Param, Value};
use crate::contract::{Query, Result, Span};

pub const COMMANDS: &[&[Command]] =
    &[roster::COMMANDS, providers::COMMANDS, bearings::COMMANDS, messages::COMMANDS, mcp::COMMANDS];

const WAIT_FOR_NEWS: Param = Param::flag(
    "wait",
    Value::Duration,
    "DURATION",
    "If there is nothing to show, wait up to this long for something",
);

/// Sends the query that `query` makes from what is left of `--wait`. An empty page at the end of it is no failure.
fn await_page<Q: Query>(session: &Session, query: impl Fn(Option<Span>) -> Q) -> Result<Q::Data> {
    match session.args.has("wait") {
        true => session.client()?.query_until(session.deadline(Span::FOREVER), |left| query(Some(left))),
        false => session.query(&query(None)),
    }
}
