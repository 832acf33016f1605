//! `agent.spawn`: a claim, and then a provider supervised in its worktree.

use serde::{Deserialize, Serialize};

use super::registry::Draft;
use super::{attempts, provider, transcript};
use crate::config::providers;
use crate::contract::agent::{DEFAULT_TIMEOUT, SpawnAgent, Spawned};
use crate::contract::command::Schedule;
use crate::contract::request::{Actor, Role};
use crate::contract::task::{AssignmentId, TaskId, TaskState};
use crate::contract::{Error, Operation, OperationId, Result, State, to_json};
use crate::executor::kind::needs_rerun;
use crate::executor::run::Command;
use crate::executor::tasks::claim::{self, Claim};
use crate::executor::tasks::shared_policy;
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::hooks;
use crate::store::Tx;

/// The key of the provider's command.
const PROVIDER: &str = "provider";

#[derive(Clone, Serialize, Deserialize)]
struct Plan {
    agent: String,
    task_id: TaskId,
    assignment_id: AssignmentId,
    command: Vec<String>,
    claim: Claim,
}

impl Executor for SpawnAgent {
    const POLICY: Policy = shared_policy(Role::Lead).with_terminal();

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        let (claim, task) = Claim::plan(host, call, Some(&self.task_id))?;
        let task = task.ok_or_else(|| Error::internal("the claim has no task"))?;
        let declared = provider::declared_for(host, call, &task)?;
        let command = provider::template(declared, &self.provider, "command", |provider| provider.command)?;
        provider::check_could_take_over(call, &task, &command)?;
        let draft = provider::new_agent(host, call, &self.provider, Role::Worker)?;
        let title = format!("{} on {}: {}", draft.agent.name, task.id.short(), task.title);
        let (agent, assignment_id) = (draft.agent.name.clone(), claim.assignment_id);
        let plan = to_json(&Plan { agent, task_id: task.id, assignment_id, command, claim: claim.clone() });
        let accept = move |tx: &Tx, call: &Call| {
            if call.actor == Actor::fleet() {
                attempts::begin(tx, call, task.id, &draft.agent.name)?;
            }
            provider::hand_over(tx, call, &claim, task.id, &draft.agent.name)?;
            draft.register(tx)
        };
        // It holds no gate, since the provider needs the worktree's to build and submit.
        let work = Work::new(title, Schedule { parallel: true, ..Schedule::default() });
        Ok(Work { plan: Some(plan), is_uncounted: true, on_accept: Some(Box::new(accept)), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Spawned, Halt> {
        let (Plan { agent, task_id, assignment_id, command, claim }, id) = (run.plan()?, run.operation().id);
        let host = run.host();
        // A provider that has started may have submitted by now, so nothing is prepared again.
        let (assignment, argv) = if run.can_rejoin(PROVIDER) {
            (host.store.read(|db| db.assignment(assignment_id))?, command.iter().map(Into::into).collect())
        } else {
            if host.store.read(|db| db.agent_started_by(id))?.is_none() {
                let project = &run.operation().project;
                let draft = Draft::new(host, &agent, Role::Worker, Some(&self.provider), project, id)?;
                host.store.write(move |tx| draft.register(tx))?;
            }
            provider::check_installed(run, &command)?;
            let prepared = claim.prepare(run)?;
            crate::isolation::confine(run.env_mut(), prepared.directory.path())?;
            run.check()?;
            let assignment = host.store.write(move |tx| claim::start_work(tx, id))?;
            let invocation = provider::invocation(run, &agent, &command, Some(&assignment), true)?;
            providers::introduce(run.env_mut(), &invocation, &host.home);
            (assignment, invocation.argv)
        };

        hooks::point("spawn.before_provider");
        run.set_timeout(self.timeout.or(Some(DEFAULT_TIMEOUT)));
        let provider = Command { key: Some(PROVIDER), ..Command::new(&argv, assignment.directory.path()) };
        let outcome = run.step(&self.provider, |run| run.command(provider));
        hooks::point("spawn.after_provider");

        let task_state = Some(host.store.read(|db| db.task(task_id))?.state);
        let is_unsubmitted = task_state == Some(TaskState::Assigned);
        let last_words = is_unsubmitted.then(|| transcript::latest_line(&host.logs.open(id))).flatten();
        let spawned =
            Spawned { agent, task_id, assignment_id, worktree: assignment.worktree, task_state, last_words };
        run.set_result(&spawned);
        outcome.map(|()| spawned)
    }

    fn ended(tx: &Tx, id: OperationId, state: State) -> Result<()> {
        let attempt = tx.attempt_by(id)?;
        attempt.iter().try_for_each(|attempt| attempts::end(tx, attempt, &tx.operation(id)?))?;
        provider::revoke_agent_of(tx, id)?;
        claim::ended(tx, id, state)?;
        attempt.map_or(Ok(()), |attempt| tx.update_attention(attempt.task, id))
    }

    fn retrying(tx: &Tx, last: &Operation, attempt: OperationId, rerun: bool) -> Result<()> {
        let assignment = claim::retrying(tx, last, attempt)?;
        if last.was_interrupted() && !rerun {
            return Err(needs_rerun(last, "how far its provider got"));
        }
        tx.leave_fleet(assignment.task_id)?;
        tx.check_name_is_free(&assignment.owner)
    }
}
