//! What a worktree holds that is not committed.

use super::command::records;
use super::submodules::Submodules;
use super::{Checkout, Copies, Result, Runner, name_files};
use crate::contract::OsText;

/// What `git status` shows.
#[derive(Default)]
pub struct Changes {
    pub uncommitted: Vec<OsText>,
    /// Those of the uncommitted that have conflicts.
    pub unmerged: Vec<OsText>,
    /// Those that git does not track yet.
    pub untracked: Vec<OsText>,
    /// Repositories of their own that are no submodules.
    pub repositories: Vec<OsText>,
    /// Git does not look for changes in these.
    pub copied_repositories: Vec<OsText>,
    /// Those that coyard copied in, and someone has staged.
    pub staged_copies: Vec<OsText>,
}

pub fn changes(run: &mut dyn Runner, checkout: &Checkout, copies: &Copies) -> Result<Changes> {
    // Each option overrides a setting that would hide work.
    let options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
    let mut changes = Changes::default();
    for record in records(&checkout.git(["status"]).args(options).output(run)?) {
        let Some((code, path)) = record.bytes().split_at_checked(3) else { continue };
        // A nested repository is shown as a directory.
        let repository = path.strip_suffix(b"/");
        let path = OsText::from_bytes(repository.unwrap_or(path));
        match code {
            b"?? " if copies.include(path.path()) => {
                changes.copied_repositories.extend(repository.map(|_| path));
                continue;
            }
            b"?? " if repository.is_some() => changes.repositories.push(path.clone()),
            b"?? " => changes.untracked.push(path.clone()),
            b"AA " | b"DD " | [b'U', ..] | [_, b'U', _] => changes.unmerged.push(path.clone()),
            _ if code.contains(&b'A') && copies.include(path.path()) => {
                changes.staged_copies.push(path.clone())
            }
            _ => {}
        }
        changes.uncommitted.push(path);
    }
    Ok(changes)
}

/// The edited files that `git status` has been told not to look at.
pub fn hidden_edits(run: &mut dyn Runner, checkout: &Checkout) -> Result<Vec<OsText>> {
    let tagged = checkout.git(["ls-files", "-v", "-z"]).output(run)?;
    let unwatched = |entry: OsText| match entry.bytes() {
        [b'h' | b's' | b'S', b' ', path @ ..] => Some(OsText::from_bytes(path)),
        _ => None,
    };
    let is_there = |path: &OsText| checkout.root.join(path.path()).symlink_metadata().is_ok();
    let hidden = Vec::from_iter(records(&tagged).filter_map(unwatched).filter(is_there));
    if hidden.is_empty() {
        return Ok(hidden);
    }
    let draft = checkout.git_dir.join("index.coyard-watched");
    checkout.copy_index(&draft)?;
    for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
        checkout.git(["update-index", flag]).paths(&hidden).with_index(&draft).without_hooks().run(run)?;
    }
    checkout.git(["diff", "--name-only", "-z"]).with_index(&draft).without_hooks().records(run)
}

impl Checkout {
    /// Why removing this worktree would lose something that no commit of the repository holds.
    pub fn uncommitted_work(&self, run: &mut dyn Runner, copies: &Copies) -> Result<Option<String>> {
        if self.git_dir.join("locked").exists() {
            return Ok(Some("it is locked".to_owned()));
        }
        if let Some(command) = self.unfinished_command(run)? {
            return Ok(Some(format!("a {command} is under way there")));
        }
        let mut submodules = Submodules::of(run, self, copies)?;
        let Changes { mut uncommitted, copied_repositories, .. } = changes(run, self, copies)?;
        uncommitted.extend(copied_repositories.into_iter().filter(|it| !copies.include_all_of(self, it)));
        uncommitted.append(&mut submodules.with_unseen_files);
        if uncommitted.is_empty() {
            uncommitted = hidden_edits(run, self)?;
        }
        if !uncommitted.is_empty() {
            return Ok(Some(format!("it has uncommitted changes: {}", name_files(&uncommitted))));
        }
        Ok(submodules
            .may_have_unpushed_commits(run)?
            .then(|| "a repository inside it may have commits that are nowhere else".to_owned()))
    }
}
