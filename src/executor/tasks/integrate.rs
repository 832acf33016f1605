//! The merge queue: plan, join, verify, move.

use serde::{Deserialize, Serialize};

use super::close::{close, planned_task};
use super::preparation::Preparation;
use super::{follow_up, refusal, settle, shared_policy, title, worktree, wrong_state};
use crate::contract::command::Schedule;
use crate::contract::fields::to_fields;
use crate::contract::page::fingerprint;
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentState, Closure, IntegrateTask, Integrated, IntegrationPlan, Task, TaskId, TaskState,
};
use crate::contract::{Error, FailureCode, Operation, OperationId, Result, State, to_json};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{self, Branch, Checkout, MoveError, Submission, Workspace};
use crate::hooks;
use crate::store::{Db, Tx};

#[derive(Serialize, Deserialize)]
struct Plan {
    task_id: TaskId,
    /// What was submitted at acceptance. A later submission has not been reviewed.
    requested_commit: Option<String>,
    #[serde(flatten)]
    preparation: Preparation,
    /// Added on getting the gate.
    #[serde(flatten)]
    resolved: Option<IntegrationPlan>,
}

fn submitted_work(db: &Db, task: &Task) -> Result<Assignment> {
    match (task.state, task.assignment_id) {
        _ if task.base.is_none() => {
            Err(refusal(task, "integrated", "it was made outside a git repository, so just close it"))
        }
        (TaskState::Submitted | TaskState::Integrated, Some(id)) => db.assignment(id),
        _ => Err(wrong_state(task, "integrated")),
    }
}

/// Fails unless what `plan` integrates is still submitted.
fn check_submitted(db: &Db, plan: &IntegrationPlan) -> Result<()> {
    let now = db.assignment(plan.assignment_id)?;
    match now.state {
        AssignmentState::Submitted if now.submitted_commit() == Some(&plan.submitted_commit) => Ok(()),
        AssignmentState::Submitted => Err(replaced()),
        state => Err(Error::conflict(format!("the submission no longer stands: its assignment is {state}"))),
    }
}

fn replaced() -> Error {
    Error::conflict("the submission has been replaced; a new `coyard integrate` takes the new one")
}

/// Adds what an integration resolved on getting the gate to its operation's plan.
fn save_plan(tx: &Tx, id: OperationId, resolved: &IntegrationPlan) -> Result<()> {
    let mut plan = to_fields(&tx.operation(id)?.plan);
    plan.extend(to_fields(resolved));
    tx.set_plan(id, &plan.into())
}

fn workspace_root(run: &Run) -> std::path::PathBuf {
    let project = &run.operation().project;
    worktree::path(run.host(), project, &format!("candidate-{:012x}", fingerprint(project.bytes()) >> 16))
}

pub fn remove_workspace(run: &mut Run, main: &Checkout) -> Result<(), Halt> {
    let root = workspace_root(run);
    if root.exists() { worktree::remove(run, main, &root) } else { Ok(()) }
}

/// One run of an integration.
struct Attempt<'a> {
    main: &'a Checkout,
    preparation: &'a Preparation,
    work: Assignment,
    plan: IntegrationPlan,
    start_was_dropped: bool,
}

impl Attempt<'_> {
    /// Takes the plan as far as it goes. False if the target needed no change.
    fn carry_out(&mut self, run: &mut Run, target: Branch) -> Result<bool, Halt> {
        remove_workspace(run, self.main)?;
        let checked = self.make_candidate(run);
        let removed = remove_workspace(run, self.main);
        let candidate = checked.inspect_err(|halt| drop(self.hand_back(run, halt)))?;
        removed?;
        if candidate == self.plan.expected_tip {
            return Ok(false);
        }
        run.check()?;
        let (project, id, plan) = (run.operation().project.clone(), run.operation().id, self.plan.clone());
        run.host().store.write(move |tx| {
            check_submitted(tx, &plan)?;
            tx.begin_applying(&project, id, &plan)?;
            save_plan(tx, id, &plan)
        })?;
        hooks::point("integrate.before_lock");
        let moved = match settle::branch_move(&self.plan, id).apply(run, self.main, target) {
            Ok(()) => Ok(true),
            Err(MoveError::Unchanged(error)) => Err(error.into()),
            Err(MoveError::Incomplete(error)) => return Err(error.into()),
        };
        settle::conclude(run, id, &self.plan, moved.is_ok())?;
        moved
    }

    fn make_candidate(&mut self, run: &mut Run) -> Result<String, Halt> {
        let (project, ignores_sparsity) = (&run.operation().project, self.preparation.verifies());
        let mut workspace =
            Workspace { main: self.main, root: workspace_root(run), project, ignores_sparsity };
        let joined = self.plan.candidate_commit.clone().map_or_else(|| self.join(run, &mut workspace), Ok);
        self.plan.candidate_commit = joined.as_ref().ok().cloned();
        let (id, plan) = (run.operation().id, self.plan.clone());
        run.host().store.write(move |tx| save_plan(tx, id, &plan))?;
        hooks::point("integrate.after_plan");
        let candidate = joined?;
        if self.preparation.verifies() && !self.plan.verified && candidate != self.plan.expected_tip {
            let worktree = workspace.check_out(run, &candidate)?;
            self.preparation.check(
                run,
                &worktree,
                &self.main.counterpart(project.path(), &worktree.root),
                &candidate,
            )?;
            self.plan.verified = true;
            hooks::point("integrate.after_verify");
        }
        Ok(candidate)
    }

    fn join(&mut self, run: &mut Run, workspace: &mut Workspace) -> Result<String, Halt> {
        let Self { work, plan, .. } = self;
        let summary = work.submission.as_ref().map(|it| it.summary.as_str()).unwrap_or_default();
        let submission = Submission {
            commit: &plan.submitted_commit,
            start: work.base_commit.as_deref(),
            branch: &plan.target_branch,
            strategy: plan.strategy,
            message: &format!("{}\n\n{summary}\n\nCoyard-Task: {}", work.title, work.task_id),
        };
        let joined = submission.join(run, workspace, &plan.expected_tip)?;
        (plan.strategy, self.start_was_dropped) = (joined.strategy, joined.start_was_dropped);
        joined.outcome.map_err(Halt::Failed)
    }

    /// Keeps a failure that is the work's own, for whoever takes the work up again.
    fn hand_back(&self, run: &Run, halt: &Halt) -> Result<()> {
        let (branch, Some(failure)) = (&self.plan.target_branch, halt.failure()) else { return Ok(()) };
        // A plain rebase would bring back what the target has dropped.
        let rebase = match self.work.base_commit.as_ref().filter(|_| self.start_was_dropped) {
            Some(start) => format!("Run `git rebase --onto {branch} {start}`"),
            None => format!("Rebase on {branch}"),
        };
        let advice = match failure.code {
            FailureCode::MergeConflict => {
                format!("{rebase}, resolve the conflicts, and submit again.")
            }
            FailureCode::VerifyFailed => {
                format!("{rebase}, fix this, and submit again. The output ended:\n\n{}", run.last_output())
            }
            FailureCode::PreconditionFailed => "If it is not clear which, ask.".to_owned(),
            _ => return Ok(()),
        };
        let (plan, id) = (self.plan.clone(), run.operation().id);
        let feedback = format!("Integration {id} failed: {}. {advice}", failure.message);
        run.host().store.write(move |tx| {
            check_submitted(tx, &plan)?;
            tx.change_assignment(plan.assignment_id, id, |it| it.feedback = Some(feedback.clone())).map(drop)
        })
    }
}

/// What an integration finds on getting the gate.
enum Start {
    Applied(IntegrationPlan),
    Pending(IntegrationPlan, Branch),
}

impl IntegrateTask {
    fn check_expected(&self, task: &Task, submitted: &str) -> Result<()> {
        let Some(expected) = &self.expected_commit else { return Ok(()) };
        if !(7..=64).contains(&expected.len()) || !expected.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            let message = "give the expected commit as its hash, or the first seven digits of that or more";
            return Err(Error::invalid(message).argument("expected_commit"));
        }
        if submitted.starts_with(&expected.to_ascii_lowercase()) {
            return Ok(());
        }
        let why = format!(
            "what is submitted is {}, not {}; review it first",
            git::abbreviate(submitted),
            git::abbreviate(expected)
        );
        Err(refusal(task, "integrated", why))
    }

    /// Where a retry starts, with the plan that an earlier attempt made.
    fn resume(run: &mut Run, main: &Checkout, plan: IntegrationPlan) -> Result<Start, Halt> {
        if let Some(candidate) = &plan.candidate_commit
            && main.contains(run, &git::branch_ref(&plan.target_branch), candidate)?
        {
            return Ok(Start::Applied(plan));
        }
        let target = Branch::expect(run, main, &plan.target_branch, &plan.expected_tip)?;
        run.host().store.read(|db| check_submitted(db, &plan))?;
        Ok(Start::Pending(plan, target))
    }

    fn plan_anew(&self, run: &mut Run, main: &Checkout, planned: &Plan) -> Result<Start, Halt> {
        let work = run.host().store.read(|db| submitted_work(db, &db.task(planned.task_id)?))?;
        if work.submitted_commit() != planned.requested_commit.as_deref() {
            return Err(replaced().into());
        }
        if let Some(applied) = settle::standing_integration(run, main, &work)? {
            return Ok(Start::Applied(applied.clone()));
        }
        let (branch, id, by) = (work.base.clone().unwrap_or_default(), work.id, run.operation().id);
        let target = Branch::look_up(run, main, &branch)?;
        let target =
            target.ok_or_else(|| Error::conflict(format!("its base, {branch}, is no longer a branch; bring it back with `git branch {branch} NEW_NAME`, or merge {} by hand and close the task with --override", git::abbreviate(work.submitted_commit().unwrap_or_default()))))?;
        if work.integration.is_some() {
            run.say(format_args!("its earlier integration has been taken off {branch}"));
            let resubmit = |it: &mut Assignment| {
                if it.state == AssignmentState::Integrated {
                    (it.state, it.integration) = (AssignmentState::Submitted, None);
                }
            };
            run.host().store.write(move |tx| tx.change_assignment(id, by, resubmit))?;
        }
        let plan = IntegrationPlan {
            assignment_id: id,
            strategy: self.strategy,
            target_branch: branch,
            expected_tip: target.tip.clone(),
            submitted_commit: work.submitted_commit().unwrap_or_default().to_owned(),
            candidate_commit: None,
            verified: false,
        };
        Ok(Start::Pending(plan, target))
    }
}

impl Executor for IntegrateTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        let task = host.store.read(|db| db.resolve_task(&call.project, &self.task_id))?;
        let work = host.store.read(|db| submitted_work(db, &task))?;
        let requested_commit = work.submitted_commit().map(str::to_owned);
        self.check_expected(&task, requested_commit.as_deref().unwrap_or_default())?;
        let preparation = Preparation::for_integration(call, work.base.as_deref().unwrap_or_default())?;
        let schedule = Schedule { gates: preparation.gates(), ..Schedule::default() };
        let plan = Some(to_json(&Plan { task_id: task.id, requested_commit, preparation, resolved: None }));
        Ok(Work { plan, ..Work::new(title("integrate", &task), schedule) })
    }

    fn execute(self, run: &mut Run) -> Result<Integrated, Halt> {
        git::clear_repository_variables(run.env_mut());
        let (planned, main): (Plan, _) = (run.plan()?, Checkout::of(&run.operation().project)?);
        settle::settle(run, &main)?;
        let start = match planned.resolved.clone() {
            Some(kept) => Self::resume(run, &main, kept)?,
            None => self.plan_anew(run, &main, &planned)?,
        };
        let (has_moved, plan) = match start {
            Start::Applied(plan) => (false, plan),
            Start::Pending(plan, target) => {
                let work = run.host().store.read(|db| db.assignment(plan.assignment_id))?;
                let mut attempt = Attempt {
                    main: &main,
                    preparation: &planned.preparation,
                    work,
                    plan,
                    start_was_dropped: false,
                };
                (attempt.carry_out(run, target)?, attempt.plan)
            }
        };
        let (task_id, id, applied) = (planned.task_id, run.operation().id, plan.clone());
        if !has_moved {
            run.host().store.write(move |tx| settle::record_applied(tx, &applied, id))?;
        }
        let mut result = Integrated { task_id, plan, already_applied: !has_moved, closed: None };
        if self.close {
            run.set_result(&result);
            let (task, work) = run
                .host()
                .store
                .read(|db| Ok((db.task(task_id)?, db.assignment(result.plan.assignment_id)?)))?;
            if !matches!(task.state, TaskState::Integrated | TaskState::Closed) {
                return Err(wrong_state(&task, "closed").into());
            }
            let (by, summary) = (run.operation().actor.clone(), work.submission.map(|it| it.summary));
            result.closed = Some(close(run, task, Closure { by, summary, override_reason: None })?);
        }
        Ok(result)
    }

    fn ended(tx: &Tx, id: OperationId, state: State) -> Result<()> {
        if state == State::Succeeded {
            return Ok(());
        }
        let operation = tx.operation(id)?;
        if operation.was_interrupted() {
            follow_up::settle(tx, &operation.project, id)?;
        }
        planned_task(&operation).map_or(Ok(()), |task| follow_up::tidy_task(tx, task, id))
    }

    /// How far it got can be seen in git.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
