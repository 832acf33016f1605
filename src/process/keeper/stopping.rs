//! The stops that a keeper is carrying out.

use std::time::Instant;

use crate::contract::Span;
use crate::platform::poll::Interest;
use crate::platform::tree::{Evidence, Stopping, Tree};
use crate::process::protocol::Stop;
use crate::process::record::CommandId;

/// Each with its command, or `None` for the whole tree.
#[derive(Default)]
pub struct Stops(Vec<(Option<CommandId>, Stopping)>);

impl Stops {
    /// Many programs take a second signal for a demand to quit at once, so none is sent.
    pub fn begin(&mut self, stop: Stop, evidence: Evidence) {
        let grace = Span(stop.grace);
        match self.0.iter_mut().find(|(command, _)| command.is_none() || *command == stop.command) {
            Some((_, stopping)) => stopping.shorten(grace),
            None => self.0.push((stop.command, Tree::find(evidence).stop(stop.signal, grace))),
        }
    }

    /// Returns those that have finished.
    pub fn advance(&mut self) -> Vec<Option<CommandId>> {
        self.0.extract_if(.., |(_, stopping)| stopping.is_done()).map(|(command, _)| command).collect()
    }

    pub fn covering(&self, id: CommandId) -> Option<&Stopping> {
        self.0.iter().find(|(command, _)| command.is_none_or(|it| it == id)).map(|(_, stopping)| stopping)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_stuck(&self) -> bool {
        self.0.iter().any(|(_, stopping)| stopping.is_stuck())
    }

    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.0.iter().map(|(_, stopping)| stopping.interest())
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.0.iter().filter_map(|(_, stopping)| stopping.deadline()).min()
    }
}
