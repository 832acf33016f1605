//! Operations, commands, queues and the daemon.

#[path = "../support/mod.rs"]
mod support;

mod running;
