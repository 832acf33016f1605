//! Commands for a project's file, actions and services.

mod actions;
mod config;
mod services;

use crate::commands::table::Command;

pub const COMMANDS: &[&[Command]] = &[actions::COMMANDS, services::COMMANDS, config::COMMANDS];
