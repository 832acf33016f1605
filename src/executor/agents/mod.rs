//! Agents, their messages, and the providers that run as agents.

mod launch;
mod messages;
mod prompt;
mod provider;
mod registry;
mod spawn;

use super::Kind;
use crate::contract::agent::{
    Acknowledge, AddAgent, LaunchAgent, RemoveAgent, ReportExit, SendMessage, SpawnAgent,
};

pub const KINDS: &[Kind] = &[
    Kind::record::<AddAgent>(),
    Kind::record::<RemoveAgent>(),
    Kind::work::<SpawnAgent>(),
    Kind::work::<LaunchAgent>(),
    Kind::record::<ReportExit>(),
    Kind::record::<SendMessage>(),
    Kind::record::<Acknowledge>(),
];
