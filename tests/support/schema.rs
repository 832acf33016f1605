//! Every reply that a test reads is checked here, against the files in `schemas/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::Value;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("schemas/{name}-v1.schema.json"))
}

fn validator(name: &str) -> Arc<Validator> {
    static COMPILED: Mutex<BTreeMap<String, Arc<Validator>>> = Mutex::new(BTreeMap::new());
    let compile = || {
        let schema = serde_json::from_slice(&std::fs::read(path(name)).unwrap()).unwrap();
        Arc::new(jsonschema::options().should_validate_formats(true).build(&schema).unwrap())
    };
    Arc::clone(COMPILED.lock().entry(name.to_owned()).or_insert_with(compile))
}

/// Checks `value` against `schemas/NAME-v1.schema.json`.
#[track_caller]
pub fn check(name: &str, value: &Value) {
    if let Err(fault) = validator(name).validate(value) {
        panic!(
            "against {name}, at {}: {:.500}\nin {:.4000}\nIf a type has changed, run `COYARD_UPDATE=1 cargo test generated`.",
            fault.instance_path(),
            fault.to_string(),
            value.to_string(),
        );
    }
}

#[track_caller]
pub fn check_envelope(envelope: &Value) {
    let effect = if envelope.get("operation_id").is_some() { "mutation-" } else { "" };
    let outcome = if envelope.get("error").is_some() { "error" } else { "success" };
    check(&format!("cli-{effect}{outcome}"), envelope);
}

/// `words` are the arguments that the CLI was given.
#[track_caller]
pub fn check_cli_reply(words: &[String], envelope: &Value) {
    check_envelope(envelope);
    if let (Some(data), Some(schema)) = (envelope.get("data"), schema_of_command(words)) {
        check(&schema, data);
    }
}

/// `None` when the words are those of another program, such as a shell that runs coyard.
fn schema_of_command(words: &[String]) -> Option<String> {
    let (mut words, mut names) = (words.iter(), vec!["cli".to_owned()]);
    while let Some(word) = words.next().filter(|_| names.len() <= 2) {
        match word.as_str() {
            "--project" | "--key" | "--operation-id" => drop(words.next()),
            flag if flag.starts_with('-') => {}
            word => names.push(format!("{}-{word}", names.last().unwrap())),
        }
    }
    // The longer first: `inbox ack` is not `inbox`.
    names.into_iter().rev().find(|name| path(name).exists())
}

/// The description of the HTTP interface, which is generated from the daemon's tables of kinds and routes.
pub fn openapi() -> Value {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/openapi.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Every kind of operation, with the schema of its request.
pub fn requests() -> Vec<(String, Value)> {
    let document = openapi();
    let kinds = document["components"]["schemas"].as_object().unwrap().iter();
    let kinds = kinds.filter(|(_, schema)| schema.get("x-role").is_some());
    kinds.map(|(kind, schema)| (kind.clone(), schema["properties"]["request"].clone())).collect()
}
