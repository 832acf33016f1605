//! The four envelopes that wrap every reply, on the socket and under `--json`.

use serde::{Deserialize, Serialize};

use super::{Error, OperationId};

const SCHEMA_VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<T> {
    pub schema_version: u32,
    /// Present for a mutation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<OperationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl<T> Envelope<T> {
    pub fn into_result(self) -> Result<T, Error> {
        let empty = || Error::internal("the reply holds neither data nor an error");
        self.data.ok_or_else(|| self.error.unwrap_or_else(empty))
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
