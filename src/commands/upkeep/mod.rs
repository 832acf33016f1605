//! Commands that look after coyard itself. Those here are no operations, and do not start the daemon.

mod backup;
mod completions;
mod doctor;
mod unit;

use std::path::PathBuf;

use crate::commands::session::Session;
use crate::commands::table::Command;
use crate::contract::request::TOKEN_VARIABLE;
use crate::contract::{Error, OsText, Result};

pub const COMMANDS: &[&[Command]] =
    &[&[doctor::COMMAND, super::clean::CLEAN], backup::COMMANDS, &[unit::COMMAND, completions::COMMAND]];

/// The path that was given as `argument`.
fn absolute(path: &OsText, argument: &str) -> Result<PathBuf> {
    let unusable =
        |cause| Error::invalid(format!("the {argument}'s path is unusable: {cause}")).argument(argument);
    std::path::absolute(path.path()).map_err(unusable)
}

/// For what asks no daemon, so that an agent has to be turned away here.
pub(super) fn require_operator(session: &Session) -> Result<()> {
    if std::env::var_os(TOKEN_VARIABLE).is_some_and(|path| !path.is_empty()) {
        let command = session.command.name;
        return Err(Error::denied(format!(
            "`{command}` is for the operator, and {TOKEN_VARIABLE} names an agent"
        )));
    }
    Ok(())
}
