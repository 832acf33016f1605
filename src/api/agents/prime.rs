//! What a newly started agent is told.

use super::progress_cursors;
use crate::api::{Answer, Api, Caller, optional_project};
use crate::config::project::ProjectFile;
use crate::contract::Result;
use crate::contract::agent::{Briefing, CurrentAssignment, Prime, StuckTask, TaskTitle};
use crate::contract::request::Role;
use crate::contract::task::{Assignment, Attention, Task, TaskId, TaskState};
use crate::contract::text::clip;
use crate::store::Db;
use crate::store::sql::NEWEST;
use crate::store::tasks::TaskFilter;

const MOST_TASKS: usize = 5;
const MOST_ACTIONS: usize = 20;

const COMMANDS: &[(Role, &str)] = &[
    (Role::Worker, "task claim [TASK]: take a ready task, and get a worktree for it"),
    (Role::Worker, "task show TASK: read all of a task"),
    (Role::Worker, "do ACTION: run one of the project's actions"),
    (
        Role::Worker,
        "task submit TASK --summary TEXT --commit: commit the worktree's changes and hand them in",
    ),
    (Role::Worker, "task give-up TASK --reason TEXT: say that you cannot do it"),
    (Role::Worker, "inbox [--wait 20s], then inbox ack CURSOR: read your messages, then be done with them"),
    (Role::Worker, "send TO TEXT: write to an agent or to `operator`"),
    (Role::Lead, "task create TITLE --description TEXT [--after TASK]: add a task"),
    (Role::Lead, "spawn PROVIDER --task TASK --detach: start a worker on a task, or resume one"),
    (Role::Lead, "progress --after CURSOR --wait 20s: hear what happens next"),
    (Role::Lead, "task diff TASK: review the work"),
    (Role::Lead, "integrate TASK --close: verify the work, merge it and accept it"),
    (Role::Lead, "task recover TASK: reopen a task whose agent is gone"),
    (Role::Lead, "task reject TASK --message TEXT: hand the work back"),
    (Role::Operator, "fleet start PROVIDER --integrate: keep workers on the ready tasks"),
];

fn titled(task_id: TaskId, title: &str) -> TaskTitle {
    TaskTitle { task_id, title: clip(title, 80) }
}

fn current_assignment(db: &Db, assignment: Assignment) -> Result<CurrentAssignment> {
    Ok(CurrentAssignment {
        assignment_id: assignment.id,
        task_id: assignment.task_id,
        state: assignment.state,
        title: clip(&assignment.title, 200),
        description: clip(&db.task_description(assignment.task_id)?, 1200),
        feedback: db.standing_feedback(&assignment)?.map(|feedback| clip(&feedback, 800)),
        directory: assignment.directory,
        branch: assignment.branch,
    })
}

fn stuck(task: Task) -> Option<StuckTask> {
    let Attention { code, message } = task.attention?;
    Some(StuckTask {
        task: titled(task.id, &task.title),
        attention: Attention { code, message: clip(&message, 160) },
    })
}

impl Answer for Prime {
    fn answer(self, api: &Api, caller: &Caller) -> Result<Briefing> {
        let (actor, project) = (&caller.actor, api.shared_or_own(caller, self.project.clone())?);
        let here = optional_project(self.project)?.unwrap_or_else(|| project.clone());
        let file = ProjectFile::load(here.path());
        let actions = file.iter().flat_map(|file| file.actions.keys()).take(MOST_ACTIONS).cloned().collect();
        let commands = COMMANDS.iter().filter(|(role, _)| *role <= actor.role);
        api.host.store.read(|db| {
            let mut held = db.assignments_held_by(&project, &actor.name, MOST_TASKS + 1)?;
            let current = held
                .iter()
                .position(|it| here.path().starts_with(it.worktree.as_ref().unwrap_or(&it.directory).path()))
                .unwrap_or(0);
            let assignment =
                (!held.is_empty()).then(|| current_assignment(db, held.remove(current))).transpose()?;
            let to_review = if actor.role >= Role::Lead { MOST_TASKS } else { 0 };
            let filter = TaskFilter {
                project: Some(&project),
                states: &[TaskState::Submitted],
                ..TaskFilter::default()
            };
            let submitted = db.select_tasks(&filter, NEWEST, to_review)?;
            let submitted = submitted.into_iter().map(|number| db.task_numbered(number));
            Ok(Briefing {
                name: actor.name.clone(),
                role: actor.role,
                assignment,
                other_assigned_tasks: held.iter().map(|it| titled(it.task_id, &it.title)).collect(),
                ready_tasks: db
                    .ready_tasks(&project, MOST_TASKS)?
                    .iter()
                    .map(|it| titled(it.id, &it.title))
                    .collect(),
                submitted_tasks: submitted
                    .map(|it| it.map(|it| titled(it.id, &it.title)))
                    .collect::<Result<_>>()?,
                attention: db
                    .tasks_needing_attention(&project, to_review)?
                    .into_iter()
                    .filter_map(stuck)
                    .collect(),
                unread: db.inbox_counts(&db.inbox_of(actor, Some(&project))?)?.unread(),
                actions,
                project_file_error: file.err().map(|error| clip(&error.message, 400)),
                progress_cursor: progress_cursors(caller, &project).encode(&[db.head()?]),
                commands: commands.map(|(_, command)| format!("coyard {command}")).collect(),
                project,
            })
        })
    }
}
