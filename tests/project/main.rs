//! The project file, actions and services.

#[path = "../support/mod.rs"]
mod support;

mod actions;
mod config;
mod crashes;
mod helpers;
mod logs;
mod ports;
mod readiness;
mod resuming;
mod services;
mod variables;
