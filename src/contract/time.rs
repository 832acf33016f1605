//! Instants and durations as users and JSON write them.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

use super::{Error, Result, json_as_text};

/// Microseconds since the Unix epoch. For people to read: order and timeouts never depend on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// RFC 3339 has four digits for the year.
    const LATEST: i64 = 253_402_300_799_999_999;

    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Zero if `earlier` is not earlier, as after a step of the clock.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(0).after(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let since_epoch = Self(self.0.min(Self::LATEST)).since(Self(0));
        humantime::format_rfc3339_micros(SystemTime::UNIX_EPOCH + since_epoch).fmt(f)
    }
}

impl FromStr for Timestamp {
    type Err = humantime::TimestampError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_rfc3339(text).map(Self::from)
    }
}

json_as_text!(Timestamp, { "type": "string", "format": "date-time" });

/// A duration that reads `30s`, `1h 30m` or, as seconds, `2.5`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    /// Ten years: longer than any wait, and short enough to add to any instant.
    pub const FOREVER: Self = Self(Duration::from_hours(10 * 365 * 24));

    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    pub fn until(deadline: Instant) -> Self {
        Self(deadline.saturating_duration_since(Instant::now()))
    }

    pub fn deadline(self) -> Instant {
        Instant::now() + self.min(Self::FOREVER).0
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
        let fault = || Error::invalid(format!("{text:?} is not a duration such as 500ms, 30s, 5m or 2h"));
        duration.map(Self).ok_or_else(fault)
    }
}

json_as_text!(Span, { "type": "string", "description": "A duration such as 500ms, 30s, 5m or 2h." });
