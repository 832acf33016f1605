//! Answering a search: joining submissions and checking the results, in the base's workspace.

use super::plan::{Landing, Plan, Refusal, Verdict, join_key};
use super::search::{Answer, Oracle, search};
use super::still_submitted;
use crate::contract::git::Strategy;
use crate::contract::task::{Assignment, AssignmentState, IntegrationPlan};
use crate::contract::{Code, Failure, FailureCode, OsText};
use crate::executor::tasks::checks;
use crate::executor::{Halt, Run};
use crate::git::{self, Checkout, Comparison, Joined, Submission, Workspace, abbreviate};
use crate::hooks;

pub struct Candidates<'a, 'r> {
    run: &'a mut Run<'r>,
    main: &'a Checkout,
    plan: &'a mut Plan,
    strategy: Strategy,
    workspace: Workspace,
    /// The base is taken to pass only because it did in an earlier integration.
    is_base_assumed: bool,
}

impl<'a, 'r> Candidates<'a, 'r> {
    pub fn new(
        run: &'a mut Run<'r>,
        main: &'a Checkout,
        plan: &'a mut Plan,
        strategy: Strategy,
    ) -> Result<Self, Halt> {
        let workspace = plan.preparation.workspace(run, main, &plan.target_branch)?;
        Ok(Self { run, main, plan, strategy, workspace, is_base_assumed: false })
    }

    /// Gives every task a verdict, and the plan its candidate.
    pub fn decide(&mut self) -> Result<(), Halt> {
        let (mut tip, count) = (self.plan.start(), self.plan.tasks.len());
        self.plan.tasks.iter_mut().for_each(|it| it.verdict = None);
        let mut decided = search(self, &tip, count)?;
        let refusals = decided.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
        if self.doubts_base(refusals.filter(|it| it.failure.code == FailureCode::VerifyFailed).count())? {
            decided = search(self, &tip, count)?;
        }
        let mut verdicts = Vec::new();
        for (submission, outcome) in decided {
            let landing = outcome.map(|commit| {
                let onto = std::mem::replace(&mut tip, commit);
                self.plan.progress.joins[&join_key(submission, &onto)].clone()
            });
            verdicts.push((submission, landing));
        }
        let needs_push = self.plan.push.as_ref().is_some_and(|push| push.expected_tip != tip);
        let needs_move = self.plan.expected_tip.as_ref() != Some(&tip);
        let has_candidate = (needs_push || needs_move) && verdicts.iter().any(|it| it.1.is_ok());
        // Commits that only the local branch has are checked too before they are pushed.
        if has_candidate
            && needs_push
            && tip == self.plan.start()
            && let Err(broken) = self.check_base()?
        {
            return Err(Halt::Failed(broken.failure));
        }
        let verified = self.plan.progress.passed.contains(&tip);
        for (submission, landing) in verdicts {
            self.plan.tasks[submission].verdict =
                Some(landing.map_or_else(Verdict::Refused, |mut landing| {
                    landing.plan.verified |= verified;
                    Verdict::Lands(landing)
                }));
        }
        (self.plan.candidate_commit, self.plan.verified) = (has_candidate.then_some(tip), verified);
        Ok(())
    }

    /// Counts `failures` against a base that was assumed to pass, unless something else has passed. True if it must now
    /// be checked after all.
    fn doubts_base(&mut self, failures: usize) -> Result<bool, Halt> {
        let base = self.plan.start();
        if !self.is_base_assumed || self.plan.progress.passed.iter().any(|it| *it != base) {
            return Ok(false);
        }
        let (project, tree, checks) = self.verified_key(&base)?;
        self.is_base_assumed = self.run.host().store.write(move |tx| {
            tx.add_failures(&project, &tree, &checks, failures)?;
            tx.is_verified(&project, &tree, &checks)
        })?;
        Ok(!self.is_base_assumed && self.plan.progress.passed.remove(&base))
    }

    fn join_work(&mut self, submission: usize, work: &Assignment, onto: &str) -> Answer<Landing, Self> {
        if let Some(plan) = self.earlier_integration(work, onto)? {
            return Ok(Ok(Landing { plan, is_new: false }));
        }
        let (branch, commit) = (self.plan.target_branch.clone(), work.submitted_commit().unwrap_or_default());
        let summary = work.submission.as_ref().map(|it| it.summary.as_str()).unwrap_or_default();
        let message = &format!("{}\n\n{summary}\n\nCoyard-Task: {}", work.title, work.task_id);
        let (start, strategy) = (work.base_commit.as_deref(), self.strategy);
        let joining = Submission { commit, start, branch: &branch, strategy, message };
        let Joined { outcome, strategy, onto: own_base, start_was_dropped } =
            match joining.join(self.run, &mut self.workspace, onto) {
                Err(git::Error::Failed(it)) => return Ok(Err(Refusal::blameless(it.code, it.message))),
                joined => joined?,
            };
        let candidate = match outcome {
            Ok(candidate) => candidate,
            Err(failure) => {
                let advice = match start.filter(|_| start_was_dropped) {
                    _ if failure.code != FailureCode::MergeConflict => {
                        "If it is not clear which, ask.".to_owned()
                    }
                    // A merge, or a plain rebase, would bring back what the branch has dropped.
                    Some(start) => format!(
                        "Run `git rebase --onto {branch} {start}`, resolve the conflicts, and submit again."
                    ),
                    None => advice("edit out the conflict markers"),
                };
                return Ok(Err(Refusal::blaming(failure, advice, String::new())));
            }
        };
        if let Some(refusal) = self.refuse_changed_checks(submission, &own_base, &candidate)? {
            return Ok(Err(refusal));
        }
        let is_new = candidate != onto;
        let plan = IntegrationPlan {
            assignment_id: work.id,
            strategy,
            target_branch: branch,
            expected_tip: own_base,
            submitted_commit: commit.to_owned(),
            candidate_commit: Some(candidate),
            verified: false,
        };
        Ok(Ok(Landing { plan, is_new }))
    }

    /// One that has been taken off the branch since is forgotten.
    fn earlier_integration(
        &mut self,
        work: &Assignment,
        onto: &str,
    ) -> Result<Option<IntegrationPlan>, Halt> {
        let Some(plan) = &work.integration else { return Ok(None) };
        if self.main.contains_changes(self.run, onto, plan.candidate_commit.as_deref().unwrap_or_default())? {
            return Ok(Some(plan.clone()));
        }
        self.run.say(format_args!(
            "the earlier integration of {} is not on {}",
            work.task_id, plan.target_branch
        ));
        let (id, by) = (work.id, self.run.operation().id);
        let resubmit = |it: &mut Assignment| {
            if it.state == AssignmentState::Integrated {
                (it.state, it.integration) = (AssignmentState::Submitted, None);
            }
        };
        self.run.host().store.write(move |tx| tx.change_assignment(id, by, resubmit))?;
        Ok(None)
    }

    fn refuse_changed_checks(
        &mut self,
        submission: usize,
        from: &str,
        to: &str,
    ) -> Result<Option<Refusal>, Halt> {
        let (project, entry) = (&self.run.operation().project, &mut self.plan.tasks[submission]);
        let comparison = Comparison::of_commits(self.main.clone(), from.to_owned(), to.to_owned());
        entry.changed_checks = checks::changed_by(self.run, project, &comparison)?;
        if entry.changed_checks.is_empty() || self.plan.may_change_checks {
            return Ok(None);
        }
        let (task, keys) = (entry.task_id, entry.changed_checks.join(", "));
        let message = format!(
            "the submission changes the checks ({keys}), so it lands only if the operator names it: `coyard integrate {task}`"
        );
        Ok(Some(Refusal::blameless(FailureCode::ChecksChanged, message)))
    }

    fn run_check(&mut self, commit: &str) -> Answer<(), Self> {
        let worktree = self.workspace.lend(self.run, commit)?;
        self.plan.progress.checking = Some(commit.to_owned());
        self.plan.save(self.run)?;
        hooks::point("integrate.after_plan");
        self.end_check(&worktree, commit)
    }

    /// Sees through the check that an earlier daemon began, before anything else can touch its files.
    pub fn continue_check(&mut self) -> Result<(), Halt> {
        match self.plan.progress.checking.clone().zip(self.workspace.as_it_is()) {
            Some((commit, worktree)) => self.end_check(&worktree, &commit).map(drop),
            None => Ok(()),
        }
    }

    fn end_check(&mut self, worktree: &Checkout, commit: &str) -> Answer<(), Self> {
        let is_base = commit == self.plan.start();
        let (progress, printed) = (&mut self.plan.progress, self.run.printed());
        let failure = self.plan.preparation.check(self.run, worktree, commit, progress.checks_ended + 1)?;
        (progress.checking, progress.checks_ended) = (None, progress.checks_ended + 1);
        let outcome = match failure {
            None => {
                progress.passed.insert(commit.to_owned());
                // The caches may be what made the others fail.
                progress.failed.retain(|_, _| !(is_base && progress.has_cleared_caches));
                let (project, tree, checks) = self.verified_key(commit)?;
                self.run.host().store.write(move |tx| tx.add_verified(&project, &tree, &checks))?;
                Ok(())
            }
            Some(Failure { message, .. }) => {
                let message = format!("{} failed verification: {message}", abbreviate(commit));
                let failure = Failure { code: FailureCode::VerifyFailed, message };
                let refusal = Refusal::blaming(failure, advice("fix this"), self.run.output_since(printed));
                progress.failed.insert(commit.to_owned(), refusal.clone());
                Err(refusal)
            }
        };
        self.plan.save(self.run)?;
        hooks::point("integrate.after_verify");
        Ok(outcome)
    }

    fn verified_key(&mut self, commit: &str) -> Result<(OsText, String, String), Halt> {
        let tree = self.main.tree(self.run, commit)?;
        Ok((self.run.operation().project.clone(), tree, self.plan.preparation.fingerprint(self.run.env())))
    }

    fn check_once(&mut self, commit: &str, announcement: Option<&str>) -> Answer<(), Self> {
        let progress = &self.plan.progress;
        if !self.plan.preparation.verifies() || progress.passed.contains(commit) {
            return Ok(Ok(()));
        }
        if let Some(refusal) = progress.failed.get(commit) {
            return Ok(Err(refusal.clone()));
        }
        announcement.iter().for_each(|line| self.run.say(line));
        self.run_check(commit)
    }
}

fn advice(what: &str) -> String {
    format!(
        "Bring the base into the worktree with `coyard task sync`, which resuming the task does by itself; then {what}, and submit again with --commit."
    )
}

impl Oracle for Candidates<'_, '_> {
    type Commit = String;
    type Reason = Refusal;
    type Error = Halt;

    fn join(&mut self, submission: usize, onto: &String) -> Answer<String, Self> {
        let work = match self.run.host().store.read(|db| still_submitted(db, &self.plan.tasks[submission])) {
            Err(error) if error.code == Code::Conflict => {
                return Ok(Err(Refusal::blameless(FailureCode::PreconditionFailed, error.to_string())));
            }
            work => work?,
        };
        let key = join_key(submission, onto);
        let joined = match self.plan.progress.joins.get(&key) {
            Some(known) => Ok(known.clone()),
            None => self.join_work(submission, &work, onto)?,
        };
        Ok(joined.map(|landing| {
            let commit = landing.plan.candidate_commit.clone().filter(|_| landing.is_new);
            self.plan.progress.joins.insert(key, landing);
            commit.unwrap_or_else(|| onto.clone())
        }))
    }

    fn check(&mut self, commit: &String) -> Answer<(), Self> {
        let mut joins = self.plan.progress.joins.values().filter(|it| it.is_new).map(|it| &it.plan);
        let top = joins
            .find(|it| it.candidate_commit.as_ref() == Some(commit))
            .filter(|_| self.plan.tasks.len() > 1);
        let top =
            top.map(|it| self.run.host().store.read(|db| db.assignment(it.assignment_id))).transpose()?;
        let line = top.map(|it| format!("checking the stack up to {}: {}", it.task_id.short(), it.title));
        self.check_once(commit, line.as_deref())
    }

    fn check_base(&mut self) -> Answer<(), Self> {
        let (base, branch) = (self.plan.start(), self.plan.target_branch.clone());
        let (project, tree, checks) = self.verified_key(&base)?;
        if !self.plan.progress.has_cleared_caches {
            if self.run.host().store.read(|db| db.is_verified(&project, &tree, &checks))? {
                self.is_base_assumed |= self.plan.progress.passed.insert(base.clone());
            }
            if self.check_once(&base, Some(&format!("checking whether {branch} passes by itself")))?.is_ok() {
                return Ok(Ok(()));
            }
            self.workspace.remove(self.run)?;
            self.plan.progress.failed.remove(&base);
            self.plan.progress.has_cleared_caches = true;
        }
        let checked = self.check_once(&base, Some(&format!("checking {branch} again, without caches")))?;
        Ok(checked.map_err(|Refusal { failure, .. }| {
            let hint = self.plan.preparation.location_hint(self.run.host());
            let message = format!("{branch} is broken without this work, since {}{hint}", failure.message);
            Refusal::blameless(FailureCode::BaseBroken, message)
        }))
    }
}
