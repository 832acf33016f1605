//! Services as they were last started, and the ports that projects have been given.

use rusqlite::{Row, params};
use serde_json::json;

use super::environments::Packed;
use super::projects::ProjectId;
use super::sql::{Json, json, stored_as_text};
use super::{Db, Tx};
use crate::config::project::Service as Definition;
use crate::contract::page::fingerprint;
use crate::contract::service::{Service, ServiceState};
use crate::contract::{OsText, Result, Timestamp};
use crate::platform::service::is_only_on_ipv6;

stored_as_text!(ServiceState);

/// A service from one `up` to its `down`, through any restarts in between.
#[derive(Debug, Clone)]
pub struct Instance {
    pub id: String,
    pub project: OsText,
    pub name: String,
    pub definition: Definition,
    pub port: Option<u16>,
}

#[derive(Debug, Clone)]
pub struct Status {
    pub state: ServiceState,
    pub pid: Option<i32>,
    pub restarts: u32,
    pub message: Option<String>,
    /// Where the output of its latest process starts.
    pub log_offset: u64,
    /// That process has ended unasked, and no daemon has learnt how.
    pub end_unseen: bool,
}

#[derive(Debug, Clone)]
pub struct ServiceRecord {
    pub number: u64,
    pub instance: Instance,
    pub status: Status,
    pub since: Timestamp,
}

/// Names a service's log and its hold on an environment.
pub fn service_key(project: &OsText, name: &str) -> String {
    format!("service-{:016x}-{name}", fingerprint(project.bytes()))
}

impl Instance {
    pub fn key(&self) -> String {
        service_key(&self.project, &self.name)
    }

    pub fn needs(&self, other: &Self) -> bool {
        let mut external = self.definition.external_needs().filter(|need| need.name == other.name);
        self.definition.needs.contains(&other.name) && self.project == other.project
            || external.any(|need| need.root(self.project.path()) == other.project.path())
    }

    pub fn describe(&self, status: &Status, since: Option<Timestamp>) -> Service {
        // What takes a command to probe is seldom a web server.
        let web_port = self.port.filter(|_| self.definition.ready.command.is_none());
        let host = |port| {
            if status.state.has_been_ready() && is_only_on_ipv6(port) { "localhost" } else { "127.0.0.1" }
        };
        Service {
            project: self.project.clone(),
            name: self.name.clone(),
            description: self.definition.description.clone(),
            state: status.state,
            pid: status.pid,
            port: self.port,
            link: web_port.map(|port| format!("http://{}:{port}/", host(port))),
            has_terminal: self.definition.has_terminal(),
            needs: self.definition.needs.clone(),
            oneshot: self.definition.oneshot,
            restarts: status.restarts,
            message: status.message.clone(),
            since,
            changed: false,
            orphaned: false,
            cpu_percent: None,
            memory_bytes: None,
        }
    }
}

impl Status {
    pub fn new(state: ServiceState) -> Self {
        Self { state, pid: None, restarts: 0, message: None, log_offset: 0, end_unseen: false }
    }
}

impl ServiceRecord {
    pub fn describe(&self) -> Service {
        self.instance.describe(&self.status, Some(self.since))
    }
}

const SELECT: &str =
    "SELECT services.number, instance, path, name, definition, port, state, pid, restarts, message,
                             log_offset, end_unseen, since
                      FROM services JOIN projects ON projects.number = project";

fn record(row: &Row) -> rusqlite::Result<ServiceRecord> {
    let (id, project, name, definition, port) =
        (row.get(1)?, row.get(2)?, row.get(3)?, json(row, 4)?, row.get(5)?);
    let (state, pid, restarts, message) = (row.get(6)?, row.get(7)?, row.get(8)?, row.get(9)?);
    Ok(ServiceRecord {
        number: row.get(0)?,
        instance: Instance { id, project, name, definition, port },
        status: Status { state, pid, restarts, message, log_offset: row.get(10)?, end_unseen: row.get(11)? },
        since: row.get(12)?,
    })
}

impl Db<'_> {
    /// All that a project has ever started, by name.
    pub fn services(&self, project: &OsText) -> Result<Vec<ServiceRecord>> {
        self.all(&format!("{SELECT} WHERE path = ? ORDER BY name"), [project], record)
    }

    /// Those of every project, by project and name.
    pub fn services_not_stopped(&self) -> Result<Vec<ServiceRecord>> {
        self.all(&format!("{SELECT} WHERE state != 'stopped' ORDER BY path, name"), (), record)
    }

    pub fn unstopped_services_of(&self, project: ProjectId) -> Result<Vec<Service>> {
        let sql = format!("{SELECT} WHERE project = ? AND state != 'stopped' ORDER BY name");
        Ok(self.all(&sql, [project], record)?.iter().map(ServiceRecord::describe).collect())
    }

    pub fn reserved_port(&self, project: &OsText, service: &str) -> Result<Option<u16>> {
        let sql = "SELECT port FROM ports JOIN projects ON number = project WHERE path = ? AND service = ?";
        self.value(sql, params![project, service])
    }

    /// The project that `port` is reserved for.
    pub fn port_holder(&self, port: u16) -> Result<Option<OsText>> {
        self.value("SELECT path FROM ports JOIN projects ON number = project WHERE port = ?", [port])
    }
}

impl Tx<'_> {
    /// Records that `instance` is about to start with `environment`, in place of its predecessor.
    pub fn admit_service(&self, instance: &Instance, status: &Status, environment: &Packed) -> Result<()> {
        let Instance { id, project, name, definition, port } = instance;
        self.run(
            "INSERT INTO services (project, name, instance, definition, port, state, restarts, log_offset, since)
             VALUES (?1, ?2, ?3, ?4, ?5, 'waiting', 0, 0, 0)
             ON CONFLICT (project, name) DO UPDATE SET instance = ?3, definition = ?4, port = ?5",
            params![self.use_project(project)?, name, id, Json(definition), port],
        )?;
        self.forget_log(&instance.key())?;
        self.release_environment(instance.key())?;
        self.hold_environment(instance.key(), self.store_environment(environment)?)?;
        self.set_service_status(instance, status)
    }

    /// Records and journals a change, unless `instance` has been replaced. One that has ended loses its environment.
    pub fn set_service_status(&self, instance: &Instance, status: &Status) -> Result<()> {
        let Status { state, pid, restarts, message, log_offset, end_unseen } = status;
        let sql = "UPDATE services SET state = ?, pid = ?, restarts = ?, message = ?, log_offset = ?, end_unseen = ?,
                   since = ? WHERE instance = ?";
        let values = params![state, pid, restarts, message, log_offset, end_unseen, self.now(), instance.id];
        if self.run(sql, values)? == 0 {
            return Ok(());
        }
        if !state.is_active() {
            self.release_environment(instance.key())?;
        }
        let payload = json!({
            "service": instance.name, "state": state, "pid": pid, "port": instance.port, "message": message,
        });
        self.journal(&instance.project, &format!("service.{state}"), None, payload)
    }

    /// Takes `port` from whichever project had it.
    pub fn reserve_port(&self, project: &OsText, service: &str, port: u16) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO ports (port, project, service) VALUES (?, ?, ?)";
        self.run(sql, params![port, self.use_project(project)?, service]).map(drop)
    }

    /// Deletes a project's stopped services, and frees its ports.
    pub fn forget_services(&self, project: &OsText) -> Result<()> {
        let project = self.project_id(project)?;
        self.run("DELETE FROM services WHERE project = ? AND state = 'stopped'", [project])?;
        self.run("DELETE FROM ports WHERE project = ?", [project]).map(drop)
    }
}
