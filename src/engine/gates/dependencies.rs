//! What queued operations come after. A batch's operations share one list, so that the cost is not their product.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::contract::{OperationId, State};
use crate::store::queues::{Dependencies, Ticket};

#[derive(Default)]
struct List {
    /// Those that have not succeeded.
    unmet: Vec<OperationId>,
    dependants: BTreeSet<OperationId>,
}

#[derive(Default)]
pub struct DependencyMap {
    lists: HashMap<u64, List>,
    /// The lists that each active operation is on.
    listed_on: HashMap<OperationId, Vec<u64>>,
    /// The lists that can never be met, each with the operation that did not succeed.
    failed: BTreeMap<u64, (OperationId, State)>,
}

impl DependencyMap {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.lists.is_empty() && self.listed_on.is_empty() && self.failed.is_empty()
    }

    pub fn knows(&self, list: &Dependencies) -> bool {
        self.lists.contains_key(&list.key)
    }

    pub fn add_list(&mut self, list: &Dependencies, mut states: Vec<(OperationId, State)>) {
        states.retain(|&(_, state)| state != State::Succeeded);
        for &(id, state) in &states {
            if state.is_terminal() {
                self.failed.entry(list.key).or_insert((id, state));
            } else {
                self.listed_on.entry(id).or_default().push(list.key);
            }
        }
        self.lists.entry(list.key).or_default().unmet = states.into_iter().map(|(id, _)| id).collect();
    }

    pub fn add_dependant(&mut self, ticket: &Ticket) {
        if let Some(list) = ticket.after.as_ref().and_then(|after| self.lists.get_mut(&after.key)) {
            list.dependants.insert(ticket.id);
        }
    }

    pub fn remove_dependant(&mut self, ticket: &Ticket) {
        if let Some(Dependencies { key, .. }) = &ticket.after
            && self
                .lists
                .get_mut(key)
                .is_some_and(|it| it.dependants.remove(&ticket.id) && it.dependants.is_empty())
        {
            self.lists.remove(key);
            self.failed.remove(key);
        }
    }

    /// Those of `list` that have not succeeded, if it is known.
    pub fn unmet(&self, list: &Dependencies) -> Option<&[OperationId]> {
        self.lists.get(&list.key).map(|list| &list.unmet[..])
    }

    /// Notes that `id` has ended, and returns the operations that now wait for no other.
    pub fn end(&mut self, id: OperationId, state: State) -> Vec<OperationId> {
        let mut freed = Vec::new();
        for key in self.listed_on.remove(&id).unwrap_or_default() {
            let Some(list) = self.lists.get_mut(&key) else { continue };
            if state == State::Succeeded {
                list.unmet.retain(|&other| other != id);
                freed.extend(list.dependants.iter().take_while(|_| list.unmet.is_empty()));
            } else {
                self.failed.entry(key).or_insert((id, state));
            }
        }
        freed
    }

    pub fn next_failed(&self) -> Option<(OperationId, OperationId, State)> {
        let (key, &(cause, state)) = self.failed.first_key_value()?;
        Some((*self.lists.get(key)?.dependants.first()?, cause, state))
    }
}
