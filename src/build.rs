//! Packs the files of `schemas/` and `src/web/` for the binary to embed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn files_below(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_below(&path)?);
        } else if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// The schemas repeat one another, so each distinct line is stored once, and a file is a list of lines' numbers.
fn pack(directory: &str) -> Result<String, Box<dyn std::error::Error>> {
    let (mut lines, mut numbers, mut files) = (String::new(), HashMap::new(), Vec::new());
    for file in files_below(Path::new(directory))? {
        let mut listed = Vec::new();
        for line in fs::read_to_string(&file)?.lines() {
            let next = numbers.len();
            listed.push(*numbers.entry(line.to_owned()).or_insert_with(|| {
                lines += &format!("{line}\n");
                next
            }));
        }
        files.push(format!("({:?}, &{listed:?})", file.strip_prefix(directory)?));
    }
    Ok(format!("Files {{ text: {lines:?}, lines: OnceLock::new(), files: &[{}] }}", files.join(",")))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    for (directory, table) in [("schemas", "schemas.rs"), ("src/web", "web.rs")] {
        println!("cargo::rerun-if-changed={directory}");
        fs::write(out.join(table), pack(directory)?)?;
    }
    Ok(())
}
