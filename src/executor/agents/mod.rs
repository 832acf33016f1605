//! Agents, their messages, and the providers that run as agents.

pub mod attempts;
mod fleet;
mod launch;
mod messages;
mod prompt;
pub mod provider;
mod registry;
mod spawn;
pub mod transcript;

use super::Kind;
use crate::contract::agent::{
    Acknowledge, AddAgent, LaunchAgent, RemoveAgent, ReportExit, SendMessage, SpawnAgent,
};
use crate::contract::fleet::{StartFleet, StopFleet};

pub const KINDS: &[Kind] = &[
    Kind::record::<AddAgent>(),
    Kind::record::<RemoveAgent>(),
    Kind::work::<SpawnAgent>(),
    Kind::work::<LaunchAgent>(),
    Kind::record::<ReportExit>(),
    Kind::record::<SendMessage>(),
    Kind::record::<Acknowledge>(),
    Kind::record::<StartFleet>(),
    Kind::record::<StopFleet>(),
];
