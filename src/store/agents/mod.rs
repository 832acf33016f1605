//! Agents and their messages.

pub mod inboxes;
mod progress;
pub mod registry;
