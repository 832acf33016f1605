//! Telling a hand-made copy of the database from the original, whose work and processes are not the copy's.

use std::path::Path;

use super::Db;
use crate::contract::{OsText, Result};
use crate::platform::endpoint;
use crate::platform::home::{Home, canonical};

/// The tables that hold secrets, or name processes. They belong to one daemon, so a backup leaves them empty too.
pub(super) const OWN_TABLES: &[&str] = &["environments", "environment_holds", "leftovers", "services"];

impl Db<'_> {
    fn origin(&self) -> Result<Option<OsText>> {
        self.value("SELECT home FROM facts", ())
    }

    /// Whether it was last served from another directory than `here`, where a daemon is serving still.
    pub(super) fn is_copy(&self, here: &Path) -> Result<bool> {
        let elsewhere = self.origin()?.filter(|origin| origin.path() != canonical(here));
        Ok(elsewhere.is_some_and(|origin| endpoint::connect(&Home::at(origin.path())).is_ok()))
    }

    /// Makes the database that of `home`. A copy becomes like a backup, so recovery neither runs nor stops anything.
    pub(super) fn settle_in(&self, home: &Home) -> Result<()> {
        let here = OsText::from(canonical(home.root()));
        if self.origin()?.as_ref() == Some(&here) {
            return Ok(());
        }
        let change = self.connection.unchecked_transaction()?;
        if self.is_copy(home.root())? {
            OWN_TABLES
                .iter()
                .try_for_each(|table| self.run(&format!("DELETE FROM {table}"), ()).map(drop))?;
        }
        self.run("UPDATE facts SET home = ?", [here])?;
        Ok(change.commit()?)
    }
}
