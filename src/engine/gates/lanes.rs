//! Lanes, in each of which operations run one at a time.
//!
//! A project has one lane for its queue. Work that runs within an operation's turn has a lane of its own, and the
//! project's lane does not move on until all of those are empty.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeBounds;

use super::Line;
use crate::contract::OperationId;
use crate::store::projects::ProjectId;
use crate::store::queues::{LaneId, Turn};

#[derive(Default)]
struct Lane {
    /// More than one only while an operation's continuation takes over from it.
    holders: Vec<OperationId>,
    line: Line,
}

#[derive(Default)]
pub struct Lanes(HashMap<ProjectId, BTreeMap<Option<Turn>, Lane>>);

impl Lanes {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn get(&self, lane: LaneId) -> Option<&Lane> {
        self.0.get(&lane.project)?.get(&lane.turn)
    }

    fn change(&mut self, id: LaneId, change: impl FnOnce(&mut Lane)) {
        let lanes = self.0.entry(id.project).or_default();
        let lane = lanes.entry(id.turn).or_default();
        change(lane);
        if lane.holders.is_empty() && lane.line.is_empty() {
            lanes.remove(&id.turn);
        }
        if lanes.is_empty() {
            self.0.remove(&id.project);
        }
    }

    pub fn push(&mut self, lane: LaneId, rank: i64, id: OperationId) {
        self.change(lane, |lane| _ = lane.line.insert(rank, id));
    }

    pub fn remove(&mut self, lane: LaneId, rank: i64) {
        self.change(lane, |lane| _ = lane.line.remove(&rank));
    }

    pub fn hold(&mut self, lane: LaneId, id: OperationId) {
        self.change(lane, |lane| lane.holders.push(id));
    }

    pub fn release(&mut self, lane: LaneId, id: OperationId) {
        self.change(lane, |lane| lane.holders.retain(|&holder| holder != id));
    }

    pub fn head(&self, lane: LaneId) -> Option<OperationId> {
        self.queued(lane, ..).next()
    }

    /// The operations that wait in `lane` with these ranks, first to last.
    pub fn queued(&self, lane: LaneId, ranks: impl RangeBounds<i64>) -> impl Iterator<Item = OperationId> {
        self.get(lane).map(|lane| lane.line.range(ranks)).into_iter().flatten().map(|(_, &id)| id)
    }

    pub fn holders(&self, lane: LaneId) -> impl Iterator<Item = OperationId> {
        self.get(lane).into_iter().flat_map(|lane| &lane.holders).copied()
    }

    /// What must end before the head of `lane` can start: its holder, and for a project's lane the rest of that turn.
    pub fn blockers(&self, lane: LaneId) -> impl Iterator<Item = OperationId> {
        let turns = self.0.get(&lane.project).filter(|_| lane.turn.is_none()).into_iter().flatten();
        let turns = turns.filter(|(turn, _)| turn.is_some());
        let members = turns.flat_map(|(_, it)| it.holders.iter().chain(it.line.values().next())).copied();
        self.holders(lane).chain(members)
    }
}
