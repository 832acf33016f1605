//! Reads that only the browser UI needs.

use super::Route;

pub const ROUTES: &[Route] = &[];
