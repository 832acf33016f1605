//! Giving a task to one owner, with a branch and a worktree.
//!
//! Any kind of operation can claim. Its executor calls, each from its method of the same purpose: [`Claim::plan`],
//! [`Claim::accept`], [`Claim::prepare`], [`ended`] and [`retrying`]. One that goes on running while the work is
//! done also calls [`start_work`].

mod prepare;

use serde::{Deserialize, Serialize};

use super::preparation::Preparation;
use super::{follow_up, refusal, settled_assignment, shared_policy, title, worktree, wrong_state};
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::task::{
    Assignment, AssignmentId, AssignmentState, ClaimTask, Claimed, Task, TaskId, TaskState,
};
use crate::contract::{Error, Operation, OperationId, OsText, Result, State, to_json};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{Checkout, Direct, clear_repository_variables};
use crate::store::{Db, Tx};

/// Whose unfinished assignment a claim may take up, in the worktree that it has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resume {
    /// Only the claimant's, and only if its work came back.
    Own,
    /// Anyone's, unless an operation still supervises it. The caller has made sure that its owner is gone.
    Any,
}

/// What a claim resolves before it is accepted. Keep it in the operation's plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Claim {
    /// Without one, the oldest that is ready at acceptance.
    task_id: Option<TaskId>,
    pub assignment_id: AssignmentId,
    worktree: OsText,
    /// The project's place in that worktree, whose gate the claim may hold.
    pub lane: OsText,
    #[serde(skip)]
    branch_prefix: String,
    /// The branch that `preparation` is for.
    base: Option<String>,
    preparation: Preparation,
}

impl Claim {
    /// Also returns the task that `reference` names, as it is now.
    pub fn plan(host: &Host, call: &mut Call, reference: Option<&str>) -> Result<(Self, Option<Task>)> {
        let task =
            reference.map(|it| host.store.read(|db| db.resolve_task(&call.project, it))).transpose()?;
        clear_repository_variables(&mut call.inheritance.env);
        let (project, git) = (&call.project, &mut Direct(&call.inheritance.env));
        let base = task.as_ref().and_then(|task| task.base.clone());
        let preparation = Preparation::for_claim(git, project, base.as_deref())?.run_by(&call.actor.name);
        let current = task.as_ref().and_then(|task| task.assignment_id);
        let assignment_id = current.unwrap_or_else(AssignmentId::generate);
        let worktree = match current.map(|id| host.store.read(|db| db.assignment(id))).transpose()? {
            Some(Assignment { worktree: Some(root), .. }) => root.0.into(),
            _ => preparation.worktree_path(host, project, &assignment_id.short())?,
        };
        let main = Checkout::holding(project.path());
        let lane = main.as_ref().map_or(worktree.clone(), |main| main.counterpart(project.path(), &worktree));
        // Git cannot have both a branch `coyard` and branches below `coyard/`.
        let is_taken = main.map_or(Ok(false), |main| main.has_branch(git, "coyard"))?;
        let branch_prefix = if is_taken { "coyard-" } else { "coyard/" };
        let claim = Self {
            task_id: task.as_ref().map(|task| task.id),
            assignment_id,
            worktree: worktree.into(),
            lane: lane.into(),
            branch_prefix: branch_prefix.to_owned(),
            base,
            preparation,
        };
        Ok((claim, task))
    }

    /// The named gates of the `setup` action.
    pub fn gates(&self) -> Vec<String> {
        self.preparation.gates()
    }

    /// Gives the task to `owner`, in the transaction that accepts the operation.
    pub fn accept(&self, tx: &Tx, call: &Call, owner: &str, resume: Resume) -> Result<Assignment> {
        let task = match self.task_id {
            Some(id) => tx.task(id)?,
            None => tx.ready_tasks(&call.project, 1)?.pop().ok_or_else(|| {
                Error::not_found(format!("no task of {} is ready to be claimed", call.project))
            })?,
        };
        match settled_assignment(tx, &task, "claimed")? {
            Some(held) if held.id == self.assignment_id && may_resume(tx, &held, owner, resume)? => tx
                .change_assignment(held.id, call.id, |it| {
                    (it.owner, it.operation_id) = (owner.into(), call.id)
                }),
            _ => self.assign(tx, call, &task, owner),
        }
    }

    fn assign(&self, tx: &Tx, call: &Call, task: &Task, owner: &str) -> Result<Assignment> {
        check_ready(tx, task)?;
        if tx.assignment(self.assignment_id).is_ok() {
            return Err(refusal(task, "claimed", "it changed hands just now"));
        }
        let (id, has_git) = (self.assignment_id, task.base.is_some());
        let branch = format!(
            "{}{}{}",
            self.branch_prefix,
            worktree::slug(&task.title),
            id.short().to_ascii_lowercase()
        );
        let assignment = Assignment {
            id,
            task_id: task.id,
            project: task.project.clone(),
            title: task.title.clone(),
            state: AssignmentState::Preparing,
            owner: owner.to_owned(),
            operation_id: call.id,
            directory: if has_git { &self.lane } else { &task.project }.clone(),
            worktree: has_git.then(|| self.worktree.clone()),
            worktree_removed: false,
            branch: has_git.then_some(branch),
            base: task.base.clone(),
            base_commit: None,
            copied: Vec::new(),
            submission: None,
            feedback: None,
            integration: None,
            created_at: tx.now(),
            updated_at: tx.now(),
        };
        tx.create_assignment(&assignment).map(|()| assignment)
    }
}

fn check_ready(db: &Db, task: &Task) -> Result<()> {
    if task.state != TaskState::Open {
        return Err(wrong_state(task, "claimed"));
    }
    match db.dependencies_of(task.id)?.into_iter().find(|it| it.state != TaskState::Closed) {
        Some(first) => Err(refusal(
            task,
            "claimed",
            format_args!("it comes after {}, which is {}", first.id, first.state),
        )),
        None => Ok(()),
    }
}

fn may_resume(db: &Db, held: &Assignment, owner: &str, resume: Resume) -> Result<bool> {
    let is_allowed = match resume {
        Resume::Own => held.owner == owner && held.is_resumable(),
        Resume::Any => held.state == AssignmentState::Working || held.is_resumable(),
    };
    let has_processes = db.has_processes(held.operation_id)?;
    if is_allowed && has_processes && db.state_of(held.operation_id)?.is_terminal() {
        let why = format!(
            "what {} left running in its worktree is being stopped; try again in a moment",
            held.owner
        );
        return Err(refusal(&db.task(held.task_id)?, "claimed", why));
    }
    Ok(is_allowed && !has_processes && db.agent_at_work_on(held)?.is_none())
}

fn held_by(db: &Db, operation: OperationId) -> Result<Assignment> {
    let held = db.assignment_claimed_by(operation)?.filter(|it| !it.state.has_ended());
    held.ok_or_else(|| Error::conflict("the task was closed, cancelled or given to another in the meantime"))
}

/// Hands a prepared assignment to its owner. From here on, the task stays assigned however the operation ends.
pub fn start_work(tx: &Tx, operation: OperationId) -> Result<Assignment> {
    let held = held_by(tx, operation)?;
    if held.state != AssignmentState::Preparing && !held.is_resumable() {
        return Ok(held);
    }
    settled_assignment(tx, &tx.task(held.task_id)?, "resumed")?;
    tx.change_assignment(held.id, operation, |it| it.state = AssignmentState::Working)
}

/// Completes a claim that succeeded, and reopens the task of one that did not. Removes what is no longer needed.
pub fn ended(tx: &Tx, operation: OperationId, state: State) -> Result<()> {
    let Some(held) = tx.assignment_claimed_by(operation)? else { return Ok(()) };
    if held.state == AssignmentState::Preparing {
        let next =
            if state == State::Succeeded { AssignmentState::Working } else { AssignmentState::Abandoned };
        tx.change_assignment(held.id, operation, |it| it.state = next)?;
    }
    vacated(tx, operation)
}

/// Removes the worktree that was kept only for `operation`, or for the agent that it launched.
pub fn vacated(tx: &Tx, operation: OperationId) -> Result<()> {
    let held = tx.assignment_claimed_by(operation)?;
    let done = held.filter(|it| it.state.has_ended() && it.state != AssignmentState::Released);
    done.map_or(Ok(()), |done| follow_up::tidy(tx, &done, operation))
}

/// Passes the claim of `last` on to `attempt`, unless the task has gone another way since.
pub fn retrying(tx: &Tx, last: &Operation, attempt: OperationId) -> Result<Assignment> {
    let held = tx.assignment_claimed_by(last.id)?;
    let held = held.ok_or_else(|| Error::conflict("its task has been taken up by another since"))?;
    let (task, was_abandoned) = (tx.task(held.task_id)?, held.state == AssignmentState::Abandoned);
    if was_abandoned {
        check_ready(tx, &task)?;
    } else if held.state != AssignmentState::Working && !held.is_resumable() {
        return Err(wrong_state(&task, "claimed"));
    }
    tx.change_assignment(held.id, attempt, |it| {
        it.operation_id = attempt;
        if was_abandoned {
            (it.state, it.base_commit, it.worktree_removed) = (AssignmentState::Preparing, None, false);
        }
    })
}

/// What a claimant needs to know.
pub fn describe(db: &Db, assignment: Assignment) -> Result<Claimed> {
    let earlier = db.assignments_of(assignment.task_id)?.into_iter();
    let earlier = earlier.filter(|it| it.state == AssignmentState::Released && !it.worktree_removed);
    let feedback = db.standing_feedback(&assignment)?;
    let Assignment { id, task_id, title, directory, worktree, branch, .. } = assignment;
    let earlier_worktrees = earlier.filter_map(|it| it.worktree).collect();
    Ok(Claimed {
        task_id,
        title,
        assignment_id: id,
        directory,
        worktree,
        branch,
        feedback,
        earlier_worktrees,
    })
}

impl Executor for ClaimTask {
    const POLICY: Policy = shared_policy(Role::Worker);

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        let (claim, task) = Claim::plan(host, call, self.task_id.as_deref())?;
        let title = task.map_or("claim the next task".to_owned(), |task| title("claim", &task));
        let work = Work::new(title, Schedule { gates: claim.gates(), ..Schedule::default() });
        let (lane, plan) = (Some(claim.lane.clone()), Some(to_json(&claim)));
        let accept =
            move |tx: &Tx, call: &Call| claim.accept(tx, call, &call.actor.name, Resume::Own).map(drop);
        Ok(Work { lane, plan, on_accept: Some(Box::new(accept)), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Claimed, Halt> {
        let assignment = run.plan::<Claim>()?.prepare(run)?;
        let names = crate::isolation::leaking_variables(run.env(), assignment.directory.path()).join(", ");
        if !names.is_empty() {
            run.say(format_args!(
                "{names} would make tests in the worktree use your checkout; `coyard do` redirects that"
            ));
        }
        let id = run.operation().id;
        if assignment.state != AssignmentState::Preparing {
            run.host().store.write(move |tx| start_work(tx, id))?;
        }
        Ok(run.host().store.read(|db| describe(db, assignment))?)
    }

    fn ended(tx: &Tx, id: OperationId, state: State) -> Result<()> {
        ended(tx, id, state)
    }

    fn retrying(tx: &Tx, last: &Operation, attempt: OperationId, _rerun: bool) -> Result<()> {
        retrying(tx, last, attempt).map(drop)
    }
}
