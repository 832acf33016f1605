//! Messages, and how far each inbox has been acknowledged.

use rusqlite::params;
use serde_json::json;

use crate::contract::agent::{Acknowledged, Message, OPERATOR, Unread};
use crate::contract::page::Cursors;
use crate::contract::request::{Actor, Role};
use crate::contract::{Error, OperationId, OsText, Result};
use crate::store::sql::NEWEST;
use crate::store::{Db, Tx};

const THE_INBOX: &str = "project = (SELECT number FROM projects WHERE path = ?1) AND owner = ?2";

/// An agent has one, in the project that it was added in. The operator has one in each project.
pub struct Inbox {
    pub project: OsText,
    pub owner: String,
}

impl Inbox {
    pub fn cursors(&self) -> Cursors {
        Cursors::new("inbox", [self.owner.as_bytes(), self.project.bytes()].concat())
    }
}

#[derive(Default)]
pub struct Counts {
    received: u64,
    pub acknowledged: u64,
}

impl Counts {
    pub fn unread(&self) -> u64 {
        self.received - self.acknowledged
    }
}

impl Db<'_> {
    /// The inbox of an actor who is in `project`.
    pub fn inbox_of(&self, actor: &Actor, project: Option<&OsText>) -> Result<Inbox> {
        let agent = if actor.role == Role::Operator { None } else { self.agent(&actor.name)? };
        let project = agent.map(|agent| agent.project).or_else(|| project.cloned());
        let missing = || Error::invalid("the operator must name a `project`").argument("project");
        Ok(Inbox { project: project.ok_or_else(missing)?, owner: actor.name.clone() })
    }

    pub fn inbox_counts(&self, inbox: &Inbox) -> Result<Counts> {
        let sql = format!("SELECT received, acknowledged FROM inboxes WHERE {THE_INBOX}");
        let counts = self.first(&sql, params![inbox.project, inbox.owner], |row| {
            Ok(Counts { received: row.get(0)?, acknowledged: row.get(1)? })
        })?;
        Ok(counts.unwrap_or_default())
    }

    pub fn unread_by_project(&self, owner: &str, limit: usize) -> Result<Vec<Unread>> {
        let sql = "SELECT path, received - acknowledged FROM inboxes CROSS JOIN projects ON projects.number = project
                   WHERE owner = ? AND received > acknowledged ORDER BY project LIMIT ?";
        self.all(sql, params![owner, limit], |row| Ok(Unread { project: row.get(0)?, unread: row.get(1)? }))
    }

    /// The messages after this position, each read only when it is asked for: they can be large.
    pub fn messages(
        &self,
        inbox: &Inbox,
        after: u64,
    ) -> Result<impl Iterator<Item = Result<(u64, Message)>>> {
        let sql = format!("SELECT number FROM inboxes WHERE {THE_INBOX}");
        let number: Option<u64> = self.value(&sql, params![inbox.project, inbox.owner])?;
        Ok((after.min(NEWEST - 1) + 1..NEWEST).map_while(move |position| {
            let sql = "SELECT id, sender, text, sent_at FROM messages WHERE inbox = ? AND position = ?";
            let message = self.first(sql, params![number, position], |row| {
                let (id, from, text, sent_at) = (row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?);
                Ok((position, Message { id, from, text, sent_at }))
            });
            message.transpose()
        }))
    }
}

impl Tx<'_> {
    pub fn deliver(&self, inbox: &Inbox, id: OperationId, from: &str, text: &str) -> Result<()> {
        let Inbox { project, owner } = inbox;
        self.run(
            "INSERT INTO inboxes (project, owner, received) VALUES (?, ?, 1)
             ON CONFLICT DO UPDATE SET received = received + 1",
            params![self.use_project(project)?, owner],
        )?;
        let sql = format!(
            "INSERT INTO messages (inbox, position, id, sender, sent_at, text)
             SELECT number, received, ?3, ?4, ?5, ?6 FROM inboxes WHERE {THE_INBOX}"
        );
        self.run(&sql, params![project, owner, id, from, self.now(), text])?;
        self.journal(project, "message.sent", Some(id), json!({ "from": from, "to": owner }))?;
        if owner == OPERATOR && from != OPERATOR {
            self.record_question(project, from, self.inbox_counts(inbox)?.received, id)?;
        }
        Ok(())
    }

    /// Moves the unacknowledged messages of one inbox to another.
    pub fn forward(&self, from: &Inbox, to: &Inbox, by: OperationId) -> Result<()> {
        let Counts { received, acknowledged } = self.inbox_counts(from)?;
        for unread in self.messages(from, acknowledged)? {
            let (_, message) = unread?;
            self.deliver(to, message.id, &message.from, &message.text)?;
        }
        self.acknowledge(from, received, by).map(drop)
    }

    /// Acknowledges the messages up to this position.
    pub fn acknowledge(&self, inbox: &Inbox, position: u64, by: OperationId) -> Result<Acknowledged> {
        let (Inbox { project, owner }, before) = (inbox, self.inbox_counts(inbox)?);
        if position > before.received {
            return Err(Error::invalid("that cursor is past the end of this inbox").argument("cursor"));
        }
        let acknowledged = position.saturating_sub(before.acknowledged);
        let unread = before.unread() - acknowledged;
        if acknowledged > 0 {
            let sql = format!("UPDATE inboxes SET acknowledged = ?3 WHERE {THE_INBOX}");
            self.run(&sql, params![project, owner, position])?;
            self.journal(
                project,
                "message.acknowledged",
                Some(by),
                json!({ "owner": owner, "unread": unread }),
            )?;
            if owner == OPERATOR {
                self.clear_questions(project, position, by)?;
            }
        }
        Ok(Acknowledged { acknowledged, unread })
    }
}
