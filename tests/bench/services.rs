//! Rows for services.

use crate::harness::Report;

pub fn run(_report: &mut Report) {}
