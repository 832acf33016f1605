//! Lists the files of `schemas/` and `src/web/` for the binary to embed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The schemas repeat one another's definitions, and the compiler stores equal literals once.
const BETWEEN_DEFINITIONS: &str = "},\n\t\t\"";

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

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    for (directory, table) in [("schemas", "schemas.rs"), ("src/web", "web.rs")] {
        println!("cargo::rerun-if-changed={directory}");
        let mut rows = String::new();
        for path in files_below(Path::new(directory))? {
            let (name, text) = (path.strip_prefix(directory)?, fs::read_to_string(&path)?);
            let pieces = Vec::from_iter(text.split_inclusive(BETWEEN_DEFINITIONS));
            rows += &format!("({name:?}, &{pieces:?}),\n");
        }
        fs::write(out.join(table), format!("Files(&[{rows}])"))?;
    }
    Ok(())
}
