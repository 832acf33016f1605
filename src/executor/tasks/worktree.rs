//! Where the worktrees of tasks go, and which project they belong to.

use std::path::{Path, PathBuf};

use crate::contract::OsText;
use crate::contract::task::AssignmentId;
use crate::executor::{Halt, Host, Run};
use crate::git::Checkout;
use crate::platform::home::{self, PROJECT_FILE};

/// The project that holds the tasks, agents and messages of `project`: its counterpart in the main worktree, or
/// anywhere in a task's worktree, that task's.
pub fn main_project(project: PathBuf) -> PathBuf {
    let Some(checkout) = Checkout::holding(&project) else { return project };
    checkout.made_for().unwrap_or_else(|| checkout.counterpart(&project, &checkout.main_root()))
}

/// Where the project file is that governs the tasks of `project`. A bare repository with none of its own uses the
/// checkout of `base` or else of its default branch, and may have neither.
pub fn configured_in(project: &Path, base: Option<&str>) -> Option<PathBuf> {
    match Checkout::holding(project).filter(|it| it.is_bare() && !project.join(PROJECT_FILE).exists()) {
        Some(bare) => Some(bare.counterpart(project, &bare.linked_root_on(base)?)),
        None => Some(project.to_owned()),
    }
}

/// The first words of `text`, safe in the name of a branch or a file, each followed by `-`.
pub fn slug(text: &str) -> String {
    const LONGEST: usize = 32;
    let mut slug = String::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if slug.len() + word.len() > LONGEST {
            break;
        }
        slug += &format!("{}-", word.to_ascii_lowercase());
    }
    slug
}

/// Where a worktree of `project` goes. Tools name things after their directory, so its own name is unique.
pub fn path(host: &Host, project: &OsText, name: &str) -> PathBuf {
    let prefix = slug(&project.path().file_name().unwrap_or_default().to_string_lossy());
    home::canonical(&host.home.worktrees()).join(prefix + &name.to_ascii_lowercase())
}

/// Keeps a submitted commit, whatever becomes of its branch.
pub fn submission_ref(assignment: AssignmentId) -> String {
    format!("refs/coyard/submissions/{assignment}")
}

/// Deletes a worktree and its services, whatever it holds.
pub fn remove(run: &mut Run, main: &Checkout, root: &Path) -> Result<(), Halt> {
    run.host().services.remove_all(run, &main.counterpart(run.operation().project.path(), root).into())?;
    Ok(main.remove_worktree(run, root)?)
}
