//! The prompts that providers are started with.

use crate::contract::Result;
use crate::contract::task::{Assignment, Claimed};
use crate::contract::text::clip;
use crate::executor::tasks::claim;
use crate::store::Db;
use crate::store::agents::inboxes::Inbox;

/// In characters. A prompt is one argument, which Linux limits to 128 KiB.
const LONGEST_QUOTE: usize = 8000;

const TOOLS: &str = "Use coyard's MCP tools, or if you have none the `coyard` commands of the same names.";

fn quote(heading: &str, text: &str, whole_in: &str) -> String {
    let clipped = clip(text, LONGEST_QUOTE);
    let rest = if clipped == text { String::new() } else { format!("\n(`{whole_in}` has the rest.)") };
    format!("{heading}\n{clipped}{rest}")
}

/// It holds all that `prime` would say, which saves the worker a call.
pub fn for_worker(db: &Db, assignment: &Assignment, reports_to: &str, actions: &[String]) -> Result<String> {
    let Assignment { owner, task_id, title, directory, .. } = assignment;
    let Claimed { feedback, mut earlier_worktrees, .. } = claim::describe(db, assignment.clone())?;
    let mut paragraphs = vec![format!("You are {owner}, a coyard worker. Your task is {task_id}: {title}")];
    let description = db.task_description(*task_id)?;
    paragraphs
        .extend((!description.is_empty()).then(|| quote("Its description:", &description, "task_show")));
    paragraphs.extend(feedback.iter().map(|feedback| {
        quote("Work on it was submitted and came back, for this reason:", feedback, "task_show")
    }));
    if let Some(previous) = db.earlier_claims(assignment.id)?.pop()
        && let started = db.operation(previous)?.created_at
        && assignment.submission.as_ref().is_none_or(|work| work.submitted_at < started)
    {
        paragraphs.push(format!("The worker before you {}", db.how_worker_ended(previous)?));
    }
    let earlier = earlier_worktrees.pop();
    paragraphs
        .extend(earlier.map(|worktree| format!("An earlier attempt may have left work in {worktree}.")));
    let inbox = Inbox { project: assignment.project.clone(), owner: owner.clone() };
    if db.inbox_counts(&inbox)?.unread() > 0 {
        paragraphs.push("You have messages about it: read `inbox` first.".to_owned());
    }
    let checks = match actions {
        [] => String::new(),
        _ => format!(" Build and test with `do`, whose actions are: {}.", clip(&actions.join(", "), 400)),
    };
    paragraphs.push(format!(
        "Work only in {directory}, which may already hold part of the work. {TOOLS} Start each `key` with your name.\
         {checks} When you are done, call `task_submit` with a summary and `commit`: until then the work is not handed \
         in. Do not merge or push. If you cannot do the task, call `task_give_up` with the reason, and do not submit. \
         If you cannot go on without an answer, `send` questions to {reports_to}, and look in `inbox`."
    ));
    // No argument can hold one, and a failed check's output might.
    Ok(paragraphs.join("\n\n").replace('\0', "\u{fffd}"))
}

pub fn for_lead(name: &str) -> String {
    format!(
        "You are {name}, the coyard lead of this project. {TOOLS} Start with `prime`, then ask the user what is wanted. \
         Split the work into tasks with `task_create`, and start a worker on each ready one with `spawn` and `detach`. \
         Follow them with `progress` and `inbox`. Review each submission with `task_diff`, then `integrate` it with \
         `close`. If it is not good enough, `task_reject` it. After that, or a failed integration, `spawn` again: the \
         next worker resumes with the reason."
    )
}
