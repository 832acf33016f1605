//! `operation.erase`, for when a secret has reached a command line or its output.

use super::{Call, Executor, Halt, Host, Policy, Run, Work};
use crate::contract::command::{RunBatch, Schedule};
use crate::contract::request::Role;
use crate::contract::upkeep::{Erase, Erased};
use crate::contract::{Context, Error, Operation, OperationId, Request, Result};
use crate::hooks;
use crate::store::deferred::PART;
use crate::store::{Db, Tx};

impl Erase {
    fn targets(&self, db: &Db) -> Result<Vec<OperationId>> {
        let named = db.operation(db.resolve(&self.operation_id)?)?;
        if named.record && named.kind != RunBatch::KIND {
            return Err(Error::conflict(format!("{} has no command line or output", named.named())));
        }
        let related = db.sharing_command_line(named.id)?;
        for &(id, state) in &related {
            if !state.is_terminal() || db.has_processes(id)? {
                return Err(Error::conflict(format!("{id} has not ended; cancel it or wait for it first")));
            }
        }
        Ok(related.into_iter().map(|(id, _)| id).collect())
    }
}

impl Executor for Erase {
    const POLICY: Policy = Policy::for_role(Role::Operator);

    fn plan(&self, host: &Host, _: &mut Call) -> Result<Work> {
        host.store.read(|db| self.targets(db))?;
        let schedule = Schedule { parallel: true, ..Schedule::default() };
        Ok(Work { is_uncounted: true, ..Work::new(format!("erase {}", self.operation_id), schedule) })
    }

    /// All of it can be done again, if it is interrupted.
    fn execute(self, run: &mut Run) -> Result<Erased, Halt> {
        let (host, id) = (run.host(), run.operation().id);
        let (erased, by) = host.store.read(|db| Ok((self.targets(db)?, db.requester(id)?)))?;
        for part in erased.chunks(PART) {
            let (ids, by) = (part.to_vec(), by.clone());
            host.store.write(move |tx| ids.iter().try_for_each(|&id| tx.erase(id, &by)))?;
            part.iter().try_for_each(|id| host.logs.erase(&id.to_string())).cannot("delete its output")?;
        }
        hooks::point("erase.before_compact");
        host.store.compact()?;
        Ok(Erased { erased })
    }

    fn retrying(_: &Tx, _: &Operation, _: OperationId, _: bool) -> Result<()> {
        Ok(())
    }
}
