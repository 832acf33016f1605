//! Untracked files that are copied into a worktree. They may be secret, so they are never committed.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::command::records;
use super::{Checkout, Result, Runner};
use crate::contract::{Context, OsText};
use crate::platform::files;
use crate::platform::home::{PROJECT_FILE, canonical};

/// In a worktree's git directory, each ended by a NUL: every path before it is copied, and all that was below those
/// once the worktree was set up.
const LIST: &str = "coyard-copies";

/// Paths from the worktree's root.
pub struct Copies(BTreeSet<OsText>);

impl Copies {
    /// Those that are listed in the worktree, and `known`.
    pub fn of(worktree: &Checkout, known: &[OsText]) -> Self {
        let mut copies = Self::listed_in(worktree);
        copies.0.extend(known.iter().cloned());
        copies
    }

    /// For a worktree whose copies are about to be deleted.
    pub(super) fn forget(worktree: &Checkout) {
        fs::remove_file(worktree.git_dir.join(LIST)).ok();
    }

    fn listed_in(worktree: &Checkout) -> Self {
        Self(records(&fs::read(worktree.git_dir.join(LIST)).unwrap_or_default()).collect())
    }

    pub fn tops(&self) -> Vec<OsText> {
        let is_top = |path: &&OsText| !path.path().parent().is_some_and(|parent| self.cover(parent));
        self.0.iter().filter(is_top).cloned().collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn include(&self, path: &Path) -> bool {
        self.0.contains(&path.into())
    }

    /// A file that appears in a copied directory may be work, or a secret under another name. So it is neither deleted
    /// nor committed unasked.
    pub(super) fn cover(&self, path: &Path) -> bool {
        path.ancestors().any(|part| self.include(part))
    }

    pub(super) fn include_all_of(&self, worktree: &Checkout, directory: &OsText) -> bool {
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

fn entry(path: &Path) -> Vec<u8> {
    [path.as_os_str().as_encoded_bytes(), b"\0"].concat()
}

/// Keeps the list of a worktree that is being set up.
pub struct CopyList<'a> {
    worktree: &'a Checkout,
    /// What appeared in copied directories after an earlier attempt was interrupted. It may be someone's work.
    unlisted: HashSet<PathBuf>,
}

impl<'a> CopyList<'a> {
    pub fn begin(worktree: &'a Checkout) -> Self {
        let listed = Copies::listed_in(worktree);
        let unlisted = contents(worktree, &listed.tops()).into_iter().filter(|path| !listed.include(path));
        Self { worktree, unlisted: unlisted.collect() }
    }

    /// Adds all else that is in the copied directories now. Returns the topmost paths that were copied.
    pub fn update(&self) -> Result<Vec<OsText>> {
        let tops = Copies::listed_in(self.worktree).tops();
        let below = Vec::from_iter(
            contents(self.worktree, &tops).into_iter().filter(|it| !self.unlisted.contains(it)),
        );
        if !below.is_empty() {
            let all = tops.iter().map(OsText::path).chain(below.iter().map(PathBuf::as_path));
            files::replace(&self.worktree.git_dir.join(LIST), &Vec::from_iter(all.flat_map(entry)), 0o600)
                .cannot("note which files were copied")?;
        }
        Ok(tops)
    }
}

impl Checkout {
    /// Copies `names` from `source` to `directory`, which is in this worktree.
    pub fn copy_in(
        &self,
        run: &mut dyn Runner,
        names: &[String],
        source: &Path,
        directory: &Path,
    ) -> Result<()> {
        let mut copier = Copier { new: self, committed: committed_among(run, names, source)?, top: None };
        for name in names {
            let [from, to] =
                [source, directory].map(|place| PathBuf::from_iter(place.join(name).components()));
            if from.symlink_metadata().is_err() {
                run.say(&format!("{name} is not copied, since there is no {}", from.display()));
            } else if !canonical(to.parent().unwrap_or(&to)).starts_with(&self.root) {
                run.say(&format!("{name} is not copied, since a link on its way leads out of the worktree"));
            } else {
                copier.copy_missing(&from, &to).cannot(format_args!("copy {name} into the worktree"))?;
            }
        }
        Ok(())
    }
}

/// The files at or below `names` that the source's own commit has. A worktree that lacks one is meant to, except for
/// the project file, without which it could run nothing.
fn committed_among(run: &mut dyn Runner, names: &[String], source: &Path) -> Result<HashSet<PathBuf>> {
    let Some(checkout) = Checkout::holding(source).filter(|_| !names.is_empty()) else {
        return Ok(HashSet::new());
    };
    let within = checkout.counterpart(source, Path::new("."));
    let list = checkout.git(["ls-tree", "-r", "-z", "--name-only", "HEAD", "--"]);
    // It fails on a branch that has no commit yet.
    let found = list.args(names.iter().map(|name| within.join(name))).attempt(run)?.unwrap_or_default();
    let files = records(&found).map(|path| checkout.root.join(path.path()));
    Ok(files.filter(|file| *file != source.join(PROJECT_FILE)).collect())
}

struct Copier<'a> {
    new: &'a Checkout,
    committed: HashSet<PathBuf>,
    /// The latest path that was listed, which stands for all below it.
    top: Option<PathBuf>,
}

impl Copier<'_> {
    /// Copies what `to` lacks of `from`.
    fn copy_missing(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let source = fs::symlink_metadata(from)?;
        if !self.is_wanted(from, source.is_dir()) {
            return Ok(());
        }
        match fs::symlink_metadata(to) {
            Ok(found) if found.is_dir() && source.is_dir() => {}
            Ok(_) => return Ok(()),
            Err(_) if self.top.as_ref().is_some_and(|top| to.starts_with(top)) => {}
            Err(_) => self.list(to)?,
        }
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        if source.is_dir() {
            fs::DirBuilder::new().recursive(true).mode(source.mode() & 0o777 | 0o700).create(to)?;
            return fs::read_dir(from)?.try_for_each(|entry| {
                let name = entry?.file_name();
                self.copy_missing(&from.join(&name), &to.join(&name))
            });
        }
        if source.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(from)?, to)?;
        } else if source.is_file() {
            fs::copy(from, to)?;
        }
        Ok(())
    }

    fn is_wanted(&self, from: &Path, is_directory: bool) -> bool {
        if !is_directory {
            // A submodule's `.git` would lead nowhere from here.
            return !from.ends_with(".git") && !self.committed.contains(from);
        }
        let mut entries = files::entries(from).peekable();
        entries.peek().is_none()
            || entries
                .any(|entry| self.is_wanted(&entry.path(), entry.file_type().is_ok_and(|it| it.is_dir())))
    }

    /// Comes before the copy, so that no crash leaves a secret that passes for work.
    fn list(&mut self, top: &Path) -> io::Result<()> {
        let mut list = files::private().append(true).open(self.new.git_dir.join(LIST))?;
        list.write_all(&entry(top.strip_prefix(&self.new.root).unwrap_or(top)))?;
        self.top = Some(top.to_owned());
        Ok(())
    }
}
