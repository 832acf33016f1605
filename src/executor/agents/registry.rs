//! `agent.add`, `agent.remove` and `agent.exit`, and the token files that go with them.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::contract::agent::{
    AddAgent, Agent, AgentAdded, AgentEnded, AgentState, OPERATOR, RemoveAgent, ReportExit,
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
    if [OPERATOR, &Actor::daemon().name, &Actor::fleet().name]
        .iter()
        .any(|taken| taken.eq_ignore_ascii_case(name))
    {
        return Err(
            Error::invalid(format!("`{name}` is reserved, so it cannot name an agent")).argument("name")
        );
    }
    Ok(())
}

/// An agent that is not registered yet. Its token file is written first, so that no agent is ever without one, and is
/// removed again if the request is refused or is a replay.
pub struct Draft {
    pub agent: NewAgent,
    is_registered: AtomicBool,
}

impl Draft {
    pub fn new(
        host: &Host,
        name: &str,
        role: Role,
        provider: Option<&str>,
        project: &OsText,
        by: OperationId,
    ) -> Result<Self> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)
            .map_err(|cause| Error::internal(format!("cannot make a token: {cause}")))?;
        let token: String = secret.iter().map(|byte| format!("{byte:02x}")).collect();
        // A later agent of the same name gets another file, so that this one's processes do not become it.
        let directory = host.home.root().join("tokens");
        let path = directory.join(format!("{name}.{}", ulid::Ulid::generate()));
        files::create_private_dir(&directory)
            .and_then(|()| files::replace(&path, token.as_bytes(), 0o600))
            .cannot(format_args!("write {}", path.display()))?;
        let (name, provider, project) = (name.to_owned(), provider.map(str::to_owned), project.clone());
        let agent = NewAgent { name, role, project, provider, by, token, token_file: path.into() };
        Ok(Self { agent, is_registered: false.into() })
    }

    /// Call it last in a write. If the commit then fails, the file holds an unknown token.
    pub fn register(&self, tx: &Tx) -> Result<()> {
        tx.add_agent(&self.agent).inspect(|()| self.is_registered.store(true, Ordering::SeqCst))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !*self.is_registered.get_mut() {
            fs::remove_file(self.agent.token_file.path()).ok();
        }
    }
}

pub fn revoke(
    tx: &Tx,
    agent: &Agent,
    state: AgentState,
    by: OperationId,
    exit_code: Option<i32>,
) -> Result<()> {
    let token_file = tx.revoke_agent(agent, state, by, exit_code)?;
    tx.after_commit(move || drop(token_file.map(|file| fs::remove_file(file.path()))));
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
        let draft = Draft::new(host, &name, role, None, &call.project, call.id)?;
        Ok(Record::new(format!("add {role} {name}"), move |tx, _| {
            draft.register(tx)?;
            Ok(AgentAdded { name: name.clone(), role, token_file: draft.agent.token_file.clone() })
        }))
    }
}

impl Recorder for RemoveAgent {
    const POLICY: Policy = shared_policy(Role::Operator).essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<AgentEnded>> {
        Ok(Record::new(format!("remove agent {}", self.name), move |tx, call| {
            let agent = find(tx, &self.name, &call.project, "name")?;
            if agent.state != AgentState::Removed {
                revoke(tx, &agent, AgentState::Removed, call.id, None)?;
                agent.operation_id.map(|spawn| tx.cancel(spawn, false, &call.actor)).transpose()?;
            }
            Ok(AgentEnded { name: agent.name, state: AgentState::Removed })
        }))
    }
}

impl Recorder for ReportExit {
    const POLICY: Policy = shared_policy(Role::Operator).essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<AgentEnded>> {
        Ok(Record::new(format!("agent {} exited", self.name), move |tx, call| {
            let mut agent = find(tx, &self.name, &call.project, "name")?;
            if agent.state == AgentState::Active {
                revoke(tx, &agent, AgentState::Exited, call.id, self.exit_code)?;
                agent.state = AgentState::Exited;
            }
            Ok(AgentEnded { name: agent.name, state: agent.state })
        }))
    }
}
