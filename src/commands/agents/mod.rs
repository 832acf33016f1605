//! The commands for agents, their messages and their tools.

mod fleet;
pub mod mcp;
mod messages;
mod prime;
mod providers;
pub mod registration;
mod registry;

use crate::commands::args::{Param, flag};
use crate::commands::session::Session;
use crate::commands::table::Command;
use crate::contract::{Query, Result, Span};

pub const COMMANDS: &[&[Command]] = &[
    registry::COMMANDS,
    providers::COMMANDS,
    fleet::COMMANDS,
    prime::COMMANDS,
    messages::COMMANDS,
    mcp::COMMANDS,
];

const WAIT_FOR_ITEMS: Param =
    flag("DURATION", "If there is nothing to show, wait up to this long for something");

/// Sends the query that `query` makes from what is left of `--wait`. An empty page at the end of it is no failure.
fn await_page<Q: Query>(
    session: &Session,
    wait: Option<Span>,
    query: impl Fn(Option<Span>) -> Q,
) -> Result<Q::Data> {
    match wait {
        Some(_) => session.client()?.query_until(session.deadline(wait), |left| query(Some(left))),
        None => session.query(&query(None)),
    }
}
