//! `coyard.lock`: the project file as it was agreed on, with its defaults filled in.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ProjectFile;
use crate::config::source::Source;
use crate::contract::text::clip;
use crate::contract::{Context, Error, Result, to_json};
use crate::platform::home::PROJECT_FILE;
use crate::platform::{attributes, files};

pub const LOCK_FILE: &str = "coyard.lock";
const VERSION: u32 = 1;
/// Indentation and defaults make a lock many times larger than its project file.
const LARGEST: u64 = 32 << 20;

#[derive(Serialize, Deserialize)]
struct Lock<T> {
    version: u32,
    project: T,
}

/// The file as JSON, without what is unset. It holds nothing of this machine or of `env_file`.
pub fn resolved(file: &ProjectFile) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(prune),
            Value::Object(fields) => fields.retain(|_, field| {
                prune(field);
                !field.is_null()
            }),
            _ => {}
        }
    }

    let mut value = to_json(file);
    prune(&mut value);
    value
}

/// Locks the project file as it is now, and returns the lock's path.
pub fn write(root: &Path) -> Result<PathBuf> {
    let file = ProjectFile::read(root)?.ok_or_else(|| {
        Error::not_found(format!(
            "{} has no {PROJECT_FILE} to lock; `coyard init` writes one",
            root.display()
        ))
    })?;
    let (path, lock) = (root.join(LOCK_FILE), Lock { version: VERSION, project: resolved(&file) });
    files::replace(&path, format!("{:#}\n", to_json(&lock)).as_bytes(), 0o666 & !attributes::umask())
        .cannot(format_args!("write {}", path.display()))?;
    Ok(path)
}

pub(super) fn verify(root: &Path, file: Option<&ProjectFile>) -> Result<()> {
    let source = Source { path: root.join(LOCK_FILE), text: String::new() };
    let fault = |what: String| {
        source.fault(None, format!("{what}; if {PROJECT_FILE} is right, run `coyard config lock`"))
    };
    let text = match std::fs::File::open(&source.path).and_then(|lock| files::read_bounded(lock, LARGEST)) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        read => files::plain_lines(&read.map_err(|cause| fault(format!("cannot be read: {cause}")))?),
    };
    let file = file.ok_or_else(|| {
        source.fault(
            None,
            format!("there is no {PROJECT_FILE} beside it; bring that back, or delete this lock"),
        )
    })?;
    let lock: Lock<ProjectFile> = crate::contract::json::parse(&text)
        .map_err(|cause| fault(format!("this is not a valid lock: {cause}")))?;
    if lock.version != VERSION {
        return Err(fault(format!("this lock has version {}, and coyard reads {VERSION}", lock.version)));
    }
    match difference(&resolved(&lock.project), &resolved(file)) {
        None => Ok(()),
        Some((path, how)) => {
            let key = path.trim_start_matches('.');
            Err(fault(format!("{PROJECT_FILE} has changed: `{key}` {how}")).with("key", key))
        }
    }
}

/// The path to the first place where two values differ, and how they do.
fn difference(locked: &Value, now: &Value) -> Option<(String, String)> {
    let below = |step: String, (path, how): (String, String)| (step + &path, how);
    let shown = |value: &Value| clip(&value.to_string(), 100);
    let how = match (locked, now) {
        _ if locked == now => return None,
        (Value::Object(old), Value::Object(new)) => {
            let differs = |key: &String| Some(below(format!(".{key}"), difference(&locked[key], &now[key])?));
            return old.keys().chain(new.keys()).find_map(differs);
        }
        (Value::Array(old), Value::Array(new)) if old.iter().any(Value::is_object) => {
            let differs = |at: usize| Some(below(format!("[{at}]"), difference(&locked[at], &now[at])?));
            return (0..old.len().max(new.len())).find_map(differs);
        }
        (Value::Null, _) => "has been added".to_owned(),
        (_, Value::Null) => "has been removed".to_owned(),
        _ => format!("was {} and is now {}", shown(locked), shown(now)),
    };
    Some((String::new(), how))
}
