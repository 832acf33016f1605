//! Rows for agents.

use crate::harness::Report;

pub fn run(_report: &mut Report) {}
