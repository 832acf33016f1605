//! Instants and durations as users and JSON write them.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime};

use super::{Error, Result, json_as_text};

/// Microseconds since the Unix epoch. For people to read: order and timeouts never depend on it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Zero if `earlier` is not earlier, as after a step of the clock.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// No earlier than the epoch.
    pub fn before(self, span: Duration) -> Self {
        Self::default().after(self.since(Self::default()).saturating_sub(span))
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

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_microsecond())
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::from_microsecond(time.0.max(0)).unwrap_or(Self::MAX)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.6}", jiff::Timestamp::from(*self))
    }
}

impl FromStr for Timestamp {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<jiff::Timestamp>().map(Self::from)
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

const SECOND: u128 = 1_000_000_000;
const DAY: u128 = 86_400 * SECOND;
const WEEK: u128 = 7 * DAY;

/// Each unit in nanoseconds, with its names. The first is printed, and stored requests are compared as printed.
/// jiff's own format has other names, and no fixed length for a month or a year.
const UNITS: &[(u128, &[&str])] = &[
    (31_557_600 * SECOND, &["year", "years", "y", "yr", "yrs"]),
    (2_630_016 * SECOND, &["month", "months", "M"]),
    (WEEK, &["week", "weeks", "w", "wk", "wks"]),
    (DAY, &["day", "days", "d"]),
    (3600 * SECOND, &["h", "hr", "hrs", "hour", "hours"]),
    (60 * SECOND, &["m", "min", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1_000_000, &["ms", "msec", "millis"]),
    (1000, &["us", "µs", "usec"]),
    (1, &["ns", "nsec", "nanos"]),
];

/// The sum of one or more numbers, each with a unit.
fn parse_units(mut text: &str) -> Option<Duration> {
    let mut total = Duration::ZERO;
    loop {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic)?);
        let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        let (unit, _) = UNITS.iter().find(|(_, names)| names.contains(&name))?;
        let number = number.replace(char::is_whitespace, "");
        let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
        let digits = Some([whole, fraction].concat()).filter(|it| it.bytes().all(|b| b.is_ascii_digit()))?;
        let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        let nanos = digits.parse::<u128>().ok()?.checked_mul(*unit)? / scale;
        total =
            total.checked_add(Duration::new((nanos / SECOND).try_into().ok()?, (nanos % SECOND) as u32))?;
        text = rest.trim_start();
        if text.is_empty() {
            return Some(total);
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (mut left, mut parts) = (self.0.as_nanos(), Vec::new());
        for &(nanos, names) in UNITS.iter().filter(|(nanos, _)| *nanos != WEEK) {
            let count = left / nanos;
            left %= nanos;
            let plural = if count > 1 && nanos >= DAY { "s" } else { "" };
            parts.extend((count > 0).then(|| format!("{count}{}{plural}", names[0])));
        }
        f.write_str(&if parts.is_empty() { "0s".to_owned() } else { parts.join(" ") })
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = seconds.or_else(|| parse_units(text));
        let fault = || Error::invalid(format!("{text:?} is not a duration such as 500ms, 30s, 5m or 2h"));
        duration.map(Self).ok_or_else(fault)
    }
}

json_as_text!(Span, { "type": "string", "description": "A duration such as 500ms, 30s, 5m or 2h." });
