//! Why an operation is waiting, and what the queues hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{GateMap, Starts};
use crate::config::settings::Settings;
use crate::contract::OperationId;
use crate::contract::status::{GateStatus, SlotHolder, WaitReason};
use crate::store::queues::{ProjectId, Queue, Ticket};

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
}

impl GateMap {
    /// What keeps `ticket` from being eligible.
    pub(super) fn own_obstacle(&self, ticket: &Ticket) -> Option<Obstacle> {
        let paused_gate = ticket.gates.iter().find(|&gate| self.paused.contains(&Queue::Gate(gate.clone())));
        if paused_gate.is_some() || self.is_paused(ticket.lane.unwrap_or(ticket.project)) {
            return Obstacle::new(WaitReason::Paused, None, paused_gate);
        }
        if let Some(&dependency) = ticket.after.iter().find(|&&dependency| self.is_active(dependency)) {
            return Obstacle::new(WaitReason::Dependency, Some(dependency), None);
        }
        if let Some(lane) = ticket.lane.and_then(|lane| self.lanes.get(&lane))
            && let Some(first) =
                lane.holder.or_else(|| lane.line.range(..ticket.rank).next().map(|(_, &id)| id))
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
            return Obstacle::new(
                WaitReason::Gate,
                self.slot_holders(gate).map(|(id, _)| id).min(),
                Some(gate),
            );
        }
        let is_awaited = self.waits.iter().any(|&(_, target)| target == ticket.id);
        if starts == Starts::None || (starts == Starts::Awaited && !is_awaited) {
            return Obstacle::new(WaitReason::Daemon, None, None);
        }
        if is_awaited {
            return None;
        }
        if self.running_count() >= settings.max_running.get() {
            return Obstacle::new(WaitReason::RunningLimit, None, None);
        }
        self.first_in_each_line().into_iter().take_while(|earlier| earlier.rank < ticket.rank).find_map(
            |earlier| {
                let gate = earlier.gates.iter().find(|gate| ticket.gates.contains(gate))?;
                Obstacle::new(WaitReason::Gate, Some(earlier.id), Some(gate))
            },
        )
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
        names.into_iter().take(200).map(status).collect()
    }
}
