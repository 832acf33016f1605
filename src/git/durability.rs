//! Putting what git has written on disk. By default it syncs neither loose objects, references nor a checkout's files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{Checkout, Result, Runner};
use crate::contract::{self, Context};
use crate::platform::files;

/// For a command that makes objects. After a power cut, git would take an empty file for the object of its name.
pub const SYNC_OBJECTS: [&str; 2] = ["core.fsync=loose-object", "core.fsyncMethod=batch"];
/// For a command that sets a reference, whose new file must be complete before it replaces the old one.
pub const SYNC_REFERENCES: [&str; 1] = ["core.fsync=reference"];

impl Checkout {
    /// Syncs the objects that `tip` has and none of `others` has, whoever wrote them.
    pub fn sync_objects(&self, run: &mut dyn Runner, tip: &str, others: &[String]) -> Result<()> {
        let list = self.git([
            "rev-list",
            "--objects",
            "--no-object-names",
            "--missing=allow-any",
            "--ignore-missing",
        ]);
        let names = list.args([tip, "--not"]).args(others).args(["--"]).shielded().text(run)?;
        let objects = self.common_dir().join("objects");
        let paths =
            names.lines().filter_map(|name| name.split_at_checked(2)).map(|(a, b)| objects.join(a).join(b));
        let (mut loose, packed): (Vec<_>, Vec<_>) = paths.partition(|path| path.exists());
        if !packed.is_empty() {
            loose.extend(files::entries(&objects.join("pack")).map(|entry| entry.path()));
        }
        Ok(sync_below(&objects, loose)?)
    }

    pub fn sync_ref(&self, name: &str) -> Result<()> {
        let common = self.common_dir();
        let tables = files::entries(&common.join("reftable")).map(|entry| entry.path());
        Ok(sync_below(&common, tables.chain([common.join(name)]))?)
    }
}

/// Syncs those of `paths` that exist, and the directories from `top` down to each.
pub fn sync_below(top: &Path, paths: impl IntoIterator<Item = PathBuf>) -> contract::Result<()> {
    const THREADS: usize = 16;
    let mut all = BTreeSet::new();
    for path in paths {
        all.extend(path.ancestors().take_while(|it| it.starts_with(top)).map(Path::to_owned));
    }
    let all = Vec::from_iter(all);
    // A file system commits concurrent syncs together.
    std::thread::scope(|scope| {
        let start = |some| std::thread::Builder::new().spawn_scoped(scope, move || sync_each(some));
        let threads: io::Result<Vec<_>> = all.chunks(all.len().div_ceil(THREADS).max(1)).map(start).collect();
        let mut outcomes = threads.cannot("start a thread")?.into_iter().map(|thread| thread.join());
        outcomes.try_for_each(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn sync_each(paths: &[PathBuf]) -> contract::Result<()> {
    // A link is synced with its directory.
    let mut real =
        paths.iter().filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_dir()));
    real.try_for_each(|path| match File::open(path).and_then(|file| file.sync_all()) {
        // It has been deleted since, or is a directory of a file system that cannot sync those.
        Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidInput) => Ok(()),
        synced => synced.cannot(format_args!("sync {}", path.display())),
    })
}
