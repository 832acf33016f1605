//! Holding a project's queue, or a lock, for only a part of an operation.

use std::time::{Duration, Instant};

use super::{Halt, Run};
use crate::contract::OsText;
use crate::store::Tx;
use crate::store::queues::{Claim, Lock};

impl Run<'_> {
    /// Runs `body` with the turn of `project`, which it gets ahead of queued work.
    pub fn hold_queue<T>(
        &mut self,
        project: &OsText,
        body: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let project = project.clone();
        self.hold(move |tx| tx.use_project(&project).map(Claim::Lane), body)
    }

    /// Runs `body` with a lock of `project`.
    pub fn hold_lock<T>(
        &mut self,
        lock: Lock,
        project: &OsText,
        body: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let project = project.clone();
        self.hold(move |tx| Ok(Claim::Lock(lock.gate_in(tx.use_project(&project)?))), body)
    }

    /// What the operation holds already, it keeps until it ends.
    fn hold<T>(
        &mut self,
        claim: impl Fn(&Tx) -> crate::contract::Result<Claim> + Send + 'static,
        body: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let (store, id) = (&self.host().store, self.operation().id);
        let Some(claim) = store.write(move |tx| tx.claim(id, claim(tx)?))? else { return body(self) };
        let outcome = self.await_grant(&claim).and_then(|()| body(self));
        // If this fails, it is released when the operation ends.
        if !self.has_leftovers() {
            store.write_behind(move |tx| tx.release_claim(id, claim.clone()));
        }
        outcome
    }

    fn await_grant(&mut self, claim: &Claim) -> Result<(), Halt> {
        let mut notice_at = Some(Instant::now() + Duration::from_millis(500));
        while !self.host().store.read(|db| db.ticket(self.operation().id))?.holds(claim) {
            self.check()?;
            if notice_at.take_if(|at| Instant::now() >= *at).is_some() {
                self.say("waiting for other work in the project; `coyard status` shows it");
            }
            self.waker().wait(self.timeout.map(|timeout| timeout.at).into_iter().chain(notice_at).min());
        }
        Ok(())
    }
}
