//! Every reply that a test reads is checked here.

use serde_json::Value;

#[track_caller]
pub fn check_envelope(envelope: &Value) {
    assert_eq!(envelope["schema_version"], 1, "{envelope}");
    assert_ne!(envelope.get("data").is_some(), envelope.get("error").is_some(), "{envelope}");
}

/// `words` are the arguments that the CLI was given.
#[track_caller]
pub fn check_cli_reply(_words: &[String], envelope: &Value) {
    check_envelope(envelope);
}
