//! `agent.launch`: makes an agent, and claims its task if it has one. The caller then runs the provider.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::provider;
use crate::config::providers::{self, Provider};
use crate::contract::agent::{Invocation, LaunchAgent};
use crate::contract::command::Schedule;
use crate::contract::request::Role;
use crate::contract::{Error, Operation, OperationId, Result, State, to_json};
use crate::executor::tasks::claim::{self, Claim};
use crate::executor::tasks::shared_policy;
use crate::executor::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::store::Tx;

#[derive(Serialize, Deserialize)]
struct Plan {
    agent: String,
    command: Vec<String>,
    claim: Option<Claim>,
}

fn default_provider(declared: &BTreeMap<String, Provider>, call: &Call) -> Result<String> {
    let own: Vec<_> =
        declared.iter().filter(|(_, it)| it.interactive.is_some()).map(|(name, _)| name.as_str()).collect();
    let is_installed = |name: &String| !provider::is_missing(name, &call.inheritance.env);
    let chosen = match own[..] {
        [only] => Ok(only.to_owned()),
        [] => providers::built_in().into_keys().find(is_installed).ok_or_else(|| {
            Error::not_found(
                "neither claude nor codex is on PATH, and no provider with `interactive` is declared",
            )
        }),
        _ => Err(Error::invalid(format!("say which provider to launch: {}", own.join(", ")))),
    };
    chosen.map_err(|error| error.argument("provider"))
}

impl Executor for LaunchAgent {
    const POLICY: Policy = shared_policy(Role::Operator);

    fn plan(&self, host: &Host, call: &mut Call) -> Result<Work> {
        let declared = provider::declared(host, &call.project)?;
        let provider = self.provider.clone().map_or_else(|| default_provider(&declared, call), Ok)?;
        let command =
            provider::template(declared, &provider, "interactive", |provider| provider.interactive)?;
        let planned = self.task_id.as_deref().map(|task| Claim::plan(host, call, Some(task))).transpose()?;
        let (claim, task) = planned.and_then(|(claim, task)| Some((claim, task?))).unzip();
        task.iter().try_for_each(|task| provider::check_could_take_over(call, task, &command))?;
        let task = task.map(|task| task.id);
        let role = if task.is_some() { Role::Worker } else { Role::Lead };
        let draft = provider::new_agent(host, call, &provider, role)?;

        let gates = claim.iter().flat_map(Claim::gates).collect();
        let schedule = Schedule { gates, parallel: claim.is_none(), ..Schedule::default() };
        let work = Work::new(format!("launch {role} {}", draft.agent.name), schedule);
        let lane = claim.as_ref().map(|claim| claim.lane.clone());
        let plan = to_json(&Plan { agent: draft.agent.name.clone(), command, claim: claim.clone() });
        let accept = move |tx: &Tx, call: &Call| {
            if let Some((claim, task)) = claim.as_ref().zip(task) {
                provider::hand_over(tx, call, claim, task, &draft.agent.name)?;
            }
            draft.register(tx)
        };
        Ok(Work { lane, plan: Some(plan), on_accept: Some(Box::new(accept)), ..work })
    }

    fn execute(self, run: &mut Run) -> Result<Invocation, Halt> {
        let (Plan { agent, command, claim }, id) = (run.plan()?, run.operation().id);
        provider::check_installed(run, &command)?;
        let prepared = claim.map(|claim| claim.prepare(run)).transpose()?;
        let invocation = provider::invocation(run, &agent, &command, prepared.as_ref(), false)?;
        if prepared.is_some() {
            run.host().store.write(move |tx| claim::start_work(tx, id))?;
        }
        Ok(invocation)
    }

    fn ended(tx: &Tx, id: OperationId, state: State) -> Result<()> {
        if state != State::Succeeded {
            provider::revoke_agent_of(tx, id)?;
        }
        claim::ended(tx, id, state)
    }

    fn retrying(_: &Tx, last: &Operation, _: OperationId, _: bool) -> Result<()> {
        Err(Error::conflict(format!("{} needs a terminal, so run `coyard launch` again", last.named())))
    }
}
