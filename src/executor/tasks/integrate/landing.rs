//! Taking a plan as far as it goes: deciding what lands, pushing it, and moving the branch.

use super::candidates::Candidates;
use super::plan::{Plan, Push};
use super::still_submitted;
use crate::contract::task::IntegrateTask;
use crate::contract::{Code, Error, Result, to_json};
use crate::executor::tasks::preparation::Preparation;
use crate::executor::tasks::settle;
use crate::executor::{Halt, Run};
use crate::git::{Branch, Checkout, MoveError, Upstream, abbreviate, branch_ref};
use crate::hooks;
use crate::store::tasks::integrations::PlannedMove;

pub struct Integration {
    pub request: IntegrateTask,
    pub main: Checkout,
    pub plan: Plan,
    /// The upstream holds the candidate.
    pub is_pushed: bool,
    /// An attempt that failed had landed the candidate.
    pub had_landed: bool,
}

impl Integration {
    pub fn land(&mut self, run: &mut Run) -> Result<(), Halt> {
        if !run.is_continuation() {
            self.plan.progress.forget_failures();
        } else if self.plan.progress.checking.is_some() {
            self.candidates(run)?.continue_check()?;
        } else if self.plan.candidate_commit.is_none()
            && self.plan.tasks.iter().all(|it| it.verdict.is_some())
        {
            return Ok(());
        }
        settle::settle(run, &self.main)?;
        let Some(branch) = self.begin(run)? else {
            self.had_landed = !run.is_continuation();
            return Ok(());
        };
        loop {
            if self.plan.candidate_commit.is_none() {
                self.candidates(run)?.decide()?;
            }
            let Some(candidate) = self.plan.candidate_commit.clone() else { return Ok(()) };
            let project = &run.operation().project;
            if run.hold_queue(project, |run| self.apply(run, candidate, branch.clone()))? {
                return Ok(());
            }
            self.plan.candidate_commit = None;
        }
    }

    /// False if a submission has been withdrawn, so that the others must be stacked again.
    fn apply(&mut self, run: &mut Run, candidate: String, branch: Branch) -> Result<bool, Halt> {
        run.check()?;
        let planned = match self.record_intent(run, candidate) {
            Err(error) if error.code == Code::Conflict => return Ok(false),
            planned => planned?,
        };
        hooks::point("integrate.before_lock");
        let moved = match self.push_and_move(run, &planned, branch) {
            Err(MoveError::Incomplete(error)) => return Err(error.into()),
            Err(MoveError::Unchanged(error)) => Err(error.into()),
            Ok(()) => Ok(true),
        };
        settle::conclude(run, run.operation().id, &planned, moved.is_ok() || self.is_pushed)?;
        moved
    }

    fn candidates<'a, 'r>(&'a mut self, run: &'a mut Run<'r>) -> Result<Candidates<'a, 'r>, Halt> {
        Candidates::new(run, &self.main, &mut self.plan, self.request.strategy)
    }

    /// The branch, which is where the plan expects it. `None` if an earlier attempt has left nothing to do.
    fn begin(&mut self, run: &mut Run) -> Result<Option<Branch>, Halt> {
        let Self { main, plan, .. } = self;
        let Some(expected_tip) = &plan.expected_tip else { return self.resolve(run).map(Some) };
        if let Some(Push { upstream, expected_tip, .. }) = &plan.push {
            let tip = upstream.fetch(run, main)?;
            self.is_pushed =
                plan.candidate_commit.as_ref().map_or(Ok(false), |it| upstream.held(run, main, it))?;
            if !self.is_pushed && tip != *expected_tip {
                return Err(upstream.moved(expected_tip, &tip).into());
            }
        }
        if let Some(candidate) = &plan.candidate_commit
            && self.is_pushed == plan.push.is_some()
            && main.contains(run, &branch_ref(&plan.target_branch), candidate)?
        {
            return Ok(None);
        }
        Ok(Some(Branch::expect(run, main, &plan.target_branch, expected_tip)?))
    }

    /// Adds to the plan what is only known when its turn comes.
    fn resolve(&mut self, run: &mut Run) -> Result<Branch, Halt> {
        let Self { main, plan, .. } = self;
        let name = &plan.target_branch;
        let branch = Branch::look_up(run, main, name)?.ok_or_else(|| {
            let commits = Vec::from_iter(plan.tasks.iter().map(|it| abbreviate(&it.submitted_commit))).join(", ");
            Error::conflict(format!(
                "its base, {name}, is no longer a branch; bring it back with `git branch {name} NEW_NAME`, or merge {commits} by hand and close with --override"
            ))
        })?;
        if self.request.push {
            let upstream = Upstream::of(run, main, name)?;
            let expected_tip = upstream.fetch(run, main)?;
            let start = upstream.newer_tip(run, main, &branch.tip, &expected_tip)?;
            plan.push = Some(Push { upstream, expected_tip, start });
        }
        // An integration that this one waited for may have changed the checks.
        let ahead = plan.push.as_ref().map(|it| it.start.as_str()).filter(|&it| it != branch.tip);
        let project = &run.operation().project;
        let current = Preparation::for_integration(run, project, name, ahead)?.run_by(&run.operation().actor);
        let held = plan.preparation.gates();
        if let Some(gate) = current.gates().iter().find(|gate| !held.contains(gate)) {
            return Err(
                Error::conflict(format!("the checks now need the gate {gate}; integrate again")).into()
            );
        }
        (plan.preparation, plan.expected_tip) = (current, Some(branch.tip.clone()));
        Ok(branch)
    }

    /// From here on, the submissions cannot be withdrawn. Fails with a conflict if one has been.
    fn record_intent(&self, run: &Run, candidate_commit: String) -> Result<PlannedMove> {
        let planned = PlannedMove {
            target_branch: self.plan.target_branch.clone(),
            expected_tip: self.plan.expected_tip.clone().unwrap_or_default(),
            candidate_commit,
            upstream: self.plan.push.as_ref().map(|it| it.upstream.tracking.clone()),
            submissions: self.plan.landings(),
        };
        let (project, id) = (run.operation().project.clone(), run.operation().id);
        let (plan, is_pushed) = (self.plan.clone(), self.is_pushed);
        run.host().store.write(move |tx| {
            let mut revocable = plan.tasks.iter().filter(|it| it.landing().is_some() && !is_pushed);
            revocable.try_for_each(|it| still_submitted(tx, it).map(drop))?;
            tx.begin_applying(&project, id, &planned)?;
            tx.set_plan(id, &to_json(&plan))?;
            Ok(planned.clone())
        })
    }

    /// The push comes first, since a local branch that cannot be pushed would have to be taken back.
    fn push_and_move(
        &mut self,
        run: &mut Run,
        planned: &PlannedMove,
        branch: Branch,
    ) -> Result<(), MoveError> {
        let local = settle::branch_move(planned, run.operation().id);
        if let Some(Push { upstream, expected_tip, .. }) = self.plan.push.as_ref().filter(|_| !self.is_pushed)
        {
            local.check(run, &self.main, branch.clone())?;
            if *expected_tip != local.new {
                upstream.push(run, &self.main, expected_tip, &local.new)?;
            }
            self.is_pushed = true;
            hooks::point("integrate.after_push");
        }
        if local.old == local.new { Ok(()) } else { local.apply(run, &self.main, branch) }
    }
}
