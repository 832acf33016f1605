//! What `[tasks] copy` brings into a worktree. It may be secret, so it is never committed, and is no one's work.

use std::collections::BTreeSet;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::git::records;
use super::repository::Checkout;
use crate::contract::task::Assignment;
use crate::contract::{Context, OsText, Result};
use crate::executor::Run;
use crate::platform::files;
use crate::platform::home::canonical;

/// In a worktree's git directory: all that the copied directories held once it was set up, each ended by a NUL.
const LIST: &str = "coyard-copies";

/// Paths from the worktree's root.
pub struct Copies(BTreeSet<OsText>);

impl Copies {
    pub fn of(assignment: &Assignment, worktree: &Checkout) -> Self {
        let list = fs::read(worktree.git_dir.join(LIST)).unwrap_or_default();
        Self(records(&list).chain(assignment.copied.iter().cloned()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn include(&self, path: &Path) -> bool {
        self.0.contains(&path.into())
    }

    /// A file that appears in a copied directory may be work, or a secret under another name. So it is neither deleted
    /// nor committed unasked.
    pub fn surround(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.include(part))
    }

    pub fn include_all_of(&self, worktree: &Checkout, directory: &OsText) -> bool {
        contents(worktree, std::slice::from_ref(directory)).iter().all(|path| self.include(path))
    }
}

/// All that is below `tops`, which are from the worktree's root.
fn contents(worktree: &Checkout, tops: &[OsText]) -> Vec<PathBuf> {
    let is_directory = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_dir());
    let (mut unread, mut found) = (Vec::from_iter(tops.iter().map(|top| top.path().to_owned())), Vec::new());
    while let Some(path) = unread.pop() {
        let entries = Some(worktree.root.join(&path)).filter(is_directory).map(|it| files::entries(&it));
        let inner = Vec::from_iter(entries.into_iter().flatten().map(|entry| path.join(entry.file_name())));
        unread.extend_from_slice(&inner);
        found.extend(inner);
    }
    found
}

pub fn list_contents(worktree: &Checkout, copied: &[OsText]) -> Result<()> {
    let entry = |path: PathBuf| [path.as_os_str().as_encoded_bytes(), b"\0"].concat();
    let list = Vec::from_iter(contents(worktree, copied).into_iter().flat_map(entry));
    if list.is_empty() {
        return Ok(());
    }
    files::replace(&worktree.git_dir.join(LIST), &list, 0o600).cannot("note which files were copied")
}

/// Copies `names` from `source` to `directory`, which is in `new`. Returns the topmost paths that it made.
pub fn make(
    run: &mut Run,
    names: &[String],
    source: &Path,
    new: &Checkout,
    directory: &Path,
) -> Result<Vec<OsText>> {
    let mut made = Vec::new();
    for name in names {
        let (from, to) = (source.join(name), PathBuf::from_iter(directory.join(name).components()));
        if from.symlink_metadata().is_err() {
            run.say(format_args!("{name} is not copied, since there is no {}", from.display()));
        } else if !canonical(to.parent().unwrap_or(&to)).starts_with(&new.root) {
            run.say(format_args!("{name} is not copied, since a link on its way leads out of the worktree"));
        } else {
            copy_missing(&from, &to, &mut made).cannot(format_args!("copy {name} into the worktree"))?;
        }
    }
    Ok(made.iter().filter_map(|path| path.strip_prefix(&new.root).ok()).map(OsText::from).collect())
}

/// Copies what `to` lacks of `from`, and adds to `made` the topmost paths that it creates.
fn copy_missing(from: &Path, to: &Path, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let source = fs::symlink_metadata(from)?;
    // A submodule's would lead nowhere from here.
    if source.is_file() && from.ends_with(".git") {
        return Ok(());
    }
    match fs::symlink_metadata(to) {
        Ok(found) if found.is_dir() && source.is_dir() => {}
        Ok(_) => return Ok(()),
        Err(_) if made.last().is_some_and(|last| to.starts_with(last)) => {}
        Err(_) => made.push(to.to_owned()),
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if source.is_dir() {
        fs::DirBuilder::new().recursive(true).mode(source.mode() & 0o777 | 0o700).create(to)?;
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy_missing(&from.join(&name), &to.join(&name), made)
        });
    }
    if source.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
    } else if source.is_file() {
        fs::copy(from, to)?;
    }
    Ok(())
}
