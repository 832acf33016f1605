//! An assignment's work as a patch.

use std::fs;
use std::path::Path;

use super::git::{Git, branch_ref};
use super::repository::Checkout;
use super::worktree::Turn;
use crate::contract::task::{Assignment, AssignmentState, TaskState};
use crate::contract::{Context, Environment, Error, OsText, Result};
use crate::executor::Host;
use crate::store::environments::Inheritance;

const LONGEST: usize = 16 << 20;

/// The variables that say where git's settings are, and with them which files are ignored.
const SETTINGS: &[&str] =
    &["HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];
/// In a worktree's git directory: their values, each ended by a NUL.
const SETTINGS_NOTE: &str = "coyard-settings";

/// A query brings no environment, so a diff is made with the settings of whoever claimed the task.
pub(super) fn note_settings(worktree: &Checkout, env: &Environment) -> Result<()> {
    let values =
        SETTINGS.iter().flat_map(|name| [env.get(name).map_or(&[][..], OsText::bytes), b"\0"].concat());
    fs::write(worktree.git_dir.join(SETTINGS_NOTE), Vec::from_iter(values)).cannot("mark the worktree")
}

fn claimants_settings(worktree: &Path) -> Environment {
    let note = Checkout::at(worktree)
        .and_then(|it| fs::read(it.git_dir.join(SETTINGS_NOTE)).ok())
        .unwrap_or_default();
    let mut env = Inheritance::bare().env;
    for (name, value) in SETTINGS.iter().zip(note.split(|&byte| byte == 0)).filter(|it| !it.1.is_empty()) {
        env.set(*name, OsText::from_bytes(value));
    }
    env
}

pub struct Patch {
    pub from: String,
    /// There is none if it leads to the worktree's files.
    pub to: Option<String>,
    pub text: String,
    pub is_truncated: bool,
}

/// What was integrated, or else what is submitted, or else what the worktree holds now.
pub fn patch(host: &Host, work: &Assignment) -> Result<Patch> {
    let current = || host.store.read(|db| db.assignment(work.id));
    make(host, work).or_else(|error| match &work.worktree {
        // The worktree may have been tidied away under git.
        Some(root) if current()?.state.has_ended() => {
            let _turn = Turn::at(root.path());
            make(host, &current()?)
        }
        _ => Err(error),
    })
}

fn make(host: &Host, work: &Assignment) -> Result<Patch> {
    let (Some(base), Some(branch), Some(root)) = (&work.base, &work.branch, &work.worktree) else {
        return Err(Error::conflict(format!(
            "{} was made outside a git repository, so it has no diff",
            work.task_id
        )));
    };
    let (main, env) = (Checkout::of(&work.project)?, &claimants_settings(root.path()));
    let between =
        |from: String, to: &str| read(diff(&main, &from).args([to, "--"]), env, from, Some(to.into()));
    // What the base has dropped since the work began is not part of it.
    let merge_base = |checkout: &Checkout, tip: &str| {
        let found =
            checkout.git(["merge-base", tip, &branch_ref(base)]).args(&work.base_commit).read_line(env);
        found.map(|commit| commit.to_string()).or_else(|error| work.base_commit.clone().ok_or(error))
    };
    if let Some((plan, candidate)) =
        work.integration.as_ref().and_then(|it| Some((it, it.candidate_commit.as_ref()?)))
    {
        return between(plan.expected_tip.clone(), candidate);
    }
    let checkout = Checkout::at(root.path()).filter(|_| work.state != AssignmentState::Preparing);
    match (work.submitted_commit(), checkout) {
        (Some(commit), checkout) if checkout.is_none() || work.state.of_task() != TaskState::Assigned => {
            between(merge_base(&main, commit)?, commit)
        }
        (_, Some(checkout)) => in_progress(host, &checkout, work, merge_base(&checkout, "HEAD")?, env),
        // Only a worktree without work is removed.
        _ if work.worktree_removed => {
            let from = work.base_commit.clone().unwrap_or_default();
            Ok(Patch { to: Some(from.clone()), from, text: String::new(), is_truncated: false })
        }
        _ => {
            let tip = main.git(["rev-parse", "--verify", &branch_ref(branch)]).read_line(env);
            let tip =
                tip.map_err(|_| Error::conflict(format!("{} has no worktree or branch to show", work.id)))?;
            between(merge_base(&main, &tip.lossy())?, &tip.lossy())
        }
    }
}

/// New files are shown by noting them in a copy of the index.
fn in_progress(
    host: &Host,
    checkout: &Checkout,
    work: &Assignment,
    from: String,
    env: &Environment,
) -> Result<Patch> {
    let index = host.home.root().join(format!(".index-{}", ulid::Ulid::generate()));
    let compare = || {
        checkout.copy_index(&index)?;
        let add = checkout.git(["add", "--all", "--intent-to-add"]).args(all_but(&work.copied));
        // It complains of a copied file that is ignored, and of a nested repository, having added the rest.
        add.with_index(&index).without_hooks().read_line(env).ok();
        read(diff(checkout, &from).args(["--"]).with_index(&index), env, from, None)
    };
    let patch = compare();
    fs::remove_file(&index).ok();
    patch
}

/// The pathspecs of a whole worktree but for `paths`.
fn all_but(paths: &[OsText]) -> Vec<std::ffi::OsString> {
    let excluded =
        paths.iter().map(|path| OsText::from_bytes([b":(exclude,literal)", path.bytes()].concat()).0);
    ["--".into(), ".".into()].into_iter().chain(excluded).collect()
}

/// Its options override the user's settings for colour, prefixes and external tools.
fn diff<'a>(checkout: &'a Checkout, from: &str) -> Git<'a> {
    let options = [
        "--no-color",
        "--no-ext-diff",
        "--no-textconv",
        "--src-prefix=a/",
        "--dst-prefix=b/",
        "--find-renames",
    ];
    checkout.git(["diff"]).args(options).args([from]).setting("core.quotePath=false")
}

fn read(diff: Git, env: &Environment, from: String, to: Option<String>) -> Result<Patch> {
    let mut bytes = diff.read(env, LONGEST + 1)?;
    let is_truncated = bytes.len() > LONGEST;
    bytes.truncate(LONGEST);
    Ok(Patch { from, to, text: String::from_utf8_lossy(&bytes).into_owned(), is_truncated })
}
