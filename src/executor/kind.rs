//! The two shapes that a kind of operation can take, and the table entry that hides its types from the engine.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::deferred::WritePart;
use super::{Halt, Host, Run};
use crate::config::settings::GateName;
use crate::contract::command::Schedule;
use crate::contract::fields::{from_json, to_fields};
use crate::contract::request::{Actor, Receipt, Role};
use crate::contract::shape::Shape;
use crate::contract::{Error, Operation, OperationId, OsText, Request, Result, State, Timestamp, to_json};
use crate::store::environments::Inheritance;
use crate::store::queues::{Lock, Needs};
use crate::store::{Db, Tx};

/// A request's circumstances.
#[derive(Debug)]
pub struct Call {
    /// The ID that the operation gets if it is new.
    pub id: OperationId,
    pub project: OsText,
    /// The caller's own project, before [`Policy::project`] mapped it.
    pub origin: OsText,
    pub actor: Actor,
    /// Planning may add to it.
    pub inheritance: Inheritance,
}

/// Who may ask for a kind, and when.
#[derive(Clone, Copy)]
pub struct Policy {
    pub role: Role,
    pub in_browser: bool,
    /// It is accepted even when the disk is full, the settings are broken or the daemon is draining.
    pub is_essential: bool,
    /// It only writes to the database, but later work runs in its caller's environment.
    pub keeps_environment: bool,
    /// Its commands get a terminal if the caller asks for one.
    pub takes_terminal: bool,
    /// The project that it belongs to, given the caller's.
    pub project: fn(PathBuf) -> PathBuf,
}

impl Policy {
    pub const fn for_role(role: Role) -> Self {
        Self {
            role,
            in_browser: false,
            is_essential: false,
            keeps_environment: false,
            takes_terminal: false,
            project: std::convert::identity,
        }
    }

    pub const fn in_browser(self) -> Self {
        Self { in_browser: true, ..self }
    }

    pub const fn with_terminal(self) -> Self {
        Self { takes_terminal: true, ..self }
    }

    pub const fn essential(self) -> Self {
        Self { is_essential: true, ..self }
    }
}

/// A kind that waits for its gates and then runs on a worker.
pub trait Executor: Request {
    const POLICY: Policy;

    /// Checks the request and resolves what it needs. It changes nothing: a replay ignores its answer.
    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work>;

    /// Does the work. `running` is on disk by now.
    fn execute(self, run: &mut Run) -> Result<Self::Result, Halt>;

    /// Adds to the transaction that starts the operation.
    fn started(_tx: &Tx, _operation: &Operation) -> Result<()> {
        Ok(())
    }

    /// Adds to the transaction that ends the operation, however it ends: in recovery and while queued too.
    fn ended(_tx: &Tx, _id: OperationId, _state: State) -> Result<()> {
        Ok(())
    }

    /// Refuses a retry of `last`, or adds to the transaction that accepts it as `_attempt`.
    fn retrying(_tx: &Tx, last: &Operation, _attempt: OperationId, rerun: bool) -> Result<()> {
        if last.was_interrupted() && !rerun {
            return Err(needs_rerun(last, "what it did"));
        }
        Ok(())
    }
}

/// The refusal to repeat interrupted work whose effect, `unknown`, cannot be observed.
pub fn needs_rerun(last: &Operation, unknown: &str) -> Error {
    let message = format!(
        "{} was interrupted, and coyard cannot tell {unknown}; check, and pass --rerun to run it again",
        last.named()
    );
    Error::conflict(message).with("needs", "rerun").with_retry(crate::contract::error::Retry::Reconcile)
}

/// A kind that only writes to the database, in the transaction that accepts it.
pub trait Recorder: Request {
    const POLICY: Policy;

    /// Does what is slow, such as reading files. It changes nothing: a replay ignores its answer.
    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<Self::Result>>;

    /// For a kind that calls [`Tx::first_part`]: how to write the others. `_operation` lacks its request and result.
    fn resume(self, _result: Self::Result, _operation: Operation, _by: Actor) -> Result<WritePart> {
        Err(has_no_parts(Self::KIND))
    }
}

fn has_no_parts(kind: &str) -> Error {
    Error::internal(format!("a {kind} is not written in parts"))
}

pub type Write<T> = Box<dyn Fn(&Tx, &Call) -> Result<T> + Send>;

pub struct Work {
    pub title: String,
    pub schedule: Schedule,
    /// The project whose gate it holds, if that is not its own.
    pub lane: Option<OsText>,
    /// Held as well, from when it starts.
    pub lock: Option<Lock>,
    /// It is in no queue before this time.
    pub not_before: Option<Timestamp>,
    /// It neither counts against `max_running` nor waits for it.
    pub is_uncounted: bool,
    /// Stored with the operation, shown to callers, and kept by its retries. It must hold no secret.
    pub plan: Option<Value>,
    /// Whether it reads the caller's standard input.
    pub takes_input: bool,
    /// Preconditions and writes that commit with its acceptance.
    pub on_accept: Option<Write<()>>,
}

impl Work {
    pub fn new(title: impl Into<String>, schedule: Schedule) -> Self {
        Self {
            title: title.into(),
            schedule,
            lane: None,
            lock: None,
            not_before: None,
            is_uncounted: false,
            plan: None,
            takes_input: false,
            on_accept: None,
        }
    }

    /// What it waits for, as an operation of `project`.
    pub fn needs(&self, db: &Db, project: &OsText) -> Result<Needs> {
        let needs = needs(db, &self.schedule, self.lane.as_ref().unwrap_or(project))?;
        let due_at = needs.due_at.max(self.not_before);
        Ok(Needs { lock: self.lock, due_at, is_uncounted: self.is_uncounted, ..needs })
    }
}

pub struct Record<T> {
    pub title: String,
    /// Refuse it unless the first operation that it queues can start at once.
    pub if_idle: bool,
    pub write: Write<T>,
}

impl<T> Record<T> {
    pub fn new(title: impl Into<String>, write: impl Fn(&Tx, &Call) -> Result<T> + Send + 'static) -> Self {
        Self { title: title.into(), if_idle: false, write: Box::new(write) }
    }
}

/// What `schedule` makes an operation wait for, if it holds the gate of `lane`.
pub fn needs(db: &Db, schedule: &Schedule, lane: &OsText) -> Result<Needs> {
    const MOST_GATES: usize = 16;
    const MOST_DEPENDENCIES: usize = 1000;
    const LONGEST_LABEL: usize = 200;
    let over =
        |what: &str, limit: usize| Error::invalid(format!("an operation can have at most {limit} {what}"));
    if schedule.gates.len() > MOST_GATES {
        return Err(over("gates", MOST_GATES).argument("gate"));
    }
    if schedule.after.len() > MOST_DEPENDENCIES {
        return Err(over("dependencies", MOST_DEPENDENCIES).argument("after"));
    }
    if schedule.label.as_ref().is_some_and(|label| !(1..=LONGEST_LABEL).contains(&label.chars().count())) {
        return Err(Error::invalid(format!("a label has 1 to {LONGEST_LABEL} characters")).argument("label"));
    }
    let gates = schedule.gates.iter().map(|gate| GateName::try_from(gate.clone()).map(|name| name.0));
    let after =
        schedule.after.iter().map(|reference| db.resolve(reference).map_err(|error| error.argument("after")));
    let gates: std::collections::BTreeSet<_> = gates.collect::<Result<_>>()?;
    let lane = (!schedule.parallel).then(|| lane.clone());
    let after: Vec<_> = after.collect::<Result<_>>()?;
    // Or it would hold up its project's queue until then.
    let due_at = db.latest_due_at(&after)?;
    Ok(Needs { lane, gates: gates.into_iter().collect(), after, due_at, ..Needs::default() })
}

pub enum Plan {
    Work(Work),
    Record(Record<Value>),
    /// The engine makes another attempt at an earlier operation.
    Retry,
}

type Fields = Map<String, Value>;

pub struct Kind {
    pub name: &'static str,
    pub policy: Policy,
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests that write schemas/ read it"))]
    pub request_and_reply: (Shape, Shape),
    /// The request with its defaults left out, which is how requests are stored and compared.
    pub normalize: fn(&Fields) -> Result<Fields>,
    pub plan: fn(&Fields, &Host, &mut Call) -> Result<Plan>,
    pub work: Option<WorkKind>,
    pub resume: fn(Operation, Actor) -> Result<WritePart>,
}

pub struct WorkKind {
    pub execute: fn(&mut Run) -> Result<Value, Halt>,
    pub started: fn(&Tx, &Operation) -> Result<()>,
    pub ended: fn(&Tx, OperationId, State) -> Result<()>,
    pub retrying: fn(&Tx, &Operation, OperationId, bool) -> Result<()>,
}

impl Kind {
    const fn of<R: Request>(policy: Policy, plan: fn(&Fields, &Host, &mut Call) -> Result<Plan>) -> Self {
        let request_and_reply = (Shape::of::<R>(), Shape::of::<Receipt<R::Result>>());
        let normalize = |fields: &Fields| Ok(to_fields(&from_json::<R>(fields)?));
        let resume = |_, _| Err(has_no_parts(R::KIND));
        Self { name: R::KIND, resume, policy, request_and_reply, normalize, plan, work: None }
    }

    pub const fn work<E: Executor>() -> Self {
        let execute = |run: &mut Run| Ok(to_json(&from_json::<E>(&run.operation().request)?.execute(run)?));
        let work = Some(WorkKind { execute, started: E::started, ended: E::ended, retrying: E::retrying });
        Self {
            work,
            ..Self::of::<E>(E::POLICY, |fields, host, call| {
                from_json::<E>(fields)?.plan(host, call).map(Plan::Work)
            })
        }
    }

    pub const fn record<R: Recorder>() -> Self {
        let resume = |mut operation: Operation, by| {
            let request: R = from_json(&std::mem::take(&mut operation.request))?;
            let result = crate::contract::json::read(&operation.result.take().unwrap_or_default());
            request.resume(result.map_err(|error| Error::internal(error.to_string()))?, operation, by)
        };
        let kind = Self::of::<R>(R::POLICY, |fields, host, call| {
            let Record { title, if_idle, write } = from_json::<R>(fields)?.plan(host, call)?;
            let write = Box::new(move |tx: &Tx, call: &Call| write(tx, call).map(|result| to_json(&result)));
            Ok(Plan::Record(Record { title, if_idle, write }))
        });
        Self { resume, ..kind }
    }

    pub const fn retry<R: Request>() -> Self {
        Self::of::<R>(Policy::for_role(Role::Worker).in_browser(), |_, _, _| Ok(Plan::Retry))
    }
}
