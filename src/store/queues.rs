//! What the scheduler needs from the database: places in queues, what is held, and pauses.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rusqlite::{Params, params};
use serde_json::json;

use super::projects::ProjectId;
use super::sql::{Json, json};
use super::{Db, Tx};
use crate::contract::event::Payload;
use crate::contract::request::Actor;
use crate::contract::{Error, OperationId, OsText, Result, State, Timestamp};

/// What must be free or finished before an operation starts.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// The project whose gate it holds: usually its own.
    pub lane: Option<OsText>,
    /// Sorted, without repeats.
    pub gates: Vec<String>,
    pub lock: Option<Lock>,
    pub after: Vec<OperationId>,
    /// It is in no queue before this time.
    pub due_at: Option<Timestamp>,
    /// It neither counts against `max_running` nor waits for it.
    pub is_uncounted: bool,
}

/// A gate with one slot that each project has, and that users do not see.
#[derive(Debug, Clone, Copy)]
pub enum Lock {
    Services,
    Integration,
}

impl Lock {
    /// A name that no user's gate can have. It is listed after those.
    pub fn gate_in(self, project: ProjectId) -> String {
        let name = match self {
            Self::Services => "services",
            Self::Integration => "integration",
        };
        format!("/{}/{name}", project.0)
    }

    pub fn is_lock(gate: &str) -> bool {
        gate.starts_with('/')
    }
}

/// Where operations run one at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct LaneId {
    pub project: ProjectId,
    /// `None` for the project's own queue.
    pub turn: Option<Turn>,
}

/// A lane within a turn that has begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Turn {
    /// For the calls from inside this operation.
    Inside(OperationId),
    /// For this operation alone.
    Only(OperationId),
}

impl LaneId {
    pub fn of(project: ProjectId) -> Self {
        Self { project, turn: None }
    }

    pub fn within(project: ProjectId, turn: Turn) -> Self {
        Self { project, turn: Some(turn) }
    }

    /// As it is stored.
    pub(super) fn turn_owner(self) -> Option<OperationId> {
        self.turn.map(|(Turn::Inside(id) | Turn::Only(id))| id)
    }
}

/// The operations that one, or all of a batch, come after.
#[derive(Debug, Clone)]
pub struct Dependencies {
    /// The number of the operation that stores the list.
    pub key: u64,
    pub ids: Arc<[OperationId]>,
}

/// An operation as the scheduler sees it.
#[derive(Debug, Clone)]
pub struct Ticket {
    pub id: OperationId,
    /// Lower goes first, and no two are equal. Only a promoted operation's is negative.
    pub rank: i64,
    pub project: ProjectId,
    pub lane: Option<LaneId>,
    pub gates: Vec<String>,
    pub after: Option<Dependencies>,
    pub has_input: bool,
    pub due_at: Option<Timestamp>,
    pub is_uncounted: bool,
}

impl Ticket {
    pub fn dependencies(&self) -> &[OperationId] {
        self.after.as_ref().map_or(&[], |after| &after.ids)
    }

    /// The lane in which it waits, which it enters only once it is due.
    pub fn current_lane(&self) -> Option<LaneId> {
        self.lane.filter(|_| self.due_at.is_none())
    }

    /// Whether it is part of a turn that has begun.
    pub fn is_in_turn(&self) -> bool {
        self.lane.is_some_and(|lane| lane.turn.is_some())
    }

    pub fn is_counted(&self) -> bool {
        !self.is_uncounted && !self.is_in_turn()
    }

    /// The project whose pause keeps it from starting. A turn that has begun goes on.
    pub fn paused_with(&self) -> Option<ProjectId> {
        (!self.is_in_turn()).then(|| self.lane.map_or(self.project, |lane| lane.project))
    }

    pub fn holds(&self, claim: &Claim) -> bool {
        match claim {
            Claim::Lane(project) => self.lane.is_some_and(|lane| lane.project == *project),
            Claim::Lock(lock) => self.gates.contains(lock),
        }
    }
}

/// What a running operation can ask to hold as well.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claim {
    Lane(ProjectId),
    Lock(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Queue {
    Project(ProjectId),
    Gate(String),
}

/// A write that the scheduler must know of.
#[derive(Debug, Clone)]
pub enum Change {
    Queued(Ticket),
    Ended {
        id: OperationId,
        kind: String,
        state: State,
        has_leftovers: bool,
    },
    CancelRequested {
        id: OperationId,
        kill: bool,
    },
    Promoted {
        id: OperationId,
        rank: i64,
    },
    BroughtForward {
        id: OperationId,
        due_at: Option<Timestamp>,
    },
    Paused {
        queue: Queue,
        paused: bool,
    },
    LeftoversGone(OperationId),
    Moved {
        id: OperationId,
        lane: LaneId,
    },
    Claimed {
        id: OperationId,
        claim: Claim,
    },
    Released {
        id: OperationId,
        claim: Claim,
    },
    /// A running operation now holds more, or less.
    Holds(OperationId),
    /// A record operation has parts left. The queued operations that it `cancels` must not start meanwhile.
    Deferred {
        id: OperationId,
        cancels: Arc<HashSet<OperationId>>,
    },
    DeferredDone(OperationId),
    /// Running operations have been replaced by their continuations.
    Reload,
}

impl Db<'_> {
    /// The matching operations, each with the slots that it holds.
    fn tickets(&self, condition: &str, params: impl Params) -> Result<Vec<(Ticket, Vec<String>)>> {
        let sql = format!(
            "SELECT id, coalesce(rank, number), project, lane, turn, gates, has_input, due_at, uncounted, slots,
                    iif(dependencies = '[]' AND retry_of IS NULL, batch + 1, number)
             FROM operations WHERE {condition}"
        );
        let rows = self.all(&sql, params, |row| {
            let (id, rank, project) = (row.get(0)?, row.get(1)?, row.get(2)?);
            let turn = row
                .get::<_, Option<_>>(4)?
                .map(|it| if it == id { Turn::Only(it) } else { Turn::Inside(it) });
            let lane = row.get::<_, Option<_>>(3)?.map(|project| LaneId { project, turn });
            let (gates, has_input, due_at, is_uncounted) =
                (json(row, 5)?, row.get(6)?, row.get(7)?, row.get(8)?);
            let ticket =
                Ticket { id, rank, project, lane, gates, after: None, has_input, due_at, is_uncounted };
            Ok((ticket, json(row, 9)?, row.get::<_, Option<u64>>(10)?))
        })?;
        let mut lists = HashMap::new();
        let mut dependencies = |key: u64| -> Result<Dependencies> {
            if let Entry::Vacant(unread) = lists.entry(key) {
                let list = self.value("SELECT dependencies FROM operations WHERE number = ?", [key])?;
                let ids: Vec<OperationId> = list.map_or(Vec::new(), |Json(ids)| ids);
                unread.insert(ids.into_iter().map(|id| self.latest_id(id)).collect::<Result<Arc<_>>>()?);
            }
            Ok(Dependencies { key, ids: Arc::clone(&lists[&key]) })
        };
        let complete = |(mut ticket, slots, list): (Ticket, _, Option<u64>)| {
            if let Some(LaneId { turn: Some(turn), .. }) = &mut ticket.lane
                && let Turn::Inside(owner) = *turn
            {
                let owner = self.latest_id(owner)?;
                *turn = if owner == ticket.id { Turn::Only(owner) } else { Turn::Inside(owner) };
            }
            let after = list.map(&mut dependencies).transpose()?.filter(|list| !list.ids.is_empty());
            Ok((Ticket { after, ..ticket }, slots))
        };
        rows.into_iter().map(complete).collect()
    }

    pub fn ticket(&self, id: OperationId) -> Result<Ticket> {
        let found = self.tickets("number = ?", [self.number_of(id)?])?.pop().map(|(ticket, _)| ticket);
        found.ok_or_else(|| Error::not_found(format!("there is no operation {id}")))
    }

    /// In acceptance order.
    pub fn queued_tickets(&self) -> Result<Vec<Ticket>> {
        Ok(self
            .tickets("state = 'queued' ORDER BY number", ())?
            .into_iter()
            .map(|(ticket, _)| ticket)
            .collect())
    }

    /// The operations that are running, each with the slots that it holds.
    pub fn running_tickets(&self) -> Result<Vec<(Ticket, Vec<String>)>> {
        self.tickets("state = 'running'", ())
    }

    /// The ended operations that still hold their gates.
    pub fn leftover_tickets(&self) -> Result<Vec<(Ticket, Vec<String>)>> {
        self.tickets("number IN (SELECT operation FROM leftovers)", ())
    }

    /// When the last of `ids` is due, if any is queued for a time.
    pub fn latest_due_at(&self, ids: &[OperationId]) -> Result<Option<Timestamp>> {
        let sql = "SELECT due_at FROM operations WHERE number = ? AND state = 'queued'";
        ids.iter().try_fold(None, |latest, &id| Ok(self.value(sql, [self.number_of(id)?])?.max(latest)))
    }

    pub fn paused_queues(&self) -> Result<Vec<Queue>> {
        let projects =
            self.column("SELECT number FROM projects WHERE paused", ())?.into_iter().map(Queue::Project);
        Ok(projects
            .chain(self.column("SELECT name FROM paused_gates", ())?.into_iter().map(Queue::Gate))
            .collect())
    }
}

impl Tx<'_> {
    pub(super) fn changed(&self, change: Change) {
        self.pending.borrow_mut().changes.push(change);
    }

    /// The oldest change that the scheduler has not read.
    pub fn next_change(&self) -> Option<Change> {
        let mut pending = self.pending.borrow_mut();
        let change = pending.changes.get(pending.changes_read).cloned()?;
        pending.changes_read += 1;
        Some(change)
    }

    /// The operations that the current write has queued so far.
    pub fn newly_queued(&self) -> Vec<Ticket> {
        let pending = self.pending.borrow();
        let unread = pending.changes[pending.changes_read..].iter();
        unread.filter_map(|it| if let Change::Queued(it) = it { Some(it.clone()) } else { None }).collect()
    }

    /// Moves a queued operation to another lane of the same project.
    pub fn move_to_lane(&self, id: OperationId, lane: LaneId) -> Result<()> {
        self.run(
            "UPDATE operations SET turn = ? WHERE number = ?",
            params![lane.turn_owner(), self.number_of(id)?],
        )?;
        self.changed(Change::Moved { id, lane });
        Ok(())
    }

    /// Asks the scheduler for `claim`, and returns it unless the running operation holds it already.
    pub fn claim(&self, id: OperationId, claim: Claim) -> Result<Option<Claim>> {
        let ticket = self.ticket(id)?;
        let needed = Some(claim).filter(|claim| !ticket.holds(claim));
        needed.iter().for_each(|claim| self.changed(Change::Claimed { id: ticket.id, claim: claim.clone() }));
        Ok(needed)
    }

    pub fn release_claim(&self, id: OperationId, claim: Claim) -> Result<()> {
        self.changed(Change::Released { id: self.ticket(id)?.id, claim });
        Ok(())
    }

    /// Records the lane, gates and slots that a running operation now holds.
    pub fn set_held(&self, ticket: &Ticket, slots: &[String]) -> Result<()> {
        let (lane, turn) = (ticket.lane.map(|lane| lane.project), ticket.lane.and_then(LaneId::turn_owner));
        let sql = "UPDATE operations SET lane = ?, turn = ?, gates = ?, slots = ? WHERE number = ? AND state = 'running'";
        self.run(sql, params![lane, turn, Json(&ticket.gates), Json(slots), self.number_of(ticket.id)?])?;
        self.changed(Change::Holds(ticket.id));
        Ok(())
    }

    /// Pauses or resumes `gate`, or without one the project's own queue.
    pub fn set_paused(&self, project: &OsText, gate: Option<&str>, paused: bool) -> Result<()> {
        let queue = match gate {
            Some(gate) => {
                let pause = "INSERT OR IGNORE INTO paused_gates (name) VALUES (?)";
                self.run(if paused { pause } else { "DELETE FROM paused_gates WHERE name = ?" }, [gate])?;
                Queue::Gate(gate.to_owned())
            }
            None => {
                let project = self.use_project(project)?;
                self.run("UPDATE projects SET paused = ? WHERE number = ?", params![paused, project])?;
                Queue::Project(project)
            }
        };
        self.changed(Change::Paused { queue, paused });
        self.journal(
            project,
            if paused { "queue.paused" } else { "queue.resumed" },
            None,
            json!({ "gate": gate }),
        )
    }

    /// Puts a queued operation ahead of every other, including those promoted before it, and makes it due.
    pub fn promote(&self, id: OperationId, by: &Actor) -> Result<()> {
        let subject = self.subject(id)?;
        self.announce(&subject, "promoted", by)?;
        let (rank, was_due_at) = (-(self.head()? as i64), self.latest_due_at(&[id])?);
        self.run(
            "UPDATE operations SET rank = ?, due_at = NULL WHERE number = ?",
            params![rank, subject.number],
        )?;
        self.changed(Change::Promoted { id, rank });
        was_due_at.map_or(Ok(()), |time| self.bring_dependants_forward(time))
    }

    /// Works out anew when those are due that were put off until `time` only for what they come after.
    fn bring_dependants_forward(&self, time: Timestamp) -> Result<()> {
        let mut times = HashMap::new();
        for (ticket, _) in self.tickets("state = 'queued' AND due_at = ? ORDER BY number", [time])? {
            let Some(after) = &ticket.after else { continue };
            let number = self.number_of(ticket.id)?;
            if let Entry::Vacant(unknown) = times.entry(after.key) {
                let sql = "SELECT due_at FROM operations this WHERE number = ? AND (SELECT request ->> 'at'
                           FROM operations WHERE number = coalesce(this.batch, this.number)) IS NOT NULL";
                unknown.insert(self.value(sql, [number])?.max(self.latest_due_at(&after.ids)?));
            }
            let due_at = times[&after.key];
            if due_at != Some(time) {
                self.run("UPDATE operations SET due_at = ? WHERE number = ?", params![due_at, number])?;
                self.changed(Change::BroughtForward { id: ticket.id, due_at });
            }
        }
        Ok(())
    }

    /// Opens the gates of an operation whose last process is gone.
    pub fn clear_leftovers(&self, id: OperationId) -> Result<()> {
        let subject = self.subject(id)?;
        self.run("DELETE FROM leftovers WHERE operation = ?", [subject.number])?;
        self.changed(Change::LeftoversGone(id));
        self.journal_in(&subject.project, "recovery.processes_gone".into(), Some(id), Payload::of(&json!({})))
            .map(drop)
    }
}
