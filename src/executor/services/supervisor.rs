//! The services that are up, from one daemon to the next.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::descent::Descent;
use super::handle::{Handle, Order};
use super::keeper::{Keeper, Origin};
use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::service::ServiceState;
use crate::contract::{Context, OperationId, OsText, Result};
use crate::executor::Host;
use crate::log;
use crate::platform::poll::Waker;
use crate::platform::threads;
use crate::store::environments::Inheritance;
use crate::store::services::{Instance, ServiceRecord, Status};

/// Knows each service that has a keeper.
#[derive(Default)]
pub struct Supervisor {
    /// By the ID of the instance.
    handles: Mutex<HashMap<String, Arc<Handle>>>,
}

impl Supervisor {
    pub(super) fn handle(&self, instance: &Instance) -> Option<Arc<Handle>> {
        self.handles.lock().get(&instance.id).cloned()
    }

    /// Returns once the keepers of an interrupted operation's one-shots have stopped them, each in its own way, or cannot.
    pub fn await_one_shots(&self, of: OperationId, waker: &Arc<Waker>) {
        let handles =
            Vec::from_iter(self.handles.lock().values().filter(|it| it.work_of == Some(of)).cloned());
        handles.iter().for_each(|handle| handle.wait(waker, |report| report.is_stuck));
    }

    /// Another service that has been given the port of `instance`, whether or not it listens yet.
    pub(super) fn rival(&self, instance: &Instance) -> Option<Arc<Handle>> {
        let has_port = |other: &&Arc<Handle>| instance.port.is_some() && other.instance.port == instance.port;
        self.handles.lock().values().find(has_port).cloned()
    }
}

/// Gives a service that is on disk a keeper.
pub(super) fn entrust(
    host: &Arc<Host>,
    instance: Instance,
    status: Status,
    inheritance: Option<Inheritance>,
    origin: Origin,
) -> Result<Arc<Handle>> {
    let work_of = inheritance.as_ref().and_then(|it| it.env.get(OPERATION_VARIABLE)?.lossy().parse().ok());
    let handle = Handle::new(instance, status, work_of, Waker::new().cannot("look after a service")?);
    let id = &handle.instance.id;
    host.services.handles.lock().insert(id.clone(), Arc::clone(&handle));
    let (own_host, own) = (Arc::clone(host), Arc::clone(&handle));
    let started = threads::spawn("service", move || {
        if let Err(panic) = threads::contain(|| Keeper::new(&own_host, &own, inheritance).keep(origin)) {
            log!("the keeper of service {} panicked: {panic}", own.instance.name);
            own.give(Order::Stop);
            threads::contain(|| Keeper::new(&own_host, &own, None).keep(Origin::Adopted)).ok();
        }
        own_host.services.handles.lock().remove(&own.instance.id);
        own.update(|report| report.is_over = true);
    });
    started.inspect_err(|_| drop(host.services.handles.lock().remove(id))).cannot("look after a service")?;
    Ok(handle)
}

/// Takes over the services that the last daemon left. No operation has started yet.
pub fn adopt(host: &Arc<Host>) -> Result<()> {
    let records = host.store.read(|db| db.services_not_stopped())?;
    let waker = Waker::new().cannot("take over services")?;
    for ServiceRecord { instance, status, .. } in records.into_iter().filter(|it| it.status.state.is_active())
    {
        let held = host.store.read(|db| db.held_environment(instance.key()))?;
        let inheritance = held.map(|(_, packed)| packed.unpack()).transpose()?;
        // What it finds is recorded before anyone can ask.
        entrust(host, instance, status, inheritance, Origin::Adopted)?
            .wait(&waker, |report| report.is_surveyed);
    }
    Ok(())
}

/// Stops every service, or for a restart leaves them to the next daemon. No operation is running any more.
pub fn shut_down(host: &Arc<Host>, restart: bool) {
    let waker = match Waker::new() {
        Ok(waker) => waker,
        Err(cause) => return log!("services were left running: {cause}"),
    };
    let handles = Vec::from_iter(host.services.handles.lock().values().cloned());
    if !restart {
        // The database may have been deleted, so it is asked only for those that have ended already.
        let records = host.store.read(|db| db.services_not_stopped()).unwrap_or_default().into_iter();
        let ended =
            records.map(|it| it.instance).filter(|it| handles.iter().all(|kept| kept.instance.id != it.id));
        let all = ended.chain(handles.iter().map(|handle| handle.instance.clone()));
        let mut descent = Descent::new(host, &waker, all.map(|instance| (instance, true)).collect());
        while !descent.advance(|_, _| {}) {
            waker.wait(None);
        }
    }
    for handle in handles {
        handle.give(Order::Leave);
        handle.wait(&waker, |_| false);
    }
}

/// A project's services, once all that their keepers have handed over is on disk.
pub(super) fn settled_records(host: &Host, project: &OsText) -> Result<Vec<ServiceRecord>> {
    let project = project.clone();
    host.store.write(move |tx| tx.services(&project))
}

/// Records as stopped a service that has no keeper.
pub(super) fn mark_stopped(host: &Host, instance: &Instance, message: Option<String>) {
    let (instance, status) = (instance.clone(), Status { message, ..Status::new(ServiceState::Stopped) });
    let bytes = host.logs.open(instance.key()).disk_bytes();
    host.store.write_behind(move |tx| {
        tx.keep_log(instance.key(), bytes, false)?;
        tx.set_service_status(&instance, &status)
    });
}
