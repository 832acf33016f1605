//! The command table as MCP tools, on standard input and output.
//!
//! A tool call runs the handler of the command that it is named after, so the two cannot drift apart. Each call has
//! a thread of its own: one that the client cancels or abandons loses its reply, and its operation goes on.

mod brief;
mod call;
mod catalogue;
mod protocol;

mod tools;

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use serde_json::{Map, Value, json};

use self::protocol::{Fault, Incoming, Request};
use self::tools::Offer;
use crate::commands::agents::mcp::McpOptions;
use crate::console;
use crate::contract::request::LARGEST_BODY;
use crate::contract::{Context, Result};
use crate::platform::threads::Pool;

/// Room for the largest request that the daemon takes, even with much of it escaped.
const LONGEST_LINE: usize = 2 * LARGEST_BODY;
const MOST_CALLS: usize = 64;
/// How long calls have to finish after the input has ended, as it does at once under `echo … | coyard mcp`.
const LAST_CALLS: Duration = Duration::from_secs(2);

struct Server {
    offer: Offer,
    threads: Pool,
    /// The calls under way by their IDs, each with whether its reply is still wanted.
    calls: Mutex<HashMap<String, bool>>,
    on_call_ended: Condvar,
    /// Held while a reply is written.
    output: Mutex<()>,
}

/// Answers requests until standard input ends.
pub fn serve(options: McpOptions) -> Result<()> {
    let (calls, on_call_ended, output) = Default::default();
    let server = Arc::new(Server {
        offer: Offer(options),
        threads: Pool::new("call", 2),
        calls,
        on_call_ended,
        output,
    });
    let mut input = io::stdin().lock();
    while let Some(line) = read_line(&mut input).cannot("read standard input")? {
        match line.map_or_else(|fault| Incoming::Malformed(None, fault), |line| Incoming::parse(&line)) {
            Incoming::Request(request) => server.answer(request)?,
            Incoming::Cancellation(id) => server.forget(&id),
            Incoming::Malformed(id, fault) => server.write(&fault.reply(id.as_ref()))?,
            Incoming::Unanswerable => {}
        }
    }
    let is_busy = |calls: &mut HashMap<String, bool>| calls.values().any(|&is_wanted| is_wanted);
    server.on_call_ended.wait_while_for(&mut server.calls.lock(), is_busy, LAST_CALLS);
    // Never released, so that no call starts a reply that the exit would cut short.
    std::mem::forget(server.output.lock());
    Ok(())
}

/// `None` at the end of the input. A line over the limit is skipped without being kept.
fn read_line(input: &mut impl BufRead) -> io::Result<Option<Result<Vec<u8>, Fault>>> {
    let mut line = Vec::new();
    input.take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() > LONGEST_LINE && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        let limit = LONGEST_LINE >> 20;
        return Ok(Some(Err(Fault::invalid_request(format!("a message can take at most {limit} MiB")))));
    }
    Ok((!line.is_empty()).then_some(Ok(line)))
}

impl Server {
    fn answer(self: &Arc<Self>, request: Request) -> Result<()> {
        let outcome = match request.method.as_str() {
            "initialize" => Ok(protocol::handshake(&request.params)),
            "server/discover" => Ok(request.cacheable(protocol::discovery())),
            "ping" => Ok(json!({})),
            "tools/list" => Ok(request.cacheable(json!({ "tools": self.offer.describe() }))),
            "tools/call" => match self.begin_call(&request) {
                Ok(()) => return Ok(()),
                Err(fault) => Err(fault),
            },
            other => Err(Fault::no_such_method(other)),
        };
        self.write(&request.reply(outcome))
    }

    fn begin_call(self: &Arc<Self>, request: &Request) -> Result<(), Fault> {
        let name = request.params.get("name").and_then(Value::as_str).unwrap_or_default();
        let command = self.offer.find(name).map_err(|error| Fault::invalid_params(error.to_string()))?;
        let arguments = match request.params.get("arguments") {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(arguments)) => arguments.clone(),
            Some(_) => return Err(Fault::invalid_params("`arguments` must be an object")),
        };
        let (id, mut calls) = (request.id.to_string(), self.calls.lock());
        if calls.contains_key(&id) {
            return Err(Fault::invalid_request("a call with this ID is still under way"));
        }
        if calls.len() == MOST_CALLS {
            return Err(Fault::internal(format!("at most {MOST_CALLS} calls can be under way at once")));
        }
        let (server, request) = (Arc::clone(self), request.without_params());
        let started = self.threads.run(move || {
            let result = call::call(&server.offer, command, &arguments);
            server.end_call(&request, result);
        });
        started.map_err(|cause| Fault::internal(format!("cannot start a thread: {cause}")))?;
        calls.insert(id, true);
        Ok(())
    }

    fn end_call(&self, request: &Request, result: Value) {
        // Taken before the call is crossed off, so that the process does not end with its reply unwritten.
        let _whole_line = self.output.lock();
        let is_wanted = self.calls.lock().remove(&request.id.to_string());
        self.on_call_ended.notify_one();
        if is_wanted == Some(true) {
            console::print(format!("{}\n", request.reply(Ok(result)))).ok();
        }
    }

    fn forget(&self, id: &Value) {
        self.calls.lock().entry(id.to_string()).and_modify(|is_wanted| *is_wanted = false);
    }

    fn write(&self, message: &Value) -> Result<()> {
        let _whole_line = self.output.lock();
        console::print(format!("{message}\n"))
    }
}
