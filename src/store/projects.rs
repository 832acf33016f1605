//! Projects, which other tables name by number.

use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{ToSql, params};

use super::{Db, Tx};
use crate::contract::{OsText, Result, Timestamp};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProjectId(pub u64);

impl ToSql for ProjectId {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for ProjectId {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        u64::column_result(value).map(Self)
    }
}

impl Db<'_> {
    pub fn project_id(&self, path: &OsText) -> Result<Option<ProjectId>> {
        self.value("SELECT number FROM projects WHERE path = ?", [path])
    }

    pub fn project_path(&self, project: ProjectId) -> Result<OsText> {
        Ok(self.value("SELECT path FROM projects WHERE number = ?", [project])?.unwrap_or_default())
    }

    pub fn project_paths(&self) -> Result<Vec<OsText>> {
        self.column("SELECT path FROM projects ORDER BY path", ())
    }

    pub fn recent_projects(&self, limit: usize) -> Result<Vec<ProjectId>> {
        self.column("SELECT number FROM projects ORDER BY used_at DESC LIMIT ?", [limit])
    }
}

impl Tx<'_> {
    /// The project's number, which it is given on first use.
    pub fn use_project(&self, path: &OsText) -> Result<ProjectId> {
        let sql = "SELECT number, used_at FROM projects WHERE path = ?";
        match self.first(sql, [path], |row| Ok((row.get(0)?, row.get::<_, Timestamp>(1)?)))? {
            // Keeping the time rough saves most commits a page.
            Some((project, used_at)) if self.now().since(used_at) < Duration::from_secs(60) => Ok(project),
            Some((project, _)) => {
                self.run("UPDATE projects SET used_at = ? WHERE number = ?", params![self.now(), project])?;
                Ok(project)
            }
            None => {
                self.run("INSERT INTO projects (path, used_at) VALUES (?, ?)", params![path, self.now()])?;
                Ok(ProjectId(self.inserted_number()))
            }
        }
    }
}
