//! Operations, commands, queues and the daemon.

#[path = "../support/mod.rs"]
mod support;

mod cancelling;
mod continuation;
mod daemon;
mod envelopes;
mod fairness;
mod helpers;
mod http;
mod idempotency;
mod input;
mod keepers;
mod moving;
mod nesting;
mod output;
mod pages;
mod queues;
mod recovery;
mod retrying;
mod running;
mod secrets;
mod settings;
mod stopping;
mod terminal;
mod transitions;
mod unresponsive;
