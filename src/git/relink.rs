//! Mending the links between a repository that has moved and the worktrees that coyard made for it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Checkout;
use super::checkout::{PROJECT_NOTE, path_in};
use crate::contract::{Context, OsText, Result};
use crate::platform::files;

impl Checkout {
    /// Makes the worktrees of a project that was at one of `old_paths` belong to `project`, which is in this checkout.
    pub fn relink_worktrees(&self, old_paths: &[OsText], project: &Path) -> Result<()> {
        let write = |file: PathBuf, prefix: &str, target: &Path| {
            let line = [prefix.as_bytes(), target.as_os_str().as_bytes(), b"\n"].concat();
            files::replace(&file, &line, 0o644).cannot(format_args!("write {}", file.display()))
        };
        for git_dir in self.git_dirs() {
            let made_for = path_in(&git_dir.join(PROJECT_NOTE), "");
            let Some(old) = made_for.filter(|it| old_paths.iter().any(|old| old.path() == it)) else {
                continue;
            };
            let link = path_in(&git_dir.join("gitdir"), "");
            let link = link.map(|it| it.strip_prefix(&old).map_or(it.clone(), |inside| project.join(inside)));
            if let Some(link) = link.filter(|it| it.is_file()) {
                write(git_dir.join("gitdir"), "", &link)?;
                write(link, "gitdir: ", &git_dir)?;
            }
            write(git_dir.join(PROJECT_NOTE), "", project)?;
        }
        Ok(())
    }
}
