//! Rows for ui.

use crate::harness::Report;

pub fn run(_report: &mut Report) {}
