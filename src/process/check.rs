//! A short command that belongs to no operation or service, such as a readiness check. Only the end of its output is
//! kept, and its tree is killed when it is dropped or the daemon leaves.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;

use super::{Assignment, CommandId, Keeper, Keepers, Launch, Output};
use crate::platform::poll::Waker;

const KEPT_BYTES: usize = 500;
const KEPT_LINES: usize = 3;

pub struct Check {
    keeper: Keeper,
    id: CommandId,
    printed: Vec<u8>,
}

impl Keepers {
    /// `waker` is woken when the command ends.
    pub fn start_check(
        self: &Arc<Self>,
        launch: Launch,
        descriptors: &[(RawFd, BorrowedFd)],
        waker: &Arc<Waker>,
    ) -> Result<Check, String> {
        let mut keeper = self.open(Assignment::check(), waker);
        let output = Output { is_captured: true, is_joined: true, ..Output::default() };
        let started = keeper.start(Launch { output, ..launch }, descriptors);
        let id = started.map_err(|cause| format!("cannot start a keeper: {cause}"))?;
        Ok(Check { keeper, id, printed: Vec::new() })
    }
}

impl Check {
    /// `None` while it runs. A failure is explained as one of the command called `name`.
    pub fn outcome(&self, name: &str) -> Option<Result<(), String>> {
        let is_lost = self.keeper.is_lost();
        match self.keeper.exit(self.id) {
            Some(exit) => Some(exit.check(name).map_err(|failure| failure.message)),
            None => is_lost.then(|| Err(format!("the keeper of {name} died"))),
        }
    }

    /// The last few lines that it has printed.
    pub fn last_lines(&mut self) -> Vec<String> {
        self.printed.extend(self.keeper.take_output(self.id).stdout);
        self.printed.drain(..self.printed.len().saturating_sub(KEPT_BYTES));
        let text = String::from_utf8_lossy(&self.printed);
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
        lines[lines.len().saturating_sub(KEPT_LINES)..].iter().map(|&line| line.to_owned()).collect()
    }
}
