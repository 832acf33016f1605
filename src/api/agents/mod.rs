//! Reading agents and messages.

use super::Route;

pub const ROUTES: &[Route] = &[];
