//! Telling a hand-made copy of the database from the original, whose work and processes are not the copy's.

use super::Db;
use super::upkeep::Snapshot;
use crate::contract::{OperationId, OsText, Result};
use crate::platform::directory::DirectoryId;
use crate::platform::endpoint;
use crate::platform::files::FileId;
use crate::platform::home::{Home, canonical};

/// The tables that hold secrets, or name processes. They belong to one daemon, so a backup leaves them empty too.
pub(super) const LOCAL_TABLES: &[&str] =
    &["deferred_writes", "environments", "environment_holds", "leftovers", "services"];

impl Db<'_> {
    fn origin(&self) -> Result<Option<OsText>> {
        self.value("SELECT home FROM facts", ())
    }

    /// Tells one history from another.
    fn first_operation(&self) -> Result<Option<OperationId>> {
        self.value("SELECT id FROM operations ORDER BY number LIMIT 1", ())
    }

    /// Whether the same history is still where this was last served from, and is being served or has gone on there.
    pub(super) fn is_copy(&self, here: &Home) -> Result<bool> {
        let Some(origin) = self.origin()?.map(|path| Home::at(path.path())) else { return Ok(false) };
        if FileId::of(&origin.database()).is_none_or(|file| Some(file) == FileId::of(&here.database())) {
            return Ok(false);
        }
        // One that cannot be read may have gone on.
        let Ok(original) = Snapshot::of_home(&origin) else { return Ok(true) };
        let (original, head) = (original.db(), self.head()?);
        Ok(original.first_operation().ok() == Some(self.first_operation()?)
            && (original.head().is_ok_and(|theirs| theirs > head) || endpoint::connect(&origin).is_ok()))
    }

    /// Makes the database that of `home`. A copy becomes like a backup, so recovery neither runs nor stops anything.
    pub(super) fn claim_for(&self, home: &Home) -> Result<()> {
        let here = OsText::from(canonical(home.root()));
        let directory = DirectoryId::of(here.path());
        let is_same_directory = self.value("SELECT home_identity FROM facts", ())? == directory;
        if self.origin()?.as_ref() == Some(&here) && is_same_directory {
            return Ok(());
        }
        let change = self.connection.unchecked_transaction()?;
        if self.is_copy(home)? {
            LOCAL_TABLES
                .iter()
                .try_for_each(|table| self.run(&format!("DELETE FROM {table}"), ()).map(drop))?;
        }
        // Where the data directory has been copied, as to a new disk, the projects may have been too.
        if !is_same_directory {
            self.run("UPDATE projects SET identity = NULL", ())?;
        }
        self.run("UPDATE facts SET home = ?, home_identity = ?", rusqlite::params![here, directory])?;
        Ok(change.commit()?)
    }
}
