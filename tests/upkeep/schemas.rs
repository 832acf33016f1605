//! The published schemas are valid, served, and strict enough to be of use.

use std::fs;

use crate::support::*;
use crate::{files_below, source_root};

fn published(name: &str) -> Value {
    serde_json::from_slice(&fs::read(source_root().join("schemas").join(name)).unwrap()).unwrap()
}

#[test]
fn the_daemon_serves_every_file_and_each_schema_stands_alone() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let files = files_below(&source_root().join("schemas"));
    let names: Vec<_> = files.iter().map(|file| file.file_name().unwrap().to_str().unwrap()).collect();
    assert_eq!(sandbox.get("/schemas/").data()["items"], json!(names));
    for name in names {
        let served: Value = serde_json::from_slice(&sandbox.get(&format!("/schemas/{name}")).body).unwrap();
        assert!(served == published(name), "{name}");
        if name.ends_with(".schema.json") {
            jsonschema::validator_for(&served).unwrap_or_else(|fault| panic!("{name}: {fault}"));
        }
    }
}

#[test]
fn a_reply_with_a_field_missing_or_wrong_is_invalid() {
    let reply = Sandbox::new().coyard(["run", "--", "true"]).json().ok().envelope();
    let validator = jsonschema::validator_for(&published("cli-mutation-success-v1.schema.json")).unwrap();
    assert!(validator.is_valid(&reply));
    for field in ["/schema_version", "/operation_id", "/data/replayed", "/data/operation/state"] {
        let mut wrong = reply.clone();
        *wrong.pointer_mut(field).unwrap() = json!("wrong");
        assert!(!validator.is_valid(&wrong), "{field}");
        let (parent, name) = field.rsplit_once('/').unwrap();
        wrong.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(name);
        assert!(!validator.is_valid(&wrong), "{field}");
    }
}
