//! Tasks, worktrees and integration, against real git.

#[path = "../support/mod.rs"]
mod support;

mod batches;
mod checkouts;
mod checks;
mod claiming;
mod cleaning;
mod closing;
mod continuing;
mod crashes;
mod diffs;
mod integrating;
mod isolation;
mod layouts;
mod pushing;
mod repository;
mod settings;
mod submitting;
mod syncing;
mod team;
mod tracking;
