//! Commands for upkeep.

use crate::cli::table::Command;

pub const COMMANDS: &[&[Command]] = &[];
