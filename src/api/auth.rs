//! Who a caller is, and what they may ask for.

use super::Api;
use crate::contract::request::{Actor, Door, Role};
use crate::contract::{Code, Error, Result};
use crate::executor::Kind;

impl Api {
    /// A caller without a token is the operator. A bad token never falls back to that.
    pub fn identify(&self, token: Option<&str>, door: Door) -> Result<Actor> {
        match token {
            None => Ok(Actor::operator(door)),
            Some(_) => Err(Error::new(Code::Unauthenticated, "that token is not known, or has been revoked")),
        }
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
