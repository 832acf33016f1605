//! coyard: a per-user daemon that runs each change at most once, one at a time per project, and its CLI.
//!
//! # Code map
//!
//! A request walks one line, and imports run the same way:
//!
//! ```text
//! cli, mcp → commands → client ⇢ (socket) ⇢ http → api → engine → executor → store
//! ```
//!
//! | Module | Its job | What it must not know |
//! |---|---|---|
//! | [`contract`] | IDs, errors, requests, records, pages | any I/O |
//! | [`platform`] | paths, sockets, processes; all `unsafe` code | what an operation is |
//! | [`config`] | the files that users write | the database |
//! | [`store`] | the writer thread, queries, migrations; all SQL | when anything runs |
//! | [`bus`] | waking those who wait for committed events | why they wait |
//! | [`output`] | captured logs | the database |
//! | [`process`] | keepers: the one way to start, watch, stop and adopt a process tree | the database |
//! | [`services`] | the supervisor: states, readiness, health, restarts, ports | any kind of operation |
//! | [`git`] | repositories, worktrees, candidates, diffs | operations and tasks |
//! | [`isolation`] | keeping commands in a task's worktree away from other checkouts | operations and tasks |
//! | [`executor`] | what each kind of operation does | who waits for it |
//! | [`engine`] | admission, gates, workers, recovery | any kind but retry |
//! | [`fleet`] | which workers and integrations to submit next | how they run |
//! | [`notify`] | running the user's command for events that no one is watching | how work is done |
//! | [`api`] | typed queries and mutations, authorisation | HTTP |
//! | [`http`] | listeners and routers | any kind of operation |
//! | [`daemon`] | the order of starting and stopping | |
//! | [`client`] | requests, autostart, reconnection | the daemon's insides |
//! | [`console`] | messages, tables and progress lines for people | any command |
//! | [`commands`] | the command table: each command's arguments, help text and handler | the daemon's insides |
//! | [`cli`] | the table as a command line: parsing, help, exit statuses | `mcp` |
//! | [`mcp`] | the table as MCP tools | `cli` |
//!
//! [`embedded`] holds the schemas and the browser UI of `src/web`, [`hooks`] the points at which tests pause the daemon,
//! and `generated` the tests that write `schemas/` and the commands' manual pages.
//!
//! Only `daemon serve` and the commands that must work with no daemon cross to the daemon's side. Of those, `doctor`
//! and `backup` only read, and `restore` and `daemon stop` after a crash hold the daemon's lock.
//!
//! A new kind of operation is a request type in `contract`, an executor and a row in the command table.
//!
//! # The path of `coyard run`
//!
//! 1. `commands/run.rs` makes a `RunCommand`, and `commands/session/follow.rs` sends it through `client/follow.rs`.
//! 2. `http/api_routes.rs` reads it, `api/mutation.rs` authorises it, and `engine/admission.rs` hands it to the writer
//!    thread, which looks up its key and inserts it with `store/transitions.rs`.
//! 3. In the same transaction, `engine/scheduler.rs` asks `engine/gates` what can start, and marks that as running.
//! 4. After the commit, `engine/worker.rs` calls `executor/command.rs`. A keeper, `process/keeper`, starts the command
//!    and writes its log.
//! 5. `api/follow.rs` streams that log to the caller, where `commands/session/relay.rs` prints it.
//! 6. The worker commits the outcome, `bus` wakes the follower, and `cli` exits with the command's status.
//!
//! # Invariants
//!
//! - Nothing is acknowledged, published or started before the commit that records it is on disk.
//! - While a daemon runs, only its writer thread writes to the database.
//! - Nothing polls for what the system can announce: a thread sleeps until an event, a descriptor or a deadline wakes
//!   it. Only a readiness check, and a call that has failed for a passing reason, are tried again after a pause.
//! - A keeper, never the daemon, is the parent of an operation's or service's processes and the writer of its log.
//! - No process is signalled on the strength of its PID alone.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
// These panic when the stream is closed.
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod api;
mod bus;
mod cli;
mod client;
mod commands;
mod config;
mod console;
mod contract;
mod daemon;
mod embedded;
mod engine;
mod executor;
mod fleet;
#[cfg(test)]
mod generated;
mod git;
mod hooks;
mod http;
mod isolation;
mod mcp;
mod notify;
mod output;
mod platform;
mod process;
mod services;
mod store;

/// Adds a line to the daemon's log. It must never be given an environment.
macro_rules! log {
    ($($format:tt)+) => {{
        let line = format!("{} {}\n", $crate::contract::Timestamp::now(), format_args!($($format)+));
        $crate::platform::stdio::write_all(&std::io::stderr(), line.as_bytes()).ok();
    }};
}
use log;

fn main() -> std::process::ExitCode {
    if process::keeper::is_invoked() {
        return u8::from(process::keeper::main().is_err()).into();
    }
    let words = Vec::from_iter(std::env::args_os().skip(1));
    cli::main(&words, mcp::serve).into()
}
