//! Bringing a user's checkout from one commit to another, keeping their edits.
//!
//! It holds git's own lock on the index from before the branch moves until the files match, and works on a copy of
//! the index. So no one can commit in between, which would undo the integration, not even after a crash.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::command::{Git, pathspec};
use super::durability::sync_below;
use super::{BranchMove, Checkout, Error, Result, Runner, name_files};
use crate::contract::{self, Context, OsText};
use crate::hooks;

/// An editor's `git status` holds the lock for a moment, and git gives no event when it is free.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK: &str = "index.lock";
const DRAFT: &str = "index.coyard";

pub struct CheckoutUpdate {
    checkout: Checkout,
    owner: String,
    draft: PathBuf,
    old: String,
    new: String,
}

fn lock_text(owner: &str) -> String {
    format!(
        "coyard is updating this checkout for {owner}. If it has stopped, `coyard daemon start` finishes that.\n"
    )
}

/// The lock appears with its text, so that a crash never leaves one that looks like another program's.
fn create_lock(git_dir: &Path, owner: &str) -> io::Result<()> {
    let (lock, text) = (git_dir.join(LOCK), lock_text(owner));
    let written = git_dir.join(format!("{owner}.lock"));
    let write = |mut file: fs::File| file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    let linked = fs::File::create(&written).and_then(write).and_then(|()| fs::hard_link(&written, &lock));
    fs::remove_file(written).ok();
    match linked {
        // Some shared folders and removable disks have no links.
        Err(cause) if matches!(cause.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) => {
            fs::File::create_new(&lock).and_then(write)
        }
        linked => linked,
    }
}

fn is_locked_by(git_dir: &Path, owner: &str) -> bool {
    fs::read(git_dir.join(LOCK)).is_ok_and(|text| text == lock_text(owner).as_bytes())
}

fn remove_drafts(git_dir: &Path) {
    for name in [DRAFT, "index.coyard.lock"] {
        fs::remove_file(git_dir.join(name)).ok();
    }
}

/// Unlocks an index, if it is locked for `owner`.
pub fn unlock(git_dir: &Path, owner: &str) {
    fs::remove_file(git_dir.join(format!("{owner}.lock"))).ok();
    if is_locked_by(git_dir, owner) {
        remove_drafts(git_dir);
        fs::remove_file(git_dir.join(LOCK)).ok();
    }
}

impl Drop for CheckoutUpdate {
    fn drop(&mut self) {
        // After a panic, as after a crash, the lock stays until the move is finished.
        if !std::thread::panicking() {
            unlock(&self.checkout.git_dir, &self.owner);
        }
    }
}

impl CheckoutUpdate {
    /// Takes the lock, or takes over the one that an earlier attempt at the same move left.
    pub fn lock(checkout: Checkout, BranchMove { old, new, owner, .. }: &BranchMove) -> Result<Self> {
        let (lock, deadline) = (checkout.git_dir.join(LOCK), Instant::now() + LOCK_TIMEOUT);
        loop {
            match create_lock(&checkout.git_dir, owner) {
                Ok(()) => break,
                Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                    return Err(contract::Error::io(format_args!("create {}", lock.display()), &cause).into());
                }
                Err(_) if is_locked_by(&checkout.git_dir, owner) => break,
                Err(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(20)),
                Err(_) => {
                    let lock = lock.display();
                    return Err(Error::local_changes(format!(
                        "another git command holds {lock}; if none is running, delete it"
                    )));
                }
            }
        }
        let update = Self {
            draft: checkout.git_dir.join(DRAFT),
            checkout,
            owner: owner.into(),
            old: old.into(),
            new: new.into(),
        };
        update.start_draft()?;
        Ok(update)
    }

    pub fn checkout(&self) -> &Checkout {
        &self.checkout
    }

    fn start_draft(&self) -> Result<()> {
        remove_drafts(&self.checkout.git_dir);
        Ok(self.checkout.copy_index(&self.draft)?)
    }

    fn git(&self, words: &[&str]) -> Git<'_> {
        self.checkout.git(words).with_index(&self.draft).without_hooks().shielded()
    }

    fn paths(&self, run: &mut dyn Runner, words: &[&str]) -> Result<BTreeSet<OsText>> {
        self.git(words).records(run)
    }

    /// The paths that differ between the two commits in one of these ways.
    fn changed(&self, run: &mut dyn Runner, ways: &str) -> Result<BTreeSet<OsText>> {
        let filter = format!("--diff-filter={ways}");
        self.paths(
            run,
            &[
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                "--no-renames",
                "--ignore-submodules=none",
                &filter,
                &self.old,
                &self.new,
            ],
        )
    }

    fn staged(&self, run: &mut dyn Runner) -> Result<BTreeSet<OsText>> {
        self.paths(run, &["diff-index", "--cached", "-z", "--name-only", &self.old, "--"])
    }

    fn refresh(&self, run: &mut dyn Runner) -> Result<()> {
        self.git(&["update-index", "-q", "--unmerged", "--refresh"]).succeeds(run).map(drop)
    }

    /// Fails if updating would touch anything of the user's.
    pub fn check(&self, run: &mut dyn Runner) -> Result<()> {
        let root = self.checkout.root.display().to_string();
        if let Some(command) = self.checkout.unfinished_command(run)? {
            return Err(Error::local_changes(format!(
                "a {command} is under way in {root}; finish or abort it first"
            )));
        }
        let mut obstacles = self.untracked_obstacles(run)?;
        let dry_run = |run: &mut dyn Runner| {
            self.git(&["read-tree", "-m", "-u", "--dry-run", &self.old, &self.new]).attempt(run)
        };
        // A file that was only touched looks edited until the index is refreshed.
        let outcome = match dry_run(run)? {
            Err(_) => self.refresh(run).and_then(|()| dry_run(run))?,
            passed => passed,
        };
        if let Err(message) = outcome {
            let edited = &self.paths(run, &["diff-files", "-z", "--name-only"])? | &self.staged(run)?;
            obstacles.extend(&edited & &self.changed(run, "ADMT")?);
            if obstacles.is_empty() {
                return Err(Error::local_changes(message));
            }
        }
        if obstacles.is_empty() {
            return Ok(());
        }
        let files = name_files(&obstacles);
        Err(Error::local_changes(format!(
            "local changes in {root} are in the way: {files}; commit, stash or move them"
        )))
    }

    /// Untracked files where the new commit has something. Git would overwrite those that it ignores.
    fn untracked_obstacles(&self, run: &mut dyn Runner) -> Result<BTreeSet<OsText>> {
        let mut candidates = BTreeSet::new();
        for added in self.changed(run, "A")? {
            let mut existing = added.path().ancestors().filter_map(|path| {
                let found = fs::symlink_metadata(self.checkout.root.join(path)).ok()?;
                Some((path, found.is_dir()))
            });
            let nearest = existing.next().filter(|&(path, is_dir)| !is_dir || path == added.path());
            candidates.extend(nearest.map(|(path, _)| pathspec("", path)));
        }
        let mut obstacles = BTreeSet::new();
        for some in Vec::from_iter(candidates).chunks(200) {
            obstacles.append(&mut self.git(&["ls-files", "-z", "--others", "--"]).args(some).records(run)?);
        }
        Ok(obstacles)
    }

    /// Updates the files, and once they are on disk, the index.
    pub fn write(&self, run: &mut dyn Runner) -> Result<()> {
        self.git(&["read-tree", "-m", "-u", &self.old, &self.new]).run(run)?;
        let root = &self.checkout.root;
        let files = self.changed(run, "ADMT")?.into_iter().map(|path| root.join(path.path()));
        sync_below(root, files)?;
        fs::File::open(&self.draft).and_then(|draft| draft.sync_all()).cannot("sync the index")?;
        hooks::point("integrate.after_files");
        Ok(fs::rename(&self.draft, self.checkout.git_dir.join("index")).cannot("replace the index")?)
    }

    /// Returns once the new index, and the absence of the lock, are on disk.
    pub fn unlock(self) -> Result<()> {
        let git_dir = self.checkout.git_dir.clone();
        drop(self);
        Ok(sync_below(&git_dir, [git_dir.clone()])?)
    }

    /// Finishes an update that may have been cut short at any point.
    pub fn resume(&self, run: &mut dyn Runner) -> Result<()> {
        self.adopt_written_files(run)?;
        self.check(run)?;
        self.write(run)
    }

    /// Puts back the files of an update that failed.
    pub fn undo(&self, run: &mut dyn Runner) -> Result<()> {
        self.start_draft()?;
        let original = self.git(&["write-tree"]).text(run)?;
        self.adopt_written_files(run)?;
        let half_way = self.git(&["write-tree"]).text(run)?;
        self.git(&["read-tree", "-m", "-u", &half_way, &original]).run(run)?;
        let missing = self.paths(run, &["diff-files", "-z", "--name-only", "--diff-filter=D"])?;
        let changed = self.changed(run, "DMT")?;
        self.git(&["checkout-index"]).paths(missing.intersection(&changed)).run(run)
    }

    /// Starts a new draft that takes in the files which already have their new contents, so that they do not look
    /// like the user's edits.
    fn adopt_written_files(&self, run: &mut dyn Runner) -> Result<()> {
        self.git(&["read-tree", &self.new]).run(run)?;
        self.refresh(run)?;
        let unlike_new = self.paths(run, &["diff-files", "-z", "--name-only"])?;
        self.start_draft()?;
        let staged = self.staged(run)?;
        let written = &(&self.changed(run, "AMT")? - &staged) - &unlike_new;
        self.git(&["update-index", "--add", "--remove", "--replace"]).paths(&written).run(run)?;
        self.refresh(run)
    }
}
