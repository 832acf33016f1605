//! Timing contenders against each other, and printing the verdicts.

use std::io::{BufReader, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::http::{Response, request};
use crate::support::{Coyard, Sandbox, Value, json};

/// One way of doing a row's work. Each call does it once and says how long the part that counts took.
pub struct Contender<'a> {
    name: String,
    /// `None` for a peer that is not installed.
    once: Option<Box<dyn FnMut() -> Duration + 'a>>,
}

pub fn contender<'a>(name: &str, once: impl FnMut() -> Duration + 'a) -> Contender<'a> {
    Contender { name: name.to_owned(), once: Some(Box::new(once)) }
}

/// A contender that needs `peer`, which may be missing.
pub fn rival<'a, P: 'a>(
    name: &str,
    peer: Option<P>,
    mut once: impl FnMut(&P) -> Duration + 'a,
) -> Contender<'a> {
    Contender { name: name.to_owned(), once: peer.map(|peer| Box::new(move || once(&peer)) as _) }
}

/// What the first contender should achieve.
#[derive(Clone, Copy)]
pub enum Target {
    /// At most this multiple of the second's time.
    Ratio(f64),
    /// At most this much longer than the second.
    Overhead(Duration),
    /// At most this multiple of the second's time, plus this long.
    RatioPlus(f64, Duration),
    /// At most this long, for what a person perceives.
    Within(Duration),
    /// The row only informs.
    None,
}

#[derive(Default)]
pub struct Report {
    missed: Vec<String>,
    unjudged: Vec<String>,
}

impl Report {
    /// Runs the contenders in turn for `rounds` rounds, after a tenth as many to warm up.
    pub fn compare<'a>(
        &mut self,
        work: &str,
        target: Target,
        rounds: usize,
        contenders: impl IntoIterator<Item = Contender<'a>>,
    ) {
        let mut timed: Vec<(Contender, Vec<Duration>)> =
            contenders.into_iter().map(|it| (it, Vec::new())).collect();
        let (warm_up, count) = (rounds / 10, timed.len());
        for round in 0..warm_up + rounds {
            // Rotated, so that none always follows the same other.
            for turn in 0..count {
                let (contender, times) = &mut timed[(round + turn) % count];
                times.extend(contender.once.as_mut().map(|once| once()).filter(|_| round >= warm_up));
            }
        }
        let medians: Vec<_> =
            timed.into_iter().map(|(contender, times)| (contender.name, median(times))).collect();
        let figures = medians.iter().map(|(name, median)| match median {
            Some(median) => format!("{name} {}", milliseconds(*median)),
            None => format!("{name} not installed"),
        });
        let figures = figures.collect::<Vec<_>>().join(", ");
        let (ours, theirs) = (medians[0].1.unwrap(), medians.get(1).and_then(|(_, median)| *median));
        let ratio = theirs.map(|theirs| ours.div_duration_f64(theirs));
        let verdict = match (target, theirs.zip(ratio)) {
            (Target::Within(limit), _) => Some((ours <= limit, format!("target {}", milliseconds(limit)))),
            (Target::Ratio(limit), Some((_, ratio))) => {
                Some((ratio <= limit, format!("{ratio:.2}×, target {limit}×")))
            }
            (Target::Overhead(limit), Some((theirs, _))) => {
                let extra = ours.saturating_sub(theirs);
                Some((extra <= limit, format!("+{}, target +{}", milliseconds(extra), milliseconds(limit))))
            }
            (Target::RatioPlus(factor, extra), Some((theirs, ratio))) => {
                let why = format!("{ratio:.2}×, target {factor}× + {}", milliseconds(extra));
                Some((ours <= theirs.mul_f64(factor) + extra, why))
            }
            (Target::None, _) => {
                return println!(
                    "  {work}: {figures}{}",
                    ratio.map(|ratio| format!(" ({ratio:.2}×)")).unwrap_or_default()
                );
            }
            (_, None) => None,
        };
        self.judge(work, &figures, verdict);
    }

    /// A row that is not a time, such as memory: `figure` should be at most `limit`.
    pub fn measure(&mut self, work: &str, figure: f64, limit: f64, unit: &str) {
        self.judge(
            work,
            &format!("{figure:.1} {unit}"),
            Some((figure <= limit, format!("target {limit:.1}"))),
        );
    }

    fn judge(&mut self, work: &str, figures: &str, verdict: Option<(bool, String)>) {
        match verdict {
            Some((true, why)) => println!("  {work}: {figures} ({why}: met)"),
            Some((false, why)) => {
                println!("  {work}: {figures} ({why}: MISSED)");
                self.missed.push(work.to_owned());
            }
            None => {
                println!("  {work}: {figures}");
                self.unjudged.push(work.to_owned());
            }
        }
    }

    pub fn conclude(self) {
        for (heading, rows) in [("Missed", self.missed), ("Not judged, for lack of a peer", self.unjudged)] {
            if !rows.is_empty() {
                println!("\n{heading}: {}", rows.join("; "));
            }
        }
    }
}

pub fn median(mut times: Vec<Duration>) -> Option<Duration> {
    times.sort();
    times.get(times.len() / 2).copied()
}

fn milliseconds(time: Duration) -> String {
    let figure = time.as_secs_f64() * 1000.0;
    format!("{figure:.*} ms", if figure < 10.0 { 2 } else { 0 })
}

pub fn stopwatch(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// How long a whole process takes, with its output discarded. It must succeed.
pub fn time(mut program: Coyard) -> Duration {
    let command = program.command.stdout(Stdio::null()).stderr(Stdio::null());
    stopwatch(|| assert!(command.status().unwrap().success(), "{command:?} failed"))
}

/// Submits `count` numbered requests, over many connections so that they share their commits.
pub fn submit_many(sandbox: &Sandbox, count: usize, kind: &str, fields: fn(usize) -> Value) {
    const CONNECTIONS: usize = 50;
    std::thread::scope(|scope| {
        for first in 0..CONNECTIONS {
            let mut connection = BufReader::new(sandbox.connect());
            scope.spawn(move || {
                for number in (first..count).step_by(CONNECTIONS) {
                    let headers = [("Idempotency-Key", &*format!("{kind}-{number}"))];
                    let body = json!({ "kind": kind, "project": sandbox.project, "request": fields(number) });
                    let post = request("POST", "/api/v1/operations", &headers, body.to_string().as_bytes());
                    connection.get_mut().write_all(&post).unwrap();
                    assert_eq!(Response::read(&mut connection).status, 202);
                }
            });
        }
    });
}
