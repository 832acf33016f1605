//! Callers' environments, which hold secrets: stored once, and only while something holds them.

use rusqlite::params;

use super::open::PAGE_SIZE;
use super::sql::corrupt;
use super::{Db, Tx};
use crate::contract::{Environment, Result, Timestamp};
use crate::platform::attributes::{self, Attributes};

/// What a child inherits from the caller.
#[derive(Debug, Clone, Default)]
pub struct Inheritance {
    pub env: Environment,
    pub attributes: Attributes,
}

/// An [`Inheritance`] as it is stored. Converting takes long enough to be worth keeping off the writer thread.
#[derive(Clone)]
pub struct Packed {
    variables: Vec<u8>,
    /// The umask and the limits.
    attributes: String,
}

impl Inheritance {
    /// What a command gets when no caller gives it anything.
    pub fn bare() -> Self {
        let own = |name| Some((name, std::env::var_os(name)?));
        Self {
            env: ["PATH", "HOME", "USER", "LANG"].into_iter().filter_map(own).collect(),
            attributes: Attributes { umask: attributes::umask(), limits: None },
        }
    }

    pub fn pack(&self) -> Packed {
        let attributes =
            serde_json::to_string(&(self.attributes.umask, self.attributes.limits)).unwrap_or_default();
        Packed { variables: self.env.pack(), attributes }
    }
}

impl Packed {
    pub fn unpack(&self) -> Result<Inheritance> {
        let env =
            Environment::unpack(&self.variables).ok_or_else(|| corrupt("an environment is cut short"))?;
        let (umask, limits) = crate::contract::json::parse(self.attributes.as_bytes()).map_err(corrupt)?;
        Ok(Inheritance { env, attributes: Attributes { umask, limits } })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct EnvironmentId(u64);

impl Db<'_> {
    /// The environment that `holder` holds, unless its time has run out.
    pub fn held_environment(&self, holder: impl ToString) -> Result<Option<(EnvironmentId, Packed)>> {
        let sql =
            "SELECT number, variables, traits FROM environment_holds JOIN environments ON number = environment
                   WHERE holder = ? AND (expires_at IS NULL OR expires_at > ?)";
        self.first(sql, params![holder.to_string(), Timestamp::now()], |row| {
            Ok((EnvironmentId(row.get(0)?), Packed { variables: row.get(1)?, attributes: row.get(2)? }))
        })
    }
}

impl Tx<'_> {
    /// Stores an environment, or finds it among the latest few. Hold it in the same write, or it is erased.
    pub fn store_environment(&self, packed: &Packed) -> Result<EnvironmentId> {
        let find = "SELECT number FROM environments
                    WHERE number > (SELECT max(number) FROM environments) - 4 AND traits = ? AND variables = ?";
        if let Some(number) = self.value(find, params![packed.attributes, packed.variables])? {
            return Ok(EnvironmentId(number));
        }
        let latest: u64 = self.value("SELECT max(number) FROM environments", ())?.unwrap_or(0);
        let unwritten = &mut self.pending.borrow_mut().environments;
        let id = EnvironmentId(latest + 1 + unwritten.len() as u64);
        unwritten.push((id, packed.clone()));
        Ok(id)
    }

    /// Called once a write has succeeded. Rolling back to a savepoint does not restore the free pages that were
    /// used, so a secret written any earlier could outlive its refused request.
    pub fn write_environments(&self) -> Result<()> {
        let sql =
            "INSERT INTO environments (number, traits, padding, variables) VALUES (?, ?, zeroblob(?), ?)";
        let unwritten = std::mem::take(&mut self.pending.borrow_mut().environments);
        unwritten.iter().try_for_each(|(id, packed)| {
            self.run(sql, params![id.0, packed.attributes, PAGE_SIZE, packed.variables]).map(drop)
        })
    }

    /// Keeps `environment` until `holder`, which must hold none yet, releases it.
    pub fn hold_environment(&self, holder: impl ToString, environment: EnvironmentId) -> Result<()> {
        let sql = "INSERT INTO environment_holds (holder, environment) VALUES (?, ?)";
        self.run(sql, params![holder.to_string(), environment.0]).map(drop)
    }

    pub fn release_environment(&self, holder: impl ToString) -> Result<()> {
        if self.run("DELETE FROM environment_holds WHERE holder = ?", [holder.to_string()])? > 0 {
            self.pending.borrow_mut().has_changed_holds = true;
        }
        Ok(())
    }

    pub(super) fn expire_environment(&self, holder: impl ToString, at: Timestamp) -> Result<()> {
        self.pending.borrow_mut().has_changed_holds = true;
        self.run(
            "UPDATE environment_holds SET expires_at = ? WHERE holder = ?",
            params![at, holder.to_string()],
        )
        .map(drop)
    }

    /// Returns when the next hold expires.
    pub(super) fn erase_unheld_environments(&self) -> Result<Option<Timestamp>> {
        self.run("DELETE FROM environment_holds WHERE expires_at <= ?", [self.now()])?;
        self.run(
            "DELETE FROM environments WHERE number NOT IN (SELECT environment FROM environment_holds)",
            (),
        )?;
        self.value("SELECT min(expires_at) FROM environment_holds", ())
    }
}
