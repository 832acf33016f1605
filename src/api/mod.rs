//! Typed queries and mutations, with their authorisation. Nothing here knows of HTTP.

mod agents;
pub mod attaching;
mod auth;
pub mod browser;
pub mod follow;
mod journal;
pub mod lifecycle;
pub mod logs;
pub mod mutation;
mod operations;
mod project;
mod tasks;
mod waiting;

use std::sync::Arc;

use self::lifecycle::Lifecycle;
use crate::contract::daemon::{ShowDaemon, ShowRecovery};
use crate::contract::event::{ListAudit, ListEvents};
use crate::contract::log::ReadLog;
use crate::contract::operation::{ListOperations, ReadStates, ShowOperation};
use crate::contract::request::{Actor, Submission};
use crate::contract::shape::Shape;
use crate::contract::status::ShowStatus;
use crate::contract::terminal::AttachService;
use crate::contract::{Error, OperationId, OsText, Query, Result, envelope, fields};
use crate::engine::Engine;
use crate::executor::{self, Host};
use crate::platform::home;
use crate::platform::socket::Waiter;

const KERNEL: &[Route] = &[
    Route::of::<ListOperations>(),
    Route::of::<ShowOperation>(),
    Route::of::<ReadStates>(),
    Route::of::<ReadLog>(),
    Route::of::<ListEvents>(),
    Route::of::<ListAudit>(),
    Route::of::<ShowStatus>(),
    Route::of::<ShowRecovery>(),
    Route::of::<ShowDaemon>(),
    Route::of::<AttachService>(),
];

const ROUTES: &[&[Route]] = &[KERNEL, project::ROUTES, tasks::ROUTES, agents::ROUTES, browser::ROUTES];

pub fn routes() -> impl Iterator<Item = &'static Route> {
    ROUTES.iter().copied().flatten()
}

pub struct Api {
    engine: Arc<Engine>,
    pub host: Arc<Host>,
    pub lifecycle: Lifecycle,
}

impl Api {
    pub fn new(engine: Arc<Engine>, lifecycle: Lifecycle) -> Arc<Self> {
        Arc::new(Self { host: Arc::clone(&engine.host), engine, lifecycle })
    }

    /// So that a read finds the records of a project that has moved, and not those of one that was replaced.
    fn recognize_project_of(&self, query: &impl Query) -> Result<()> {
        let named =
            fields::to_fields(query).get("project").and_then(|it| crate::contract::json::read(it).ok());
        optional_project(named)?.map_or(Ok(()), |project| self.host.recognize(&project).map(drop))
    }
}

/// Whoever is on the other end of one request.
pub struct Caller<'a> {
    pub actor: Actor,
    /// The operation that the caller says it is inside.
    pub parent: Option<OperationId>,
    pub waiter: Waiter<'a>,
}

/// A query that the daemon can answer. Reading changes nothing.
pub trait Answer: Query {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Self::Data>;
}

/// A query with its types hidden.
pub struct Route {
    pub path: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "the tests that write schemas/ read it"))]
    pub parameters_and_data: (Shape, Shape),
    /// The envelope for a path and query string, unless they belong to another route.
    pub answer: fn(&Api, &Caller, &str) -> Option<Result<String>>,
}

impl Route {
    pub const fn of<Q: Answer>() -> Self {
        let answer = |api: &Api, caller: &Caller, target: &str| {
            let data = fields::from_target::<Q>(Q::PATH, target)?.and_then(|query| {
                api.recognize_project_of(&query)?;
                query.answer(api, caller)
            });
            Some(data.map(|data| envelope::success(None, &data)))
        };
        Self { path: Q::PATH, parameters_and_data: (Shape::of::<Q>(), Shape::of::<Q::Data>()), answer }
    }
}

/// A project as it is stored, given a path as a caller wrote it.
pub fn project(path: &OsText) -> Result<OsText> {
    const LONGEST: usize = 4096;
    if !path.path().is_absolute() || path.bytes().len() > LONGEST {
        let message = format!("`project` must be an absolute path of at most {LONGEST} bytes");
        return Err(Error::invalid(message).argument("project"));
    }
    Ok(home::canonical(path.path()).into())
}

/// Whether it only stops or pauses something, and so is served under any load.
pub fn is_essential(submission: &Submission) -> bool {
    executor::kind(&submission.kind).is_ok_and(|kind| kind.policy.is_essential)
}

pub fn optional_project(path: Option<OsText>) -> Result<Option<OsText>> {
    path.as_ref().map(project).transpose()
}
