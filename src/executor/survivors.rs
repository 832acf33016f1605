//! Finding, without a daemon, the processes that the last one left running.

use std::fs;
use std::path::{Path, PathBuf};

use super::services::files::{NOTE_EXTENSION, marker, services_directory};
use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::service::SERVICE_VARIABLE;
use crate::platform::home::Home;
use crate::platform::tree::Tree;
use crate::store::upkeep::Snapshot;

/// The notes find them even if the database is ruined, and the database finds those that no note leads to.
pub fn survivors(home: &Home) -> Vec<i32> {
    let mut pids = Vec::new();
    let mut look = |variable, value: &str, note: &Path| {
        let found = Tree::from_note(variable, value, note).pids();
        pids.retain(|pid| !found.contains(pid));
        pids.extend(found);
    };
    for note in entries(&home.processes()) {
        look(OPERATION_VARIABLE, &note.file_name().unwrap_or_default().to_string_lossy(), &note);
    }
    for project in entries(&services_directory(home)) {
        for note in
            entries(&project).iter().filter(|it| it.extension().is_some_and(|it| it == NOTE_EXTENSION))
        {
            look(SERVICE_VARIABLE, &marker(home, ""), note);
        }
    }
    let unfinished = Snapshot::of_file(&home.database()).and_then(|snapshot| snapshot.unfinished());
    for (is_service, id) in unfinished.unwrap_or_default() {
        let (variable, value) =
            if is_service { (SERVICE_VARIABLE, marker(home, &id)) } else { (OPERATION_VARIABLE, id) };
        look(variable, &value, Path::new(""));
    }
    pids
}

fn entries(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
