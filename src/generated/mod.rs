//! Writes and checks `schemas/` and the generated pages of `man/`.
//!
//! They are committed, so that building needs no generator. `COYARD_UPDATE=1 cargo test generated` rewrites them.

mod json;
mod manual;
mod openapi;
mod schemas;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// Contents by file name.
type Files = BTreeMap<String, String>;

/// Makes sure that the files in `directory` whose contents say that they are `generated` are exactly `wanted`.
fn reconcile(directory: &str, wanted: &Files, is_generated: fn(&str) -> bool) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(directory);
    let entries = fs::read_dir(&directory).unwrap().map(Result::unwrap);
    let found: Files = entries
        .filter_map(|entry| {
            Some((entry.file_name().into_string().ok()?, fs::read_to_string(entry.path()).ok()?))
        })
        .filter(|(_, text)| is_generated(text))
        .collect();
    let names = wanted.keys().chain(found.keys().filter(|name| !wanted.contains_key(*name)));
    let stale: Vec<_> = names.filter(|name| wanted.get(*name) != found.get(*name)).collect();
    if std::env::var_os("COYARD_UPDATE").is_none() {
        assert!(stale.is_empty(), "{stale:?} are stale; run `COYARD_UPDATE=1 cargo test generated`");
    }
    for name in stale {
        match wanted.get(name) {
            Some(text) => fs::write(directory.join(name), text).unwrap(),
            None => fs::remove_file(directory.join(name)).unwrap(),
        }
    }
}

#[test]
fn the_schemas_are_current() {
    let documents = schemas::all().into_iter().chain([("openapi.json".to_owned(), openapi::document())]);
    reconcile("schemas", &documents.map(|(name, it)| (name, json::print(&it))).collect(), |_| true);
}

#[test]
fn the_command_pages_are_current() {
    reconcile("man", &manual::pages(), |text| text.starts_with(manual::MARK));
}
