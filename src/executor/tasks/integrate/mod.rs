//! `task.integrate`, the merge queue: stack the submissions, check the top, and move the branch once.

mod candidates;
mod landing;
mod plan;
mod results;
mod search;

use self::landing::Integration;
use self::plan::{Entry, Plan};
use super::preparation::Preparation;
use super::{follow_up, refusal, shared_policy, title, wrong_state};
use crate::contract::agent::OPERATOR;
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::task::{Assignment, IntegrateTask, Integrated, NamedTask, Task, TaskState};
use crate::contract::{Error, Operation, OperationId, OsText, Result, State, to_json};
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::git::{self, Checkout, Direct, abbreviate};
use crate::store::queues::Lock;
use crate::store::{Db, Tx};

const MOST_TASKS: usize = 100;

fn submitted_work(db: &Db, task: &Task) -> Result<Assignment> {
    match (task.state, task.assignment_id) {
        _ if task.base.is_none() => {
            Err(refusal(task, "integrated", "it was made outside a git repository, so just close it"))
        }
        (TaskState::Submitted | TaskState::Integrated, Some(id)) => db.assignment(id),
        _ => Err(wrong_state(task, "integrated")),
    }
}

/// Fails with a conflict if the submission has been withdrawn or replaced.
fn still_submitted(db: &Db, entry: &Entry) -> Result<Assignment> {
    let work = submitted_work(db, &db.task(entry.task_id)?)?;
    if work.submitted_commit() != Some(&entry.submitted_commit) {
        return Err(Error::conflict(
            "the submission has been replaced; a new `coyard integrate` takes the new one",
        ));
    }
    Ok(work)
}

fn named_work(db: &Db, project: &OsText, named: &NamedTask) -> Result<Assignment> {
    let task = db.resolve_task(project, &named.task_id)?;
    let work = submitted_work(db, &task)?;
    if work.submitted_nothing() {
        let why =
            "its submission changes nothing; `task close` accepts that, and `task reject` hands it back";
        return Err(refusal(&task, "integrated", why));
    }
    let (submitted, Some(expected)) = (work.submitted_commit().unwrap_or_default(), &named.expected_commit)
    else {
        return Ok(work);
    };
    if !(7..=64).contains(&expected.len()) || !expected.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        let message = "give the expected commit as its hash, or the first seven digits of that or more";
        return Err(Error::invalid(message).argument("expected_commit"));
    }
    if !submitted.starts_with(&expected.to_ascii_lowercase()) {
        let why = format!(
            "what is submitted is {}, not {}; review it first",
            abbreviate(submitted),
            abbreviate(expected)
        );
        return Err(refusal(&task, "integrated", why));
    }
    Ok(work)
}

impl IntegrateTask {
    fn check_arguments(&self) -> Result<()> {
        let ways = [self.task_id.is_some(), !self.tasks.is_empty(), self.all];
        let (argument, message) = match ways.into_iter().filter(|&is_used| is_used).count() {
            0 => ("task_id", "name the tasks to integrate, or pass --all"),
            2.. => ("all", "give only one of a task, a list of tasks and --all"),
            _ if self.expected_commit.is_some() && self.task_id.is_none() => {
                ("expected_commit", "an expected commit is for exactly one task")
            }
            _ if self.base.is_some() && !self.all => ("base", "--base goes with --all"),
            _ if self.tasks.len() > MOST_TASKS => ("tasks", "an integration takes at most 100 tasks"),
            _ => return Ok(()),
        };
        Err(Error::invalid(message).argument(argument))
    }

    /// The submissions that it asks for, in order. There is at least one, and they have one base.
    fn select(&self, db: &Db, project: &OsText) -> Result<Vec<Assignment>> {
        let only = self
            .task_id
            .clone()
            .map(|task_id| NamedTask { task_id, expected_commit: self.expected_commit.clone() });
        let mut selected = Vec::<Assignment>::new();
        for named in only.iter().chain(&self.tasks) {
            let work = named_work(db, project, named)?;
            if selected.iter().all(|it| it.id != work.id) {
                selected.push(work);
            }
        }
        if self.all {
            let is_for_base =
                |it: &Assignment| it.base.is_some() && (self.base.is_none() || it.base == self.base);
            let waiting = db.waiting_submissions(project)?.into_iter();
            selected.extend(waiting.filter(|it| is_for_base(it) && !it.submitted_nothing()).take(MOST_TASKS));
        }
        let mut bases = selected.iter().filter_map(|it| it.base.as_deref());
        let base =
            bases.next().ok_or_else(|| Error::not_found("no submission is waiting to be integrated"))?;
        if let Some(other) = bases.find(|&it| it != base) {
            let advice = if self.all { "choose one with --base" } else { "integrate them separately" };
            return Err(Error::invalid(format!("some are for {base} and some for {other}; {advice}"))
                .argument("base"));
        }
        Ok(selected)
    }
}

impl Executor for IntegrateTask {
    const POLICY: Policy = shared_policy(Role::Lead).in_browser();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        self.check_arguments()?;
        let selected = host.store.read(|db| self.select(db, &call.project))?;
        let base = selected.first().and_then(|it| it.base.clone()).unwrap_or_default();
        let title = match &selected[..] {
            [only] => title("integrate", &host.store.read(|db| db.task(only.task_id))?),
            _ => format!("integrate {} tasks into {base}", selected.len()),
        };
        let preparation =
            Preparation::for_integration(&mut Direct(&call.inheritance.env), &call.project, &base, None)?;
        let schedule = Schedule { gates: preparation.gates(), parallel: true, ..Schedule::default() };
        let entry =
            |it: &Assignment| Entry::new(it.task_id, it.submitted_commit().unwrap_or_default().to_owned());
        let may_change_checks = !self.all && call.actor.name == OPERATOR;
        let plan = Plan::new(selected.iter().map(entry).collect(), base, may_change_checks, preparation);
        Ok(Work { plan: Some(to_json(&plan)), lock: Some(Lock::Integration), ..Work::new(title, schedule) })
    }

    fn execute(self, run: &mut Run) -> Result<Integrated, Halt> {
        git::clear_repository_variables(run.env_mut());
        let plan = run.host().store.read(|db| Plan::of(db, run.operation()))?;
        let main = Checkout::of(&run.operation().project)?;
        let mut integration = Integration { request: self, main, plan, is_pushed: false, had_landed: false };
        match integration.land(run) {
            Ok(()) => integration.finish(run, None),
            Err(Halt::Failed(failure)) => integration.finish(run, Some(failure)),
            Err(halt) => Err(halt),
        }
    }

    fn ended(tx: &Tx, id: OperationId, state: State) -> Result<()> {
        if state == State::Succeeded {
            return Ok(());
        }
        let operation = tx.operation(id)?;
        if operation.was_interrupted() {
            follow_up::settle(tx, &operation.project, id)?;
        }
        Plan::of(tx, &operation)?.tasks.iter().try_for_each(|it| follow_up::tidy_task(tx, it.task_id, id))
    }

    /// How far it got can be seen in git.
    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
