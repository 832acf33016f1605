//! Rows for tasks.

use crate::harness::Report;

pub fn run(_report: &mut Report) {}
