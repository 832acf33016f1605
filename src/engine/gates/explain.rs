//! Why an operation is waiting, and what the queues hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{GateMap, Starts};
use crate::config::settings::Settings;
use crate::contract::OperationId;
use crate::contract::status::{GateStatus, SlotHolder, WaitReason};
use crate::store::projects::ProjectId;
use crate::store::queues::{Lock, Queue, Ticket};

#[derive(Debug, Clone, PartialEq)]
pub struct Obstacle {
    pub reason: WaitReason,
    pub operation: Option<OperationId>,
    pub gate: Option<String>,
}

impl Obstacle {
    fn new(reason: WaitReason, operation: Option<OperationId>, gate: Option<&String>) -> Option<Self> {
        Some(Self { reason, operation, gate: gate.cloned() })
    }

    fn at_gate(gate: &String, operation: Option<OperationId>) -> Option<Self> {
        match Lock::is_lock(gate) {
            true => Self::new(WaitReason::Project, operation, None),
            false => Self::new(WaitReason::Gate, operation, Some(gate)),
        }
    }
}

impl GateMap {
    /// The operations that `ticket` comes after and that have not succeeded. It need not be in the map yet.
    pub(super) fn unmet_dependencies<'a>(&'a self, ticket: &'a Ticket) -> impl Iterator<Item = OperationId> {
        let known = ticket.after.as_ref().and_then(|after| self.dependencies.unmet(after));
        let listed = known.unwrap_or(ticket.dependencies()).iter().copied();
        listed.filter(move |&id| known.is_some() || self.is_active(id))
    }

    /// What keeps `ticket` from being eligible.
    pub(super) fn own_obstacle(&self, ticket: &Ticket) -> Option<Obstacle> {
        if ticket.due_at.is_some() {
            return Obstacle::new(WaitReason::Time, None, None);
        }
        let paused_gate = ticket.gates.iter().find(|&gate| self.paused.contains(&Queue::Gate(gate.clone())));
        if paused_gate.is_some() || ticket.paused_with().is_some_and(|project| self.is_paused(project)) {
            return Obstacle::new(WaitReason::Paused, None, paused_gate);
        }
        if let Some(dependency) = self.unmet_dependencies(ticket).next() {
            return Obstacle::new(WaitReason::Dependency, Some(dependency), None);
        }
        if let Some(lane) = ticket.lane
            && let Some(first) =
                self.lanes.blockers(lane).chain(self.lanes.queued(lane, ..ticket.rank)).next()
        {
            return Obstacle::new(WaitReason::Project, Some(first), None);
        }
        Obstacle::new(WaitReason::Input, None, None).filter(|_| ticket.has_input)
    }

    /// What keeps `ticket` from starting now. It need not be in the map yet.
    pub fn obstacle(&self, ticket: &Ticket, settings: &Settings, starts: Starts) -> Option<Obstacle> {
        if let Some(obstacle) = self.own_obstacle(ticket) {
            return Some(obstacle);
        }
        if let Some(gate) = ticket.gates.iter().find(|gate| self.free_slot(gate, settings).is_none()) {
            return Obstacle::at_gate(gate, self.slot_holders(gate).map(|(id, _)| id).min());
        }
        let is_awaited = self.links.waits.iter().any(|&(_, target)| target == ticket.id);
        if starts == Starts::None || (starts == Starts::Awaited && !is_awaited && !ticket.is_in_turn()) {
            return Obstacle::new(WaitReason::Daemon, None, None);
        }
        if is_awaited {
            return None;
        }
        let load = self.load(settings);
        if !load.admits(ticket) {
            return Obstacle::new(WaitReason::RunningLimit, None, None);
        }
        let mut earlier = self.contenders(&load, starts).into_iter().take_while(|it| it.rank < ticket.rank);
        earlier.find_map(|it| {
            Obstacle::at_gate(it.gates.iter().find(|gate| ticket.gates.contains(gate))?, Some(it.id))
        })
    }

    pub fn is_paused(&self, project: ProjectId) -> bool {
        self.paused.contains(&Queue::Project(project))
    }

    /// The projects in which something is running, queued or paused.
    pub fn busy_projects(&self) -> BTreeSet<ProjectId> {
        let paused = self
            .paused
            .iter()
            .filter_map(|queue| if let Queue::Project(it) = queue { Some(*it) } else { None });
        self.holders()
            .map(|holder| holder.ticket.project)
            .chain(self.by_project.keys().copied())
            .chain(paused)
            .collect()
    }

    /// How many operations of `project` are queued, and the first `limit` of them.
    pub fn queue_of(&self, project: ProjectId, limit: usize) -> (usize, Vec<OperationId>) {
        let line = self.by_project.get(&project);
        (
            line.map_or(0, BTreeMap::len),
            line.into_iter().flat_map(BTreeMap::values).take(limit).copied().collect(),
        )
    }

    /// Every named gate that is configured, held, wanted or paused.
    pub fn gate_statuses(&self, settings: &Settings) -> Vec<GateStatus> {
        let paused =
            self.paused.iter().filter_map(|queue| if let Queue::Gate(it) = queue { Some(it) } else { None });
        let held = self.holders().flat_map(|holder| &holder.ticket.gates);
        let configured = settings.gates.keys().map(|name| &name.0);
        let names: BTreeSet<&String> =
            configured.chain(held).chain(paused).chain(self.demand.keys()).collect();
        let status = |name: &String| {
            let holder = |(operation_id, slot): (_, &String)| SlotHolder { slot: slot.clone(), operation_id };
            let mut holders: Vec<_> = self.slot_holders(name).map(holder).collect();
            holders.sort_by(|a, b| a.slot.cmp(&b.slot));
            GateStatus {
                name: name.clone(),
                paused: self.paused.contains(&Queue::Gate(name.clone())),
                slots: settings.slots(name).len(),
                holders,
                waiting: self.demand.get(name).copied().unwrap_or(0),
            }
        };
        names.into_iter().filter(|name| !Lock::is_lock(name)).take(200).map(status).collect()
    }
}
