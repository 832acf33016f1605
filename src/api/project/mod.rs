//! Reading actions and services.

use super::Route;

pub const ROUTES: &[Route] = &[];
