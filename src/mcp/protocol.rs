//! JSON-RPC, and what differs between MCP's two generations.
//!
//! Up to 2025-11-25 a client opens with `initialize`. From 2026-07-28 each request names its revision in `_meta`.
//! Nothing here depends on an earlier request, so one process serves both.

use serde_json::{Map, Value, json};

use crate::commands::agents::registration::INSTRUCTIONS;
use crate::contract::VERSION;
use crate::contract::text::clip;
use crate::platform::files;

const STATELESS: &str = "2026-07-28";
/// Newest first.
const WITH_HANDSHAKE: [&str; 2] = ["2025-11-25", "2025-06-18"];
const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

pub enum Incoming {
    Request(Request),
    /// Of the request with this ID.
    Cancellation(Value),
    /// With the request's ID, if that could be read.
    Malformed(Option<Value>, Fault),
    /// A blank line, a response or a notification that changes nothing.
    Unanswerable,
}

pub struct Request {
    pub id: Value,
    pub method: String,
    pub params: Map<String, Value>,
    is_stateless: bool,
}

impl Incoming {
    pub fn parse(line: &[u8]) -> Self {
        let line = files::plain_lines(line);
        let refuse = |id, why| Self::Malformed(id, Fault::invalid_request(why));
        let mut message = match serde_json::from_slice(&line) {
            Ok(Value::Object(message)) => message,
            Ok(_) => return refuse(None, "each line must be one JSON object; batches are not part of MCP"),
            Err(_) if line.trim_ascii().is_empty() => return Self::Unanswerable,
            Err(cause) => return Self::Malformed(None, Fault::new(-32700, format!("not JSON: {cause}"))),
        };
        let (id, method, params) = (message.remove("id"), message.remove("method"), message.remove("params"));
        let (id, method) = match (id, method) {
            (_, None) if message.contains_key("result") || message.contains_key("error") => {
                return Self::Unanswerable;
            }
            (None, Some(method)) if method == "notifications/cancelled" => {
                return Self::Cancellation(params.unwrap_or_default()["requestId"].clone());
            }
            (None, Some(_)) => return Self::Unanswerable,
            (Some(id @ (Value::String(_) | Value::Number(_))), method) => (id, method),
            _ => return refuse(None, "a request needs an `id` that is a string or a number"),
        };
        let is_json_rpc = message.get("jsonrpc").is_some_and(|version| version == "2.0");
        let (Some(Value::String(method)), true) = (method, is_json_rpc) else {
            return refuse(Some(id), "a request needs a `method`, and \"jsonrpc\":\"2.0\"");
        };
        let params = match params {
            None | Some(Value::Null) => Map::new(),
            Some(Value::Object(params)) => params,
            Some(_) => return Self::Malformed(Some(id), Fault::invalid_params("`params` must be an object")),
        };
        match is_stateless(&method, params.get("_meta").unwrap_or(&Value::Null)) {
            Ok(is_stateless) => Self::Request(Request { id, method, params, is_stateless }),
            Err(fault) => Self::Malformed(Some(id), fault),
        }
    }
}

fn is_stateless(method: &str, meta: &Value) -> Result<bool, Fault> {
    match meta[REVISION_KEY].as_str() {
        _ if method == "initialize" => Ok(false),
        Some(STATELESS) if meta[CAPABILITIES_KEY].is_object() => Ok(true),
        Some(requested) if requested != STATELESS => Err(Fault {
            data: Some(json!({ "supported": [STATELESS], "requested": requested })),
            ..Fault::new(
                -32022,
                format!("use {STATELESS}, or `initialize` for {}", WITH_HANDSHAKE.join(" or ")),
            )
        }),
        None if method != "server/discover" && meta[REVISION_KEY].is_null() => Ok(false),
        _ => Err(Fault::invalid_params(format!("`_meta` must hold {REVISION_KEY} and {CAPABILITIES_KEY}"))),
    }
}

impl Request {
    /// Enough to reply to it.
    pub fn without_params(&self) -> Self {
        Self { id: self.id.clone(), method: self.method.clone(), params: Map::new(), ..*self }
    }

    /// Marks a result that stays the same for as long as this process runs, though not for the next.
    pub fn cacheable(&self, mut result: Value) -> Value {
        if self.is_stateless {
            result["ttlMs"] = 60_000.into();
            result["cacheScope"] = "private".into();
        }
        result
    }

    pub fn reply(&self, outcome: Result<Value, Fault>) -> Value {
        let mut reply = match outcome {
            Ok(result) => {
                Value::from_iter([("jsonrpc", "2.0".into()), ("id", self.id.clone()), ("result", result)])
            }
            Err(fault) => return fault.reply(Some(&self.id)),
        };
        if self.is_stateless {
            reply["result"]["resultType"] = "complete".into();
            reply["result"]["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": server_info() });
        }
        reply
    }
}

fn server_info() -> Value {
    json!({ "name": "coyard", "version": VERSION })
}

/// The result of `initialize`. A client that asks for an unknown revision is offered the newest.
pub fn handshake(params: &Map<String, Value>) -> Value {
    let asked = params.get("protocolVersion").and_then(Value::as_str);
    json!({
        "protocolVersion": asked.filter(|asked| WITH_HANDSHAKE.contains(asked)).unwrap_or(WITH_HANDSHAKE[0]),
        "capabilities": { "tools": {} },
        "serverInfo": server_info(),
        "instructions": INSTRUCTIONS,
    })
}

/// The result of `server/discover`.
pub fn discovery() -> Value {
    json!({ "supportedVersions": [STATELESS], "capabilities": { "tools": {} }, "instructions": INSTRUCTIONS })
}

/// A failure of the protocol. That of a tool is a result, which the model gets to read.
pub struct Fault {
    code: i32,
    message: String,
    data: Option<Value>,
}

impl Fault {
    fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(-32600, message)
    }

    pub fn no_such_method(method: &str) -> Self {
        Self::new(-32601, format!("there is no method {:?}", clip(method, 64)))
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(-32602, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(-32603, message)
    }

    pub fn reply(self, id: Option<&Value>) -> Value {
        let mut reply = json!({ "jsonrpc": "2.0", "error": { "code": self.code, "message": self.message } });
        if let Some(data) = self.data {
            reply["error"]["data"] = data;
        }
        if let Some(id) = id {
            reply["id"] = id.clone();
        }
        reply
    }
}
