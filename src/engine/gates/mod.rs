//! The gate map: which operations hold what, and which may start next. It does no I/O.
//!
//! An operation is *eligible* when nothing but named gates and the running limit stands in its way. Eligible
//! operations are grouped by project and by the gates that they need; only the first of a group can be next, so a
//! decision costs the same however long the queues are.

mod choose;
mod dependencies;
mod explain;
mod lanes;
mod nested;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use self::dependencies::DependencyMap;
pub use self::explain::Obstacle;
use self::lanes::Lanes;
use crate::contract::{OperationId, State, Timestamp};
use crate::store::projects::ProjectId;
use crate::store::queues::{Claim, LaneId, Queue, Ticket};

/// Operations in the order of their ranks.
type Line = BTreeMap<i64, OperationId>;

/// What may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Starts {
    All,
    /// Only what a running operation needs in order to end.
    Awaited,
    None,
}

#[derive(Debug, Clone)]
pub struct Holder {
    pub ticket: Ticket,
    /// One for each of the ticket's gates.
    pub slots: Vec<String>,
    /// It has ended, and holds its gates only until its processes are gone.
    pub is_leftover: bool,
}

#[derive(Default)]
pub struct GateMap {
    /// Here a ticket's `has_input` means that the input is missing, and `due_at` that it is not due yet.
    queued: HashMap<OperationId, Box<Ticket>>,
    holders: HashMap<OperationId, Holder>,
    lanes: Lanes,
    by_project: HashMap<ProjectId, Line>,
    eligible: HashMap<Group, Line>,
    not_due: BTreeSet<(Timestamp, OperationId)>,
    dependencies: DependencyMap,
    /// How many queued operations need each named gate.
    demand: BTreeMap<String, usize>,
    paused: HashSet<Queue>,
    /// The queued operations that each unfinished cancellation covers.
    cancelled: HashMap<OperationId, Arc<HashSet<OperationId>>>,
    links: Links,
}

/// Operations of one group are alike in all that decides between eligible ones, but their ranks.
type Group = (ProjectId, Vec<String>, bool);

fn group_of(ticket: &Ticket) -> Group {
    (ticket.project, ticket.gates.clone(), ticket.is_counted())
}

/// What the database does not know.
#[derive(Default)]
struct Links {
    /// Running operations, each with one that a call from inside it is waiting for.
    waits: Vec<(OperationId, OperationId)>,
    /// Pairs of operations whose callers are in one pipeline.
    pipelines: Vec<[OperationId; 2]>,
    /// What running operations have asked to hold, in the order asked.
    claims: Vec<(OperationId, Claim)>,
}

fn remove_from<K: Eq + Hash>(lines: &mut HashMap<K, Line>, key: &K, rank: i64) {
    if lines.get_mut(key).is_some_and(|line| line.remove(&rank).is_some() && line.is_empty()) {
        lines.remove(key);
    }
}

impl GateMap {
    /// Forgets all that the database knows, to be told again.
    pub fn clear(&mut self) {
        *self = Self { links: std::mem::take(&mut self.links), ..Self::default() };
    }

    pub fn is_running(&self, id: OperationId) -> bool {
        self.holders.get(&id).is_some_and(|holder| !holder.is_leftover)
    }

    pub fn is_active(&self, id: OperationId) -> bool {
        self.queued.contains_key(&id) || self.is_running(id)
    }

    pub fn queued(&self, id: OperationId) -> Option<&Ticket> {
        self.queued.get(&id).map(Box::as_ref)
    }

    pub fn queued_count(&self) -> usize {
        self.queued.len()
    }

    pub fn running_count(&self) -> usize {
        self.holders().filter(|holder| !holder.is_leftover).count()
    }

    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        self.holders.values()
    }

    /// The queued operations whose input has not been lent to this daemon.
    pub fn lacking_input(&self) -> Vec<OperationId> {
        self.queued.values().filter(|ticket| ticket.has_input).map(|ticket| ticket.id).collect()
    }

    /// Adds a queued operation. `state_of` is asked about those that it comes after, if they are not active.
    pub fn enqueue<E>(
        &mut self,
        ticket: Ticket,
        state_of: impl Fn(OperationId) -> Result<State, E>,
    ) -> Result<(), E> {
        if let Some(after) = &ticket.after
            && !self.dependencies.knows(after)
        {
            let state = |&id| Ok((id, if self.is_active(id) { State::Queued } else { state_of(id)? }));
            let states = after.ids.iter().map(state).collect::<Result<Vec<_>, E>>()?;
            self.dependencies.add_list(after, states);
        }
        self.dependencies.add_dependant(&ticket);
        self.insert(ticket);
        Ok(())
    }

    fn insert(&mut self, ticket: Ticket) {
        let (id, rank, lane) = (ticket.id, ticket.rank, ticket.current_lane());
        self.not_due.extend(ticket.due_at.map(|at| (at, id)));
        self.by_project.entry(ticket.project).or_default().insert(rank, id);
        ticket.gates.iter().for_each(|gate| *self.demand.entry(gate.clone()).or_default() += 1);
        self.queued.insert(id, Box::new(ticket));
        self.change_lane(lane, |lanes, lane| lanes.push(lane, rank, id));
        self.update_eligibility(id);
    }

    fn remove(&mut self, id: OperationId) -> Option<Ticket> {
        let ticket = *self.queued.remove(&id)?;
        remove_from(&mut self.eligible, &group_of(&ticket), ticket.rank);
        remove_from(&mut self.by_project, &ticket.project, ticket.rank);
        ticket.due_at.map(|at| self.not_due.remove(&(at, id)));
        for gate in &ticket.gates {
            if self.demand.get_mut(gate).is_some_and(|count| std::mem::replace(count, *count - 1) == 1) {
                self.demand.remove(gate);
            }
        }
        self.change_lane(ticket.current_lane(), |lanes, lane| lanes.remove(lane, ticket.rank));
        Some(ticket)
    }

    /// Takes an operation out of the queues for good.
    fn dequeue(&mut self, id: OperationId) {
        if let Some(ticket) = self.remove(id) {
            self.dependencies.remove_dependant(&ticket);
        }
        if self.queued.is_empty() {
            self.queued.shrink_to(16);
        }
    }

    /// Changes a queued operation in anything but what it comes after.
    fn edit(&mut self, id: OperationId, change: impl FnOnce(&mut Ticket)) {
        if let Some(mut ticket) = self.remove(id) {
            change(&mut ticket);
            self.insert(ticket);
        }
    }

    fn change_lane(&mut self, lane: Option<LaneId>, change: impl FnOnce(&mut Lanes, LaneId)) {
        let Some(lane) = lane else { return };
        let displaced = self.lanes.head(lane);
        change(&mut self.lanes, lane);
        let head = self.lanes.head(lane);
        let project_head = lane.turn.and_then(|_| self.lanes.head(LaneId::of(lane.project)));
        for id in [displaced.filter(|_| displaced != head), head, project_head].into_iter().flatten() {
            self.update_eligibility(id);
        }
    }

    /// Adds a queued operation to the eligible ones, or removes it.
    fn update_eligibility(&mut self, id: OperationId) {
        let Some(ticket) = self.queued.get(&id) else { return };
        if self.own_obstacle(ticket).is_none() {
            self.eligible.entry(group_of(ticket)).or_default().insert(ticket.rank, id);
        } else {
            remove_from(&mut self.eligible, &group_of(ticket), ticket.rank);
        }
    }

    /// Gives an operation its gates in place of any that it had, and takes it out of the queues.
    pub fn hold(&mut self, holder: Holder) {
        let id = holder.ticket.id;
        self.dequeue(id);
        self.release(id);
        self.change_lane(holder.ticket.lane, |lanes, lane| lanes.hold(lane, id));
        self.holders.insert(id, holder);
    }

    pub fn end(&mut self, id: OperationId, state: State, has_leftovers: bool) {
        self.dequeue(id);
        match self.holders.get_mut(&id) {
            Some(holder) if has_leftovers => holder.is_leftover = true,
            _ => self.release(id),
        }
        self.links.pipelines.retain(|pair| !pair.contains(&id));
        self.links.claims.retain(|&(claimant, _)| claimant != id);
        self.dependencies.end(id, state).into_iter().for_each(|freed| self.update_eligibility(freed));
    }

    pub fn release(&mut self, id: OperationId) {
        if let Some(holder) = self.holders.remove(&id) {
            self.change_lane(holder.ticket.lane, |lanes, lane| lanes.release(lane, id));
        }
    }

    /// A queued operation that can never start, with the one that it comes after and how that ended.
    pub fn next_blocked_for_good(&self) -> Option<(OperationId, OperationId, State)> {
        self.dependencies.next_failed()
    }

    /// Keeps `operations` from starting while the cancellation `by` is written.
    pub fn begin_cancelling(&mut self, by: OperationId, operations: Arc<HashSet<OperationId>>) {
        self.cancelled.insert(by, operations);
    }

    pub fn end_cancelling(&mut self, by: OperationId) {
        self.cancelled.remove(&by);
    }

    pub fn is_being_cancelled(&self, id: OperationId) -> bool {
        self.cancelled.values().any(|operations| operations.contains(&id))
    }

    pub fn promote(&mut self, id: OperationId, rank: i64) {
        self.edit(id, |ticket| (ticket.rank, ticket.due_at) = (rank, None));
    }

    pub fn set_due(&mut self, id: OperationId, due_at: Option<Timestamp>) {
        self.edit(id, |ticket| ticket.due_at = due_at);
    }

    pub fn supply_input(&mut self, id: OperationId) {
        self.edit(id, |ticket| ticket.has_input = false);
    }

    pub fn move_to_lane(&mut self, id: OperationId, lane: LaneId) {
        self.edit(id, |ticket| ticket.lane = Some(lane));
    }

    /// When the next operation that is not due yet will be.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.not_due.first().map(|&(at, _)| at)
    }

    /// Puts the operations that are due by `now` in their queues.
    pub fn advance_to(&mut self, now: Timestamp) {
        while let Some(&(_, id)) = self.not_due.first().filter(|&&(at, _)| at <= now) {
            self.set_due(id, None);
        }
    }

    pub fn set_paused(&mut self, queue: Queue, paused: bool) {
        let affects = |ticket: &Ticket| match &queue {
            Queue::Project(project) => ticket.paused_with() == Some(*project),
            Queue::Gate(gate) => ticket.gates.contains(gate),
        };
        let affected: Vec<_> =
            self.queued.values().filter(|ticket| affects(ticket)).map(|ticket| ticket.id).collect();
        if paused {
            self.paused.insert(queue);
        } else {
            self.paused.remove(&queue);
        }
        affected.into_iter().for_each(|id| self.update_eligibility(id));
    }
}
