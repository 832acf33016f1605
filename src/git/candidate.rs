//! Joining submitted commits to a branch's tip, which gives a candidate for its next tip.

use std::collections::{BTreeSet, HashSet};

use super::command::Git;
use super::durability::SYNC_OBJECTS;
use super::{Checkout, Error, Result, Runner, Workspace, abbreviate, branch_ref, name_files};
use crate::contract::git::Strategy;
use crate::contract::{Failure, FailureCode, OsText};

pub struct Submission<'a> {
    pub commit: &'a str,
    /// The commit that the work began from.
    pub start: Option<&'a str>,
    /// The branch that it is for.
    pub branch: &'a str,
    pub strategy: Strategy,
    /// For a merge or a squash.
    pub message: &'a str,
}

pub struct Joined {
    /// The candidate, or what is wrong with the submission.
    pub outcome: Result<String, Failure>,
    /// Another than the one asked for, if that could lose work.
    pub strategy: Strategy,
    /// The commit after which the candidate's commits are the submission's own.
    pub onto: String,
    /// The branch no longer holds the commit that the work began from.
    pub start_was_dropped: bool,
}

pub(super) fn start_is_gone(branch: &str, start: &str) -> String {
    let start = abbreviate(start);
    format!(
        "{branch} no longer holds {start}, which the work began from; in the worktree, run `git rebase --onto {branch} {start}`"
    )
}

impl Submission<'_> {
    pub fn join(&self, run: &mut dyn Runner, workspace: &mut Workspace, tip: &str) -> Result<Joined> {
        let (main, mut strategy, mut tip) = (&workspace.main.clone(), self.strategy, tip);
        // Other people's commits must stay as they are.
        let published = self.published_commits(run, main, tip)?;
        match &published {
            Some(newest) if main.contains(run, newest, tip)? => tip = newest,
            Some(_) if strategy != Strategy::Merge => {
                run.say(&format!(
                    "merging, since the submission holds published commits that {} lacks",
                    self.branch
                ));
                strategy = Strategy::Merge;
            }
            _ => {}
        }
        let listing = main.git(["rev-list", "--parents", self.commit, "--not", tip, "--"]).text(run)?;
        // Each commit that the tip lacks, followed by its parents.
        let new_commits = Vec::from_iter(listing.lines().map(|line| Vec::from_iter(line.split(' '))));
        let has_merges = new_commits.iter().any(|it| it.len() > 2);
        // If the branch has been rewritten since the work began, what it dropped must not come back.
        let dropped = self.start.filter(|&start| new_commits.iter().any(|it| it[0] == start));
        let branch = self.branch;
        let outcome = if new_commits.is_empty() {
            Ok(tip.to_owned())
        } else if let Some(failure) = self.later_dropped_commit(run, main, &new_commits, dropped)? {
            Err(failure)
        } else if let Some(start) = dropped {
            if has_merges || strategy != Strategy::Rebase {
                Err(Failure { code: FailureCode::MergeConflict, message: start_is_gone(branch, start) })
            } else {
                let short = abbreviate(start);
                run.say(&format!("{branch} no longer holds {short}, which the work began from, so only later commits are taken"));
                self.combine(run, workspace, strategy, tip, start)?
            }
        } else if strategy == Strategy::Rebase && new_commits.iter().any(|it| it.contains(&tip)) {
            Ok(self.commit.to_owned())
        } else {
            if strategy == Strategy::Rebase && has_merges {
                run.say("merging instead of rebasing, which would drop what the submission's merge commits changed");
                strategy = Strategy::Merge;
            }
            self.combine(run, workspace, strategy, tip, tip)?
        };
        Ok(Joined { outcome, strategy, onto: tip.to_owned(), start_was_dropped: dropped.is_some() })
    }

    /// The newest of the commits that the submission took from a remote, if `tip` lacks it.
    fn published_commits(&self, run: &mut dyn Runner, main: &Checkout, tip: &str) -> Result<Option<String>> {
        let Some(newest) = main.published_part(run, self.commit, self.branch)? else { return Ok(None) };
        let known = Vec::from_iter([tip].into_iter().chain(self.start).map(str::to_owned));
        let is_new = !known.contains(&newest)
            && main.has_commits_beyond(run, std::slice::from_ref(&newest), &known)?;
        Ok(is_new.then_some(newest))
    }

    /// A later commit that the branch has had and dropped may have come from it, or be the work's own that was tried
    /// there. Only a person can say which.
    fn later_dropped_commit(
        &self,
        run: &mut dyn Runner,
        main: &Checkout,
        new_commits: &[Vec<&str>],
        start: Option<&str>,
    ) -> Result<Option<Failure>> {
        let commits = new_commits.iter().skip(1).map(|it| it[0]);
        let (earlier, branch) = (Vec::from_iter(commits.take_while(|&it| Some(it) != start)), self.branch);
        if earlier.is_empty() {
            return Ok(None);
        }
        let tips = main
            .git(["rev-list", "--walk-reflogs", "--max-count=1000", &branch_ref(branch), "--"])
            .text(run)?;
        let tips: HashSet<&str> = tips.lines().collect();
        Ok(earlier.into_iter().find(|commit| tips.contains(commit)).map(abbreviate).map(|commit| Failure {
            code: FailureCode::PreconditionFailed,
            message: format!(
                "the work holds {commit}, which has been taken off {branch}; in the worktree, leave it out with `git rebase --onto {branch} {commit}` or keep it with `git rebase --force-rebase {branch}`, and submit again"
            ),
        }))
    }

    /// Has git carry out the strategy. A rebase takes the commits after `upstream`.
    fn combine(
        &self,
        run: &mut dyn Runner,
        workspace: &mut Workspace,
        strategy: Strategy,
        tip: &str,
        upstream: &str,
    ) -> Result<Result<String, Failure>> {
        let (worktree, commit) = (workspace.check_out(run, tip)?, self.commit);
        workspace.head = None;
        let prefix = if strategy == Strategy::Merge { "Merge: " } else { "" };
        let (message, cleanup) = (format!("--message={prefix}{}", self.message), "--cleanup=whitespace");
        let join = match strategy {
            // Git would skip a commit whose patch the branch ever had, even if it was reverted since.
            Strategy::Rebase => worktree
                .joining(&["rebase", "--quiet", "--merge", "--reapply-cherry-picks", "--empty=drop"])
                .args(["--onto", tip, upstream, commit]),
            Strategy::Merge => {
                worktree.joining(&["merge", "--quiet", "--no-ff", "--no-edit", cleanup, &message, commit])
            }
            Strategy::Squash => worktree.joining(&["merge", "--quiet", "--squash", "--ff", commit]),
        };
        if let Err(message) = join.attempt(run)? {
            let files = worktree.conflicts(run)?;
            if files.is_empty() {
                return Err(Error::git(worktree.unnormalised(run)?.unwrap_or(message)));
            }
            let message = format!("the submission conflicts with {} in {}", self.branch, name_files(&files));
            return Ok(Err(Failure { code: FailureCode::MergeConflict, message }));
        }
        let is_unchanged = ["diff-index", "--quiet", "--cached", "--ignore-submodules=none", "HEAD", "--"];
        if strategy == Strategy::Squash && !worktree.git(is_unchanged).succeeds(run)? {
            worktree.joining(&["commit", "--quiet", cleanup, &message]).run(run)?;
        }
        Ok(Ok(workspace.head.insert(worktree.commit(run, "HEAD")?).clone()))
    }
}

impl Checkout {
    /// Hooks are for a person's own commits, and settings must not move other branches, hide a conflict or reword.
    pub(super) fn joining(&self, words: &[&str]) -> Git<'_> {
        let settings = [
            "rebase.updateRefs=false",
            "rebase.autoSquash=false",
            "rerere.enabled=false",
            "commit.cleanup=verbatim",
        ];
        self.git(words).without_hooks().settings(settings).settings(SYNC_OBJECTS)
    }

    /// Explains the files that look edited in a worktree that has just been checked out, if there are any.
    fn unnormalised(&self, run: &mut dyn Runner) -> Result<Option<String>> {
        let files: Vec<OsText> = self.git(["diff", "--name-only", "-z"]).records(run)?;
        Ok((!files.is_empty()).then(|| format!(
            "git sees changes in {} straight after a checkout, as when line endings disagree with .gitattributes; run `git add --renormalize .` on the base, and commit",
            name_files(&files)
        )))
    }

    pub fn conflicts(&self, run: &mut dyn Runner) -> Result<BTreeSet<OsText>> {
        self.git(["diff-files", "--name-only", "--diff-filter=U", "-z"]).records(run)
    }
}
