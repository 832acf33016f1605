//! What `port = "auto"` stands for: a port that follows from the project's path, and is then reserved for it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::config::project::values::Port;
use crate::contract::page::fingerprint;
use crate::contract::text::variable_name;
use crate::contract::{Error, OsText, Result};
use crate::platform::service::is_port_taken;
use crate::store::{Db, Store};

/// Below the ports that Linux and macOS set_goal to outgoing connections.
const AUTOMATIC: Range<u16> = 20_000..32_000;

pub type Ports = BTreeMap<String, u16>;
type Declared = BTreeMap<String, Port>;

pub fn variables(ports: &Ports) -> impl Iterator<Item = (String, String)> {
    ports.iter().map(|(service, port)| (variable_name("COYARD_PORT", service), port.to_string()))
}

/// The ports that [`reserve`] would set_goal now.
pub fn preview(db: &Db, project: &OsText, declared: &Declared) -> Result<Ports> {
    let mut ports = assigned(db, project, declared)?;
    choose_others(db, project, declared, &mut ports).map(|_| ports)
}

pub fn reserve(store: &Store, project: &OsText, declared: &Declared) -> Result<Ports> {
    let ports = store.read(|db| assigned(db, project, declared))?;
    if ports.len() == declared.len() {
        return Ok(ports);
    }
    let (project, declared) = (project.clone(), declared.clone());
    store.write(move |tx| {
        let mut ports = assigned(tx, &project, &declared)?;
        for (service, port) in choose_others(tx, &project, &declared, &mut ports)? {
            tx.reserve_port(&project, &service, port)?;
        }
        Ok(ports)
    })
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
