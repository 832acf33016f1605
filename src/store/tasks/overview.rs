//! Counting tasks across projects.

use crate::contract::Result;
use crate::contract::browser::TaskProject;
use crate::store::Db;
use crate::store::sql::Json;

impl Db<'_> {
    /// By path.
    pub fn task_projects(&self) -> Result<Vec<TaskProject>> {
        let sql = "SELECT path,
                     (SELECT json_group_object(state, total)
                      FROM (SELECT state, count(*) total FROM tasks WHERE project = it.number GROUP BY state)),
                     (SELECT count(*) FROM tasks WHERE project = it.number AND state = 'open' AND waiting_on = 0),
                     (SELECT count(*) FROM tasks WHERE project = it.number AND attention IS NOT NULL),
                     EXISTS (SELECT 1 FROM fleets WHERE project = it.number AND state != 'stopped') has_fleet
                   FROM projects it WHERE has_fleet OR EXISTS (SELECT 1 FROM tasks WHERE project = it.number)
                   ORDER BY path";
        self.all(sql, [], |row| {
            Ok(TaskProject {
                project: row.get(0)?,
                states: row.get::<_, Json<_>>(1)?.0,
                ready: row.get(2)?,
                attention: row.get(3)?,
                has_fleet: row.get(4)?,
            })
        })
    }
}
