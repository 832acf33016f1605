//! The one way to start, watch, stop and adopt a process tree.
//!
//! A keeper is a small process of this binary that owns the tree of one operation, service or check. It reaps the
//! tree, writes its log, enforces time limits, carries out stops, and outlives the daemon. It never opens the database.
//! The daemon holds a [`Keeper`] for each, which it gets from [`Keepers`].
//!
//! A keeper listens on `keepers/PID`, where the next daemon adopts it. Once its tree is empty and there is no daemon,
//! it exits, and its [`status`] file says how each command ended.

mod channels;
mod check;
mod handle;
pub mod keeper;
mod link;
pub mod orphans;
mod pool;
mod protocol;
mod record;
mod status;

pub use self::channels::Offer;
pub use self::handle::{Assignment, Keeper};
pub use self::link::Captured;
pub use self::pool::Keepers;
pub use self::protocol::{Launch, Output, Purpose, Stop};
pub use self::record::{Cause, CommandId, Exit, Record, explain_spawn_failure};
