//! The event stream, and the browser's listener with its sign-in.

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod conformance;
mod events;
mod expected;
mod reads;
mod refusals;
mod sign_in;
