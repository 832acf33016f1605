//! Commands for tasks.

use crate::cli::table::Command;

pub const COMMANDS: &[&[Command]] = &[];
