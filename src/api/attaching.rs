//! The descriptors that a caller lends, and who may join a terminal.

use std::os::fd::OwnedFd;

use super::{Answer, Api, Caller, auth, project};
use crate::contract::lending::Lending;
use crate::contract::request::Role;
use crate::contract::terminal::{AttachService, RecentOutput};
use crate::contract::{Context, Error, OperationId, Result};

use crate::platform::stdio::Descriptors;
use crate::process::Offer;
use crate::services::keeper_name;
use crate::store::services::service_key;

#[derive(Default)]
pub struct Lent {
    pub input: Option<Descriptors>,
    /// For the keeper.
    pub channel: Option<OwnedFd>,
}

impl Lent {
    /// Sorts out the descriptors that came with a request.
    pub fn new(mut received: Vec<OwnedFd>, lending: Option<Lending>) -> Result<Self> {
        let Some(Lending { numbers, has_channel }) = lending else {
            return Ok(Self { input: received.pop().map(Descriptors::from), channel: None });
        };
        if received.len() != numbers.len() + usize::from(has_channel) {
            return Err(Error::invalid("`lent` must name each descriptor that is sent").argument("lent"));
        }
        let channel = received.pop_if(|_| has_channel);
        let input = (!numbers.is_empty()).then(|| Descriptors(numbers.into_iter().zip(received).collect()));
        Ok(Self { input, channel })
    }
}

impl Api {
    /// Gives a caller's channel to an operation's keeper, now or when it has one.
    pub(super) fn attach(&self, caller: &Caller, id: OperationId, channel: OwnedFd) -> Result<Offer> {
        let (actor, operation) = (&caller.actor, self.host.store.read(|db| db.operation(id))?);
        if actor.role != Role::Operator && actor.name != operation.actor {
            let (what, owner) = (operation.named(), &operation.actor);
            return Err(Error::denied(format!(
                "an agent can attach only to its own work, and {what} is {owner}'s"
            )));
        }
        let (keepers, name) = (&self.host.keepers, self.host.store.read(|db| db.first_id(id))?.to_string());
        let offer = keepers.offer(name.clone(), channel);
        keepers.attach(&name);
        Ok(offer)
    }
}

impl Answer for AttachService {
    fn answer(self, api: &Api, caller: &Caller) -> Result<RecentOutput> {
        auth::require(&caller.actor, Role::Operator, "attaching to a service")?;
        let (project, name, host) = (project(&self.project)?, &self.service, &api.host);
        host.services.check_known(&project, std::slice::from_ref(name))?;
        let services = host.store.read(|db| db.services(&project))?;
        let service = services.iter().find(|it| it.instance.name == *name && it.status.state.is_active());
        let keeper = keeper_name(
            &service.ok_or_else(|| Error::conflict(format!("{name} is not running")))?.instance.id,
        );
        let terminal = host.keepers.terminal(&keeper).ok_or_else(|| {
            Error::conflict(format!("{name} has no terminal; use `coyard logs -f --service {name}`"))
        })?;
        let missing = || Error::invalid("a channel must be sent with this request");
        let channel =
            caller.waiter.caller.received.last().ok_or_else(missing)?.try_clone().cannot("attach")?;
        let log = host.logs.open(service_key(&project, name));
        let text = log.last_text_of(log.start_of_tail(terminal.recent_lines())..log.end(), 32 << 10);
        let _offer = host.keepers.offer(keeper.clone(), channel);
        host.keepers.attach(&keeper);
        Ok(RecentOutput { text })
    }
}
