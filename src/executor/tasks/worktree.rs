//! Where the worktrees of tasks go, and which project they belong to.

use std::path::{Path, PathBuf};

use crate::contract::page::fingerprint;
use crate::contract::task::AssignmentId;
use crate::contract::{Code, Error, OsText, Result};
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

/// The directory that holds the worktrees of the project at `source`. Its own `setting` wins over the user's.
pub fn directory(host: &Host, source: &Path, setting: Option<&str>) -> Result<PathBuf> {
    let settings = host.settings.current();
    let Some((setting, main)) = setting.or(settings.worktrees.as_deref()).zip(Checkout::holding(source))
    else {
        return Ok(home::canonical(&host.home.worktrees()));
    };
    let directory = match Path::new(setting).strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, user)) => user.join(rest),
        None => main.root.join(setting),
    };
    let directory = home::canonical(&directory);
    if directory.starts_with(&main.root) && !main.is_bare() {
        let message = format!(
            "`worktrees` is {setting:?}, inside the checkout, where tools would find the checkout's own files; choose a directory outside it, such as \"..\""
        );
        return Err(Error::new(Code::InvalidConfiguration, message));
    }
    Ok(directory)
}

/// Tools name things after their directory, so a worktree's own name is unique.
pub fn name(project: &OsText, ending: &str) -> String {
    slug(&project.path().file_name().unwrap_or_default().to_string_lossy()) + &ending.to_ascii_lowercase()
}

pub fn workspace_name(project: &OsText, base: &str) -> String {
    format!(
        "verify-{}{:08x}",
        slug(base),
        fingerprint([project.bytes(), b"\0", base.as_bytes()].concat()) >> 32
    )
}

/// Keeps a submitted commit, whatever becomes of its branch.
pub fn submission_ref(assignment: AssignmentId) -> String {
    format!("refs/coyard/submissions/{assignment}")
}

/// Deletes a worktree and its services, whatever it holds.
pub fn remove(run: &mut Run, main: &Checkout, project: &OsText, root: &Path) -> Result<(), Halt> {
    crate::executor::services::remove_all(run, &main.counterpart(project.path(), root).into())?;
    Ok(main.remove_worktree(run, root)?)
}
