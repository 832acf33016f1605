//! Reading tasks.

use super::Route;

pub const ROUTES: &[Route] = &[];
