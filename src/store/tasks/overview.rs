//! Counting tasks across projects.

use crate::contract::Result;
use crate::contract::browser::TaskProject;
use crate::store::Db;

impl Db<'_> {
    /// By path.
    pub fn task_projects(&self) -> Result<Vec<TaskProject>> {
        let sql = "SELECT path,
                     (SELECT count(*) FROM tasks WHERE project = it.number AND state = 'open' AND waiting_on = 0) ready,
                     (SELECT count(*) FROM tasks WHERE project = it.number AND attention IS NOT NULL) needy,
                     EXISTS (SELECT 1 FROM fleets WHERE project = it.number AND state != 'stopped') has_fleet
                   FROM projects it WHERE ready OR needy OR has_fleet ORDER BY path";
        self.all(sql, [], |row| {
            Ok(TaskProject {
                project: row.get(0)?,
                ready: row.get(1)?,
                attention: row.get(2)?,
                has_fleet: row.get(3)?,
            })
        })
    }
}
