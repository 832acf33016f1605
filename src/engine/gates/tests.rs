//! The gate map against a plain list of operations, over random histories.

use std::collections::{BTreeSet, HashSet};

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::{GateMap, Holder, Starts};
use crate::config::settings::{GateName, Settings, Slots};
use crate::contract::{OperationId, State};
use crate::store::projects::ProjectId;
use crate::store::queues::{Dependencies, LaneId, Queue, Ticket};

const GATES: [&str; 3] = ["a", "b", "c"];
const PROJECTS: u64 = 4;

#[derive(Debug, Clone)]
struct Work {
    project: u64,
    is_parallel: bool,
    gates: BTreeSet<&'static str>,
    after: Vec<Index>,
}

#[derive(Debug, Clone)]
enum Move {
    Submit(Work),
    End {
        which: Index,
        succeeds: bool,
        has_leftovers: bool,
    },
    ClearLeftovers,
    Cancel(Index),
    Promote(Index),
    Pause(Queue, bool),
    /// A running operation waits for any active one.
    Await(Index, Index),
    Restart,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Phase {
    Queued,
    Running,
    Leftover,
    Ended,
}

#[derive(Debug, Clone)]
struct Entry {
    ticket: Ticket,
    phase: Phase,
    slots: Vec<String>,
}

#[derive(Default, Clone)]
struct Model {
    settings: Settings,
    entries: Vec<Entry>,
    paused: HashSet<Queue>,
    waits: Vec<(OperationId, OperationId)>,
    promotions: i64,
}

impl Model {
    fn entry(&mut self, id: OperationId) -> &mut Entry {
        self.entries.iter_mut().find(|entry| entry.ticket.id == id).unwrap()
    }

    fn all(&self, phases: &[Phase]) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| phases.contains(&entry.phase))
    }

    fn ids(&self, phases: &[Phase]) -> Vec<OperationId> {
        self.all(phases).map(|entry| entry.ticket.id).collect()
    }

    /// The running operations that wait for nothing.
    fn free_to_end(&self) -> Vec<OperationId> {
        let is_free = |id: &OperationId| self.waits.iter().all(|(parent, _)| parent != id);
        self.ids(&[Phase::Running]).into_iter().filter(is_free).collect()
    }

    fn is_eligible(&self, ticket: &Ticket) -> bool {
        let is_in_the_way = |other: &Entry| match other.phase {
            _ if ticket.lane.is_none() || other.ticket.lane != ticket.lane => false,
            Phase::Queued => other.ticket.rank < ticket.rank,
            phase => phase != Phase::Ended,
        };
        let mut queues =
            ticket.gates.iter().cloned().map(Queue::Gate).chain([Queue::Project(ticket.project)]);
        self.ids(&[Phase::Queued, Phase::Running]).iter().all(|id| !ticket.dependencies().contains(id))
            && !self.entries.iter().any(is_in_the_way)
            && !queues.any(|queue| self.paused.contains(&queue))
    }

    fn free_slots(&self, gate: &String) -> Vec<&String> {
        let is_taken = |slot: &String| {
            let mut holders = self.all(&[Phase::Running, Phase::Leftover]);
            holders
                .any(|holder| holder.ticket.gates.iter().zip(&holder.slots).any(|held| held == (gate, slot)))
        };
        self.settings.slots(gate).iter().filter(|slot| !is_taken(slot)).collect()
    }

    /// What the rules would start next, nested waits aside.
    fn next(&self) -> Option<OperationId> {
        let queued = self.all(&[Phase::Queued]).map(|entry| &entry.ticket);
        let load = |ticket: &Ticket| {
            self.all(&[Phase::Running]).filter(|it| it.ticket.project == ticket.project).count()
        };
        let has_room = self.all(&[Phase::Running]).count() < self.settings.max_running.get();
        let eligible: Vec<_> =
            queued.filter(|it| self.is_eligible(it) && (has_room || load(it) == 0)).collect();
        let may_take = |ticket: &Ticket, gate: &String| {
            !self.free_slots(gate).is_empty()
                && !eligible.iter().any(|other| other.rank < ticket.rank && other.gates.contains(gate))
        };
        let ready = eligible.iter().filter(|ticket| ticket.gates.iter().all(|gate| may_take(ticket, gate)));
        ready.min_by_key(|ticket| (ticket.rank.min(0), load(ticket), ticket.rank)).map(|ticket| ticket.id)
    }
}

/// The dependants of what did not succeed have ended by the time that this is called.
fn enqueue(map: &mut GateMap, ticket: &Ticket) {
    map.enqueue(ticket.clone(), |_| Ok::<_, ()>(State::Succeeded)).unwrap();
}

/// Tells the map and the model the same things, as the engine would.
struct World {
    model: Model,
    map: GateMap,
}

impl World {
    fn load(model: Model) -> Self {
        let mut map = GateMap::default();
        model.paused.iter().for_each(|queue| map.set_paused(queue.clone(), true));
        for Entry { ticket, phase, slots } in model.all(&[Phase::Running, Phase::Leftover]).cloned() {
            map.hold(Holder { ticket, slots, is_leftover: phase == Phase::Leftover });
        }
        model.all(&[Phase::Queued]).for_each(|entry| enqueue(&mut map, &entry.ticket));
        model.waits.iter().for_each(|&(parent, target)| map.add_wait(parent, target));
        Self { model, map }
    }

    fn play(&mut self, play: Move) {
        let pick = |ids: Vec<OperationId>, which: Index| (!ids.is_empty()).then(|| *which.get(&ids));
        let (queued, active) =
            (self.model.ids(&[Phase::Queued]), self.model.ids(&[Phase::Queued, Phase::Running]));
        match play {
            Move::Submit(work) => {
                let (id, project) = (OperationId::generate(), ProjectId(work.project));
                let ids = work.after.into_iter().filter_map(|which| pick(active.clone(), which)).collect();
                let ticket = Ticket {
                    id,
                    rank: self.model.entries.len() as i64,
                    project,
                    lane: (!work.is_parallel).then_some(LaneId::of(project)),
                    gates: work.gates.into_iter().map(str::to_owned).collect(),
                    after: Some(Dependencies { key: self.model.entries.len() as u64, ids }),
                    has_input: false,
                    due_at: None,
                    is_uncounted: false,
                };
                enqueue(&mut self.map, &ticket);
                self.model.entries.push(Entry { ticket, phase: Phase::Queued, slots: Vec::new() });
            }
            Move::End { which, succeeds, has_leftovers } => {
                let ending = pick(self.model.free_to_end(), which);
                ending.into_iter().for_each(|id| self.end(id, succeeds, has_leftovers));
            }
            Move::ClearLeftovers => {
                for id in self.model.ids(&[Phase::Leftover]) {
                    self.map.release(id);
                    self.model.entry(id).phase = Phase::Ended;
                }
            }
            Move::Cancel(which) => pick(active, which).into_iter().for_each(|id| self.end(id, false, false)),
            Move::Promote(which) => pick(queued, which).into_iter().for_each(|id| self.promote(id)),
            Move::Pause(queue, paused) => {
                self.map.set_paused(queue.clone(), paused);
                _ = if paused { self.model.paused.insert(queue) } else { self.model.paused.remove(&queue) };
            }
            Move::Await(parent, target) => {
                let wait = pick(self.model.ids(&[Phase::Running]), parent).zip(pick(active, target));
                wait.into_iter().for_each(|(parent, target)| self.wait(parent, target));
            }
            Move::Restart => *self = Self::load(self.model.clone()),
        }
        self.start_all();
    }

    fn end(&mut self, id: OperationId, succeeds: bool, has_leftovers: bool) {
        self.model.entry(id).phase = if has_leftovers { Phase::Leftover } else { Phase::Ended };
        for (parent, target) in
            self.model.waits.extract_if(.., |&mut (parent, target)| id == parent || id == target)
        {
            self.map.remove_wait(parent, target);
        }
        self.map.end(id, if succeeds { State::Succeeded } else { State::Failed }, has_leftovers);
        if let Some((dependant, ..)) = self.map.next_blocked_for_good() {
            self.end(dependant, false, false);
        }
    }

    fn promote(&mut self, id: OperationId) {
        let queued = self.model.ids(&[Phase::Queued]);
        if self.model.entry(id).ticket.dependencies().iter().any(|dependency| queued.contains(dependency)) {
            return;
        }
        self.model.promotions += 1;
        self.model.entry(id).ticket.rank = -self.model.promotions;
        self.map.promote(id, -self.model.promotions);
        for (parent, target) in self.model.waits.clone() {
            if self.map.deadlock(parent, target, None, &self.model.settings).is_some() {
                self.map.remove_wait(parent, target);
                let index = self.model.waits.iter().position(|&wait| wait == (parent, target));
                self.model.waits.remove(index.unwrap());
            }
        }
    }

    fn wait(&mut self, parent: OperationId, target: OperationId) {
        let mut trial = self.model.clone();
        trial.waits.push((parent, target));
        let is_refused = self.map.deadlock(parent, target, None, &self.model.settings).is_some();
        assert_eq!(
            is_refused,
            !Self::load(trial).can_finish(),
            "a wait is refused exactly if it could never end"
        );
        if !is_refused {
            self.map.add_wait(parent, target);
            self.model.waits.push((parent, target));
        }
    }

    fn start_all(&mut self) {
        while let Some(holder) = self.map.next(&self.model.settings, Starts::All) {
            let ticket = self.model.entry(holder.ticket.id).ticket.clone();
            assert!(self.model.is_eligible(&ticket), "it started out of turn");
            for (gate, slot) in ticket.gates.iter().zip(&holder.slots) {
                assert!(self.model.free_slots(gate).contains(&slot), "gate {gate} is over capacity");
            }
            // Only what a running operation waits for may pass others at a gate, or pass the running limit.
            assert!(
                !self.model.waits.is_empty() || self.model.next() == Some(ticket.id),
                "it overtook another"
            );
            *self.model.entry(holder.ticket.id) =
                Entry { ticket, phase: Phase::Running, slots: holder.slots.clone() };
            self.map.hold(holder);
        }
        assert_eq!(self.model.next(), None, "something could start, and did not");
        for id in self.model.ids(&[Phase::Queued]) {
            let obstacle = self.map.obstacle(self.map.queued(id).unwrap(), &self.model.settings, Starts::All);
            assert!(obstacle.is_some(), "it waits, and cannot say what for");
        }
    }

    fn lift_every_hold(&mut self) {
        self.model.paused.clone().into_iter().for_each(|queue| self.play(Move::Pause(queue, false)));
        self.play(Move::ClearLeftovers);
    }

    /// False if none can end.
    fn end_oldest(&mut self) -> bool {
        let Some(&id) = self.model.free_to_end().first() else { return false };
        self.end(id, true, false);
        self.start_all();
        true
    }

    fn can_finish(&mut self) -> bool {
        self.lift_every_hold();
        while self.end_oldest() {}
        self.model.ids(&[Phase::Queued, Phase::Running]).is_empty()
    }
}

fn work() -> impl Strategy<Value = Work> {
    let gates = btree_set(prop::sample::select(&GATES[..]), 0..=2);
    let after = prop_oneof![3 => Just(Vec::new()), 1 => vec(any::<Index>(), 1..3)];
    (0..PROJECTS, prop::bool::weighted(0.3), gates, after)
        .prop_map(|(project, is_parallel, gates, after)| Work { project, is_parallel, gates, after })
}

fn history(nesting: u32) -> impl Strategy<Value = Vec<Move>> {
    let queue = prop_oneof![
        (0..PROJECTS).prop_map(|project| Queue::Project(ProjectId(project))),
        prop::sample::select(&GATES[..]).prop_map(|gate| Queue::Gate(gate.to_owned())),
    ];
    let end = (any::<Index>(), prop::bool::weighted(0.8), prop::bool::weighted(0.3));
    let play = prop_oneof![
        12 => work().prop_map(Move::Submit),
        6 => end.prop_map(|(which, succeeds, lingers)| Move::End { which, succeeds, has_leftovers: lingers && !succeeds }),
        1 => Just(Move::ClearLeftovers),
        1 => any::<Index>().prop_map(Move::Cancel),
        2 => any::<Index>().prop_map(Move::Promote),
        2 => (queue, prop::bool::weighted(0.4)).prop_map(|(queue, paused)| Move::Pause(queue, paused)),
        nesting => any::<(Index, Index)>().prop_map(|(parent, target)| Move::Await(parent, target)),
        1 => Just(Move::Restart),
    ];
    vec(play, 1..70)
}

fn settings() -> impl Strategy<Value = Settings> {
    (1..7usize, vec(1..4u8, GATES.len())).prop_map(|(limit, counts)| {
        let slots = counts.into_iter().map(|count| Slots((0..count).map(|slot| slot.to_string()).collect()));
        let gates = GATES.iter().map(|&gate| GateName(gate.to_owned())).zip(slots).collect();
        Settings { max_running: limit.try_into().unwrap(), gates, ..Settings::default() }
    })
}

fn after(settings: Settings, history: Vec<Move>) -> World {
    let mut world = World::load(Model { settings, ..Model::default() });
    history.into_iter().for_each(|play| world.play(play));
    world
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn order_and_capacity_hold_and_nothing_is_left_behind(settings in settings(), history in history(0)) {
        let mut world = after(settings, history);
        prop_assert!(world.can_finish());
        let GateMap { queued, holders, lanes, by_project, eligible, dependencies, demand, .. } = world.map;
        prop_assert_eq!([queued.len(), holders.len(), by_project.len(), eligible.len(), demand.len()], [0; 5]);
        prop_assert!(lanes.is_empty() && dependencies.is_empty());
    }

    #[test]
    fn nested_waits_never_deadlock(settings in settings(), history in history(5)) {
        prop_assert!(after(settings, history).can_finish());
    }

    #[test]
    fn newcomers_starve_no_one(settings in settings(), history in history(0), newcomers in vec(work(), 1..4)) {
        let mut world = after(settings, history);
        world.lift_every_hold();
        let waiting = world.model.ids(&[Phase::Queued]);
        // Before each of them starts, at worst all that is running has to end.
        let bound = waiting.len() * (world.model.settings.max_running.get() + PROJECTS as usize + 1);
        for work in newcomers.into_iter().cycle().take(bound) {
            if waiting.iter().all(|&id| world.map.queued(id).is_none()) {
                break;
            }
            world.play(Move::Submit(work));
            prop_assert!(world.end_oldest());
        }
        prop_assert!(waiting.iter().all(|&id| world.map.queued(id).is_none()));
    }
}
