//! Which directory each project is, and what becomes of its records when that moves or is replaced.

use rusqlite::params;
use serde_json::{Map, Value, json};

use super::projects::ProjectId;
use super::sql::stored_as_text;
use super::{Db, Tx};
use crate::contract::{OsText, Result};
use crate::platform::directory::DirectoryId;

stored_as_text!(DirectoryId);

/// In a query of `operations`: where the row's project was when it was accepted, if it has moved since.
pub(super) const FORMER_PATH: &str = "(SELECT former.path FROM former_paths former
    WHERE former.project = operations.project AND last_operation >= operations.number
    ORDER BY last_operation, former.rowid LIMIT 1)";

/// Moves the directory in a request that was accepted while its project was at `old`.
pub(super) fn relocate_request(request: &mut Map<String, Value>, old: &OsText, new: &OsText) {
    request.get_mut("cwd").into_iter().for_each(|cwd| relocate(cwd, old, new));
}

/// Moves every path in `value` that is below `old`.
pub(super) fn relocate(value: &mut Value, old: &OsText, new: &OsText) {
    let path = crate::contract::json::read::<OsText>(value).ok();
    match (path.as_ref().and_then(|path| path.path().strip_prefix(old.path()).ok()), &mut *value) {
        (Some(inside), _) => {
            *value = json!(OsText::from(new.path().iter().chain(inside).collect::<std::path::PathBuf>()))
        }
        (None, Value::Array(items)) => items.iter_mut().for_each(|item| relocate(item, old, new)),
        (None, Value::Object(fields)) => fields.values_mut().for_each(|field| relocate(field, old, new)),
        _ => {}
    }
}

impl Db<'_> {
    /// The project at `path`, and which directory that is if it is known.
    pub fn project_at(&self, path: &OsText) -> Result<Option<(ProjectId, Option<DirectoryId>)>> {
        self.first("SELECT number, identity FROM projects WHERE path = ?", [path], |row| row.try_into())
    }

    /// The projects that are `directory`, each with where it was last seen.
    pub fn projects_in(&self, directory: DirectoryId) -> Result<Vec<(ProjectId, OsText)>> {
        self.all("SELECT number, path FROM projects WHERE identity = ?", [directory], |row| row.try_into())
    }

    /// Where the project is now that was last at `path`, if it has left.
    pub fn moved_from(&self, path: &OsText) -> Result<Option<OsText>> {
        let sql = "SELECT projects.path FROM former_paths JOIN projects ON number = project
                   WHERE former_paths.path = ? ORDER BY former_paths.rowid DESC";
        self.value(sql, [path])
    }

    /// Everywhere that a project has been.
    pub fn paths_of(&self, project: ProjectId) -> Result<Vec<OsText>> {
        let sql = "SELECT path FROM projects WHERE number = ?1 UNION SELECT path FROM former_paths WHERE project = ?1";
        self.column(sql, [project])
    }
}

impl Tx<'_> {
    /// Records which directory the project at `path` is, unless that is known.
    pub fn identify_project(&self, path: &OsText, directory: DirectoryId) -> Result<()> {
        let sql = "UPDATE projects SET identity = ? WHERE path = ? AND identity IS NULL";
        self.run(sql, params![directory, path]).map(drop)
    }

    /// Records that `directory` is at `path`. It is the project `moved` if it has been seen elsewhere.
    pub fn place_directory(
        &self,
        path: &OsText,
        directory: DirectoryId,
        moved: Option<ProjectId>,
    ) -> Result<()> {
        let replaced = match self.project_at(path)? {
            Some((_, recorded)) if recorded == Some(directory) => return Ok(()),
            Some((_, None)) if moved.is_none() => return self.identify_project(path, directory),
            here => here.map(|(project, _)| project),
        };
        // One that is replaced keeps its records under a path that is no directory's, and has them again if it turns up.
        let aside =
            |project: ProjectId| [path.bytes(), format!(" (replaced, {})", project.0).as_bytes()].concat();
        let set_aside = replaced.map(|project| (project, OsText::from_bytes(aside(project))));
        let mut left = Vec::new();
        for (project, to) in set_aside.into_iter().chain(moved.map(|project| (project, path.clone()))) {
            left.push((project, self.move_project(project, &to)?));
        }
        left.into_iter().rev().try_for_each(|(project, from)| self.leave_services(project, &from))
    }

    /// A service's process, files and log are named after its project's path, so it stays with that.
    fn leave_services(&self, project: ProjectId, path: &OsText) -> Result<()> {
        for table in ["services", "ports"] {
            if self.value::<bool>(&format!("SELECT 1 FROM {table} WHERE project = ?"), [project])?.is_some() {
                let sql = format!("UPDATE {table} SET project = ? WHERE project = ?");
                self.run(&sql, [self.use_project(path)?, project])?;
            }
        }
        Ok(())
    }

    /// Returns where it was.
    fn move_project(&self, project: ProjectId, to: &OsText) -> Result<OsText> {
        let from = self.project_path(project)?;
        let sql = "INSERT INTO former_paths SELECT ?, coalesce(max(number), 0), ? FROM operations";
        self.run(sql, params![project, from])?;
        self.run("UPDATE projects SET path = ? WHERE number = ?", params![to, project])?;
        for column in ["directory", "worktree"] {
            let sql = format!(
                "UPDATE assignments SET {column} = CAST(?3 || substr({column}, length(?2) + 1) AS BLOB)
                 WHERE project = ?1 AND substr({column}, 1, length(?2)) = ?2
                 AND substr({column}, length(?2) + 1, 1) IN (x'', x'2f')"
            );
            self.run(&sql, params![project, from, to])?;
        }
        self.journal(to, "project.moved", None, json!({ "from": from }))?;
        Ok(from)
    }
}
