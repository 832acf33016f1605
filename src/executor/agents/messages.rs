//! `message.send` and `inbox.ack`.

use super::registry;
use crate::contract::agent::{
    Acknowledge, Acknowledged, AgentState, LARGEST_MESSAGE, OPERATOR, SendMessage, Sent,
};
use crate::contract::request::Role;
use crate::contract::{Error, Result};
use crate::executor::tasks::shared_policy;
use crate::executor::{Call, Host, Policy, Record, Recorder};
use crate::store::Db;
use crate::store::agents::inboxes::Inbox;

impl SendMessage {
    fn destination(&self, db: &Db, call: &Call) -> Result<Inbox> {
        if self.to.eq_ignore_ascii_case(OPERATOR) {
            // The operator looks in the project where the sender was added, whatever directory it sends from.
            return Ok(Inbox {
                owner: OPERATOR.to_owned(),
                ..db.inbox_of(&call.actor, Some(&call.project))?
            });
        }
        let agent = registry::find(db, &self.to, &call.project, "to")?;
        // The next worker on its task gets the messages of one that is gone.
        if agent.state == AgentState::Active
            || !db.tasks_worked_on_by(&agent.project, &agent.name)?.is_empty()
        {
            return Ok(Inbox { project: agent.project, owner: agent.name });
        }
        let state = if agent.state == AgentState::Exited { "has exited" } else { "has been removed" };
        Err(Error::conflict(format!(
            "{} {state}, so it would never read this; `operator` always can",
            agent.name
        ))
        .argument("to"))
    }
}

impl Recorder for SendMessage {
    const POLICY: Policy = shared_policy(Role::Worker).in_browser();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<Sent>> {
        if self.text.trim().is_empty() {
            return Err(Error::invalid("the message is empty").argument("text"));
        }
        if self.text.len() > LARGEST_MESSAGE {
            let message = format!("the message takes {} bytes, over the limit of 1 MiB", self.text.len());
            return Err(Error::invalid(message).argument("text").with("limit", LARGEST_MESSAGE));
        }
        Ok(Record::new(format!("send to {}", self.to), move |tx, call| {
            let inbox = self.destination(tx, call)?;
            tx.deliver(&inbox, call.id, &call.actor.name, &self.text)?;
            if call.actor.role >= Role::Lead && inbox.owner != OPERATOR && inbox.owner != call.actor.name {
                for task in tx.tasks_worked_on_by(&inbox.project, &inbox.owner)? {
                    tx.redirect_task(task, call.id)?;
                }
            }
            Ok(Sent { to: inbox.owner, message_id: call.id })
        }))
    }
}

impl Recorder for Acknowledge {
    const POLICY: Policy = shared_policy(Role::Worker).in_browser();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<Acknowledged>> {
        Ok(Record::new("acknowledge messages", move |tx, call| {
            let inbox = tx.inbox_of(&call.actor, Some(&call.project))?;
            let [position] = inbox.cursors().decode(&self.cursor).map_err(|_| {
                Error::invalid(format!(
                    "that is not a cursor of the inbox of {} in {}",
                    inbox.owner, inbox.project
                ))
                .argument("cursor")
            })?;
            tx.acknowledge(&inbox, position, call.id)
        }))
    }
}
