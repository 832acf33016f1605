//! Tasks, their worktrees and their integration.

pub mod repository;

pub use self::repository::main_project;
use super::{Kind, Policy};
use crate::contract::request::Role;

pub const KINDS: &[Kind] = &[];

/// The policy of a kind that belongs to the main worktree's project, whichever worktree asks.
pub const fn shared_policy(role: Role) -> Policy {
    Policy { project: main_project, ..Policy::for_role(role) }
}
