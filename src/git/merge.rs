//! Merging a branch into a worktree, leaving conflicts as markers that can be resolved by editing alone.

use std::collections::BTreeSet;
use std::fs;

use super::command::records;
use super::{Checkout, Error, Result, Runner, branch_ref, candidate};
use crate::contract::{Context, FailureCode, OsText};

/// In a worktree's git directory, from such a merge until its result is accepted. It holds the two commits and then the
/// conflicted files, each ended by a NUL.
const NOTE: &str = "coyard-merge";

#[derive(Default)]
pub(super) struct Unresolved {
    /// Files with conflict markers.
    pub marked: Vec<OsText>,
    /// Files that git renamed after their side, since the other side has a directory or a link in their place.
    pub set_aside: Vec<OsText>,
}

impl Checkout {
    /// Whether a merge that [`Self::merge_branch`] began has yet to be committed.
    pub fn is_merging_branch(&self) -> bool {
        self.git_dir.join(NOTE).exists() && self.git_dir.join("MERGE_HEAD").exists()
    }

    /// Merges `branch` into this worktree, which is clean. `start` is the commit that its work began from.
    pub fn merge_branch(&self, run: &mut dyn Runner, branch: &str, start: Option<&str>) -> Result<()> {
        let (ours, theirs) = (self.commit(run, "HEAD")?, self.commit(run, &branch_ref(branch))?);
        if let Some(start) = start
            && !self.contains(run, &theirs, start)?
            && self.contains(run, &ours, start)?
        {
            return Err(Error::failed(FailureCode::MergeConflict, candidate::start_is_gone(branch, start)));
        }
        let mut note = format!("{ours}\0{theirs}\0").into_bytes();
        let save = |note: &[u8]| fs::write(self.git_dir.join(NOTE), note).cannot("note the merge");
        save(&note)?;
        let message = format!("--message=Merge branch '{branch}'");
        let merge =
            self.joining(&["merge", "--quiet", "--ff", "--no-edit", "--cleanup=whitespace", &message]);
        // That policy is for what enters the base, not for what is on it already.
        let merge = merge.settings(["merge.verifySignatures=false"]);
        if let Err(message) = merge.args([branch_ref(branch)]).shielded().attempt(run)? {
            let conflicts = self.conflicts(run)?;
            if conflicts.is_empty() {
                // Signing the commit may have failed, for example.
                self.joining(&["merge", "--abort"]).shielded().succeeds(run)?;
                return Err(Error::git(message));
            }
            note.extend(conflicts.iter().flat_map(|path| [path.bytes(), b"\0"].concat()));
            save(&note)?;
        }
        // The next commit would undo the branch's change to a submodule that is left where it was.
        if self.root.join(".gitmodules").exists() {
            self.git(["submodule", "update", "--quiet", "--recursive", "--checkout"])
                .without_hooks()
                .run(run)?;
        }
        Ok(())
    }

    /// What is left of the merge's conflicts, whether or not it has been committed.
    pub(super) fn unresolved(&self, run: &mut dyn Runner) -> Result<Unresolved> {
        let note = Vec::from_iter(records(&fs::read(self.git_dir.join(NOTE)).unwrap_or_default()));
        let [ours, theirs, noted @ ..] = &note[..] else { return Ok(Unresolved::default()) };
        let mut found = Unresolved::default();
        for path in &self.conflicts(run)? | &BTreeSet::from_iter(noted.iter().cloned()) {
            let (file, name) = (self.root.join(path.path()), path.lossy());
            if (name.ends_with("~HEAD") || name.contains("~refs_heads_")) && file.symlink_metadata().is_ok() {
                found.set_aside.push(path);
                continue;
            }
            let count = count_markers(&fs::read(file).unwrap_or_default());
            if count == 0 {
                continue;
            }
            // A manual or a test may have such lines of its own.
            let sides = self.read_file(run, [&ours.lossy(), &theirs.lossy()], path.path())?;
            if sides.iter().flatten().all(|side| count > count_markers(side)) {
                found.marked.push(path);
            }
        }
        Ok(found)
    }

    pub(super) fn forget_merge(&self) {
        fs::remove_file(self.git_dir.join(NOTE)).ok();
    }
}

fn count_markers(text: &[u8]) -> usize {
    let is_marker = |line: &&[u8]| line.starts_with(b"<<<<<<<") || line.starts_with(b">>>>>>>");
    text.split(|&byte| byte == b'\n').filter(is_marker).count()
}
