//! Commands for tasks.

mod backlog;
mod merging;
mod reading;
mod reviewing;
pub mod views;
mod working;

use crate::commands::args::{Param, operand};
use crate::commands::session::{Reply, Session};
use crate::commands::table::Command;
use crate::contract::request::Receipt;
use crate::contract::task::{ClaimTask, CloseTask, IntegrateTask, SubmitTask, SyncTask};
use crate::contract::{Request, Result};

pub const COMMANDS: &[&[Command]] =
    &[backlog::COMMANDS, working::COMMANDS, reading::COMMANDS, merging::COMMANDS, reviewing::COMMANDS];

const TASK: Param = operand("TASK", "A task's name or ID, or a unique ending of the ID");

/// A retry of work on a task ends as the original command would have.
pub fn reply_to_retry(session: &Session, receipt: &Receipt) -> Result<Reply> {
    match receipt.operation.kind.as_str() {
        ClaimTask::KIND => session.reply_with_result(receipt, working::draw_claim),
        SubmitTask::KIND => session.reply_with_result(receipt, working::draw_submitted),
        IntegrateTask::KIND => session.reply_with_result(receipt, merging::draw_integrated),
        SyncTask::KIND => session.reply_with_result(receipt, merging::draw_synced),
        CloseTask::KIND => session.reply_with_result(receipt, reviewing::draw_closed),
        _ => session.reply(receipt, |_| {}),
    }
}
