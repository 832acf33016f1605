//! Following a project's directory when it is renamed or moved, and telling it from another made in its place.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::Host;
use crate::contract::{OsText, Result};
use crate::git::Checkout;
use crate::platform::directory::DirectoryId;

/// The directories that the database is known to have at these paths, which saves most calls a query.
#[derive(Default)]
pub struct KnownDirectories(Mutex<HashMap<OsText, DirectoryId>>);

impl Host {
    /// Brings the database in step with the directory that is now at `path`. Returns that if it is no project yet.
    pub fn recognize(&self, path: &OsText) -> Result<Option<DirectoryId>> {
        let Some(directory) = DirectoryId::of(path.path()) else { return Ok(None) };
        if self.directories.0.lock().get(path) == Some(&directory) {
            return Ok(None);
        }
        let (here, others) = self.store.read(|db| Ok((db.project_at(path)?, db.projects_in(directory)?)))?;
        if here.is_some_and(|(_, recorded)| recorded == Some(directory)) {
            self.directories.0.lock().insert(path.clone(), directory);
            return Ok(None);
        }
        // One that is still at its own path has only been mounted here too.
        let moved = others.into_iter().find(|(_, old)| DirectoryId::of(old.path()) != Some(directory));
        if here.is_none() && moved.is_none() {
            return Ok(Some(directory));
        }
        if let (Some((project, _)), Some(checkout)) = (&moved, Checkout::holding(path.path())) {
            checkout.relink_worktrees(&self.store.read(|db| db.paths_of(*project))?, path.path())?;
        }
        let (path, moved) = (path.clone(), moved.map(|(project, _)| project));
        self.store.write(move |tx| tx.place_directory(&path, directory, moved))?;
        self.directories.0.lock().clear();
        // A directory that has replaced another is no project yet.
        Ok(Some(directory))
    }
}
