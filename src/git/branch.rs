//! Branches, other references, and what they contain.

use super::durability::SYNC_REFERENCES;
use super::{Checkout, Error, Result, Runner, abbreviate, branch_ref};
use crate::contract::OsText;
use crate::platform::home::canonical;

/// A branch as it was at one moment.
#[derive(Clone)]
pub struct Branch {
    pub tip: String,
    /// Where it is checked out, which only `git worktree add --force` makes more than one place.
    pub(super) checkouts: Vec<Checkout>,
}

impl Branch {
    pub fn look_up(run: &mut dyn Runner, main: &Checkout, branch: &str) -> Result<Option<Self>> {
        let name = branch_ref(branch);
        if let Some(checked_out) = Self::among_worktrees(run, main, &name)? {
            return Ok(Some(checked_out));
        }
        let format = "--format=%(refname) %(objectname) %(symref)";
        let found = main.git(["for-each-ref", "--count=1", format, &name]).shielded().text(run)?;
        let mut fields = found.split(' ');
        let (Some(tip), real) = (fields.next().filter(|&it| it == name).and(fields.next()), fields.next())
        else {
            return Ok(None);
        };
        // Git names no checkout for an alias, such as one that a rename has left.
        match real.and_then(|real| real.strip_prefix("refs/heads/")) {
            Some(real) => Self::look_up(run, main, real),
            None => Ok(Some(Self { tip: tip.to_owned(), checkouts: Vec::new() })),
        }
    }

    fn among_worktrees(run: &mut dyn Runner, main: &Checkout, name: &str) -> Result<Option<Self>> {
        let lock = main.lock_worktrees();
        let listing = main.git(["worktree", "list", "--porcelain"]).shielded().output(run)?;
        drop(lock);
        let (mut path, mut tip, mut found) = (Vec::new(), &b""[..], None::<Self>);
        for line in listing.split(|&byte| byte == b'\n') {
            if let Some(first_line) = line.strip_prefix(b"worktree ") {
                path = first_line.to_vec();
            } else if let Some(commit) = line.strip_prefix(b"HEAD ") {
                tip = commit;
            } else if line.strip_prefix(b"branch ") != Some(name.as_bytes()) {
                // Before git 2.36 the listing has no way to escape a newline in a path.
                path.extend([b"\n", line].concat());
            } else if tip.iter().any(|&digit| digit != b'0') {
                let checkout = match canonical(OsText::from_bytes(&*path).path()) {
                    // That is how git names a main worktree whose git directory is elsewhere.
                    root if root == main.git_dir => Some(main.clone()),
                    // Another repository may have taken the place of a deleted one.
                    root => Checkout::at(&root).filter(|it| it.shares_repository(main)),
                };
                let tip = String::from_utf8_lossy(tip).into_owned();
                found.get_or_insert(Self { tip, checkouts: Vec::new() }).checkouts.extend(checkout);
            }
        }
        Ok(found)
    }

    /// Fails unless `branch` is at `tip`.
    pub fn expect(run: &mut dyn Runner, main: &Checkout, branch: &str, tip: &str) -> Result<Self> {
        let what = match Self::look_up(run, main, branch)? {
            Some(found) if found.tip == tip => return Ok(found),
            Some(found) => format!("has moved from {} to {}", abbreviate(tip), abbreviate(&found.tip)),
            None => "has been deleted".to_owned(),
        };
        Err(Error::target_moved(branch, &what))
    }
}

impl Checkout {
    /// The hash of the commit that `revision` names.
    pub fn commit(&self, run: &mut dyn Runner, revision: &str) -> Result<String> {
        self.git(["rev-parse", "--verify", &format!("{revision}^{{commit}}")]).text(run)
    }

    /// Like [`Self::commit`], for one that may not exist.
    pub fn find_commit(&self, run: &mut dyn Runner, revision: &str) -> Result<Option<String>> {
        self.git(["rev-parse", "--verify", "--quiet", &format!("{revision}^{{commit}}")]).text_if_any(run)
    }

    pub fn tree(&self, run: &mut dyn Runner, commit: &str) -> Result<String> {
        self.git(["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).text(run)
    }

    /// It is empty if `HEAD` is detached. The branch may have no commit yet.
    pub fn current_branch(&self, run: &mut dyn Runner) -> Result<OsText> {
        Ok(OsText::from_bytes(self.git(["branch", "--show-current"]).output(run)?.trim_ascii_end()))
    }

    pub fn is_branch(&self, run: &mut dyn Runner, name: &str) -> Result<bool> {
        self.git(["show-ref", "--verify", "--quiet", &branch_ref(name)]).succeeds(run)
    }

    /// Whether `commit` is `revision` or an ancestor of it.
    pub fn contains(&self, run: &mut dyn Runner, revision: &str, commit: &str) -> Result<bool> {
        self.git(["merge-base", "--is-ancestor", commit, revision]).shielded().succeeds(run)
    }

    /// Like [`Self::contains`], but commits that have been rebased, as by `git pull --rebase`, count too.
    pub fn contains_changes(&self, run: &mut dyn Runner, revision: &str, commit: &str) -> Result<bool> {
        let range = format!("{revision}...{commit}");
        let missing = self.git(["rev-list", "--cherry-pick", "--right-only", "--no-merges", &range, "--"]);
        Ok(missing.attempt(run)?.is_ok_and(|commits| commits.is_empty()))
    }

    /// Whether any of `tips` has a commit that none of `others` has. Revisions that do not exist are ignored.
    pub fn has_commits_beyond(
        &self,
        run: &mut dyn Runner,
        tips: &[String],
        others: &[String],
    ) -> Result<bool> {
        let list = self.git(["rev-list", "--max-count=1", "--ignore-missing"]).args(tips);
        Ok(!list.args(["--not"]).args(others).args(["--"]).output(run)?.is_empty())
    }

    /// It is on disk on return.
    pub fn set_ref(&self, run: &mut dyn Runner, name: &str, commit: &str) -> Result<()> {
        self.git(["update-ref", name, commit]).settings(SYNC_REFERENCES).shielded().run(run)?;
        self.sync_ref(name)
    }

    pub fn delete_ref(&self, run: &mut dyn Runner, name: &str) -> Result<()> {
        self.git(["update-ref", "-d", name]).shielded().run(run)
    }

    /// Does nothing if the branch is gone, or someone has it checked out.
    pub fn delete_branch(&self, run: &mut dyn Runner, name: &str) -> Result<()> {
        let _lock = self.lock_worktrees();
        self.git(["branch", "-D", name]).without_hooks().shielded().succeeds(run).map(drop)
    }
}
