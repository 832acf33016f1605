//! Who the agents are. Only a digest of each token is kept, so a copy of the database gives none away.

use rusqlite::{Params, Row, params};
use serde_json::json;
use sha1::{Digest, Sha1};

use crate::contract::agent::{Agent, AgentState};
use crate::contract::request::Role;
use crate::contract::{Error, OperationId, OsText, Result};
use crate::store::sql::{NEWEST, stored_as_text};
use crate::store::{Db, Tx};

stored_as_text!(AgentState);

const AGENTS: &str = "
    SELECT agents.number, name, role, state, path, provider, operation_id, coalesce(received - acknowledged, 0),
           created_at
    FROM agents CROSS JOIN projects ON projects.number = agents.project
    LEFT JOIN inboxes ON inboxes.project = agents.project AND owner = name";

fn numbered(row: &Row) -> rusqlite::Result<(u64, Agent)> {
    let (name, role, state, project) = (row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?);
    let (provider, operation_id, unread, created_at) = (row.get(5)?, row.get(6)?, row.get(7)?, row.get(8)?);
    Ok((row.get(0)?, Agent { name, role, state, project, provider, operation_id, unread, created_at }))
}

/// Tokens are random and long, so this needs only to be hard to invert, which SHA-1 is.
fn digest(token: &str) -> Vec<u8> {
    Sha1::digest(token).to_vec()
}

pub struct NewAgent {
    pub name: String,
    pub role: Role,
    pub project: OsText,
    pub provider: Option<String>,
    /// The operation that makes it.
    pub by: OperationId,
    pub token: String,
    pub token_file: OsText,
}

impl Db<'_> {
    fn agent_where(&self, condition: &str, params: impl Params) -> Result<Option<Agent>> {
        Ok(self.first(&format!("{AGENTS} WHERE {condition}"), params, numbered)?.map(|(_, agent)| agent))
    }

    /// In any state, by its name in any letter case.
    pub fn agent(&self, name: &str) -> Result<Option<Agent>> {
        self.agent_where("name = ?", [name])
    }

    /// In any state.
    pub fn agent_with_token(&self, token: &str) -> Result<Option<Agent>> {
        self.agent_where("token_digest = ?", [digest(token)])
    }

    pub fn token_file_of(&self, name: &str) -> Result<OsText> {
        let found = self.value("SELECT token_file FROM agents WHERE name = ?", [name])?;
        found.ok_or_else(|| Error::not_found(format!("there is no agent called {name}")))
    }

    pub fn agent_started_by(&self, operation: OperationId) -> Result<Option<Agent>> {
        self.agent_where("operation_id = ?", [operation])
    }

    /// Newest first.
    pub fn agents(
        &self,
        project: Option<&OsText>,
        all: bool,
        before: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Agent)>> {
        let place = match project {
            Some(_) => "agents.project = (SELECT number FROM projects WHERE path = ?1)",
            None => "?1 IS NULL",
        };
        let state = if all { "" } else { "AND state = 'active'" };
        let sql = format!(
            "{AGENTS} WHERE {place} {state} AND agents.number < ?2 ORDER BY agents.number DESC LIMIT ?3"
        );
        self.all(&sql, params![project, before.min(NEWEST), limit], numbered)
    }

    pub fn check_name_is_free(&self, name: &str) -> Result<()> {
        match self.agent(name)? {
            Some(Agent { state: AgentState::Active, name, project, .. }) => {
                Err(Error::conflict(format!("there is already an agent called {name}, in {project}"))
                    .argument("name"))
            }
            _ => Ok(()),
        }
    }
}

impl Tx<'_> {
    pub fn add_agent(&self, new: &NewAgent) -> Result<()> {
        let NewAgent { name, role, project, provider, by, token, token_file } = new;
        self.check_name_is_free(name)?;
        self.run("DELETE FROM agents WHERE name = ?", [name])?;
        self.run(
            "INSERT INTO agents (name, project, role, state, provider, operation_id, token_digest, token_file, created_at)
             VALUES (?, ?, ?, 'active', ?, ?, ?, ?, ?)",
            params![
                name,
                self.use_project(project)?,
                role,
                provider,
                provider.as_ref().map(|_| by),
                digest(token),
                token_file,
                self.now(),
            ],
        )?;
        let payload = json!({ "agent": name, "role": role, "provider": provider });
        self.journal(project, "agent.added", Some(*by), payload)?;
        self.update_attention_of_owner(project, name, *by)
    }

    fn update_attention_of_owner(&self, project: &OsText, owner: &str, by: OperationId) -> Result<()> {
        self.tasks_worked_on_by(project, owner)?
            .into_iter()
            .try_for_each(|task| self.update_attention(task, by))
    }

    /// Revokes an agent's token, and returns the file that holds it.
    pub fn revoke_agent(
        &self,
        agent: &Agent,
        state: AgentState,
        by: OperationId,
        exit_code: Option<i32>,
    ) -> Result<Option<OsText>> {
        let task_id =
            self.assignments_held_by(&agent.project, &agent.name, 1)?.pop().map(|held| held.task_id);
        let payload = json!({ "agent": agent.name, "task_id": task_id, "exit_code": exit_code });
        self.journal(&agent.project, &format!("agent.{state}"), Some(by), payload)?;
        let sql = "UPDATE agents SET state = ? WHERE name = ? RETURNING token_file";
        let token_file = self.value(sql, params![state, agent.name])?;
        self.update_attention_of_owner(&agent.project, &agent.name, by)?;
        Ok(token_file)
    }
}
