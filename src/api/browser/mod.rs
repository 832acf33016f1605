//! What a browser may ask for, what a subscriber has missed, and the reads that only the browser UI needs.

mod declarations;
mod overview;
mod search;

use super::{Api, Route, auth, optional_project};
use crate::contract::browser::{
    Invite, ListFailures, ListProjects, ListTaskProjects, SearchLog, ShowCurrentPlan, ShowLatestLines,
    ShowProjectFile, ShowTimeline,
};
use crate::contract::control::RetryOperation;
use crate::contract::event::Event;
use crate::contract::request::{Actor, Door, Role, Submission};
use crate::contract::{Error, OperationId, Request, Result, fields};
use crate::executor;

pub const ROUTES: &[Route] = &[
    Route::of::<ListProjects>(),
    Route::of::<ShowTimeline>(),
    Route::of::<ShowLatestLines>(),
    Route::of::<ListFailures>(),
    Route::of::<ListTaskProjects>(),
    Route::of::<SearchLog>(),
    Route::of::<ShowProjectFile>(),
    Route::of::<ShowCurrentPlan>(),
];

const MAX_REPLAYED: usize = 500;

pub struct Missed {
    /// The latest event in the journal.
    pub head: u64,
    /// `None` if there are too many, or the subscriber's last event is not from this journal.
    pub events: Option<Vec<Event>>,
}

/// A browser acts as the operator, so no one else may sign one in.
pub fn check_invite(actor: &Actor, invite: Invite) -> Result<Invite> {
    auth::require(actor, Role::Operator, "signing a browser in")?;
    Ok(Invite { project: optional_project(invite.project)?, ..invite })
}

impl Api {
    pub fn missed_since(&self, after: Option<u64>) -> Result<Missed> {
        self.host.store.read(|db| {
            let head = db.head()?;
            let after = after.unwrap_or(head);
            let events = db.events(None, after, MAX_REPLAYED + 1)?;
            Ok(Missed { head, events: (after <= head && events.len() <= MAX_REPLAYED).then_some(events) })
        })
    }

    /// Gives a browser's mutation the environment that `coyard ui` had, which is lost with the daemon that it
    /// was given to. Work is then refused rather than run in some other environment.
    pub fn complete_for_browser(
        &self,
        submission: &mut Submission,
        key: Option<&str>,
        invite: Option<&Invite>,
    ) -> Result<()> {
        let given = [
            ("env", submission.env.is_some()),
            ("umask", submission.umask.is_some()),
            ("limits", submission.limits.is_some()),
            ("terminal", submission.terminal.is_some()),
        ];
        if let Some((field, _)) = given.into_iter().find(|&(_, is_given)| is_given) {
            return Err(Error::denied(format!("the browser cannot supply `{field}`")).argument(field));
        }
        let kind = executor::kind(&submission.kind)?;
        auth::authorize(&Actor::operator(Door::Browser), kind)?;
        let retry = (kind.name == RetryOperation::KIND)
            .then(|| fields::from_json::<RetryOperation>(&submission.request))
            .transpose()?;
        // Without its terminal, a command that asks a question would read end of input and take the default.
        if let Some(retry) = &retry {
            let id = self.find(&retry.operation_id, Some(submission.project.clone()))?;
            submission.terminal = self.host.store.read(|db| db.terminal_descriptors(db.first_id(id)?))?;
        }
        if let Some(invite) = invite {
            (submission.env, submission.umask) = (invite.env.clone(), invite.umask);
            return Ok(());
        }
        let replaces_environment = retry.is_some_and(|retry| retry.current_env);
        // What is essential only stops things, which takes no environment.
        if (kind.work.is_none() && !kind.policy.keeps_environment || kind.policy.is_essential)
            && !replaces_environment
        {
            return Ok(());
        }
        // A request whose reply was lost with that daemon must still find its operation.
        let project = (kind.policy.project)(super::project(&submission.project)?.0.into()).into();
        let id = submission.operation_id.unwrap_or_else(OperationId::generate);
        if self.host.store.read(|db| db.prior_request(&project, key.unwrap_or_default(), id))?.is_some() {
            return Ok(());
        }
        let message = "the daemon has restarted, and no longer has the environment that this would run in: \
                       run `coyard ui` again";
        Err(Error::conflict(message).with("needs", "sign_in"))
    }
}
