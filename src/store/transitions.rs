//! Creating operations and moving them on. Each move is a compare-and-swap, with its event and audit entry.

use std::time::Duration;

use rusqlite::params;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Tx;
use super::environments::EnvironmentId;
use super::journal::Summary;
use super::operations::{PriorRequest, reversed};
use super::projects::ProjectId;
use super::queues::{Change, Dependencies, LaneId, Needs, Ticket};
use super::sql::Json;

use crate::contract::operation::StepState;
use crate::contract::request::Actor;
use crate::contract::text::clip;
use crate::contract::{Error, Failure, FailureCode, OperationId, OsText, Result, State};
use crate::platform::tree::Usage;

/// How long the environment of an operation that did not succeed is kept for a retry.
const RETRY_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

/// What is recorded of every accepted request.
pub struct Accepted<'a> {
    pub id: OperationId,
    pub key: &'a str,
    pub kind: &'a str,
    pub project: &'a OsText,
    pub actor: &'a Actor,
    pub request: &'a Map<String, Value>,
    pub title: &'a str,
    pub label: Option<&'a str>,
}

/// What is also recorded of work for an executor.
pub struct Enqueued<'a> {
    pub needs: &'a Needs,
    pub plan: Option<&'a Value>,
    pub environment: EnvironmentId,
    pub has_input: bool,
    pub retry_of: Option<OperationId>,
}

/// How an operation ended.
#[derive(Debug, Clone)]
pub struct Ending {
    pub state: State,
    pub exit_code: Option<i32>,
    pub failure: Option<Failure>,
    pub result: Option<Value>,
    pub output_bytes: u64,
    pub output_lost: bool,
    /// Its processes may still be alive, so its gates stay shut.
    pub has_leftovers: bool,
    pub usage: Option<Usage>,
    pub continued_by: Option<OperationId>,
}

impl Ending {
    pub fn plain(state: State) -> Self {
        let (exit_code, failure, result, usage, continued_by) = Default::default();
        Self {
            state,
            exit_code,
            failure,
            result,
            output_bytes: 0,
            output_lost: false,
            has_leftovers: false,
            usage,
            continued_by,
        }
    }

    pub fn failed(code: FailureCode, message: impl Into<String>) -> Self {
        Self { failure: Some(Failure { code, message: message.into() }), ..Self::plain(State::Failed) }
    }
}

/// What every event about an operation says.
pub(super) struct Subject {
    pub number: u64,
    pub id: OperationId,
    pub project: (ProjectId, OsText),
    pub summary: Summary,
    pub state: State,
}

/// The part of those events' payload that is stored.
#[derive(Serialize)]
struct Transition {
    state: State,
    #[serde(flatten)]
    outcome: Option<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    exit_code: Option<i32>,
    failure_code: Option<FailureCode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    continued_by: Option<OperationId>,
}

impl Tx<'_> {
    pub(super) fn subject(&self, id: OperationId) -> Result<Subject> {
        self.subject_numbered(self.number_of(id)?)
    }

    pub(super) fn subject_numbered(&self, number: u64) -> Result<Subject> {
        let sql = "SELECT id, project, path, state, kind, title, label, record
                   FROM operations JOIN projects ON projects.number = project WHERE operations.number = ?";
        let found = self.first(sql, [number], |row| {
            let (id, project, state) = (row.get(0)?, (row.get(1)?, row.get(2)?), row.get(3)?);
            Ok(Subject { number, id, project, state, summary: Summary::read(row, 4)? })
        })?;
        found.ok_or_else(|| Error::internal(format!("there is no operation numbered {number}")))
    }

    /// Journals `operation.ACTION` and audits it.
    pub(super) fn announce(&self, subject: &Subject, action: &str, by: &Actor) -> Result<()> {
        self.announce_with(subject, action, by, None)
    }

    fn announce_with(
        &self,
        subject: &Subject,
        action: &str,
        by: &Actor,
        outcome: Option<Outcome>,
    ) -> Result<()> {
        let transition = Transition { state: subject.state, outcome };
        let sequence = self.journal_about(subject, format!("operation.{action}"), &transition)?;
        let sql = "INSERT INTO audit (operation, sequence, action, actor, door) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, params![subject.number, sequence, action, by.name, by.door]).map(drop)
    }

    /// Writes a new operation. Without `work`, it is a record operation.
    fn insert(
        &self,
        accepted: &Accepted,
        work: Option<(&Enqueued, &Ticket)>,
        batch: Option<u64>,
    ) -> Result<Subject> {
        let Accepted { id, key, kind, project, actor, request, label, .. } = *accepted;
        let (title, record, (work, ticket)) = (clip(accepted.title, 200), work.is_none(), work.unzip());
        let project_id = ticket.map_or_else(|| self.use_project(project), |ticket| Ok(ticket.project))?;
        let lane = ticket.and_then(|ticket| ticket.lane);
        self.run(
            "INSERT OR FAIL INTO operations (id, id_reversed, project, idempotency_key, kind, actor, title, label, state,
                    record, lane, turn, gates, dependencies, batch, has_input, due_at, uncounted, retry_of,
                    created_at, request, plan)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                reversed(id),
                project_id,
                key,
                kind,
                actor.name,
                title,
                label,
                record,
                lane.map(|lane| lane.project),
                lane.and_then(LaneId::turn_owner),
                Json(ticket.map_or(&[][..], |ticket| &ticket.gates)),
                Json(work.map_or(&[][..], |work| &work.needs.after)),
                batch,
                ticket.is_some_and(|ticket| ticket.has_input),
                ticket.and_then(|ticket| ticket.due_at),
                ticket.is_some_and(|ticket| ticket.is_uncounted),
                work.and_then(|work| work.retry_of),
                self.now(),
                Json(request),
                work.and_then(|work| work.plan).map(Json),
            ],
        )?;
        let (number, project, label) =
            (self.inserted_number(), (project_id, project.clone()), label.map(Into::into));
        let summary = Summary::new(kind.into(), &title, label, record);
        let subject = Subject { number, id, project, summary, state: State::Queued };
        self.announce(&subject, "queued", actor)?;
        Ok(subject)
    }

    pub fn enqueue(&self, accepted: &Accepted, work: &Enqueued) -> Result<()> {
        self.enqueue_as(accepted, work, self.new_ticket(accepted, work)?, None).map(drop)
    }

    /// Queues one of the operations of `batch`. After the first, each waits for all that `first` does, and shares its
    /// list of what it comes after, so its request leaves `after` out.
    pub fn enqueue_in_batch(
        &self,
        batch: OperationId,
        accepted: &Accepted,
        work: &Enqueued,
        first: Option<&Ticket>,
    ) -> Result<Ticket> {
        let batch = Some(self.number_of(batch)?);
        let Some(first) = first else {
            return self.enqueue_as(accepted, work, self.new_ticket(accepted, work)?, batch);
        };
        let work = Enqueued { needs: &Needs::default(), ..*work };
        self.enqueue_as(accepted, &work, Ticket { id: accepted.id, ..first.clone() }, batch)
    }

    fn new_ticket(&self, accepted: &Accepted, work: &Enqueued) -> Result<Ticket> {
        let (needs, project) = (work.needs, self.use_project(accepted.project)?);
        let lane_of = |path| if path == accepted.project { Ok(project) } else { self.use_project(path) };
        Ok(Ticket {
            id: accepted.id,
            rank: 0,
            project,
            lane: needs.lane.as_ref().map(lane_of).transpose()?.map(LaneId::of),
            gates: needs.gates.iter().cloned().chain(needs.lock.map(|lock| lock.gate_in(project))).collect(),
            after: None,
            has_input: work.has_input,
            due_at: needs.due_at,
            is_uncounted: needs.is_uncounted,
        })
    }

    fn enqueue_as(
        &self,
        accepted: &Accepted,
        work: &Enqueued,
        mut ticket: Ticket,
        batch: Option<u64>,
    ) -> Result<Ticket> {
        let number = self.insert(accepted, Some((work, &ticket)), batch)?.number;
        self.hold_environment(accepted.id, work.environment)?;
        ticket.rank = number as i64;
        if !work.needs.after.is_empty() {
            ticket.after = Some(Dependencies { key: number, ids: work.needs.after[..].into() });
        }
        self.changed(Change::Queued(ticket.clone()));
        Ok(ticket)
    }

    /// Takes a record operation through all its states, with `write` as its work.
    pub fn record(&self, accepted: &Accepted, write: impl FnOnce() -> Result<Value>) -> Result<()> {
        let mut subject = self.insert(accepted, None, None)?;
        self.begin(&mut subject, &[], accepted.actor)?;
        let ending = Ending { result: Some(write()?), ..Ending::plain(State::Succeeded) };
        self.finish(subject, &ending, accepted.actor)
    }

    /// Moves a queued operation to `running`, holding these slots of its gates.
    pub fn start(&self, id: OperationId, slots: &[String]) -> Result<()> {
        self.begin(&mut self.subject(id)?, slots, &Actor::daemon())
    }

    fn begin(&self, subject: &mut Subject, slots: &[String], by: &Actor) -> Result<()> {
        let sql = "UPDATE OR FAIL operations SET state = 'running', started_at = iif(?1 > created_at, ?1, created_at),
                   slots = ? WHERE number = ? AND state = 'queued'";
        if self.run(sql, params![self.now(), Json(slots), subject.number])? != 1 {
            return Err(Error::internal(format!("{} cannot start: it is {}", subject.id, subject.state)));
        }
        subject.state = State::Running;
        self.announce(subject, "running", by)
    }

    /// Ends an operation if it is in state `from`. False if it is not.
    pub fn end(&self, id: OperationId, from: State, ending: &Ending, by: &Actor) -> Result<bool> {
        let subject = self.subject(id)?;
        let id = subject.id;
        if subject.state != from {
            return Ok(false);
        }
        let step_state = StepState::at_end(ending.state, ending.failure.as_ref().map(|failure| failure.code));
        self.close_steps(subject.number, step_state, ending.output_bytes)?;
        match ending.state {
            State::Succeeded => self.release_environment(id)?,
            _ => self.expire_environment(id, self.now().after(RETRY_WINDOW))?,
        }
        if ending.has_leftovers {
            self.run("INSERT INTO leftovers (operation) VALUES (?)", [subject.number])?;
        }
        let (kind, state, has_leftovers) = (subject.summary.kind.clone(), ending.state, ending.has_leftovers);
        self.finish(subject, ending, by)?;
        self.changed(Change::Ended { id, kind, state, has_leftovers });
        Ok(true)
    }

    pub(super) fn finish(&self, mut subject: Subject, ending: &Ending, by: &Actor) -> Result<()> {
        let failure = ending.failure.as_ref();
        let moved = self.run(
            "UPDATE OR FAIL operations SET state = ?, exit_code = ?, failure_code = ?, failure_message = ?,
                    result = ?, output_bytes = ?, output_lost = ?,
                    finished_at = iif(?8 > coalesce(started_at, created_at), ?8, coalesce(started_at, created_at)),
                    cpu_time = ?, peak_memory = ?
             WHERE number = ? AND state = ?",
            params![
                ending.state,
                ending.exit_code,
                failure.map(|failure| failure.code),
                failure.map(|failure| clip(&failure.message, 4096)),
                ending.result.as_ref().map(Json),
                ending.output_bytes,
                ending.output_lost,
                self.now(),
                ending.usage.map(|usage| usage.cpu.as_micros() as u64),
                ending.usage.map(|usage| usage.memory),
                subject.number,
                subject.state,
            ],
        )?;
        if moved != 1 {
            return Err(Error::internal(format!("{} is no longer {}", subject.id, subject.state)));
        }
        subject.state = ending.state;
        let outcome = Outcome {
            exit_code: ending.exit_code,
            failure_code: failure.map(|failure| failure.code),
            continued_by: ending.continued_by,
        };
        self.announce_with(&subject, ending.state.as_str(), by, Some(outcome))
    }

    /// Cancels a queued operation, or asks a running one to stop. Returns the state that it was found in.
    pub fn cancel(&self, id: OperationId, kill: bool, by: &Actor) -> Result<State> {
        let subject = self.subject(id)?;
        if subject.state.is_terminal() {
            return Ok(subject.state);
        }
        let sql =
            "UPDATE OR FAIL operations SET cancel_requested = 1 WHERE number = ? AND NOT cancel_requested";
        let is_first_request = self.run(sql, [subject.number])? == 1;
        if subject.state == State::Queued {
            self.end(id, State::Queued, &Ending::plain(State::Cancelled), by)?;
        } else {
            if is_first_request {
                self.announce(&subject, "cancel_requested", by)?;
            }
            self.changed(Change::CancelRequested { id: subject.id, kill });
        }
        Ok(subject.state)
    }

    /// Replaces the plan of a running operation, for one that can only plan once it has its gates.
    pub fn set_plan(&self, id: OperationId, plan: &Value) -> Result<()> {
        self.run("UPDATE operations SET plan = ? WHERE number = ?", params![Json(plan), self.number_of(id)?])
            .map(drop)
    }

    pub fn remember_retry(&self, retry: &PriorRequest) -> Result<()> {
        let sql = "INSERT INTO retry_requests (project, idempotency_key, id, actor, request, answer)
                   VALUES (?, ?, ?, ?, ?, ?)";
        let project = self.use_project(&retry.project)?;
        self.run(sql, params![project, retry.key, retry.id, retry.actor, Json(&retry.request), retry.answer])
            .map(drop)
    }
}
