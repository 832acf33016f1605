//! Tasks, worktrees and integration, against real git.

#[path = "../support/mod.rs"]
mod support;

mod checkouts;
mod claiming;
mod closing;
mod crashes;
mod integrating;
mod layouts;
mod repository;
mod submitting;
mod team;
mod tracking;
