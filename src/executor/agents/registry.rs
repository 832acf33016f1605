//! `agent.add`, `agent.remove` and `agent.exit`, and the token files that go with them.

use std::fs;

use crate::contract::agent::{
    AddAgent, Agent, AgentAdded, AgentRetired, AgentState, OPERATOR, RemoveAgent, ReportExit,
};
use crate::contract::request::{Actor, Role};
use crate::contract::text::{check_name, clip, suggestion};
use crate::contract::{Context, Error, OperationId, OsText, Result};
use crate::executor::tasks::{claim, shared_policy};
use crate::executor::{Call, Host, Policy, Record, Recorder};
use crate::platform::files;
use crate::store::agents::inboxes::Inbox;
use crate::store::agents::registry::NewAgent;
use crate::store::sql::NEWEST;
use crate::store::{Db, Tx};

pub fn check_agent_name(name: &str) -> Result<()> {
    check_name("an agent", name).map_err(|error| error.argument("name"))?;
    if [OPERATOR, &Actor::daemon().name].iter().any(|taken| taken.eq_ignore_ascii_case(name)) {
        return Err(
            Error::invalid(format!("`{name}` is reserved, so it cannot name an agent")).argument("name")
        );
    }
    Ok(())
}

/// A later agent of the same name gets another file, so that this one's processes do not become it.
pub fn token_file(host: &Host, name: &str, added_by: OperationId) -> OsText {
    host.home.root().join("tokens").join(format!("{name}.{added_by}")).into()
}

/// An agent with a new token, of which nothing is written yet.
pub fn new_agent(host: &Host, name: &str, role: Role, project: &OsText, by: OperationId) -> Result<NewAgent> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|cause| Error::internal(format!("cannot make a token: {cause}")))?;
    Ok(NewAgent {
        name: name.to_owned(),
        role,
        project: project.clone(),
        provider: None,
        by,
        token: secret.iter().map(|byte| format!("{byte:02x}")).collect(),
        token_file: token_file(host, name, by),
    })
}

/// The token file is written inside the transaction, so that a replay or a refusal writes none and no agent is ever
/// without one. If the commit then fails, the file holds an unknown token.
pub fn register(tx: &Tx, new: &NewAgent) -> Result<()> {
    tx.add_agent(new)?;
    let path = new.token_file.path();
    let write = || {
        path.parent().map(files::create_private_dir).transpose()?;
        files::replace(path, new.token.as_bytes(), 0o600)
    };
    write().cannot(format_args!("write {}", path.display()))
}

pub fn revoke(
    tx: &Tx,
    agent: &Agent,
    state: AgentState,
    by: OperationId,
    exit_code: Option<i32>,
) -> Result<()> {
    let token_file = tx.revoke_agent(agent, state, by, exit_code)?;
    token_file.map(|file| fs::remove_file(file.path()));
    // A worker's messages go on with its task. A launched lead has no successor to take them.
    if agent.role == Role::Lead && agent.provider.is_some() {
        let inbox = |owner: &str| Inbox { project: agent.project.clone(), owner: owner.to_owned() };
        tx.forward(&inbox(&agent.name), &inbox(OPERATOR), by)?;
    }
    // An operation that revokes its own agent removes the worktree itself.
    let launch = agent.operation_id.filter(|&start| start != by && agent.state == AgentState::Active);
    launch.map_or(Ok(()), |launch| claim::vacated(tx, launch))
}

/// The agent of this name, or an error that suggests one of `project`.
pub fn find(db: &Db, name: &str, project: &OsText, argument: &str) -> Result<Agent> {
    if let Some(agent) = db.agent(name)? {
        return Ok(agent);
    }
    let agents = db.agents(Some(project), false, NEWEST, 100)?;
    let hint = suggestion(name, agents.iter().map(|(_, agent)| agent.name.as_str()).chain([OPERATOR]));
    Err(Error::not_found(format!("there is no agent called {:?}{hint}", clip(name, 64))).argument(argument))
}

impl Recorder for AddAgent {
    const POLICY: Policy = shared_policy(Role::Operator);

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<AgentAdded>> {
        let Self { name, role } = self;
        check_agent_name(&name)?;
        if role == Role::Operator {
            return Err(Error::invalid("an agent is a worker or a lead").argument("role"));
        }
        let new = new_agent(host, &name, role, &call.project, call.id)?;
        Ok(Record::new(format!("add {role} {name}"), move |tx, _| {
            register(tx, &new)?;
            Ok(AgentAdded { name: name.clone(), role, token_file: new.token_file.clone() })
        }))
    }
}

impl Recorder for RemoveAgent {
    const POLICY: Policy = shared_policy(Role::Operator).essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<AgentRetired>> {
        Ok(Record::new(format!("remove agent {}", self.name), move |tx, call| {
            let agent = find(tx, &self.name, &call.project, "name")?;
            if agent.state != AgentState::Removed {
                revoke(tx, &agent, AgentState::Removed, call.id, None)?;
                agent.operation_id.map(|spawn| tx.cancel(spawn, false, &call.actor)).transpose()?;
            }
            Ok(AgentRetired { name: agent.name, state: AgentState::Removed })
        }))
    }
}

impl Recorder for ReportExit {
    const POLICY: Policy = shared_policy(Role::Operator).essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<AgentRetired>> {
        Ok(Record::new(format!("agent {} exited", self.name), move |tx, call| {
            let mut agent = find(tx, &self.name, &call.project, "name")?;
            if agent.state == AgentState::Active {
                revoke(tx, &agent, AgentState::Exited, call.id, self.exit_code)?;
                agent.state = AgentState::Exited;
            }
            Ok(AgentRetired { name: agent.name, state: agent.state })
        }))
    }
}
