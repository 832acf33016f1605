//! What a fleet is doing, and what it has left to do.

use std::time::Duration;

use crate::contract::fleet::FleetState;
use crate::contract::task::Assignment;
use crate::contract::{Operation, Result, Timestamp};
use crate::executor::agents::attempts::LONGEST_BACKOFF;
use crate::store::Db;
use crate::store::fleets::{Attempt, Candidate, FleetRecord};

/// The most that one integration takes.
const LARGEST_BATCH: usize = 100;

pub struct Agenda {
    pub workers: Vec<Attempt>,
    /// The tasks that it will start a worker on, in that order.
    pub candidates: Vec<Candidate>,
    /// Its integration, until it has read the outcome.
    pub batch: Option<Operation>,
    /// What its next integration would take. They share one base.
    pub submissions: Vec<Assignment>,
}

impl Agenda {
    pub fn read(db: &Db, record: &FleetRecord) -> Result<Self> {
        let FleetRecord { project, fleet, .. } = record;
        let candidates = match fleet.state {
            FleetState::Running => db.fleet_candidates(project, fleet.agents)?,
            _ => Vec::new(),
        };
        let batch = db.current_batch(record)?.map(|id| db.operation(id)).transpose()?;
        let batch = batch.filter(|it| fleet.state != FleetState::Stopped || !it.state.is_terminal());
        let limit = if fleet.is_integrating() && batch.is_none() { LARGEST_BATCH } else { 0 };
        let tasks = db.fleet_submissions(project, limit)?;
        let on_one_base =
            tasks.iter().filter(|task| Some(&task.base) == tasks.first().map(|first| &first.base));
        let submissions = on_one_base.filter_map(|task| task.assignment_id).map(|id| db.assignment(id));
        let submissions = submissions.collect::<Result<_>>()?;
        Ok(Self { workers: db.running_attempts(project)?, candidates, batch, submissions })
    }

    /// Whether nothing more can happen without a person.
    pub fn is_empty(&self) -> bool {
        self.workers.is_empty()
            && self.candidates.is_empty()
            && self.batch.is_none()
            && self.submissions.is_empty()
    }
}

/// What is left of a task's back-off. More than any back-off means that the clock has been set back.
pub fn delay(candidate: &Candidate, now: Timestamp) -> Duration {
    Some(candidate.not_before.since(now)).filter(|&delay| delay <= LONGEST_BACKOFF).unwrap_or_default()
}
