//! Operations, commands, queues and the daemon.

#[path = "../support/mod.rs"]
mod support;

mod attaching;
mod cancelling;
mod continuation;
mod daemon;
mod envelopes;
mod erasing;
mod fairness;
mod helpers;
mod http;
mod idempotency;
mod input;
mod job_control;
mod keepers;
mod moving;
mod nesting;
mod output;
mod pages;
mod pipes;
mod prompts;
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
