//! Services.

use super::Kind;

pub const KINDS: &[Kind] = &[];

/// Looks after the services that are up.
#[derive(Default)]
pub struct Supervisor {}

/// Takes over the services that the last daemon left. No operation has started yet.
pub fn adopt(_host: &std::sync::Arc<super::Host>) -> crate::contract::Result<()> {
    Ok(())
}

/// Stops every service, or for a restart leaves them to the next daemon. No operation is running any more.
pub fn shut_down(_host: &std::sync::Arc<super::Host>, _restart: bool) {}
