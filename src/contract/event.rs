//! The event journal and the audit trail.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::request::Door;
use super::{OperationId, OsText, Page, Query, Span, Timestamp, json_schema};

/// The type of the event that a step's new state gives.
pub const STEP: &str = "operation.step";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Event {
    pub sequence: u64,
    /// `noun.what_happened`, such as `operation.running`.
    #[serde(rename = "type")]
    pub kind: String,
    pub occurred_at: Timestamp,
    pub project: OsText,
    pub operation_id: Option<OperationId>,
    pub payload: Payload,
}

/// An object, kept as the text that is stored and sent, which takes a tenth of the memory of its tree.
#[derive(Debug, Clone, Serialize)]
pub struct Payload(pub Box<RawValue>);

impl Payload {
    pub fn of(fields: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(fields).unwrap_or_default())
    }

    pub fn fields(&self) -> Value {
        serde_json::from_slice(self.0.get().as_bytes()).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Value::deserialize(from).map(|fields| Self::of(&fields))
    }
}

json_schema!(Payload, { "type": "object" });

/// Lists events, oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListEvents {
    /// Without it, every project.
    pub project: Option<OsText>,
    /// A sequence number.
    pub after: Option<u64>,
    /// Without `after`, start this many events from the end.
    pub tail: Option<usize>,
    pub limit: Option<usize>,
    /// How long to wait when there is none yet.
    pub wait: Option<Span>,
}

impl Query for ListEvents {
    const PATH: &str = "/events";
    type Data = Page<Event>;
}

/// Who asked for what, and through which interface.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct AuditEntry {
    pub occurred_at: Timestamp,
    pub project: OsText,
    pub operation_id: OperationId,
    pub kind: String,
    pub title: String,
    /// The state that the operation entered, `cancel_requested` or `promoted`.
    pub action: String,
    pub actor: String,
    pub door: Door,
}

/// Lists the audit trail: newest first, or for one operation oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ListAudit {
    /// Without it, every project.
    pub project: Option<OsText>,
    /// An ID, a unique ending of one, or `last`.
    pub operation_id: Option<String>,
    pub after: Option<String>,
    pub limit: Option<usize>,
    /// Seconds to wait for the list to have an item.
    pub wait: Option<Span>,
}

impl Query for ListAudit {
    const PATH: &str = "/audit";
    type Data = Page<AuditEntry>;
}
