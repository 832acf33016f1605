//! Who a caller is, and what they may ask for.

use super::Api;
use crate::contract::agent::{Agent, AgentState};
use crate::contract::request::{Actor, Door, Role};
use crate::contract::{Code, Error, Result};
use crate::executor::Kind;

impl Api {
    /// A caller without a token is the operator. A bad token never falls back to that.
    pub fn identify(&self, token: Option<&str>, door: Door) -> Result<Actor> {
        let Some(token) = token else { return Ok(Actor::operator(door)) };
        let refusal = match self.host.store.read(|db| db.agent_with_token(token))? {
            Some(Agent { state: AgentState::Active, name, role, .. }) => {
                return Ok(Actor { name, role, door });
            }
            Some(Agent { name, state, .. }) => {
                format!("the token of {name} has been revoked (agent {state})")
            }
            None => "that token is not known, or has been revoked".to_owned(),
        };
        Err(Error::new(Code::Unauthenticated, refusal))
    }
}

pub fn require(actor: &Actor, role: Role, what: &str) -> Result<()> {
    if actor.role < role {
        return Err(Error::denied(format!(
            "{what} takes the role {role}, and {} is a {}",
            actor.name, actor.role
        )));
    }
    Ok(())
}

pub fn authorize(actor: &Actor, kind: &Kind) -> Result<()> {
    if actor.door == Door::Browser && !kind.policy.in_browser {
        return Err(Error::denied(format!("{} cannot be requested from the browser", kind.name)));
    }
    require(actor, kind.policy.role, kind.name)
}
