//! Joining a submission to its target and checking the result, in a worktree that lasts only for that.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use super::git::{self, name_files, records};
use super::preparation::Preparation;
use super::repository::Checkout;
use super::worktree;
use crate::contract::page::fingerprint;
use crate::contract::task::{Assignment, IntegrationPlan, Strategy};
use crate::contract::{Error, FailureCode};
use crate::executor::{Halt, Run};
use crate::hooks;

/// The integration's own worktree, made when it is first needed. The project's gate keeps it to one at a time.
pub struct Bench<'a> {
    main: &'a Checkout,
    root: PathBuf,
    /// The project's place in it.
    directory: PathBuf,
    checkout: Option<Checkout>,
    is_used: bool,
    /// It has every file, even if the main checkout is sparse.
    pub is_whole: bool,
    /// The commit that the work began from, if joining found that the target has dropped it.
    pub dropped: Option<String>,
}

impl<'a> Bench<'a> {
    pub fn new(run: &Run, main: &'a Checkout) -> Self {
        let project = &run.operation().project;
        let root = worktree::place(
            run.host(),
            project,
            &format!("candidate-{:012x}", fingerprint(project.bytes()) >> 16),
        );
        let directory = main.counterpart(project.path(), &root);
        Self { main, is_used: root.exists(), root, directory, checkout: None, is_whole: false, dropped: None }
    }

    /// Removes it, or the one that an interrupted integration left.
    pub fn clear(&mut self, run: &mut Run) -> Result<(), Halt> {
        self.checkout = None;
        if !std::mem::take(&mut self.is_used) {
            return Ok(());
        }
        worktree::discard(run, self.main, &self.root)
    }

    fn check_out(&mut self, run: &mut Run, commit: &str) -> Result<Checkout, Halt> {
        self.clear(run)?;
        self.is_used = true;
        // Forced, in case a crash left it registered.
        let made = worktree::add(
            run,
            self.main,
            &self.root,
            &["--force", "--force", "--detach", commit],
            self.is_whole,
        )?;
        hooks::point("integrate.after_worktree");
        Ok(self.checkout.insert(made).clone())
    }

    /// The commit that the target is to have. It changes the plan's strategy if following that could lose work.
    pub fn join(
        &mut self,
        run: &mut Run,
        plan: &mut IntegrationPlan,
        work: &Assignment,
    ) -> Result<String, Halt> {
        let (tip, submitted) = (plan.expected_tip.as_str(), plan.submitted_commit.as_str());
        let new_commits =
            self.main.git(["rev-list", "--parents", submitted, "--not", tip, "--"]).text(run)?;
        if new_commits.is_empty() {
            return Ok(tip.to_owned());
        }
        let has_merges = new_commits.lines().any(|line| line.split(' ').count() > 2);
        // If the target has been rewritten since the work began, what it dropped must not come back with the work.
        let dropped =
            work.base_commit.as_deref().filter(|start| new_commits.lines().any(|it| it.starts_with(start)));
        self.check_nothing_else_was_dropped(run, plan, &new_commits, dropped)?;
        self.dropped = dropped.map(str::to_owned);
        if let Some(start) = dropped {
            let (branch, start) = (&plan.target_branch, git::brief(start));
            let fact = format!("{branch} no longer holds {start}, which the work began from");
            if has_merges || plan.strategy != Strategy::Rebase {
                let message = format!("{fact}; in the worktree, run `git rebase --onto {branch} {start}`");
                return Err(Halt::failed(FailureCode::MergeConflict, message));
            }
            run.say(format_args!("{fact}, so only the commits after that are taken"));
        }
        if plan.strategy == Strategy::Rebase && dropped.is_none() {
            if new_commits.split_whitespace().any(|commit| commit == tip) {
                return Ok(submitted.to_owned());
            }
            if has_merges {
                run.say("merging instead of rebasing, which would drop what the submission's merge commits changed");
                plan.strategy = Strategy::Merge;
            }
        }
        self.combine(run, plan, work, dropped.unwrap_or(tip))
    }

    /// A later commit that the target has had and dropped may have come from it, or be the work's own on trial there.
    /// Only a person can say which.
    fn check_nothing_else_was_dropped(
        &self,
        run: &mut Run,
        plan: &IntegrationPlan,
        new_commits: &str,
        start: Option<&str>,
    ) -> Result<(), Halt> {
        let commits = new_commits.lines().filter_map(|line| line.split(' ').next());
        let earlier = Vec::from_iter(commits.skip(1).take_while(|&commit| Some(commit) != start));
        if earlier.is_empty() {
            return Ok(());
        }
        let branch = &plan.target_branch;
        let tips = self
            .main
            .git(["rev-list", "--walk-reflogs", "--max-count=1000", &git::branch_ref(branch), "--"])
            .text(run)?;
        let tips: HashSet<&str> = tips.lines().collect();
        let Some(commit) = earlier.into_iter().find(|commit| tips.contains(commit)).map(git::brief) else {
            return Ok(());
        };
        Err(Error::conflict(format!(
            "the work holds {commit}, which has been taken off {branch}; in the worktree, leave it out with `git rebase --onto {branch} {commit}` or keep it with `git rebase --force-rebase {branch}`, and submit again"
        ))
        .into())
    }

    /// Has git carry out the strategy. A rebase takes the commits after `upstream`.
    fn combine(
        &mut self,
        run: &mut Run,
        plan: &IntegrationPlan,
        work: &Assignment,
        upstream: &str,
    ) -> Result<String, Halt> {
        let (tip, submitted) = (plan.expected_tip.as_str(), plan.submitted_commit.as_str());
        let bench = self.check_out(run, if plan.strategy == Strategy::Rebase { submitted } else { tip })?;
        // Hooks are for a person's own commits, and settings must not move other branches, hide a conflict or reword.
        let git = |words: &[&str]| {
            let settings = [
                "rebase.updateRefs=false",
                "rebase.autoSquash=false",
                "rerere.enabled=false",
                "commit.cleanup=verbatim",
            ];
            settings.into_iter().fold(bench.git(words).without_hooks(), |git, setting| git.setting(setting))
        };
        let (message, cleanup) =
            (format!("--message={}", commit_message(plan.strategy, work)), "--cleanup=whitespace");
        let join = match plan.strategy {
            // Git would skip a commit whose patch the target ever had, even if it was reverted since.
            Strategy::Rebase => {
                git(&["rebase", "--quiet", "--merge", "--reapply-cherry-picks", "--empty=drop"])
                    .args(["--onto", tip, upstream])
            }
            Strategy::Merge => {
                git(&["merge", "--quiet", "--no-ff", "--no-edit", cleanup, &message, submitted])
            }
            Strategy::Squash => git(&["merge", "--quiet", "--squash", "--ff", submitted]),
        };
        if let Err(complaint) = join.attempt(run)? {
            let unmerged = bench.git(["diff-files", "--name-only", "--diff-filter=U", "-z"]).output(run)?;
            let files: BTreeSet<_> = records(&unmerged).collect();
            let conflict =
                format!("the submission conflicts with {} in {}", plan.target_branch, name_files(&files));
            return Err(match files.is_empty() {
                true => git::failed(complaint),
                false => Halt::failed(FailureCode::MergeConflict, conflict),
            });
        }
        if plan.strategy == Strategy::Squash
            && !git(&["diff-index", "--quiet", "--cached", "--ignore-submodules=none", "HEAD", "--"])
                .succeeds(run)?
        {
            git(&["commit", "--quiet", cleanup, &message]).run(run)?;
        }
        bench.git(["rev-parse", "--verify", "HEAD"]).text(run)
    }

    /// Runs `setup` and `verify` on the candidate.
    pub fn verify(&mut self, run: &mut Run, candidate: &str, preparation: &Preparation) -> Result<(), Halt> {
        let bench = match self.checkout.clone() {
            Some(joined_here) => joined_here,
            None => self.check_out(run, candidate)?,
        };
        let checked = preparation
            .copy_into(run, &bench, &self.directory)
            .and_then(|()| preparation.set_up(run, &self.directory))
            .and_then(|()| preparation.verify(run, &self.directory));
        checked.map_err(|halt| match halt.failure() {
            Some(cause) if cause.code != FailureCode::ExecutorFailed => Halt::failed(
                FailureCode::VerifyFailed,
                format!(
                    "the merged result, {}, failed verification: {}",
                    git::brief(candidate),
                    cause.message
                ),
            ),
            _ => halt,
        })
    }
}

fn commit_message(strategy: Strategy, work: &Assignment) -> String {
    let prefix = if strategy == Strategy::Merge { "Merge: " } else { "" };
    let summary = work.submission.as_ref().map(|it| it.summary.as_str()).unwrap_or_default();
    format!("{prefix}{}\n\n{summary}\n\nCoyard-Task: {}", work.title, work.task_id)
}
