//! What `[tasks] copy` brings into a worktree. It may be secret, so it is never committed, and is no one's work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::git::records;
use super::repository::Checkout;
use crate::contract::task::Assignment;
use crate::contract::{Context, OsText, Result};
use crate::executor::Run;
use crate::platform::files;
use crate::platform::home::canonical;

/// In a worktree's git directory: every path that was copied, each ended by a NUL. A file that appears later in a
/// copied directory is work like any other.
const LIST: &str = "coyard-copies";

/// Paths from the worktree's root.
#[derive(Default)]
pub struct Copies(BTreeSet<OsText>);

impl Copies {
    pub fn of(assignment: &Assignment, worktree: &Checkout) -> Result<Self> {
        if assignment.copied.is_empty() {
            return Ok(Self::default());
        }
        let list =
            fs::read(worktree.git_dir.join(LIST)).cannot("read which files were copied into the worktree")?;
        Ok(Self(records(&list).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn include(&self, path: &Path) -> bool {
        self.0.contains(&path.into())
    }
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
    let mut made: Vec<&Path> = made.iter().filter_map(|path| path.strip_prefix(&new.root).ok()).collect();
    if !made.is_empty() {
        let list: Vec<u8> =
            made.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"].concat()).collect();
        files::replace(&new.git_dir.join(LIST), &list, 0o600).cannot("note which files were copied")?;
    }
    made.dedup_by(|path, earlier| path.starts_with(earlier));
    Ok(made.into_iter().map(OsText::from).collect())
}

/// Copies what `to` lacks of `from`, and adds to `made` each path that it creates, a directory before what it holds.
fn copy_missing(from: &Path, to: &Path, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let source = fs::symlink_metadata(from)?;
    match fs::symlink_metadata(to) {
        Ok(found) if found.is_dir() && source.is_dir() => {}
        Ok(_) => return Ok(()),
        Err(_) => made.push(to.to_owned()),
    }
    if source.is_dir() {
        fs::create_dir_all(to)?;
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy_missing(&from.join(&name), &to.join(&name), made)
        });
    }
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    if source.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
    } else if source.is_file() {
        fs::copy(from, to)?;
    }
    Ok(())
}
