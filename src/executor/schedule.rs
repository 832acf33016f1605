//! The scheduling options of a command, an action or a batch that depend on the caller or on the settings.

use jiff::tz::TimeZone;

use super::{Call, Host};
use crate::contract::command::Schedule;
use crate::contract::{OsText, Result, Timestamp};

/// Refuses a mistyped gate, and returns the time before which the work may not start.
pub fn resolve(schedule: &Schedule, host: &Host, call: &Call) -> Result<Option<Timestamp>> {
    let settings = host.settings.current();
    schedule.gates.iter().try_for_each(|gate| settings.check_gate(gate))?;
    let zone = || TimeZone::try_system_with_tz_env(call.inheritance.env.get("TZ").map(OsText::bytes));
    // Like the C library, it takes a zone that cannot be found for UTC.
    schedule.at.map(|due| due.resolve(Timestamp::now(), &zone().unwrap_or(TimeZone::UTC))).transpose()
}
