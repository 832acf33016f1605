//! What `port = "auto"` stands for: a port that follows from the project's path, and is then reserved for it.

use std::collections::BTreeMap;
use std::ops::Range;

use parking_lot::Mutex;

use crate::config::project::environment::{PortVariables, ProjectEnvironment};
use crate::config::project::service::port_variable;
use crate::config::project::values::Port;
use crate::contract::page::fingerprint;
use crate::contract::{Error, OsText, Result};
use crate::platform::service::is_port_taken;
use crate::store::{Db, Store};

/// Below the ports that Linux and macOS give to outgoing connections.
const AUTOMATIC: Range<u16> = 20_000..32_000;

type Ports = BTreeMap<String, u16>;
type Declared = BTreeMap<String, Port>;

/// The project's `COYARD_PORT_…` variables. Each automatic port is reserved now, if it has not been.
pub fn reserve_variables(store: &Store, project: &OsText, of: &ProjectEnvironment) -> Result<PortVariables> {
    variables(project, of, |project, declared| reserve(store, project, declared))
}

/// What [`reserve_variables`] would give now.
pub fn preview_variables(db: &Db, project: &OsText, of: &ProjectEnvironment) -> Result<PortVariables> {
    variables(project, of, |project, declared| preview(db, project, declared))
}

fn variables(
    project: &OsText,
    environment: &ProjectEnvironment,
    numbers: impl Fn(&OsText, &Declared) -> Result<Ports>,
) -> Result<PortVariables> {
    let own = numbers(project, &environment.ports)?.into_iter();
    let mut variables =
        PortVariables::from_iter(own.map(|(name, port)| (port_variable(&name), port.to_string())));
    for (variable, other) in &environment.external_ports {
        let ports = numbers(&other.project, &[(other.service.clone(), other.port)].into())?;
        variables.extend(ports.into_values().map(|port| (variable.clone(), port.to_string())));
    }
    Ok(variables)
}

pub(super) fn preview(db: &Db, project: &OsText, declared: &Declared) -> Result<Ports> {
    let mut ports = assigned(db, project, declared)?;
    choose_others(db, project, declared, &mut ports).map(|_| ports)
}

fn reserve(store: &Store, project: &OsText, declared: &Declared) -> Result<Ports> {
    // Held from choosing a port to recording it, so that no other project chooses it too.
    static CHOOSING: Mutex<()> = Mutex::new(());
    let _choosing = CHOOSING.lock();
    let (ports, added) = store.read(|db| {
        let mut ports = assigned(db, project, declared)?;
        choose_others(db, project, declared, &mut ports).map(|added| (ports, added))
    })?;
    if !added.is_empty() {
        let project = project.clone();
        store.write(move |tx| {
            added.iter().try_for_each(|(service, &port)| tx.reserve_port(&project, service, port))
        })?;
    }
    Ok(ports)
}

/// The ports that are fixed or reserved. A service that is up keeps the one that it was started with.
fn assigned(db: &Db, project: &OsText, declared: &Declared) -> Result<Ports> {
    let (started, mut ports) = (db.services(project)?, Ports::new());
    for (name, declared) in declared {
        let up = started.iter().find(|it| it.instance.name == *name && it.status.state.is_active());
        let port = match (up.and_then(|it| it.instance.port), *declared) {
            (Some(port), _) | (None, Port::Fixed(port)) => Some(port),
            (None, Port::Auto) => db.reserved_port(project, name)?,
        };
        ports.extend(port.map(|port| (name.clone(), port)));
    }
    Ok(ports)
}

/// Completes `ports`, and returns what it added.
fn choose_others(db: &Db, project: &OsText, declared: &Declared, ports: &mut Ports) -> Result<Ports> {
    let mut added = Ports::new();
    for name in declared.keys() {
        if !ports.contains_key(name) {
            let port = choose(db, project, name, ports)?;
            ports.insert(name.clone(), port);
            added.insert(name.clone(), port);
        }
    }
    Ok(added)
}

fn choose(db: &Db, project: &OsText, service: &str, siblings: &Ports) -> Result<u16> {
    let first = fingerprint([service.as_bytes(), project.bytes()].concat()) % AUTOMATIC.len() as u64;
    for port in AUTOMATIC.cycle().skip(first as usize).take(AUTOMATIC.len()) {
        // A project that has been deleted loses its claim.
        let is_reserved = db.port_holder(port)?.is_some_and(|holder| holder.path().exists());
        if !is_reserved && !siblings.values().any(|&other| other == port) && !is_port_taken(port) {
            return Ok(port);
        }
    }
    Err(Error::unavailable(format!("every port from {} to {} is taken", AUTOMATIC.start, AUTOMATIC.end - 1)))
}
