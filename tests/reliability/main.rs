//! Nothing is lost or repeated under any crash, and no client or input wears the daemon down.
//!
//! What needs more than `cargo test` may use is in the script `run`, beside this file.

#[path = "../web/browser.rs"]
#[allow(dead_code)]
mod browser;
#[path = "../kernel/helpers.rs"]
mod helpers;
#[path = "../support/mod.rs"]
mod support;

mod clients;
mod crashes;
mod fuzzing;
mod ledger;
mod limits;
mod listener;
mod soak;
