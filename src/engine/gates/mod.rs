//! The gate map: which operations hold what, and which may start next. It does no I/O.
//!
//! An operation is *eligible* when nothing but named gates and the running limit stands in its way. Eligible
//! operations are grouped by the gates that they need; only the first of a group can be next, so a decision costs
//! the same however long the queues are.

mod explain;
mod nested;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

pub use self::explain::Obstacle;
use crate::config::settings::Settings;
use crate::contract::OperationId;
use crate::store::queues::{ProjectId, Queue, Ticket};

/// Operations in the order of their ranks.
type Line = BTreeMap<i64, OperationId>;

/// What may start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Starts {
    All,
    /// Only what a running operation is waiting for.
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
struct Lane {
    holder: Option<OperationId>,
    line: Line,
}

#[derive(Default)]
pub struct GateMap {
    /// Here a ticket's `after` lists only what has not ended, and `has_input` means that the input is missing.
    queued: HashMap<OperationId, Box<Ticket>>,
    holders: HashMap<OperationId, Holder>,
    lanes: HashMap<ProjectId, Lane>,
    by_project: HashMap<ProjectId, Line>,
    eligible: HashMap<Vec<String>, Line>,
    dependants: HashMap<OperationId, Vec<OperationId>>,
    /// How many queued operations need each named gate.
    demand: BTreeMap<String, usize>,
    paused: HashSet<Queue>,
    /// Running operations, each with one that a call from inside it is waiting for.
    waits: Vec<(OperationId, OperationId)>,
}

fn remove_from<K: Eq + std::hash::Hash>(lines: &mut HashMap<K, Line>, key: &K, rank: i64) {
    if lines.get_mut(key).is_some_and(|line| line.remove(&rank).is_some() && line.is_empty()) {
        lines.remove(key);
    }
}

impl GateMap {
    /// Forgets all that the database knows, to be told again.
    pub fn clear(&mut self) {
        *self = Self { waits: std::mem::take(&mut self.waits), ..Self::default() };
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

    /// Adds a queued operation, whose `after` lists only active ones.
    pub fn enqueue(&mut self, ticket: Ticket) {
        ticket
            .after
            .iter()
            .for_each(|&dependency| self.dependants.entry(dependency).or_default().push(ticket.id));
        self.insert(ticket);
    }

    fn insert(&mut self, ticket: Ticket) {
        let (id, displaced) = (ticket.id, ticket.lane.and_then(|lane| self.head_of(lane)));
        if let Some(lane) = ticket.lane {
            self.lanes.entry(lane).or_default().line.insert(ticket.rank, id);
        }
        self.by_project.entry(ticket.project).or_default().insert(ticket.rank, id);
        ticket.gates.iter().for_each(|gate| *self.demand.entry(gate.clone()).or_default() += 1);
        self.queued.insert(id, Box::new(ticket));
        displaced.into_iter().chain([id]).for_each(|id| self.update_eligibility(id));
    }

    fn dequeue(&mut self, id: OperationId) -> Option<Ticket> {
        let ticket = *self.queued.remove(&id)?;
        remove_from(&mut self.eligible, &ticket.gates, ticket.rank);
        remove_from(&mut self.by_project, &ticket.project, ticket.rank);
        for gate in &ticket.gates {
            if self.demand.get_mut(gate).is_some_and(|count| std::mem::replace(count, *count - 1) == 1) {
                self.demand.remove(gate);
            }
        }
        self.change_lane(ticket.lane, |lane| _ = lane.line.remove(&ticket.rank));
        if self.queued.is_empty() {
            self.queued.shrink_to(16);
        }
        Some(ticket)
    }

    fn head_of(&self, lane: ProjectId) -> Option<OperationId> {
        self.lanes.get(&lane)?.line.values().next().copied()
    }

    fn change_lane(&mut self, project: Option<ProjectId>, change: impl FnOnce(&mut Lane)) {
        let Some(project) = project else { return };
        let lane = self.lanes.entry(project).or_default();
        change(lane);
        if lane.holder.is_none() && lane.line.is_empty() {
            self.lanes.remove(&project);
        }
        self.head_of(project).into_iter().for_each(|head| self.update_eligibility(head));
    }

    /// Adds a queued operation to the eligible ones, or removes it.
    fn update_eligibility(&mut self, id: OperationId) {
        let Some(ticket) = self.queued.get(&id) else { return };
        if self.own_obstacle(ticket).is_none() {
            self.eligible.entry(ticket.gates.clone()).or_default().insert(ticket.rank, id);
        } else {
            remove_from(&mut self.eligible, &ticket.gates, ticket.rank);
        }
    }

    /// Gives an operation its gates, taking it out of the queues if it is there.
    pub fn hold(&mut self, holder: Holder) {
        let id = holder.ticket.id;
        self.dequeue(id);
        self.change_lane(holder.ticket.lane, |lane| lane.holder = Some(id));
        self.holders.insert(id, holder);
    }

    /// Notes that an operation has ended. Unless it succeeded, returns those that can now never start.
    pub fn end(&mut self, id: OperationId, succeeded: bool, has_leftovers: bool) -> Vec<OperationId> {
        self.dequeue(id);
        match self.holders.get_mut(&id) {
            Some(holder) if has_leftovers => holder.is_leftover = true,
            _ => self.release(id),
        }
        let dependants = self.dependants.remove(&id).unwrap_or_default();
        if !succeeded {
            return dependants;
        }
        for dependant in dependants {
            if let Some(ticket) = self.queued.get_mut(&dependant) {
                ticket.after.retain(|&dependency| dependency != id);
                self.update_eligibility(dependant);
            }
        }
        Vec::new()
    }

    pub fn release(&mut self, id: OperationId) {
        if let Some(holder) = self.holders.remove(&id) {
            self.change_lane(holder.ticket.lane, |lane| lane.holder = None);
        }
    }

    pub fn promote(&mut self, id: OperationId, rank: i64) {
        if let Some(ticket) = self.dequeue(id) {
            self.insert(Ticket { rank, ..ticket });
        }
    }

    pub fn supply_input(&mut self, id: OperationId) {
        if let Some(ticket) = self.queued.get_mut(&id) {
            ticket.has_input = false;
            self.update_eligibility(id);
        }
    }

    pub fn set_paused(&mut self, queue: Queue, paused: bool) {
        let affects = |ticket: &Ticket| match &queue {
            Queue::Project(project) => ticket.lane.unwrap_or(ticket.project) == *project,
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

    /// The next operation to start, with the slots that it takes. Call [`Self::hold`] to start it.
    pub fn next(&self, settings: &Settings, starts: Starts) -> Option<Holder> {
        let holder = |ticket: &Ticket| {
            let slots =
                ticket.gates.iter().map(|gate| self.free_slot(gate, settings)).collect::<Option<_>>()?;
            Some(Holder { ticket: ticket.clone(), slots, is_leftover: false })
        };
        if starts == Starts::None {
            return None;
        }
        // What a running operation waits for must not wait in turn for the limit, or for a place in a gate's line.
        let awaited = self.awaited().into_iter().filter(|ticket| self.own_obstacle(ticket).is_none());
        if let Some(first) = awaited.filter_map(holder).min_by_key(|holder| holder.ticket.rank) {
            return Some(first);
        }
        if starts == Starts::Awaited || self.running_count() >= settings.max_running.get() {
            return None;
        }
        // One that cannot have all its gates keeps them from those behind it, or it could wait for ever.
        let mut claimed: HashSet<&String> = HashSet::new();
        for ticket in self.first_in_each_line() {
            let is_behind = ticket.gates.iter().any(|gate| claimed.contains(gate));
            match holder(ticket).filter(|_| !is_behind) {
                None => claimed.extend(&ticket.gates),
                found => return found,
            }
        }
        None
    }

    fn first_in_each_line(&self) -> Vec<&Ticket> {
        let mut firsts: Vec<_> =
            self.eligible.values().filter_map(|line| self.queued(*line.values().next()?)).collect();
        firsts.sort_unstable_by_key(|ticket| ticket.rank);
        firsts
    }

    /// Who holds `gate`, and which slot of it.
    pub fn slot_holders(&self, gate: &str) -> impl Iterator<Item = (OperationId, &String)> {
        self.holders().filter_map(move |holder| {
            let (_, slot) = holder.ticket.gates.iter().zip(&holder.slots).find(|(held, _)| *held == gate)?;
            Some((holder.ticket.id, slot))
        })
    }

    fn free_slot(&self, gate: &str, settings: &Settings) -> Option<String> {
        let (slots, taken) =
            (settings.slots(gate), self.slot_holders(gate).map(|(_, slot)| slot).collect::<Vec<_>>());
        // The count matters too, for the settings may have changed since the slots were taken.
        slots.iter().find(|slot| taken.len() < slots.len() && !taken.contains(slot)).cloned()
    }
}
