//! The four envelopes that wrap every reply, on the socket and under `--json`.

use serde::Serialize;
use serde_json::Value;

use super::{Error, OperationId, json};

const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
struct Envelope<T> {
    schema_version: u32,
    /// Present for a mutation.
    #[serde(skip_serializing_if = "Option::is_none")]
    operation_id: Option<OperationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

/// The data or the error in an envelope, if `text` is one.
pub fn open(text: &[u8]) -> serde_json::Result<Result<Value, Error>> {
    let mut envelope: Value = serde_json::from_slice(text)?;
    match envelope.get_mut("data") {
        Some(data) => Ok(Ok(data.take())),
        None => json::read(&envelope["error"]).map(Err),
    }
}

pub fn success(operation_id: Option<OperationId>, data: &impl Serialize) -> String {
    line(&Envelope { schema_version: SCHEMA_VERSION, operation_id, data: Some(data), error: None })
}

pub fn failure(operation_id: Option<OperationId>, error: Error) -> String {
    line(&Envelope::<()> { schema_version: SCHEMA_VERSION, operation_id, data: None, error: Some(error) })
}

fn line(envelope: &impl Serialize) -> String {
    serde_json::to_string(envelope).unwrap_or_default() + "\n"
}
