//! Commands for project.

use crate::cli::table::Command;

pub const COMMANDS: &[&[Command]] = &[];
