//! How tasks, assignments and patches read in a terminal.

use crate::console::screen::{Cell, Screen, Style};
use crate::console::views::{ago, clock, path};
use crate::contract::task::{Assignment, AssignmentState, Task, TaskDocument, TaskState};
use crate::contract::text::clip;

fn state(task: &Task) -> Cell {
    if let Some(attention) = &task.attention {
        return Style::Bad.on(format!("{} ({})", task.state, attention.code.as_str().replace('_', " ")));
    }
    match (task.state, task.assignment_state) {
        (TaskState::Open, _) if task.ready => Style::Good.on("open (ready)"),
        (TaskState::Open, _) => Style::Dim.on(format!("open (waits for {})", task.waiting_on)),
        (_, Some(step @ (AssignmentState::Preparing | AssignmentState::Rejected))) => {
            Style::Busy.on(format!("{} ({step})", task.state))
        }
        (TaskState::Submitted, _) if task.has_feedback => Style::Bad.on("submitted (integration failed)"),
        (TaskState::Assigned, _) => Style::Busy.on(task.state.as_str()),
        (TaskState::Submitted | TaskState::Integrated, _) => Style::Warn.on(task.state.as_str()),
        (TaskState::Closed | TaskState::Cancelled, _) => Style::Dim.on(task.state.as_str()),
    }
}

pub fn tasks(screen: &mut Screen, tasks: &[Task], with_project: bool) {
    let row = |task: &Task| {
        vec![
            task.id.short().into(),
            task.name.clone().unwrap_or_default().into(),
            state(task),
            priority(task).unwrap_or("".into()),
            task.owner.clone().unwrap_or_default().into(),
            Style::Dim.on(ago(task.updated_at)),
            if with_project { path(&task.project) } else { String::new() }.into(),
            (&task.title).into(),
        ]
    };
    screen.table(
        &["ID", "NAME", "STATE", "PRIORITY", "OWNER", "CHANGED", "PROJECT", "TITLE"],
        tasks.iter().map(row),
    );
}

fn priority(task: &Task) -> Option<Cell> {
    (task.priority != 0).then(|| task.priority.to_string().into())
}

/// Each task on one line, and on the next, in full, why it needs a person.
pub fn needing_attention(screen: &mut Screen, tasks: &[Task]) {
    for (task, attention) in tasks.iter().filter_map(|task| Some((task, task.attention.as_ref()?))) {
        screen.spans([Style::Bad.on(task.short()), format!("  {}", clip(&task.title, 70)).into()]);
        screen.line(format!("  {}", attention.message));
    }
}

pub fn heading(screen: &mut Screen, heading: &str) {
    screen.line("");
    screen.line(Style::Bold.on(heading));
}

/// A text under a heading, unless there is none.
pub fn section(screen: &mut Screen, title: &str, text: Option<&str>) {
    if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
        heading(screen, title);
        screen.paragraph("  ", text);
    }
}

pub fn task(screen: &mut Screen, document: &TaskDocument) {
    let TaskDocument { task, description, after, assignments, closure } = document;
    screen.fields([
        ("id", Some(Style::Bold.on(task.id.to_string()))),
        ("name", task.name.as_ref().map(Cell::from)),
        ("title", Some((&task.title).into())),
        ("state", Some(state(task))),
        ("attention", task.attention.as_ref().map(|it| Style::Bad.on(&it.message))),
        ("priority", priority(task)),
        ("project", Some(path(&task.project).into())),
        ("base", task.base.as_ref().map(Cell::from)),
        ("created", Some(format!("{} by {}", clock(task.created_at), task.created_by).into())),
        ("ended", closure.as_ref().map(|it| format!("{} by {}", clock(task.updated_at), it.by).into())),
    ]);
    section(screen, "Description", Some(description));
    if !after.is_empty() {
        heading(screen, "Comes after");
        let rows = after.iter().map(|it| {
            vec![format!("  {}", it.id.short()).into(), it.state.as_str().into(), (&it.title).into()]
        });
        screen.table(&[], rows);
    }
    let (current, earlier): (Vec<_>, Vec<_>) =
        assignments.iter().partition(|it| Some(it.id) == task.assignment_id);
    if !earlier.is_empty() {
        heading(screen, "Earlier assignments");
        let row = |it: &Assignment| {
            let id = format!("  {}", it.id.short());
            vec![id.into(), it.state.as_str().into(), (&it.owner).into(), worktree(it).unwrap_or("".into())]
        };
        screen.table(&[], earlier.into_iter().map(row));
    }
    for it in current {
        screen.line("");
        work(screen, it, []);
    }
    section(screen, "Outcome", closure.as_ref().and_then(|it| it.summary.as_deref()));
    section(
        screen,
        "Closed without integration",
        closure.as_ref().and_then(|it| it.override_reason.as_deref()),
    );
}

pub fn assignment(screen: &mut Screen, it: &Assignment) {
    let about = [
        ("task", Some(format!("{} ({})", it.task_id, it.title).into())),
        ("state", Some(it.state.as_str().into())),
        ("claimed", Some(format!("{} ({})", clock(it.created_at), ago(it.created_at)).into())),
    ];
    work(screen, it, about);
}

fn worktree(it: &Assignment) -> Option<Cell> {
    it.worktree
        .as_ref()
        .map(|root| if it.worktree_removed { Style::Dim.on("removed") } else { path(root).into() })
}

fn work<const N: usize>(screen: &mut Screen, it: &Assignment, about: [(&'static str, Option<Cell>); N]) {
    let integration = it.integration.as_ref().map(|plan| {
        let candidate = plan.candidate_commit.as_deref().unwrap_or_default();
        format!("{} {:.10}..{candidate:.10} by {}", plan.target_branch, plan.expected_tip, plan.strategy)
            .into()
    });
    let submission = it.submission.as_ref().filter(|_| it.integration.is_none());
    let failure = submission.and_then(|work| work.failure.as_ref()).filter(|_| it.feedback.is_none());
    let facts = [
        ("owner", Some((&it.owner).into())),
        ("operation", Some(it.operation_id.to_string().into())),
        ("branch", it.branch.as_ref().map(Cell::from)),
        ("worktree", worktree(it)),
        ("submitted", it.submitted_commit().map(Cell::from)),
        ("checks", submission.and_then(|work| changed_checks(&work.changed_checks)).map(Cell::from)),
        ("not landed", failure.map(|it| format!("{}: {}", it.failure.code, it.failure.message).into())),
        ("integrated", integration),
    ];
    screen.fields(
        [("assignment", Some(Style::Bold.on(it.id.to_string())))].into_iter().chain(about).chain(facts),
    );
    section(screen, "Submission", it.submission.as_ref().map(|work| work.summary.as_str()));
    section(screen, "Feedback", it.feedback.as_deref());
}

pub fn changed_checks(keys: &[String]) -> Option<String> {
    let keys = Some(keys.join(", ")).filter(|it| !it.is_empty())?;
    Some(format!("it changes the checks ({keys}), which takes the operator's approval"))
}

pub fn patch(screen: &mut Screen, patch: &str) {
    for line in patch.lines() {
        let style = match line.as_bytes() {
            _ if ["diff ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => Style::Bold,
            [b'+', ..] => Style::Good,
            [b'-', ..] => Style::Bad,
            [b'@', ..] => Style::Busy,
            _ => Style::Plain,
        };
        screen.line(style.on(line.replace('\t', "    ")));
    }
}
