//! Which commits or files an assignment's diff compares.

use std::fs;
use std::path::Path;

use super::checks;
use crate::contract::task::{Assignment, AssignmentState, Compared, TaskState};
use crate::contract::{Context, Environment, Error, OsText, Result};
use crate::executor::Host;
use crate::git::{self, Checkout, Comparison, Direct, PathLock, Runner, branch_ref};
use crate::store::environments::Inheritance;

/// The variables that say where git and its settings are, and with them which files are ignored.
const SETTINGS: &[&str] =
    &["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "PATH"];
/// In a worktree's git directory: their values, each ended by a NUL.
const SETTINGS_NOTE: &str = "coyard-settings";

/// A query brings no environment, so a diff is made with the settings of whoever claimed the task.
pub(super) fn note_settings(worktree: &Checkout, env: &Environment) -> Result<()> {
    let values =
        SETTINGS.iter().flat_map(|name| [env.get(name).map_or(&[][..], OsText::bytes), b"\0"].concat());
    fs::write(worktree.git_dir.join(SETTINGS_NOTE), Vec::from_iter(values)).cannot("mark the worktree")
}

pub(super) fn claimants_settings(worktree: &Path) -> Environment {
    let note = Checkout::at(worktree)
        .and_then(|it| fs::read(it.git_dir.join(SETTINGS_NOTE)).ok())
        .unwrap_or_default();
    let mut env = Inheritance::bare().env;
    for (name, value) in SETTINGS.iter().zip(note.split(|&byte| byte == 0)).filter(|it| !it.1.is_empty()) {
        env.set(*name, OsText::from_bytes(value));
    }
    env
}

/// Has `read` look at what was integrated, or else at what is submitted, or else at what the worktree holds now.
pub fn read<T>(
    host: &Host,
    work: &Assignment,
    read: impl Fn(&mut dyn Runner, &Comparison) -> git::Result<T>,
) -> Result<(Compared, T)> {
    let Some(root) = work.worktree.as_ref().map(OsText::path) else {
        let task = work.task_id;
        return Err(Error::conflict(format!("{task} was made outside a git repository, so it has no diff")));
    };
    let attempt = |work: &Assignment| {
        let git = &mut Direct(&claimants_settings(root));
        let comparison = compare(git, host, work, root)?;
        let changed_checks = checks::changed_by(git, &work.project, &comparison)?;
        let (from_commit, to_commit) = (comparison.from.clone(), comparison.to.clone());
        Ok((
            Compared { assignment_id: work.id, from_commit, to_commit, changed_checks },
            read(git, &comparison)?,
        ))
    };
    let current = || host.store.read(|db| db.assignment(work.id));
    attempt(work).or_else(|error| {
        if !current()?.state.has_ended() {
            return Err(error);
        }
        // The worktree may have been removed while git was reading it.
        let _lock = PathLock::acquire(root);
        attempt(&current()?)
    })
}

fn compare(git: &mut Direct, host: &Host, work: &Assignment, root: &Path) -> Result<Comparison> {
    let [base, branch] = [&work.base, &work.branch].map(|it| it.as_deref().unwrap_or_default());
    let (main, start) = (Checkout::of(&work.project)?, work.base_commit.as_deref());
    if let Some(plan) = &work.integration
        && let Some(candidate) = &plan.candidate_commit
    {
        return Ok(Comparison::of_commits(main, plan.expected_tip.clone(), candidate.clone()));
    }
    let worktree = Checkout::at(root).filter(|_| work.state != AssignmentState::Preparing);
    let tip = match (work.submitted_commit(), worktree) {
        (Some(commit), None) => Some(commit.to_owned()),
        (Some(commit), _) if work.state.of_task() != TaskState::Assigned => Some(commit.to_owned()),
        (_, Some(worktree)) => {
            let tip = if worktree.is_merging_branch() { "MERGE_HEAD" } else { "HEAD" };
            let from = worktree.fork_point(git, tip, base, start)?;
            let index = host.home.root().join(format!(".index-{}", ulid::Ulid::generate()));
            return Ok(Comparison::with_files(git, worktree, from, &work.copied, index)?);
        }
        // Only a worktree without work is removed.
        _ if work.worktree_removed => start.map(str::to_owned),
        _ => main.find_commit(git, &branch_ref(branch))?,
    };
    let tip = tip.ok_or_else(|| Error::conflict(format!("{} has no worktree or branch to show", work.id)))?;
    let from = main.fork_point(git, &tip, base, start)?;
    Ok(Comparison::of_commits(main, from, tip))
}
