//! Commands that look after coyard itself. None is an operation, and none starts the daemon.

mod backup;
mod completions;
mod doctor;
mod unit;

use std::path::PathBuf;

use crate::cli::table::Command;
use crate::contract::{Error, OsText, Result};

pub const COMMANDS: &[&[Command]] =
    &[&[doctor::COMMAND], backup::COMMANDS, &[unit::COMMAND, completions::COMMAND]];

/// The path that was given as `argument`.
fn absolute(path: &OsText, argument: &str) -> Result<PathBuf> {
    let unusable =
        |cause| Error::invalid(format!("the {argument}'s path is unusable: {cause}")).argument(argument);
    std::path::absolute(path.path()).map_err(unusable)
}
