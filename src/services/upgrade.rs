//! Services that coyard 0.1.0 started. They have no keeper, and write to FIFOs that nothing reads any more.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::{self, project_directory, services_directory};
use crate::contract::Span;
use crate::contract::service::SERVICE_VARIABLE;
use crate::platform::files::entries;
use crate::platform::home::{Home, canonical};
use crate::platform::tree::{Identity, Tree};
use crate::process::orphans;
use crate::store::services::Instance;

const NOTE: &str = "process";
const FIFOS: [&str; 2] = ["stdout", "stderr"];

fn tree(note: &Path, marker: Option<String>) -> (Tree, Option<Identity>) {
    let mut evidence = orphans::noted_in(note, marker);
    let leader = evidence.leaders.first().copied();
    evidence.outputs =
        leader.iter().flat_map(|_| FIFOS.map(|it| canonical(&note.with_extension(it)))).collect();
    (Tree::find(evidence), leader)
}

pub fn all_trees(home: &Home) -> impl Iterator<Item = Tree> + use<> {
    let files = entries(&services_directory(home)).flat_map(|project| entries(&project.path()));
    let is_note = |file: &PathBuf| file.extension().is_some_and(|it| it == NOTE) && file.is_symlink();
    files.map(|file| file.path()).filter(is_note).map(|note| tree(&note, None).0)
}

/// Stops all that 0.1.0 started of a service. Returns whether its own process was still running, or `None` if 0.1.0
/// had not started it since the machine did.
pub(super) fn stop(home: &Home, instance: &Instance, default_grace: Span) -> Option<bool> {
    let note = project_directory(home, &instance.project).join(format!(".{}.{NOTE}", instance.name));
    // The FIFOs were made before the process was started, and the note after.
    note.with_extension(FIFOS[0]).symlink_metadata().ok()?;
    let (tree, leader) =
        tree(&note, Some(format!("{SERVICE_VARIABLE}={}", files::marker(home, &instance.id))));
    let was_running = leader.map(|leader| tree.pids().contains(&leader.pid));
    let grace = instance.definition.stop_timeout.unwrap_or(default_grace);
    tree.stop(Some(instance.definition.stop_signal.0), grace).wait();
    [NOTE, FIFOS[1], FIFOS[0]].into_iter().for_each(|it| _ = fs::remove_file(note.with_extension(it)));
    was_running
}
