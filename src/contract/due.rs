//! When work is to run, as users write it.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use super::{Error, Result, Span, Timestamp, json_as_text};

/// A request keeps it in this form, so that repeating `+20m` under a key is the same request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Due {
    /// `+20m`
    After(Span),
    /// `02:00`: the next time that local clocks show it.
    TimeOfDay(Time),
    /// `2027-03-01 09:00`
    Local(DateTime),
    /// `2027-03-01T09:00:00Z`
    Instant(Timestamp),
}

impl Due {
    /// Refuses a time that has passed, which is most likely a slip. A local time that the change to summer time
    /// skips is taken for an hour later.
    pub fn resolve(self, now: Timestamp, zone: &TimeZone) -> Result<Timestamp> {
        // At the end of summer time, clocks show an hour twice.
        let local = |time: DateTime| {
            let shown = zone.to_ambiguous_timestamp(time);
            let instants = [shown.compatible(), shown.later()].into_iter().flatten();
            instants.map(Timestamp::from).find(|&due| due >= now)
        };
        let today = zone.to_datetime(now.into()).date();
        let due = match self {
            Self::After(span) if span >= Span::FOREVER => {
                return Err(Error::invalid("that is too far ahead; give a date").argument("at"));
            }
            Self::After(span) => Some(now.after(span.0)),
            Self::TimeOfDay(time) => {
                local(today.to_datetime(time)).or_else(|| local(today.tomorrow().ok()?.to_datetime(time)))
            }
            Self::Local(time) => local(time),
            Self::Instant(time) => Some(time),
        };
        due.filter(|&due| due >= now)
            .ok_or_else(|| Error::invalid(format!("{self} has passed")).argument("at"))
    }
}

impl FromStr for Due {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let time_of_day =
            |text| ["%H:%M", "%H:%M:%S"].into_iter().find_map(|it| Time::strptime(it, text).ok());
        let local = || {
            let (date, time) = text.trim().split_once([' ', 'T']).unwrap_or((text.trim(), "00:00"));
            Some(jiff::civil::Date::strptime("%F", date).ok()?.to_datetime(time_of_day(time.trim())?))
        };
        let parsed = match text.trim().strip_prefix('+') {
            Some(span) => span.parse().ok().map(Self::After),
            None => (time_of_day(text.trim()).map(Self::TimeOfDay))
                .or_else(|| local().map(Self::Local))
                .or_else(|| text.trim().parse().ok().map(Self::Instant)),
        };
        parsed.ok_or_else(|| {
            Error::invalid(format!(r#"{text:?} is not a time such as 02:00, "2027-03-01 09:00" or +20m"#))
        })
    }
}

impl fmt::Display for Due {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::After(span) => write!(f, "+{span}"),
            Self::TimeOfDay(time) => time.fmt(f),
            Self::Local(time) => write!(f, "{} {}", time.date(), time.time()),
            Self::Instant(time) => time.fmt(f),
        }
    }
}

json_as_text!(Due, {
    "type": "string",
    "description": "02:00 or 2027-03-01 09:00, in the time zone of the request's TZ or else the system's; +20m; or RFC 3339.",
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_times_follow_the_changes_of_the_clocks() {
        let paris = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (now, typed, expected) in [
            ("2027-01-05T00:30:00Z", "2:00", "2027-01-05T01:00:00Z"),
            ("2027-01-05T01:00:01Z", "02:00", "2027-01-06T01:00:00Z"),
            ("2027-03-27T12:00:00Z", "02:30", "2027-03-28T01:30:00Z"),
            ("2027-03-27T08:30:00Z", "09:00", "2027-03-28T07:00:00Z"),
            ("2027-03-28T00:30:00Z", "+1h", "2027-03-28T01:30:00Z"),
            ("2027-10-31T00:10:00Z", "02:30", "2027-10-31T00:30:00Z"),
            ("2027-10-31T01:10:00Z", "02:30", "2027-10-31T01:30:00Z"),
            ("2027-10-31T01:10:00Z", "2027-10-31 02:30", "2027-10-31T01:30:00Z"),
            ("2027-10-31T01:40:00Z", "02:30", "2027-11-01T01:30:00Z"),
            ("2027-10-30T07:30:00Z", "09:00", "2027-10-31T08:00:00Z"),
            ("2027-01-05T00:00:00Z", "2027-07-01 09:00", "2027-07-01T07:00:00Z"),
            ("2027-01-05T00:00:00Z", "2027-07-01T09:00:00-04:00", "2027-07-01T13:00:00Z"),
            ("2027-01-05T00:00:00Z", "+1h 30m", "2027-01-05T01:30:00Z"),
        ] {
            let due: Due = typed.parse().unwrap();
            assert_eq!(due.resolve(now.parse().unwrap(), &paris), Ok(expected.parse().unwrap()), "{typed}");
            assert_eq!(due.to_string().parse(), Ok(due));
        }
        for typed in ["", "20m", "25:00", "2027-02-30 09:00", "+soon", "0200"] {
            assert!(typed.parse::<Due>().is_err(), "{typed}");
        }
    }
}
