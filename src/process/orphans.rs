//! Finding the processes that have no keeper, because it was killed or because coyard 0.1.0 started them.

use std::fs;
use std::path::{Path, PathBuf};

use super::status::{self, Found};
use crate::platform::files;
use crate::platform::home::Home;
use crate::platform::tree::{self, Evidence, Identity, Tree};

/// The names under which anything may be running.
pub fn names(home: &Home) -> impl Iterator<Item = String> + use<> {
    let notes = files::entries(&home.processes()).filter_map(|entry| entry.file_name().into_string().ok());
    status::names(home).chain(notes.filter(|name| !name.contains('.')))
}

/// Whether every command of the tree called `name` is known to have ended.
pub fn has_ended(home: &Home, name: &str) -> bool {
    matches!(status::read(home, name), Found::Status(_, records) if records.iter().all(|it| it.exit.is_some()))
}

/// All that is alive of the tree called `name`, whose processes were given the variable `marker` if that is known.
pub fn find(home: &Home, name: &str, marker: Option<String>) -> Tree {
    Tree::find(match status::read(home, name) {
        Found::Stale => Evidence::default(),
        Found::Nothing | Found::Unreadable => noted_in(&home.processes().join(name), marker),
        Found::Status(header, records) => Evidence {
            reaper: Some(header.keeper),
            marker: header.marker,
            leaders: records.iter().filter_map(|record| record.leader).collect(),
            outputs: records.into_iter().flat_map(|record| record.outputs).collect(),
        },
    })
}

/// Deletes what leads to the tree called `name`, once its outcome is in the database.
pub fn forget(home: &Home, name: &str) {
    if fs::remove_file(status::path(home, name)).is_err() {
        fs::remove_file(home.processes().join(name)).ok();
    }
}

/// What a note of coyard 0.1.0 adds to `marker`. Such a note is a symbolic link to `PID START BOOT PIPE PLACE`.
pub fn noted_in(note: &Path, marker: Option<String>) -> Evidence {
    let text = fs::read_link(note).unwrap_or_default();
    let read = || {
        let [pid, started, boot, pipe, place] = Vec::from_iter(text.to_str()?.split(' '))[..] else {
            return None;
        };
        let leader = Identity { pid: pid.parse().ok()?, started: started.parse().ok()? };
        let is_own = tree::boot().starts_with(boot)
            && u32::from_str_radix(place, 16).ok()? == status::place_of(note.parent()?);
        Some((leader, PathBuf::from(format!("pipe:[{pipe}]")), is_own))
    };
    match read() {
        Some((leader, pipe, true)) => {
            Evidence { marker, leaders: vec![leader], outputs: vec![pipe], reaper: None }
        }
        Some((.., false)) => Evidence::default(),
        None => Evidence { marker, ..Evidence::default() },
    }
}

/// Tells the next daemon that a missing status file no longer means that nothing was started.
pub fn end_epoch(home: &Home) {
    fs::remove_file(status::epoch(home).0).ok();
}
