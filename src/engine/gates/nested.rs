//! Calls from inside a running operation that wait for another, and whether such a wait could ever end.

use std::collections::{HashMap, HashSet};

use super::GateMap;
use crate::config::settings::Settings;
use crate::contract::OperationId;
use crate::store::queues::Ticket;

impl GateMap {
    pub fn add_wait(&mut self, parent: OperationId, target: OperationId) {
        self.links.waits.push((parent, target));
    }

    pub fn remove_wait(&mut self, parent: OperationId, target: OperationId) {
        if let Some(index) = self.links.waits.iter().position(|&wait| wait == (parent, target)) {
            self.links.waits.swap_remove(index);
        }
    }

    /// The operations that running ones are waiting for.
    fn wait_targets(&self) -> impl Iterator<Item = OperationId> {
        self.links.waits.iter().filter(|&&(parent, _)| self.is_running(parent)).map(|&(_, target)| target)
    }

    /// The queued operations that running ones are waiting for, directly or not.
    pub(super) fn awaited(&self) -> Vec<&Ticket> {
        self.with_predecessors(self.wait_targets().filter_map(|target| self.queued(target)).collect())
    }

    /// `tickets`, and every queued operation that has to start before them.
    fn with_predecessors<'a>(&'a self, mut tickets: Vec<&'a Ticket>) -> Vec<&'a Ticket> {
        let mut seen: HashSet<OperationId> = tickets.iter().map(|ticket| ticket.id).collect();
        let (mut seen_up_to, mut seen_lists) = (HashMap::new(), HashSet::new());
        let mut next = 0;
        while let Some(&ticket) = tickets.get(next) {
            let ahead = self.lane_to_wait_in(ticket).map(|lane| {
                let reached = seen_up_to.entry(lane).or_insert(i64::MIN);
                self.lanes.queued(lane, std::mem::replace(reached, ticket.rank.max(*reached))..*reached)
            });
            let is_new_list = ticket.after.as_ref().is_some_and(|after| seen_lists.insert(after.key));
            let after = ticket.dependencies().iter().copied().take_while(|_| is_new_list);
            let predecessors = after.chain(ahead.into_iter().flatten());
            tickets.extend(predecessors.filter(|&id| seen.insert(id)).filter_map(|id| self.queued(id)));
            next += 1;
        }
        tickets
    }

    /// The holder that would keep `target` from ever ending while `parent` waits for it. `pending` is the target's
    /// ticket if it is not in the map yet.
    pub fn deadlock(
        &self,
        parent: OperationId,
        target: OperationId,
        pending: Option<&Ticket>,
        settings: &Settings,
    ) -> Option<OperationId> {
        // Suppose that everyone who waits is stuck, then free each whose waits can all end.
        let waiters = self.links.waits.iter().map(|&(waiter, _)| waiter);
        let mut stuck: HashSet<_> =
            waiters.chain([parent]).filter(|&waiter| self.is_active(waiter)).collect();
        loop {
            let holder = self.stuck_holder(target, pending, &stuck, settings)?;
            let can_end = |waiter: &OperationId| {
                let mut own = self.links.waits.iter().filter(|(other, _)| other == waiter);
                own.all(|&(_, target)| self.stuck_holder(target, None, &stuck, settings).is_none())
            };
            let freed: Vec<_> =
                stuck.iter().copied().filter(|&waiter| waiter != parent).filter(can_end).collect();
            if freed.is_empty() {
                return Some(holder);
            }
            stuck.retain(|waiter| !freed.contains(waiter));
        }
    }

    /// One of `stuck` that has to end before `target` can.
    fn stuck_holder(
        &self,
        target: OperationId,
        pending: Option<&Ticket>,
        stuck: &HashSet<OperationId>,
        settings: &Settings,
    ) -> Option<OperationId> {
        let Some(ticket) = pending.or(self.queued(target)) else { return stuck.get(&target).copied() };
        self.with_predecessors(vec![ticket]).into_iter().find_map(|ticket| {
            let blockers =
                self.lane_to_wait_in(ticket).into_iter().flat_map(|lane| self.lanes.blockers(lane));
            let exhausted_gate = ticket.gates.iter().find_map(|gate| {
                let holders = self.slot_holders(gate).map(|(id, _)| id).filter(|id| stuck.contains(id));
                let holders: Vec<_> = holders.collect();
                (holders.len() >= settings.slots(gate).len()).then(|| holders.into_iter().min())?
            });
            blockers
                .chain(self.unmet_dependencies(ticket))
                .chain([ticket.id])
                .find(|id| stuck.contains(id))
                .or(exhausted_gate)
        })
    }
}
