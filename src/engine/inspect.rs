//! Reports of the gate map: what an operation waits for, and the status.

use super::Engine;
use super::gates::Obstacle;
use crate::contract::status::{Leftover, ProjectStatus, Running, Status, WaitReason, Waiting};
use crate::contract::{Operation, OperationId, OsText, Result, State, Timestamp};
use crate::store::Db;
use crate::store::operations::Filter;
use crate::store::projects::ProjectId;
use crate::store::queues::Ticket;
use crate::store::sql::NEWEST;

const MOST_PROJECTS: usize = 50;
const RECENT_PROJECTS: usize = 20;
const QUEUED_SHOWN: usize = 20;
const RECENT_SHOWN: usize = 5;

impl Engine {
    /// An operation, with what it is waiting for if it is queued.
    pub fn describe(&self, db: &Db, id: OperationId) -> Result<Operation> {
        let mut operation = db.operation(id)?;
        if operation.state == State::Queued {
            let ticket = self.state.lock().gates.queued(id).cloned();
            operation.waiting_for = ticket.and_then(|ticket| self.would_wait(db, &ticket));
        }
        Ok(operation)
    }

    pub(super) fn would_wait(&self, db: &Db, ticket: &Ticket) -> Option<Waiting> {
        let settings = self.host.settings.current();
        let state = self.state.lock();
        let Obstacle { reason, operation, gate } = state.gates.obstacle(ticket, &settings, state.starts())?;
        drop(state);
        // The map can be a transaction ahead of this snapshot.
        let other = operation.map(|id| match db.operation(id) {
            Ok(other) if other.state.is_terminal() => format!("the processes left by {}", other.named()),
            Ok(other) => other.named(),
            Err(_) => id.to_string(),
        });
        let message = match (reason, &gate, other) {
            (WaitReason::Gate, Some(gate), Some(other)) => format!("gate {gate}, behind {other}"),
            (WaitReason::Dependency, _, Some(other)) => format!("{other} to succeed"),
            (_, _, Some(other)) => other,
            (WaitReason::Paused, Some(gate), _) => format!("gate {gate}, which is paused"),
            (WaitReason::Paused, None, _) => "the project's queue, which is paused".to_owned(),
            (WaitReason::RunningLimit, ..) => {
                format!("a place among the {} that may run at once", settings.max_running)
            }
            (WaitReason::Time, ..) => {
                let due = jiff::Timestamp::from(ticket.due_at.unwrap_or_default());
                format!(
                    "its time, {}",
                    due.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T %Z")
                )
            }
            (WaitReason::Input, ..) => "its caller to lend standard input again".to_owned(),
            _ => "the next daemon, since this one is stopping".to_owned(),
        };
        Some(Waiting { reason, operation_id: operation, gate, message })
    }

    /// Applies the settings now if their file has changed, so that what is then reported is also what is done.
    pub fn reload_settings(&self) -> Result<()> {
        let (settings, before) = (&self.host.settings, self.host.settings.current());
        if settings.refresh().is_ok_and(|now| !std::sync::Arc::ptr_eq(&before, &now)) {
            self.reschedule()?;
        }
        Ok(())
    }

    /// Has the scheduler look again after a change that is not in the database, and waits until it has.
    pub(super) fn reschedule(&self) -> Result<()> {
        self.host.store.write(|_| Ok(()))
    }

    pub fn status(&self, db: &Db, only: Option<&OsText>) -> Result<Status> {
        let head = db.head()?;
        let state = self.state.lock();
        let (running, queued) = (state.gates.running_count(), state.gates.queued_count());
        let gates = state.gates.gate_statuses(&self.host.settings.current());
        let mut projects: Vec<ProjectId> = state.gates.busy_projects().into_iter().collect();
        let leftovers =
            state.gates.holders().filter(|holder| holder.is_leftover).map(|holder| &holder.ticket);
        let pids = |ticket: &Ticket| {
            state.stopping_leftovers.get(&ticket.id).map(|it| it.pids.clone()).unwrap_or_default()
        };
        let leftovers: Vec<_> = leftovers.map(|ticket| (ticket.clone(), pids(ticket))).collect();
        drop(state);

        let projects = match only {
            Some(path) => {
                vec![self.project_status(db, db.project_id(path)?.unwrap_or(ProjectId(0)), path.clone())?]
            }
            None => {
                let recent = db.recent_projects(RECENT_PROJECTS)?;
                projects.extend(
                    recent.into_iter().filter(|project| !projects.contains(project)).collect::<Vec<_>>(),
                );
                let status = |project| self.project_status(db, project, db.project_path(project)?);
                projects.into_iter().take(MOST_PROJECTS).map(status).collect::<Result<_>>()?
            }
        };
        let leftover = |(ticket, pids): (Ticket, _)| {
            Ok(Leftover {
                operation_id: ticket.id,
                project: db.project_path(ticket.project)?,
                gates: ticket.gates,
                pids,
            })
        };
        let leftovers = leftovers.into_iter().map(leftover).collect::<Result<_>>()?;
        let disk_full = self.host.store.disk_full.load(std::sync::atomic::Ordering::SeqCst);
        Ok(Status { head, running, queued, projects, gates, leftovers, disk_full })
    }

    fn project_status(&self, db: &Db, id: ProjectId, project: OsText) -> Result<ProjectStatus> {
        let state = self.state.lock();
        let (paused, (queued_total, queued)) =
            (state.gates.is_paused(id), state.gates.queue_of(id, QUEUED_SHOWN));
        drop(state);
        let filter = Filter { project: Some(&project), states: &[State::Running], ..Filter::default() };
        let read = |numbers: Vec<u64>| {
            numbers.into_iter().map(|it| db.operation_numbered(it)).collect::<Result<Vec<_>>>()
        };
        let running = db.select(&filter, NEWEST, 1000)?.into_iter().rev().map(|(number, _)| number).collect();
        let running = read(running)?.into_iter().map(|operation| {
            let first = db.first_id(operation.id).unwrap_or(operation.id);
            let terminal = self.host.keepers.terminal(&first.to_string());
            let latest_line = self.host.latest_line(&operation, first);
            Running { operation, latest_line, terminal }
        });
        let queued = queued.into_iter().filter_map(|id| self.describe(db, id).ok());
        Ok(ProjectStatus {
            paused,
            running: running.collect(),
            queued: queued.filter(|operation| operation.state == State::Queued).collect(),
            queued_total,
            recent: read(db.select_ended(Some(id), Timestamp::default(), RECENT_SHOWN)?)?,
            attention: db.tasks_needing_attention(&project, QUEUED_SHOWN)?,
            services: db.unstopped_services_of(id)?,
            project,
        })
    }
}
