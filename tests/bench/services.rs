//! A chain of ten services, each of which prints its ready line at once, beside pitchfork.

use std::time::Duration;

use crate::harness::{Report, Target, contender, rival, time};
use crate::peers::{context_switches, resident_mebibytes};
use crate::support::{Coyard, Sandbox, installed};

const ROUNDS: usize = 20;

/// The chain, in a file whose tables are called `table` and whose keys are `ready` and `needs`.
fn chain(table: &str, ready: &str, needs: &str) -> String {
    let link = |number: usize| {
        let previous = number.checked_sub(1).map(|previous| format!("'s{previous}'")).unwrap_or_default();
        format!(
            "[{table}.s{number}]\nrun = 'echo ready; exec sleep 1000'\n{ready} = 'ready'\n{needs} = [{previous}]\n"
        )
    };
    (0..10).map(link).collect()
}

/// Both supervisors go on working after they have answered, which must not be charged to the other.
fn time_at_rest(program: Coyard) -> Duration {
    std::thread::sleep(Duration::from_millis(100));
    time(program)
}

/// A private supervisor, which ends when this is dropped.
struct Pitchfork<'a>(&'a Sandbox);

impl<'a> Pitchfork<'a> {
    fn start(sandbox: &'a Sandbox) -> Option<Self> {
        installed("pitchfork")?;
        sandbox.write("pitchfork.toml", chain("daemons", "ready_output", "depends"));
        let pitchfork = Self(sandbox);
        time(pitchfork.command(&["supervisor", "start"]));
        Some(pitchfork)
    }

    fn command(&self, args: &[&str]) -> Coyard {
        self.0.program("pitchfork").args(args).env("PITCHFORK_STATE_DIR", self.0.directory("pitchfork"))
    }

    fn up_and_down(&self) -> [Duration; 2] {
        ["start", "stop"].map(|verb| time_at_rest(self.command(&[verb, "--local"])))
    }
}

impl Drop for Pitchfork<'_> {
    fn drop(&mut self) {
        self.command(&["supervisor", "stop"]).try_run();
    }
}

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::new();
    sandbox.write("coyard.toml", chain("services", "ready.output", "needs"));
    let (daemon, pitchfork) = (sandbox.daemon(), Pitchfork::start(&sandbox));
    let up_and_down = || ["up", "down"].map(|verb| time_at_rest(sandbox.coyard([verb])));
    let rows = [
        ("ten chained services, up", Target::Ratio(0.3)),
        ("ten chained services, down", Target::Ratio(0.25)),
    ];
    for (half, (work, target)) in rows.into_iter().enumerate() {
        let ours = contender("coyard", || up_and_down()[half]);
        let theirs = rival("pitchfork", pitchfork.as_ref(), |pitchfork| pitchfork.up_and_down()[half]);
        report.compare(work, target, ROUNDS, [ours, theirs]);
    }

    time(sandbox.coyard(["up"]));
    pitchfork.iter().for_each(|pitchfork| _ = time(pitchfork.command(&["start", "--local"])));
    let ours = contender("coyard", || time(sandbox.coyard(["ps"])));
    let theirs = rival("pitchfork", pitchfork.as_ref(), |pitchfork| time(pitchfork.command(&["list"])));
    report.compare("list ten services", Target::Ratio(1.0), 5 * ROUNDS, [ours, theirs]);

    if cfg!(target_os = "linux") {
        // The writer's last chores come shortly after its last commit.
        std::thread::sleep(Duration::from_secs(1));
        let before = context_switches(&daemon);
        std::thread::sleep(Duration::from_secs(3));
        report.measure(
            "idle for 3 s with ten services up",
            context_switches(&daemon) - before,
            0.0,
            "wake-ups",
        );
        report.measure("daemon with ten services up", resident_mebibytes(&daemon), 21.0, "MiB");
    }
}
