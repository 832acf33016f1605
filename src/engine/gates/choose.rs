//! Which of the eligible operations starts next.

use std::collections::{HashMap, HashSet};

use super::{GateMap, Holder, Starts};
use crate::config::settings::Settings;
use crate::contract::OperationId;
use crate::store::projects::ProjectId;
use crate::store::queues::Ticket;

/// The running operations that count against `max_running`.
pub(super) struct Load {
    by_project: HashMap<ProjectId, usize>,
    is_full: bool,
}

impl Load {
    fn of(&self, project: ProjectId) -> usize {
        self.by_project.get(&project).copied().unwrap_or(0)
    }

    /// A project with nothing running may always start one operation.
    pub fn admits(&self, ticket: &Ticket) -> bool {
        !self.is_full || !ticket.is_counted() || self.of(ticket.project) == 0
    }
}

impl GateMap {
    /// The next operation to start, with the slots that it takes. Call [`Self::hold`] to start it.
    pub fn next(&self, settings: &Settings, starts: Starts) -> Option<Holder> {
        if starts == Starts::None || self.eligible.is_empty() {
            return None;
        }
        let holder = |ticket: &Ticket| {
            let slots =
                ticket.gates.iter().map(|gate| self.free_slot(gate, settings)).collect::<Option<_>>()?;
            Some(Holder { ticket: ticket.clone(), slots, is_leftover: false })
        };
        // What a running operation waits for must not wait in turn for the limit, or for a place in a gate's line.
        let is_eligible =
            |ticket: &&Ticket| self.own_obstacle(ticket).is_none() && !self.is_being_cancelled(ticket.id);
        let awaited = self.awaited().into_iter().filter(is_eligible);
        if let Some(first) = awaited.filter_map(holder).min_by_key(|holder| holder.ticket.rank) {
            return Some(first);
        }
        // Each keeps its gates from those behind it, or one that needs several could wait for ever.
        let (load, mut claimed) = (self.load(settings), HashSet::new());
        let ready = self.contenders(&load, starts).into_iter().filter_map(|ticket| {
            let is_behind = ticket.gates.iter().any(|gate| claimed.contains(gate));
            claimed.extend(&ticket.gates);
            holder(ticket).filter(|_| !is_behind)
        });
        // Promoted operations go first, and then the project that has the fewest running.
        ready.min_by_key(|Holder { ticket, .. }| (ticket.rank.min(0), load.of(ticket.project), ticket.rank))
    }

    pub(super) fn load(&self, settings: &Settings) -> Load {
        let mut by_project = HashMap::new();
        for holder in self.holders().filter(|holder| !holder.is_leftover && holder.ticket.is_counted()) {
            *by_project.entry(holder.ticket.project).or_default() += 1;
        }
        Load { is_full: by_project.values().sum::<usize>() >= settings.max_running.get(), by_project }
    }

    /// The first of each group that only gates could keep from starting, by rank.
    pub(super) fn contenders(&self, load: &Load, starts: Starts) -> Vec<&Ticket> {
        let firsts = self.eligible.values().filter_map(|line| self.queued(*line.values().next()?));
        let may_start =
            |ticket: &&Ticket| load.admits(ticket) && (starts == Starts::All || ticket.is_in_turn());
        let mut firsts: Vec<_> =
            firsts.filter(may_start).filter(|it| !self.is_being_cancelled(it.id)).collect();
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

    pub(super) fn free_slot(&self, gate: &str, settings: &Settings) -> Option<String> {
        let (slots, taken) =
            (settings.slots(gate), self.slot_holders(gate).map(|(_, slot)| slot).collect::<Vec<_>>());
        // The count matters too, for the settings may have changed since the slots were taken.
        slots.iter().find(|slot| taken.len() < slots.len() && !taken.contains(slot)).cloned()
    }
}
