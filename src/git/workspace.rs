//! The lasting worktree in which candidates are made and checked. Its build caches stay warm.

use std::fs;
use std::path::{Path, PathBuf};

use super::command::records;
use super::submodules::GITLINK_MODE;
use super::worktree::delete_tree;
use super::{Checkout, Copies, PathLock, Result, Runner, Start};
use crate::contract::{Context, OsText};
use crate::hooks;
use crate::platform::files;

/// Marks a directory as a cache: <https://bford.info/cachedir/>.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";

/// In its git directory.
const MARK: &str = "coyard-workspace";

/// What is kept beside the tagged directories.
#[derive(Default)]
pub struct Caches {
    /// At any depth.
    pub names: Vec<PathBuf>,
    pub paths: Vec<PathBuf>,
}

impl Caches {
    fn include(&self, root: &Path, path: &Path) -> bool {
        let inner = path.strip_prefix(root).unwrap_or(path);
        inner.iter().any(|part| self.names.iter().any(|name| name == part))
            || self.paths.iter().any(|kept| path.starts_with(kept))
    }
}

/// It is made when it is first needed. Only one thread uses it at a time.
pub struct Workspace {
    pub(super) main: Checkout,
    root: PathBuf,
    project: OsText,
    /// With `None`, it is only for joining: it is as sparse as the main checkout, and keeps nothing.
    caches: Option<Caches>,
    /// The worktree, while it is known to hold nothing untracked but caches.
    clean: Option<Checkout>,
    /// The commit whose files it is known to have.
    pub(super) head: Option<String>,
    _lock: PathLock,
}

impl Workspace {
    pub fn new(main: Checkout, root: PathBuf, project: OsText, caches: Option<Caches>) -> Self {
        Self { _lock: PathLock::acquire(&root), main, root, project, caches, clean: None, head: None }
    }

    /// Gives it the files of `commit` and nothing else but its caches. Files that it has already are not touched.
    pub(super) fn check_out(&mut self, run: &mut dyn Runner, commit: &str) -> Result<Checkout> {
        let worktree = match self.clean.take() {
            Some(worktree) if self.head.as_deref() == Some(commit) => worktree,
            // Only a submodule that goes away could leave files behind.
            Some(worktree) if !self.root.join(".gitmodules").exists() => {
                force_checkout(run, &worktree, commit).map(|()| worktree)?
            }
            _ => self.reset_or_make(run, commit)?,
        };
        self.head = Some(commit.to_owned());
        Ok(self.clean.insert(worktree).clone())
    }

    /// Like [`Self::check_out`], for a caller that may change anything there.
    pub fn lend(&mut self, run: &mut dyn Runner, commit: &str) -> Result<Checkout> {
        let worktree = self.check_out(run, commit)?;
        self.clean = None;
        Ok(worktree)
    }

    pub fn as_it_is(&self) -> Option<Checkout> {
        Checkout::at(&self.root)
    }

    /// Deletes it, with its caches.
    pub fn remove(&mut self, run: &mut dyn Runner) -> Result<()> {
        self.clean = None;
        self.main.remove_worktree(run, &self.root)
    }

    fn reset_or_make(&mut self, run: &mut dyn Runner, commit: &str) -> Result<Checkout> {
        let is_ours = |it: &Checkout| it.git_dir.join(MARK).exists() && it.shares_repository(&self.main);
        if let Some(worktree) = Checkout::at(&self.root).filter(is_ours) {
            match self.reset(run, &worktree, commit) {
                Err(super::Error::Failed(failure)) => {
                    run.say(&format!("starting afresh, since {}", failure.message))
                }
                outcome => return outcome.map(|()| worktree),
            }
        }
        if self.root.exists() {
            self.remove(run)?;
        }
        let worktree =
            self.main.register_worktree(run, &self.root, Start::Detached(commit), &self.project)?;
        fs::write(worktree.git_dir.join(MARK), "").cannot("mark the worktree")?;
        hooks::point("integrate.after_worktree");
        self.reset(run, &worktree, commit).map(|()| worktree)
    }

    /// `worktree` is this one, or a submodule in it.
    fn reset(&self, run: &mut dyn Runner, worktree: &Checkout, commit: &str) -> Result<()> {
        let is_whole = self.caches.is_some();
        if is_whole {
            fs::remove_file(worktree.git_dir.join("info/sparse-checkout")).ok();
        }
        Copies::forget(worktree);
        fs::remove_dir_all(worktree.scratch_directory()).ok();
        force_checkout(run, worktree, commit)?;
        // Each entry is `FLAG MODE OBJECT STAGE<tab>PATH`, and each untracked one `? PATH`.
        let listing =
            worktree.git(["ls-files", "-z", "-v", "--stage", "--others", "--directory"]).output(run)?;
        let mut has_unwatched_files = false;
        for entry in records(&listing) {
            let path = |bytes: &[u8]| {
                PathBuf::from_iter(worktree.root.join(OsText::from_bytes(bytes).path()).iter())
            };
            match entry.bytes() {
                [b'?', b' ', name @ ..] => self.delete_all_but_caches(&path(name))?,
                [b'H', b' ', rest @ ..] if !rest.starts_with(GITLINK_MODE.as_bytes()) => {}
                [b'H', b' ', rest @ ..] => {
                    if let [_, commit, _, name] = Vec::from_iter(rest.splitn(4, u8::is_ascii_whitespace))[..]
                    {
                        self.reset_submodule(run, &path(name), &String::from_utf8_lossy(commit))?;
                    }
                }
                _ => has_unwatched_files = true,
            }
        }
        // Git has been told not to look at some files, so it may not have restored them.
        if has_unwatched_files && is_whole {
            fs::remove_file(worktree.git_dir.join("index")).cannot("reset the worktree")?;
            force_checkout(run, worktree, commit)?;
        }
        Ok(())
    }

    /// One that does not have the commit is left empty, as it is in a new worktree.
    fn reset_submodule(&self, run: &mut dyn Runner, directory: &Path, commit: &str) -> Result<()> {
        match Checkout::at(directory) {
            Some(inner) if inner.find_commit(run, commit)?.is_some() => self.reset(run, &inner, commit),
            _ => files::entries(directory).try_for_each(|entry| self.delete_all_but_caches(&entry.path())),
        }
    }

    fn delete_all_but_caches(&self, path: &Path) -> Result<()> {
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        let deleted = match &self.caches {
            Some(caches) if caches.include(&self.root, path) => Ok(()),
            _ if !found.is_dir() => fs::remove_file(path),
            Some(_) if path.join(CACHE_TAG).is_file() => Ok(()),
            Some(caches) if self.holds_cache(caches, path) => {
                return files::entries(path).try_for_each(|entry| self.delete_all_but_caches(&entry.path()));
            }
            _ => delete_tree(path),
        };
        Ok(deleted.cannot(format_args!("delete {}", path.display()))?)
    }

    fn holds_cache(&self, caches: &Caches, directory: &Path) -> bool {
        files::entries(directory).any(|entry| {
            let path = entry.path();
            path.ends_with(CACHE_TAG)
                || caches.include(&self.root, &path)
                || entry.file_type().is_ok_and(|it| it.is_dir()) && self.holds_cache(caches, &path)
        })
    }
}

impl Checkout {
    /// The tracked files that are symbolic links, from the root.
    pub fn links(&self, run: &mut dyn Runner) -> Result<Vec<PathBuf>> {
        let entries: Vec<OsText> = self.git(["ls-files", "-z", "--stage"]).records(run)?;
        let links = entries
            .iter()
            .filter_map(|it| it.bytes().strip_prefix(b"120000 ")?.splitn(2, |&it| it == b'\t').nth(1));
        Ok(links.map(|name| OsText::from_bytes(name).0.into()).collect())
    }
}

/// Also ends a merge or a rebase that has stopped there.
fn force_checkout(run: &mut dyn Runner, worktree: &Checkout, commit: &str) -> Result<()> {
    fs::remove_dir_all(worktree.git_dir.join("rebase-merge")).ok();
    worktree.git(["checkout", "--quiet", "--force", "--detach", commit, "--"]).without_hooks().run(run)
}
