//! How mutations and queries are declared, and who may ask for them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::expected::Expected;
use super::shape::Described;
use super::{Environment, Operation, OperationId, OsText, words};

/// The body of one kind of mutation.
pub trait Request: Serialize + DeserializeOwned + Described + Send + Sync + 'static {
    /// `noun.verb`
    const KIND: &str;
    /// What the operation's `result` holds.
    type Result: Serialize + DeserializeOwned + Described;
}

/// Declares a kind of request. The fields after the `;` are optional, and are left out of its JSON when they hold
/// their default.
macro_rules! request {
    ($(#[$doc:meta])* $name:ident, $kind:literal -> $result:ty {
        $($(#[$needed_doc:meta])* $needed:ident: $needed_type:ty),* ;
        $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty),* $(,)?
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$needed_doc])* pub $needed: $needed_type,)*
            $(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "crate::contract::is_default")]
                pub $optional: $optional_type,
            )*
        }

        impl $crate::contract::Request for $name {
            const KIND: &str = $kind;
            type Result = $result;
        }
    };
}
pub(crate) use request;

/// The parameters of one read.
pub trait Query: Serialize + DeserializeOwned + Described + 'static {
    /// Below `/api/v1`. A `{field}` segment carries that field; the others go in the query string.
    const PATH: &str;
    type Data: Serialize + DeserializeOwned + Described;
}

pub const API_ROOT: &str = "/api/v1";
pub const LARGEST_BODY: usize = 4 << 20;
pub const KEY_HEADER: &str = "Idempotency-Key";
/// The operation from inside which a call is made.
pub const PARENT_HEADER: &str = "Coyard-Parent";
/// Says which program calls, for the audit trail.
pub const DOOR_HEADER: &str = "Coyard-Door";
/// The daemon's version, on every reply.
pub const VERSION_HEADER: &str = "Coyard-Version";
/// The variable that tells a child, and recovery, which operation it belongs to.
pub const OPERATION_VARIABLE: &str = "COYARD_OPERATION_ID";
/// The variable that makes a caller an agent.
pub const TOKEN_VARIABLE: &str = "COYARD_TOKEN_FILE";

/// The body of `POST /api/v1/operations`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub kind: String,
    /// An absolute path.
    pub project: OsText,
    #[serde(default)]
    pub request: Map<String, Value>,
    /// Without it, a command gets only the daemon's PATH, HOME, USER and LANG.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub env: Option<Environment>,
    /// Without it, a command gets the daemon's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub umask: Option<u32>,
    /// Without it, a command gets the daemon's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// Gives the command a terminal, as its controlling one and as these descriptors, such as 0, 1 and 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<Vec<i32>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<OperationId>,
    /// What the caller saw. A new request is refused if any of it has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expected: Vec<Expected>,
}

impl Submission {
    pub const PATH: &str = "/operations";
}

/// A process's niceness, and its soft limits in the units of setrlimit(2). One that is left out is unlimited.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub nice: i32,
    pub core: Option<u64>,
    pub cpu: Option<u64>,
    pub data: Option<u64>,
    pub file_size: Option<u64>,
    pub memory: Option<u64>,
    pub open_files: Option<u64>,
    pub processes: Option<u64>,
    pub stack: Option<u64>,
}

/// The `data` of a mutation's reply.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "ReceiptOf{R}"))]
pub struct Receipt<R = Map<String, Value>> {
    pub operation: Operation,
    /// The operation existed before this request.
    pub replayed: bool,
    /// The ID that the work was accepted under, if `operation` continues it after a restart of the daemon.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_id: Option<OperationId>,
    /// The last 4 KiB that the operation printed, once it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_tail: Option<String>,
    /// In a replay, how much of what the operation printed is no longer kept.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub dropped_bytes: u64,
    #[serde(flatten)]
    pub result: Option<R>,
}

impl<R> Receipt<R> {
    /// The same however often the request is repeated, so that a later request which names it is the same too.
    pub fn operation_id(&self) -> OperationId {
        self.first_id.unwrap_or(self.operation.id)
    }
}

/// For a request, result or query that has no fields.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Nothing {}

words! {
    /// The interface through which a request came.
    Door { Cli = "cli", Http = "http", Browser = "browser", Mcp = "mcp", Daemon = "daemon" }
}

words! {
    /// Each role may do all that those before it may.
    Role { Worker = "worker", Lead = "lead", Operator = "operator" }
}

/// Who makes a request, and through which interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Actor {
    /// `operator`, `daemon`, `fleet` or an agent's name.
    pub name: String,
    pub role: Role,
    pub door: Door,
}

impl Actor {
    pub fn operator(door: Door) -> Self {
        Self { name: "operator".to_owned(), role: Role::Operator, door }
    }

    pub fn daemon() -> Self {
        Self { name: "daemon".to_owned(), role: Role::Operator, door: Door::Daemon }
    }

    /// A fleet has a lead's powers, so it cannot land a change to the checks.
    pub fn fleet() -> Self {
        Self { name: "fleet".to_owned(), role: Role::Lead, door: Door::Daemon }
    }

    /// Whether it may act on the operations and the work of `owner`.
    pub fn controls(&self, owner: &str) -> bool {
        match self.role {
            Role::Worker => self.name == owner,
            Role::Lead => !matches!(owner, "operator" | "daemon"),
            Role::Operator => true,
        }
    }
}
