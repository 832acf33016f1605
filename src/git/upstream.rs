//! The remote branch that a local one follows.

use serde::{Deserialize, Serialize};

use super::durability::SYNC_OBJECTS;
use super::{Checkout, Error, Result, Runner, abbreviate, branch_ref};
use crate::contract::{self, FailureCode};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Upstream {
    remote: String,
    /// Its name on the remote.
    reference: String,
    /// The local reference that records where it is.
    pub tracking: String,
}

impl Upstream {
    pub fn of(run: &mut dyn Runner, main: &Checkout, branch: &str) -> Result<Self> {
        let format = "--format=%(upstream:remoteref) %(upstream) %(upstream:remotename)";
        let found = main.git(["for-each-ref", "--count=1", format, &branch_ref(branch)]).text(run)?;
        match <[String; 3]>::try_from(Vec::from_iter(found.splitn(3, ' ').map(str::to_owned))) {
            // The remote `.` is this repository.
            Ok([reference, tracking, remote]) if remote != "." && !tracking.is_empty() => {
                Ok(Self { remote, reference, tracking })
            }
            _ => Err(contract::Error::conflict(format!(
                "{branch} has no upstream to push to; set one with `git push --set-upstream REMOTE {branch}`"
            ))
            .into()),
        }
    }

    /// `origin/main`
    pub fn name(&self) -> &str {
        self.tracking.strip_prefix("refs/remotes/").unwrap_or(&self.tracking)
    }

    /// Returns its tip.
    pub fn fetch(&self, run: &mut dyn Runner, main: &Checkout) -> Result<String> {
        let options =
            ["--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"];
        let refspec = format!("+{}:{}", self.reference, self.tracking);
        let fetch =
            || main.git(["fetch"]).args(options).args(["--", &self.remote, &refspec]).settings(SYNC_OBJECTS);
        // It may meet a worktree that is half registered, but is too slow to lock others out every time.
        if !fetch().succeeds(run)? {
            drop(main.lock_worktrees());
            fetch().run(run)?;
        }
        main.commit(run, &self.tracking)
    }

    /// Whether it held `commit` when it was last fetched or pushed to.
    pub fn held(&self, run: &mut dyn Runner, main: &Checkout, commit: &str) -> Result<bool> {
        main.contains(run, &self.tracking, commit)
    }

    /// Advances it from `old` to `new`, which descends from that.
    pub fn push(&self, run: &mut dyn Runner, main: &Checkout, old: &str, new: &str) -> Result<()> {
        // The lease forces nothing here. It also refuses a remote that has gone back, whose dropped commits a plain
        // push would restore.
        let lease = format!("--force-with-lease={}:{old}", self.reference);
        let push = main.git(["push", "--quiet", "--no-follow-tags", &lease, "--", &self.remote]);
        let Err(message) = push.args([format!("{new}:{}", self.reference)]).shown().attempt(run)? else {
            return Ok(());
        };
        // The connection may have failed after the remote took it.
        match self.fetch(run, main) {
            Ok(_) if self.held(run, main, new)? => Ok(()),
            Ok(tip) if tip != old => Err(self.moved(old, &tip)),
            _ => Err(Error::git(message)),
        }
    }

    pub fn moved(&self, old: &str, new: &str) -> Error {
        Error::target_moved(
            self.name(),
            &format!("has moved from {} to {}", abbreviate(old), abbreviate(new)),
        )
    }

    /// Whichever of the local branch's tip and its own holds the other.
    pub fn newer_tip(&self, run: &mut dyn Runner, main: &Checkout, local: &str, own: &str) -> Result<String> {
        for (newer, older) in [(own, local), (local, own)] {
            if newer == older || main.contains(run, newer, older)? {
                return Ok(newer.to_owned());
            }
        }
        let message =
            format!("the branch and {} each have commits that the other lacks; pull first", self.name());
        Err(Error::failed(FailureCode::TargetMoved, message))
    }
}

impl Checkout {
    /// The newest commit of `tip` that has been published on `branch`: on its upstream, or a remote's branch of that name.
    pub(super) fn published_part(
        &self,
        run: &mut dyn Runner,
        tip: &str,
        branch: &str,
    ) -> Result<Option<String>> {
        let (local, remote) = (branch_ref(branch), format!("refs/remotes/*/{branch}"));
        let found =
            self.git(["for-each-ref", "--format=%(refname) %(upstream)", &local, &remote]).text(run)?;
        let published = Vec::from_iter(found.split_whitespace().filter(|it| it.starts_with("refs/remotes/")));
        if published.is_empty() {
            return Ok(None);
        }
        self.git(["merge-base", tip]).args(published).text_if_any(run)
    }
}
