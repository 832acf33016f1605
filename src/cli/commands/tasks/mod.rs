//! Commands for tasks.

mod reading;
mod reviewing;
mod views;
mod working;

use crate::cli::session::Session;
use crate::cli::table::{Command, Param, Value};

pub const COMMANDS: &[&[Command]] = &[working::COMMANDS, reading::COMMANDS, reviewing::COMMANDS];

const TASK: Param = Param::operand("task_id", Value::Text, "TASK", "A task's ID, or a unique ending of it");

/// The value of a text parameter that is required.
fn given(session: &Session, name: &str) -> String {
    session.args.text(name).unwrap_or_default()
}
