//! Accepting a request once: the lookup by key and ID first, then every precondition, in one transaction.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Engine, Input, NestedWait, expected};
use crate::contract::daemon::StopDaemon;
use crate::contract::error::Retry;
use crate::contract::expected::Expected;
use crate::contract::operation::check_queue_length;
use crate::contract::request::Actor;
use crate::contract::{Error, Operation, OperationId, Result};
use crate::executor::kind::Plan;
use crate::executor::{Call, Kind};
use crate::platform::directory::DirectoryId;
use crate::platform::pipes::PipeId;
use crate::store::Tx;
use crate::store::environments::Packed;
use crate::store::operations::PriorRequest;
use crate::store::projects::ProjectId;
use crate::store::queues::{LaneId, Ticket};
use crate::store::transitions::{Accepted, Enqueued};

pub struct Admission {
    pub kind: &'static Kind,
    pub key: String,
    /// As [`Kind::normalize`] returned it.
    pub request: Map<String, Value>,
    pub call: Call,
    pub expected: Vec<Expected>,
    /// The caller's standard input.
    pub input: Option<Input>,
    /// The descriptors that are to be a terminal, if it is to have one.
    pub terminal: Option<Vec<i32>>,
    /// The caller takes both streams as one.
    pub joined: bool,
    /// The running operation from inside which this call is made.
    pub parent: Option<OperationId>,
    /// The pipe that the caller writes to.
    pub output: Option<PipeId>,
    /// The caller waits for the outcome.
    pub waits: bool,
}

pub struct Admitted {
    pub id: OperationId,
    /// The operation existed already.
    pub replayed: bool,
    pub nested: Option<NestedWait>,
    /// The operation as it was committed, for a caller that does not wait.
    pub operation: Option<Operation>,
}

/// What is worked out before the transaction, since it may read files.
struct Prepared {
    /// Its error counts only if the request turns out to be new.
    plan: Result<Plan>,
    environment: Packed,
    /// The project's directory, if it has yet to be recorded.
    directory: Option<DirectoryId>,
}

/// What the transaction leaves to do.
struct Written {
    admitted: Admitted,
    /// The project in which it queued something.
    queued_in: Option<ProjectId>,
    has_parts_left: bool,
}

impl Engine {
    /// Returns once the operation is on disk.
    pub fn admit(self: &Arc<Self>, mut admission: Admission) -> Result<Admitted> {
        let (prepared, project) = (self.prepare(&mut admission)?, admission.call.project.clone());
        let (engine, reader, waits) = (Arc::clone(self), Arc::clone(self), admission.waits);
        let Written { admitted, queued_in, has_parts_left } = self.host.store.write_then(
            move |tx| engine.admit_within(tx, &admission, &prepared),
            move |db, mut written| {
                if !waits && !written.has_parts_left {
                    written.admitted.operation = Some(reader.describe(db, written.admitted.id)?);
                }
                Ok(written)
            },
        )?;
        queued_in.into_iter().for_each(|id| self.hold_directory(id, &project));
        if has_parts_left && let Err(mut error) = self.host.finish_deferred(admitted.id) {
            self.retry_deferred();
            error.message += &format!("; {} is recorded, and coyard will finish it when it can", admitted.id);
            return Err(error);
        }
        match self.join_pipeline(admitted.id) {
            Ok(piped) => Ok(Admitted { nested: admitted.nested.or(piped), ..admitted }),
            Err(refusal) if admitted.replayed => Err(refusal),
            Err(refusal) => {
                self.host.store.write(move |tx| tx.cancel(admitted.id, false, &Actor::daemon()))?;
                Err(refusal.advise(Retry::NewId))
            }
        }
    }

    fn prepare(&self, admission: &mut Admission) -> Result<Prepared> {
        let Admission { kind, request, call, expected, joined, .. } = admission;
        let directory = self.host.recognize(&call.project)?;
        let settings = self.host.settings.refresh().map(drop);
        let settings = if kind.policy.is_essential { Ok(()) } else { settings };
        let plan = settings.and_then(|()| (kind.plan)(request, &self.host, call));
        let plan = plan.and_then(|plan| expected::check_files(expected, &call.origin).map(|()| plan));
        // It is noted under the proposed ID, so a caller that only shares a key does not decide how output is kept.
        if *joined {
            self.host.logs.open(call.id).join_streams();
        }
        Ok(Prepared { plan, environment: call.inheritance.pack(), directory })
    }

    fn admit_within(
        self: &Arc<Self>,
        tx: &Tx,
        admission: &Admission,
        prepared: &Prepared,
    ) -> Result<Written> {
        let Prepared { plan, environment, directory } = prepared;
        let call = &admission.call;
        let (id, if_idle, replayed) = match tx.prior_request(&call.project, &admission.key, call.id)? {
            Some(prior) => (admission.replay_of(tx, prior)?, false, true),
            None => {
                self.check_open(tx, admission)?;
                expected::check_records(tx, &admission.expected, &call.project)?;
                let (id, if_idle) =
                    admission.accept(tx, plan.as_ref().map_err(Clone::clone)?, environment)?;
                (id, if_idle, id != call.id)
            }
        };
        directory.map(|directory| tx.identify_project(&call.project, directory)).transpose()?;
        let has_parts_left = admission.kind.work.is_none() && tx.is_deferred(id)?;
        let (queued, waiter) = (tx.newly_queued(), admission.parent.filter(|_| admission.waits));
        let takes_input = queued.first().is_some_and(|ticket| ticket.has_input);
        let mut first = queued.first().map(|ticket| Ticket { has_input: false, ..ticket.clone() });
        if let Some(first) = &mut first {
            first.due_at.take_if(|at| *at <= tx.now());
            let to_come: usize = tx.unqueued(Some(&call.project))?.iter().map(|&(_, count)| count).sum();
            check_queue_length(
                self.state.lock().gates.queue_of(first.project, 0).0 + queued.len() + to_come,
            )?;
            let nested_lane =
                |(parent, lane): (_, LaneId)| self.state.lock().gates.nested_lane(parent, lane.project);
            if let Some(lane) = waiter.zip(first.current_lane()).and_then(nested_lane) {
                let mut same_lane = queued.iter().filter(|ticket| ticket.lane == first.lane);
                same_lane.try_for_each(|ticket| tx.move_to_lane(ticket.id, lane))?;
                first.lane = Some(lane);
            }
        }
        // Whoever waits for a batch waits for what it queues.
        let target = first.as_ref().map_or(id, |ticket| ticket.id);
        let obstacle = || first.as_ref().and_then(|ticket| self.would_wait(tx, ticket));
        let nested = waiter.map(|parent| self.begin_wait(tx, parent, target, first.as_ref())).transpose()?;
        if let Some(waiting) = if_idle.then(obstacle).flatten() {
            let message = format!("not started, since it would have to wait for {}", waiting.message);
            return Err(Error::conflict(message).with("waiting_for", waiting));
        }
        let mut state = self.state.lock();
        match &admission.input {
            Some(input) if takes_input => state.keep_input(id, input),
            Some(input) => state.restore_input(tx, id, input)?,
            None => {}
        }
        if first.as_ref().is_some_and(|ticket| ticket.id == id) || state.gates.is_active(id) {
            state.keep_output(id, admission.output);
        }
        // A retry is queued in the project of what it repeats.
        let queued_in = first.map(|ticket| ticket.project).filter(|_| !matches!(plan, Ok(Plan::Retry)));
        Ok(Written {
            admitted: Admitted { id, replayed, nested, operation: None },
            queued_in,
            has_parts_left,
        })
    }

    fn check_open(&self, tx: &Tx, admission: &Admission) -> Result<()> {
        let is_essential = admission.kind.policy.is_essential;
        match self.state.lock().stop {
            // A running operation could not finish if what it calls were refused.
            Some(StopDaemon { drain: true, .. }) if admission.parent.is_some() => {}
            Some(stop) if !is_essential => return Err(stop.refusal()),
            _ => {}
        }
        if is_essential { Ok(()) } else { tx.require_space() }
    }
}

impl Admission {
    /// A request of the daemon's own, which no one waits for.
    pub fn detached(kind: &'static Kind, key: String, request: Map<String, Value>, call: Call) -> Self {
        Self {
            kind,
            key,
            request,
            call,
            expected: Vec::new(),
            input: None,
            terminal: None,
            joined: false,
            parent: None,
            output: None,
            waits: false,
        }
    }

    /// The operation that answered `prior`, if this is the same request again.
    fn replay_of(&self, tx: &Tx, prior: PriorRequest) -> Result<OperationId> {
        let differences = [
            ("kind", prior.kind != self.kind.name),
            ("project", prior.project != self.call.project),
            ("actor", prior.actor != self.call.actor.name),
        ];
        let names = self.request.keys().chain(prior.request.keys());
        let fields = names.map(|name| (name.as_str(), self.request.get(name) != prior.request.get(name)));
        let Some((field, _)) = differences.into_iter().chain(fields).find(|&(_, differs)| differs) else {
            return Ok(prior.answer);
        };
        let used = if prior.id == self.call.id { "ID".to_owned() } else { format!("key {:?}", self.key) };
        let message = format!(
            "the {used} was already used for {}, whose `{field}` was different; see it with `coyard op show {}`, \
             or repeat that request unchanged for its outcome. Use a new ID or key only to run this as well",
            prior.answer,
            prior.answer.short()
        );
        let message = match tx.attempt(prior.answer)?.erased {
            true => format!(
                "the {used} was already used for {}, which has been erased; it does not run again",
                prior.answer
            ),
            false => message,
        };
        let conflict =
            Error::conflict(message).with("existing_operation_id", prior.answer).with("differs", field);
        Err(conflict.with_retry(Retry::NewId))
    }

    /// Writes the operation. Returns the one that answers the request, and whether that may not wait.
    fn accept(&self, tx: &Tx, plan: &Plan, environment: &Packed) -> Result<(OperationId, bool)> {
        let Call { id, project, actor, .. } = &self.call;
        let (key, kind, request) = (&self.key, self.kind.name, &self.request);
        let accepted = Accepted { id: *id, key, kind, project, actor, request, title: "", label: None };
        match plan {
            Plan::Retry => Ok((self.retry(tx, environment)?, false)),
            Plan::Record(record) => {
                tx.record(&Accepted { title: &record.title, ..accepted }, || (record.write)(tx, &self.call))?;
                Ok((*id, record.if_idle))
            }
            Plan::Work(work) => {
                let enqueued = Enqueued {
                    needs: &work.needs(tx, project)?,
                    plan: work.plan.as_ref(),
                    environment: tx.store_environment(environment)?,
                    has_input: work.takes_input && self.input.is_some(),
                    retry_of: None,
                };
                tx.enqueue(
                    &Accepted { title: &work.title, label: work.schedule.label.as_deref(), ..accepted },
                    &enqueued,
                )?;
                let lent = Input::numbers(self.input.as_ref().filter(|_| enqueued.has_input));
                tx.set_streams(
                    *id,
                    &lent,
                    self.terminal.as_deref().filter(|_| self.kind.policy.takes_terminal),
                )?;
                work.on_accept.iter().try_for_each(|write| write(tx, &self.call))?;
                Ok((*id, work.schedule.if_idle))
            }
        }
    }
}
