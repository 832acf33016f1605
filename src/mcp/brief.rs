//! Cutting an envelope down to what an agent reads. A client that wants the rest asks for `full`.

use serde_json::{Value, json};

use crate::contract::text::clip;

/// How many characters the messages on a page of an inbox share.
const INBOX_CHARACTERS: usize = 16_000;

/// Fields that repeat the request or another field, or that only a program or a person's screen has a use for.
const UNREAD: &[&str] = &[
    "schema_version",
    "idempotency_key",
    "request",
    "plan",
    "project",
    "worktree",
    "branch",
    "base_commit",
    "assignment_id",
    "commands",
    "created_at",
    "updated_at",
    "started_at",
    "finished_at",
    "occurred_at",
    "sent_at",
    "submitted_at",
    "created_by",
    "output_bytes",
    "output_offset",
    "start_offset",
    "end_offset",
];

/// What is kept of the operation that a reply is about. Its result is beside it.
const OUTCOME: &[&str] = &["id", "state", "failure", "waiting_for"];

pub fn abridge(envelope: &mut Value) {
    let is_mutation = envelope.as_object_mut().and_then(|fields| fields.remove("operation_id")).is_some();
    for (place, kept) in [
        ("/data/operation", (!is_mutation).then_some("result")),
        ("/error/details/operation", Some("result")),
    ] {
        if let Some(Value::Object(operation)) = envelope.pointer_mut(place) {
            operation.retain(|name, _| OUTCOME.contains(&name.as_str()) || Some(name.as_str()) == kept);
        }
    }
    prune(envelope);
}

/// Removes the unread fields, and those that are null, false or empty, at any depth.
fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            prune(value);
            let is_blank = match value {
                Value::Null | Value::Bool(false) => true,
                Value::String(text) => text.is_empty(),
                Value::Array(items) => items.is_empty(),
                _ => false,
            };
            // An empty list or text is the answer itself.
            ["items", "text"].contains(&name.as_str()) || !is_blank && !UNREAD.contains(&name.as_str())
        }),
        Value::Array(items) => items.iter_mut().for_each(prune),
        _ => {}
    }
}

/// Prunes the JSON document in a page of text, if the page holds all of it.
pub fn abridge_document(page: &mut Value) {
    let document = page["text"].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    if let Some(mut document) = document.filter(|it| it.is_object() && page["eof"] == true) {
        prune(&mut document);
        *page = json!({ "text": document.to_string(), "eof": true });
    }
}

/// Cuts the messages that take more than their share of a page, if the page is too long.
pub fn shorten_messages(page: &mut Value) {
    let Some(messages) = page["items"].as_array_mut() else { return };
    let length = |message: &Value| message["text"].as_str().map_or(0, |text| text.chars().count());
    if messages.iter().map(length).sum::<usize>() <= INBOX_CHARACTERS {
        return;
    }
    let share = INBOX_CHARACTERS / messages.len();
    for message in messages.iter_mut().filter(|message| length(message) > share) {
        let text = message["text"].as_str().unwrap_or_default();
        let rest = format!("(`inbox` with `full` has all {} bytes.)", text.len());
        message["text"] = format!("{}\n{rest}", clip(text, share)).into();
    }
}
