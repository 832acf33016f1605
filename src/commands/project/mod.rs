//! Commands for a project's file, actions and services.

mod actions;
mod attach;
mod config;
mod exec;
mod services;

use crate::commands::table::Command;

pub const COMMANDS: &[&[Command]] =
    &[actions::COMMANDS, services::COMMANDS, exec::COMMANDS, config::COMMANDS];
