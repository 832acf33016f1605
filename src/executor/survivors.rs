//! Finding and stopping, without a daemon, the processes that the last one left running.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::contract::Span;
use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::service::SERVICE_VARIABLE;
use crate::platform::files::entries;
use crate::platform::home::Home;
use crate::platform::poll;
use crate::platform::tree::{Identity, Tree};
use crate::services::files::{NOTE_EXTENSION, marker, services_directory};
use crate::store::upkeep::Snapshot;

/// Each tree, with the note that may name its leader.
pub struct Survivors(Vec<(Tree, PathBuf)>);

impl Survivors {
    /// The notes find them even if the database is ruined, and the database finds those that no note leads to.
    pub fn find(home: &Home) -> Self {
        let operation = |id: String| (OPERATION_VARIABLE, home.processes().join(&id), id);
        let service = |instance: &str, note| (SERVICE_VARIABLE, note, marker(home, instance));
        let noted_operations =
            entries(&home.processes()).filter_map(|note| note.file_name().into_string().ok());
        let noted_services = entries(&services_directory(home))
            .flat_map(|project| entries(&project.path()).map(|file| file.path()))
            .filter(|file| file.extension().is_some_and(|it| it == NOTE_EXTENSION));
        let unfinished = Snapshot::of_file(&home.database()).and_then(|snapshot| snapshot.unfinished(home));
        let recorded = unfinished.unwrap_or_default().into_iter().map(|(is_service, id)| match is_service {
            true => service(&id, PathBuf::new()),
            false => operation(id),
        });
        let leads: BTreeSet<_> = noted_operations
            .map(operation)
            .chain(noted_services.map(|note| service("", note)))
            .chain(recorded)
            .collect();
        Self(
            leads
                .into_iter()
                .map(|(variable, note, value)| (Tree::from_note(variable, &value, &note), note))
                .collect(),
        )
    }

    /// Nothing says that anything was running, let alone still is.
    pub fn has_no_leads(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pids(&self) -> BTreeSet<i32> {
        self.0.iter().flat_map(|(tree, _)| tree.pids()).collect()
    }

    /// Only the holder of the daemon's lock may do this. Without its note, a service counts as stopped on purpose.
    pub fn stop(mut self, grace: Span) {
        // A service is found by its note and by its row, and many take a second SIGTERM for a demand to quit at once.
        self.0.sort_by_key(|(tree, _)| Reverse(tree.pids().len()));
        let mut signalled = BTreeSet::new();
        let mut signal = |tree: Tree| {
            let is_new = tree.pids().into_iter().filter(|&pid| signalled.insert(pid)).count() > 0;
            tree.stop(if is_new { libc::SIGTERM } else { 0 }, grace)
        };
        for (mut stopping, note) in
            Vec::from_iter(self.0.into_iter().map(|(tree, note)| (signal(tree), note)))
        {
            while !stopping.is_done() && !stopping.is_stuck() {
                poll::wait(&mut [stopping.interest()], stopping.deadline()).ok();
            }
            if stopping.pids().is_empty() && Identity::recorded(&note).is_some() {
                fs::remove_file(note).ok();
            }
        }
    }
}
