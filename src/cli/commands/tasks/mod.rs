//! Commands for tasks.

mod reading;
mod reviewing;
mod views;
mod working;

use crate::cli::session::{Reply, Session};
use crate::cli::table::{Command, Param, Value};
use crate::contract::request::Receipt;
use crate::contract::task::{ClaimTask, CloseTask, IntegrateTask, SubmitTask};
use crate::contract::{Request, Result};

pub const COMMANDS: &[&[Command]] = &[working::COMMANDS, reading::COMMANDS, reviewing::COMMANDS];

const TASK: Param = Param::operand("task_id", Value::Text, "TASK", "A task's ID, or a unique ending of it");

/// The value of a text parameter that is required.
fn given(session: &Session, name: &str) -> String {
    session.args.text(name).unwrap_or_default()
}

/// A retry of work on a task ends as the original command would have.
pub fn reply_to_retry(session: &Session, receipt: &Receipt) -> Result<Reply> {
    match receipt.operation.kind.as_str() {
        ClaimTask::KIND => session.reply_with_result(receipt, working::draw_claim),
        SubmitTask::KIND => session.reply_with_result(receipt, working::draw_submitted),
        IntegrateTask::KIND => session.reply_with_result(receipt, reviewing::draw_integrated),
        CloseTask::KIND => session.reply_with_result(receipt, reviewing::draw_closed),
        _ => session.reply(receipt, |_| {}),
    }
}
