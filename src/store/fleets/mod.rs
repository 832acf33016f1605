//! Fleets: their settings and states.

mod tasks;

use rusqlite::{Params, params};
use serde_json::json;

pub use self::tasks::{Attempt, Candidate};
use super::sql::{Json, json, stored_as_text};
use super::tasks::PROJECT;
use super::{Db, Tx};
use crate::contract::fleet::{Fleet, FleetPause, FleetState};
use crate::contract::page::MAX_ITEMS;
use crate::contract::request::Door;
use crate::contract::{OperationId, OsText, Result, Span};

stored_as_text!(FleetState, Span);

#[derive(Clone)]
pub struct FleetRecord {
    pub project: OsText,
    /// Its first start, which holds its environment.
    pub id: OperationId,
    /// The number of its current integration, or else of the next.
    pub batch: u64,
    pub fleet: Fleet,
}

impl FleetRecord {
    pub fn environment_holder(&self) -> String {
        format!("fleet-{}", self.id)
    }

    /// The key of its current integration, or else of the next.
    pub fn batch_key(&self) -> String {
        format!("fleet-{}-batch-{}", self.id, self.batch)
    }
}

impl Db<'_> {
    fn fleets_where(&self, condition: &str, params: impl Params) -> Result<Vec<FleetRecord>> {
        let sql = format!(
            "SELECT path, fleets.id, batch, fleets.state, provider, agents, attempts, timeout, integrate, push,
                    started_at, pause
             FROM fleets JOIN projects ON number = project WHERE {condition}"
        );
        self.all(&sql, params, |row| {
            let fleet = Fleet {
                state: row.get(3)?,
                provider: row.get(4)?,
                agents: row.get(5)?,
                attempts: row.get(6)?,
                timeout: row.get(7)?,
                integrate: row.get(8)?,
                push: row.get(9)?,
                started_at: row.get(10)?,
                pause: json(row, 11)?,
            };
            Ok(FleetRecord { project: row.get(0)?, id: row.get(1)?, batch: row.get(2)?, fleet })
        })
    }

    /// In any state.
    pub fn fleet(&self, project: &OsText) -> Result<Option<FleetRecord>> {
        Ok(self.fleets_where(&format!("project = {PROJECT}"), [project])?.pop())
    }

    pub fn unstopped_fleets(&self) -> Result<Vec<FleetRecord>> {
        self.fleets_where("fleets.state != 'stopped'", ())
    }

    /// Whether the project has a fleet that starts workers, or will after its pause.
    pub(super) fn has_active_fleet(&self, project: &OsText) -> Result<bool> {
        let state = self.fleet(project)?.map(|record| record.fleet.state);
        Ok(matches!(state, Some(FleetState::Running | FleetState::Paused)))
    }

    /// Whether a person or an agent cancelled an operation, and not the daemon's own stop or a fleet's.
    pub fn was_cancelled_by_a_caller(&self, id: OperationId) -> Result<bool> {
        let entries = self.audit_of(self.latest_attempt(id)?, 0, MAX_ITEMS)?;
        let mut cancellations =
            entries.iter().filter(|(_, it)| ["cancel_requested", "cancelled"].contains(&&*it.action));
        Ok(cancellations.any(|(_, it)| it.door != Door::Daemon))
    }

    /// The fleet's current integration, from its acceptance until the fleet has read its outcome.
    pub fn current_batch(&self, record: &FleetRecord) -> Result<Option<OperationId>> {
        let found = self.prior_request(&record.project, &record.batch_key(), OperationId::generate())?;
        found.map(|first| self.latest_attempt(first.answer)).transpose()
    }
}

impl Tx<'_> {
    /// Writes a fleet whose state or settings have changed, and journals that.
    pub fn save_fleet(&self, record: &FleetRecord, by: OperationId) -> Result<()> {
        let FleetRecord { project, id, batch, fleet } = record;
        let Fleet { state, provider, agents, attempts, timeout, integrate, push, started_at, pause } = fleet;
        self.run(
            "INSERT INTO fleets (project, id, batch, state, provider, agents, attempts, timeout, integrate, push,
                                 started_at, pause)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
             ON CONFLICT DO UPDATE SET batch = ?3, state = ?4, provider = ?5, agents = ?6, attempts = ?7, timeout = ?8,
                                       integrate = ?9, push = ?10, started_at = ?11, pause = ?12",
            params![
                self.use_project(project)?,
                id,
                batch,
                state,
                provider,
                agents,
                attempts,
                timeout,
                integrate,
                push,
                started_at,
                pause.as_ref().map(Json),
            ],
        )?;
        if *state == FleetState::Stopped {
            self.release_environment(record.environment_holder())?;
        }
        let event = if *state == FleetState::Running { "started" } else { state.as_str() };
        let payload = json!({ "state": state, "code": pause.as_ref().map(|pause| pause.code) });
        self.journal(project, &format!("fleet.{event}"), Some(by), payload)?;
        self.unfinished_fleet_tasks(project)?.into_iter().try_for_each(|task| self.update_attention(task, by))
    }

    /// A fleet that is stopping stays so, and only records why.
    pub fn pause_fleet(&self, project: &OsText, pause: &FleetPause, by: OperationId) -> Result<()> {
        let Some(mut record) = self.fleet(project)?.filter(|it| it.fleet.state != FleetState::Stopped) else {
            return Ok(());
        };
        if record.fleet.state == FleetState::Running {
            record.fleet.state = FleetState::Paused;
        }
        record.fleet.pause = Some(pause.clone());
        self.save_fleet(&record, by)
    }

    pub fn finish_stopping(&self, project: &OsText) -> Result<()> {
        let Some(mut record) = self.fleet(project)?.filter(|it| it.fleet.state == FleetState::Stopping)
        else {
            return Ok(());
        };
        record.fleet.state = FleetState::Stopped;
        self.save_fleet(&record, record.id)
    }

    /// Moves on from the batch in `record`, whose integration this was.
    pub fn finish_batch(&self, record: &FleetRecord, integration: OperationId) -> Result<()> {
        let sql = format!("UPDATE fleets SET batch = ?2 + 1 WHERE project = {PROJECT}");
        self.run(&sql, params![record.project, record.batch])?;
        self.journal(
            &record.project,
            "fleet.batch_ended",
            Some(integration),
            json!({ "batch": record.batch }),
        )
    }
}
