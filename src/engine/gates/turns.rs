//! Sharing a turn with the operation that has it, and taking a turn or a lock while running.

use super::{GateMap, Holder};
use crate::config::settings::Settings;
use crate::contract::OperationId;
use crate::store::projects::ProjectId;
use crate::store::queues::{Claim, LaneId, Ticket, Turn};

impl GateMap {
    fn holds_lane_of(&self, id: OperationId, project: ProjectId) -> bool {
        self.is_running(id)
            && self.holders.get(&id).and_then(|it| it.ticket.lane).is_some_and(|it| it.project == project)
    }

    /// The lane for a call from inside `parent`, if that or an operation which waits for it has `project`'s turn.
    pub fn nested_lane(&self, parent: OperationId, project: ProjectId) -> Option<LaneId> {
        let waiter_for =
            |&id: &OperationId| self.links.waits.iter().find(|wait| wait.1 == id).map(|wait| wait.0);
        let mut enclosing = std::iter::successors(Some(parent), waiter_for).take(self.holders.len());
        enclosing
            .find(|&id| self.holds_lane_of(id, project))
            .map(|owner| LaneId::within(project, Turn::Inside(owner)))
    }

    /// The running and queued operations that were called from inside `id` and run within its turn.
    pub fn nested_in(&self, id: OperationId) -> Vec<OperationId> {
        let Some(lane) = self.holders.get(&id).and_then(|holder| holder.ticket.lane) else {
            return Vec::new();
        };
        let lane = LaneId::within(lane.project, Turn::Inside(id));
        self.lanes.holders(lane).chain(self.lanes.queued(lane, ..)).collect()
    }

    /// Notes that the callers of two operations are in one pipeline, so that neither waits for the other's turn.
    pub fn add_pipeline(&mut self, pair: [OperationId; 2]) {
        if pair.iter().all(|&id| self.is_active(id)) && !self.links.pipelines.contains(&pair) {
            self.links.pipelines.push(pair);
        }
    }

    /// The lane in which `ticket` has to wait: none if it will share the turn of its pipeline.
    pub(super) fn lane_to_wait_in(&self, ticket: &Ticket) -> Option<LaneId> {
        let project_of = |id: &OperationId| {
            Some(self.queued(*id).or(self.holders.get(id).map(|it| &it.ticket))?.lane?.project)
        };
        let shares_turn = |[a, b]: &[_; 2]| [*a, *b].contains(&ticket.id) && project_of(a) == project_of(b);
        ticket.lane.filter(|_| !self.links.pipelines.iter().any(shares_turn))
    }

    /// A queued operation whose pipeline has the turn, with the lane in which it can run alongside.
    pub fn next_to_join(&self) -> Option<(OperationId, LaneId)> {
        self.links.pipelines.iter().flat_map(|&[a, b]| [(a, b), (b, a)]).find_map(|(id, other)| {
            let ticket = self.queued(id).filter(|ticket| self.unmet_dependencies(ticket).next().is_none())?;
            let lane = ticket.current_lane()?;
            let own = LaneId::within(lane.project, Turn::Only(id));
            (lane != own && self.holds_lane_of(other, lane.project)).then_some((id, own))
        })
    }

    pub fn add_claim(&mut self, id: OperationId, claim: Claim) {
        self.links.claims.push((id, claim));
    }

    /// Withdraws a claim, and returns what its operation holds without it.
    pub fn remove_claim(&mut self, id: OperationId, claim: &Claim) -> Option<Holder> {
        self.links.claims.retain(|(other, theirs)| (*other, theirs) != (id, claim));
        let mut holder = self.holders.get(&id)?.clone();
        match claim {
            Claim::Lane(_) => holder.ticket.lane = None,
            Claim::Lock(lock) => {
                let index = holder.ticket.gates.iter().position(|gate| gate == lock)?;
                holder.ticket.gates.remove(index);
                holder.slots.remove(index);
            }
        }
        Some(holder)
    }

    /// A running operation whose claim can now be met, with what it then holds.
    pub fn next_grant(&self, settings: &Settings) -> Option<Holder> {
        self.links.claims.iter().find_map(|(id, claim)| {
            let mut holder = self.holders.get(id).filter(|holder| !holder.ticket.holds(claim))?.clone();
            match claim {
                Claim::Lane(project) => {
                    holder.ticket.lane = Some(self.lane_to_grant(*id, *project, settings)?)
                }
                Claim::Lock(lock) => {
                    holder.slots.push(self.free_slot(lock, settings)?);
                    holder.ticket.gates.push(lock.clone());
                }
            }
            Some(holder)
        })
    }

    /// The project's lane if it is free, or a share of the turn if that cannot end before the claimant does.
    fn lane_to_grant(
        &self,
        claimant: OperationId,
        project: ProjectId,
        settings: &Settings,
    ) -> Option<LaneId> {
        let mut blockers = self.lanes.blockers(LaneId::of(project)).peekable();
        if blockers.peek().is_none() {
            return Some(LaneId::of(project));
        }
        let waits_for_claimant = |blocker| self.deadlock(claimant, blocker, None, settings).is_some();
        blockers.all(waits_for_claimant).then(|| LaneId::within(project, Turn::Only(claimant)))
    }
}
