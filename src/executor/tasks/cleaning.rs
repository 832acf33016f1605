//! The worktrees that `clean` lists and frees.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{tidy, worktree};
use crate::contract::upkeep::{CleanItem, CleanKind};
use crate::contract::{Context, OsText};
use crate::executor::clean::item;
use crate::executor::{Halt, Run};
use crate::git::{Checkout, PathLock, delete_tree};
use crate::platform::home;

/// Those of assignments that have ended. One that holds work is listed, and never freed.
pub fn worktrees(run: &mut Run, frees: bool) -> Result<Vec<CleanItem>, Halt> {
    let mut items = Vec::new();
    for assignment in run.host().store.read(|db| db.ended_assignments_with_worktrees())? {
        run.check()?;
        let Some(root) = assignment.worktree.as_ref().map(OsText::path).filter(|root| root.exists()) else {
            continue;
        };
        let description =
            format!("{} {}: {}", assignment.state, assignment.task_id.short(), assignment.title);
        let found = item(CleanKind::Worktree, root, description);
        let kept_because = match tidy::reason_to_keep(run, &assignment) {
            Ok(None) if frees => tidy::tidy(run, &assignment)?.map(|kept| kept.reason),
            Err(Halt::Failed(failure)) => Some(failure.message),
            reason => reason?,
        };
        items.push(CleanItem { kept_because, ..found });
    }
    Ok(items)
}

pub fn verify_caches(run: &mut Run, frees: bool) -> Result<Vec<CleanItem>, Halt> {
    let mut items = Vec::new();
    for (project, base, roots) in workspaces(run)? {
        for root in roots.into_iter().filter(|root| root.is_dir()) {
            run.check()?;
            items.push(item(CleanKind::VerifyCache, &root, format!("{base} in {project}")));
            if frees {
                remove_workspace(run, &project, &root)?;
            }
        }
    }
    Ok(items)
}

/// For each base of each project, everywhere that its verify worktree may be: beside any of its tasks' worktrees, and
/// named after any path that the project has had.
fn workspaces(run: &Run) -> crate::contract::Result<Vec<(OsText, String, BTreeSet<PathBuf>)>> {
    let default = home::canonical(&run.host().home.worktrees());
    run.host().store.read(|db| {
        let locate = |((id, project, base), worktrees): ((_, _, String), Vec<OsText>)| {
            let parents = worktrees.iter().filter_map(|it| it.path().parent()).chain([&*default]);
            let name = |path: &OsText| worktree::name(path, &worktree::workspace_name(path, &base));
            let names = Vec::from_iter(db.paths_of(id)?.iter().map(name));
            let roots = parents.flat_map(|parent| names.iter().map(|name| parent.join(name))).collect();
            Ok((project, base, roots))
        };
        db.worktrees_by_base()?.into_iter().map(locate).collect()
    })
}

/// It waits for a check that is running there.
fn remove_workspace(run: &mut Run, project: &OsText, root: &Path) -> Result<(), Halt> {
    let _lock = PathLock::acquire(root);
    match Checkout::holding(project.path()) {
        Some(main) => worktree::remove(run, &main, project, root),
        None => Ok(delete_tree(root).cannot(format_args!("delete {}", root.display()))?),
    }
}
