//! A Cargo target directory that checkouts share. Cargo tells their sources apart only by their times, so it would take
//! another checkout's newer build for the worktree's.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Redirect, create_ignored};
use crate::contract::{Environment, OsText};
use crate::git::CACHE_TAG;

/// Each setting's variables, the first of which overrides the rest, and its key under `[build]`.
const SETTINGS: [(&[&str], &str); 2] = [
    (&["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"], "target-dir"),
    (&["CARGO_BUILD_BUILD_DIR"], "build-dir"),
];

pub fn confine(env: &mut Environment, redirect: &Redirect, directory: &Path) -> io::Result<()> {
    let root = &redirect.worktree.root;
    let (own, config) = (root.join(".cargo-target"), users_config(env));
    for (variables, key) in SETTINGS {
        let variable = variables.iter().find_map(|name| env.get(name));
        let is_shared = match variable.map(OsText::path) {
            Some(path) => path.is_absolute() && !path.starts_with(root),
            // A template such as `{workspace-path-hash}` keeps checkouts apart.
            None => config
                .get("build")
                .and_then(|it| it.get(key)?.as_str())
                .is_some_and(|it| !it.contains("{workspace")),
        };
        if is_shared && has_manifest(root, directory) {
            create_ignored(&own)?;
            fs::write(own.join(CACHE_TAG), "Signature: 8a477f597d28d172789f06886806bc55\n")?;
            env.set(variables[0], &own);
        }
    }
    Ok(())
}

fn users_config(env: &Environment) -> toml::Table {
    let default = || Some(env.get("HOME")?.path().join(".cargo"));
    let home = env.get("CARGO_HOME").map(|it| PathBuf::from(&it.0)).or_else(default);
    let text = home.and_then(|home| fs::read_to_string(home.join("config.toml")).ok());
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// In `directory`, above it, or one level below.
fn has_manifest(root: &Path, directory: &Path) -> bool {
    let above = directory.ancestors().take_while(|it| it.starts_with(root)).map(Path::to_owned);
    let below = crate::platform::files::entries(directory).map(|entry| entry.path());
    above.chain(below).any(|it| it.join("Cargo.toml").is_file())
}
