//! `fleet.start` and `fleet.stop`. Each only writes; `crate::fleet` acts on what was written.

use std::sync::Arc;

use super::provider;
use crate::contract::agent::DEFAULT_TIMEOUT;
use crate::contract::fleet::{Fleet, FleetChanged, FleetState, StartFleet, StopFleet};
use crate::contract::request::{Actor, Role};
use crate::contract::{Error, Result};
use crate::executor::command::check_directories;
use crate::executor::tasks::shared_policy;
use crate::executor::{Call, Host, Policy, Record, Recorder};
use crate::git::Checkout;
use crate::store::fleets::FleetRecord;

const DEFAULT_AGENTS: u32 = 3;
const DEFAULT_ATTEMPTS: u32 = 3;

fn count(argument: &str, given: Option<u32>, default: u32) -> Result<u32> {
    match given.unwrap_or(default) {
        count @ 1..=100 => Ok(count),
        other => Err(Error::invalid(format!("`{argument}` takes 1 to 100, not {other}")).argument(argument)),
    }
}

impl Recorder for StartFleet {
    const POLICY: Policy = Policy { keeps_environment: true, ..shared_policy(Role::Operator).in_browser() };

    fn plan(self, host: &Host, call: &mut Call) -> Result<Record<FleetChanged>> {
        let Self { provider, agents, attempts, timeout, integrate, push } = self;
        let (agents, attempts) =
            (count("agents", agents, DEFAULT_AGENTS)?, count("attempts", attempts, DEFAULT_ATTEMPTS)?);
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        if timeout.0.is_zero() {
            return Err(
                Error::invalid("a timeout of zero would stop every worker at once").argument("timeout")
            );
        }
        if push && !integrate {
            return Err(Error::invalid("--push needs --integrate").argument("push"));
        }
        check_directories(call, None)?;
        if Checkout::holding(call.project.path()).is_none() {
            let message = format!(
                "{} is not in a git repository, so workers could not have worktrees of their own",
                call.project
            );
            return Err(Error::invalid(message).argument("project"));
        }
        let command =
            provider::template(provider::declared(host, &call.project)?, &provider, "command", |it| {
                it.command
            })?;
        provider::check_on_path(&command, &call.inheritance.env)?;
        let (environment, bus) = (call.inheritance.pack(), Arc::clone(&host.store.bus));
        Ok(Record::new(format!("start a fleet of {agents} {provider}"), move |tx, call| {
            let before = tx.fleet(&call.project)?;
            let (id, batch) = before.as_ref().map_or((call.id, 1), |it| (it.id, it.batch));
            let unstopped = before.filter(|it| it.fleet.state != FleetState::Stopped);
            let started_at = unstopped.map_or(tx.now(), |it| it.fleet.started_at);
            let (state, provider) = (FleetState::Running, provider.clone());
            let fleet = Fleet {
                state,
                provider,
                agents,
                attempts,
                timeout,
                integrate,
                push,
                started_at,
                pause: None,
            };
            let record = FleetRecord { project: call.project.clone(), id, batch, fleet };
            tx.release_environment(record.environment_holder())?;
            tx.hold_environment(record.environment_holder(), tx.store_environment(&environment)?)?;
            tx.forget_failures_at_once(&call.project, false)?;
            tx.save_fleet(&record, call.id)?;
            // While there is no fleet, the driver does not watch events.
            let bus = Arc::clone(&bus);
            tx.after_commit(move || bus.wake_all());
            Ok(FleetChanged { fleet: record.fleet })
        }))
    }
}

impl Recorder for StopFleet {
    const POLICY: Policy = shared_policy(Role::Operator).in_browser().essential();

    fn plan(self, _: &Host, _: &mut Call) -> Result<Record<FleetChanged>> {
        Ok(Record::new("stop the fleet", move |tx, call| {
            let missing = || Error::not_found(format!("no fleet has been started in {}", call.project));
            let mut record = tx.fleet(&call.project)?.ok_or_else(missing)?;
            let state = if self.now { FleetState::Stopped } else { FleetState::Stopping };
            if record.fleet.state < state {
                record.fleet.state = state;
                tx.save_fleet(&record, call.id)?;
            }
            if self.now {
                let workers = tx.running_attempts(&call.project)?.into_iter().map(|attempt| attempt.spawn);
                for operation in workers.chain(tx.current_batch(&record)?) {
                    tx.cancel(operation, false, &Actor::fleet())?;
                }
            }
            Ok(FleetChanged { fleet: record.fleet })
        }))
    }
}
