//! The project file, actions and services.

#[path = "../support/mod.rs"]
mod support;

mod actions;
mod config;
mod crashes;
mod foreground;
mod health;
mod helpers;
mod keepers;
mod later;
mod logs;
mod nesting;
mod notifying;
mod ports;
mod readiness;
mod resuming;
mod services;
mod starting_out;
mod updating;
mod variables;
