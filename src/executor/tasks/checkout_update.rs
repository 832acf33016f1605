//! Bringing a user's checkout from one commit to another, keeping their edits.
//!
//! It holds git's own lock on the index from before the branch moves until the files match, and works on a copy of
//! the index. So no one can commit in between, which would undo the integration, not even after a crash.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::git::{Git, name_files, records};
use super::repository::Checkout;
use crate::contract::{Context, Error, FailureCode, OperationId, OsText};
use crate::executor::{Halt, Run};
use crate::hooks;

/// An editor's `git status` holds the lock for a moment, and git gives no event when it is free.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);
const LOCK: &str = "index.lock";
const DRAFT: &str = "index.coyard";

pub struct CheckoutUpdate {
    checkout: Checkout,
    owner: OperationId,
    draft: PathBuf,
    old: String,
    new: String,
}

fn lock_text(owner: OperationId) -> String {
    format!(
        "coyard is updating this checkout for {owner}. If it has stopped, `coyard daemon start` finishes that.\n"
    )
}

/// The lock appears with its text, so that a crash never leaves one that looks like another program's.
fn create_lock(git_dir: &Path, owner: OperationId) -> io::Result<()> {
    let (lock, text) = (git_dir.join(LOCK), lock_text(owner));
    let written = git_dir.join(format!("{owner}.lock"));
    let linked = fs::write(&written, &text).and_then(|()| fs::hard_link(&written, &lock));
    fs::remove_file(written).ok();
    match linked {
        // Some shared folders and removable disks have no links.
        Err(cause) if matches!(cause.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) => {
            fs::File::create_new(&lock)?.write_all(text.as_bytes())
        }
        linked => linked,
    }
}

fn is_locked_by(git_dir: &Path, owner: OperationId) -> bool {
    fs::read(git_dir.join(LOCK)).is_ok_and(|text| text == lock_text(owner).as_bytes())
}

fn remove_drafts(git_dir: &Path) {
    for name in [DRAFT, "index.coyard.lock"] {
        fs::remove_file(git_dir.join(name)).ok();
    }
}

/// Unlocks an index, if it is locked for `owner`.
pub fn release_abandoned_lock(git_dir: &Path, owner: OperationId) {
    fs::remove_file(git_dir.join(format!("{owner}.lock"))).ok();
    if is_locked_by(git_dir, owner) {
        remove_drafts(git_dir);
        fs::remove_file(git_dir.join(LOCK)).ok();
    }
}

impl Drop for CheckoutUpdate {
    fn drop(&mut self) {
        // After a panic, as after a crash, the lock stays until the plan is settled.
        if !std::thread::panicking() {
            release_abandoned_lock(&self.checkout.git_dir, self.owner);
        }
    }
}

fn in_the_way(message: String) -> Halt {
    Halt::failed(FailureCode::LocalChanges, message)
}

impl CheckoutUpdate {
    /// Takes the lock, or takes over the one that `owner` left.
    pub fn lock(
        run: &Run,
        checkout: Checkout,
        owner: OperationId,
        old: &str,
        new: &str,
    ) -> Result<Self, Halt> {
        let (lock, deadline) = (checkout.git_dir.join(LOCK), Instant::now() + LOCK_PATIENCE);
        loop {
            match create_lock(&checkout.git_dir, owner) {
                Ok(()) => break,
                Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                    return Err(Error::io(format_args!("create {}", lock.display()), &cause).into());
                }
                Err(_) if is_locked_by(&checkout.git_dir, owner) => break,
                Err(_) if Instant::now() < deadline => {
                    run.pause(Instant::now() + Duration::from_millis(20))?
                }
                Err(_) => {
                    let lock = lock.display();
                    return Err(in_the_way(format!(
                        "another git command holds {lock}; if none is running, delete it"
                    )));
                }
            }
        }
        let update =
            Self { draft: checkout.git_dir.join(DRAFT), checkout, owner, old: old.into(), new: new.into() };
        update.start_draft()?;
        Ok(update)
    }

    fn start_draft(&self) -> Result<(), Halt> {
        remove_drafts(&self.checkout.git_dir);
        Ok(self.checkout.copy_index(&self.draft)?)
    }

    fn git(&self, words: &[&str]) -> Git<'_> {
        self.checkout.git(words).with_index(&self.draft).without_hooks().shielded()
    }

    fn paths(&self, run: &mut Run, words: &[&str]) -> Result<BTreeSet<OsText>, Halt> {
        Ok(records(&self.git(words).output(run)?).collect())
    }

    /// The paths that differ between the two commits in one of these ways.
    fn changed(&self, run: &mut Run, ways: &str) -> Result<BTreeSet<OsText>, Halt> {
        let filter = format!("--diff-filter={ways}");
        self.paths(
            run,
            &["diff-tree", "-r", "-z", "--name-only", "--no-renames", &filter, &self.old, &self.new],
        )
    }

    fn staged(&self, run: &mut Run) -> Result<BTreeSet<OsText>, Halt> {
        self.paths(run, &["diff-index", "--cached", "-z", "--name-only", &self.old, "--"])
    }

    fn refresh(&self, run: &mut Run) -> Result<(), Halt> {
        self.git(&["update-index", "-q", "--unmerged", "--refresh"]).succeeds(run).map(drop)
    }

    /// Fails if updating would touch anything of the user's.
    pub fn check(&self, run: &mut Run) -> Result<(), Halt> {
        let root = self.checkout.root.display().to_string();
        if let Some(command) = self.checkout.unfinished_command() {
            return Err(in_the_way(format!("a {command} is under way in {root}; finish or abort it first")));
        }
        let mut obstacles = self.untracked_obstacles(run)?;
        let rehearse = |run: &mut Run| {
            self.git(&["read-tree", "-m", "-u", "--dry-run", &self.old, &self.new]).attempt(run)
        };
        // A file that was only touched looks edited until the index is refreshed.
        let rehearsal = match rehearse(run)? {
            Err(_) => self.refresh(run).and_then(|()| rehearse(run))?,
            passed => passed,
        };
        if let Err(complaint) = rehearsal {
            let edited = &self.paths(run, &["diff-files", "-z", "--name-only"])? | &self.staged(run)?;
            obstacles.extend(&edited & &self.changed(run, "ADMT")?);
            if obstacles.is_empty() {
                return Err(in_the_way(complaint));
            }
        }
        if obstacles.is_empty() {
            return Ok(());
        }
        let files = name_files(&obstacles);
        Err(in_the_way(format!(
            "local changes in {root} are in the way: {files}; commit, stash or move them"
        )))
    }

    /// Untracked files where the new commit has something. Git would overwrite those that it ignores.
    fn untracked_obstacles(&self, run: &mut Run) -> Result<BTreeSet<OsText>, Halt> {
        let mut suspects = BTreeSet::new();
        for added in self.changed(run, "A")? {
            let mut existing = added.path().ancestors().filter_map(|path| {
                let found = fs::symlink_metadata(self.checkout.root.join(path)).ok()?;
                Some((path, found.is_dir()))
            });
            let nearest = existing.next().filter(|&(path, is_dir)| !is_dir || path == added.path());
            suspects.extend(
                nearest.map(|(path, _)| {
                    OsText::from_bytes([b":(literal)", OsText::from(path).bytes()].concat()).0
                }),
            );
        }
        let mut obstacles = BTreeSet::new();
        for some in Vec::from_iter(suspects).chunks(200) {
            obstacles
                .extend(records(&self.git(&["ls-files", "-z", "--others", "--"]).args(some).output(run)?));
        }
        Ok(obstacles)
    }

    /// Updates the files, and then the index.
    pub fn write(&self, run: &mut Run) -> Result<(), Halt> {
        self.git(&["read-tree", "-m", "-u", &self.old, &self.new]).run(run)?;
        hooks::point("integrate.after_files");
        Ok(fs::rename(&self.draft, self.checkout.git_dir.join("index")).cannot("replace the index")?)
    }

    /// Finishes an update that may have been cut short at any point.
    pub fn resume(&self, run: &mut Run) -> Result<(), Halt> {
        self.adopt_written_files(run)?;
        self.check(run)?;
        self.write(run)
    }

    /// Puts back the files of an update that failed.
    pub fn undo(&self, run: &mut Run) -> Result<(), Halt> {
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
    fn adopt_written_files(&self, run: &mut Run) -> Result<(), Halt> {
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
