//! Starting, watching and stopping process trees.

mod status;

pub use self::status::{check_status, explain_spawn_failure};
