//! Upkeep commands, the published schemas, the manual's examples and the shape of the source.

#[path = "../support/mod.rs"]
mod support;

mod architecture;
mod backup;
mod completions;
mod doctor;
mod examples;
mod format1;
mod schemas;
mod unit;

use std::path::{Path, PathBuf};

fn source_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Every file below `directory`, in order.
fn files_below(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect();
    files.sort();
    files
}
