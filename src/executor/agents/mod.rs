//! Agents, their messages, and the providers that run as agents.

mod messages;
mod roster;

use super::Kind;
use crate::contract::agent::{Acknowledge, AddAgent, RemoveAgent, ReportExit, SendMessage};

pub const KINDS: &[Kind] = &[
    Kind::record::<AddAgent>(),
    Kind::record::<RemoveAgent>(),
    Kind::record::<ReportExit>(),
    Kind::record::<SendMessage>(),
    Kind::record::<Acknowledge>(),
];
