//! Whether anything slows down as history and queues grow.

use std::time::Duration;

use crate::harness::{Report, Target, contender, rival, stopwatch, time};
use crate::peers::{self, TaskSpooler};
use crate::support::Sandbox;

const LARGEST_BATCH: usize = 100_000;

pub fn run(report: &mut Report) {
    listing(report);
    long_queue(report);
    long_history(report);
}

/// Queues `count` jobs that cannot start.
fn hold_up(sandbox: &Sandbox, count: usize) {
    sandbox.coyard(["queue", "pause", "--gate", "shut"]).ok();
    let file = sandbox.write("jobs", "true\n".repeat(count));
    time(sandbox.coyard(["batch", "--parallel", "--gate", "shut", "--label", "old"]).args([file]));
}

/// A daemon with `count` ended operations, the oldest of them a labelled failure that filters must dig for.
fn with_history(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.coyard(["run", "--label", "rare", "--", "false"]).run().exits(1);
    for done in (0..count).step_by(LARGEST_BATCH) {
        hold_up(&sandbox, LARGEST_BATCH.min(count - done));
        time(sandbox.coyard(["op", "cancel", "--all"]));
    }
    // So that the newest page is the same, whatever lies behind it.
    time(sandbox.coyard(["batch", "--wait", "1h"]).args([sandbox.write("jobs", "echo hello\n".repeat(60))]));
    sandbox.coyard(["daemon", "restart"]).ok();
    sandbox
}

fn listing(report: &mut Report) {
    let sandbox = with_history(10_000);
    let tsp = TaskSpooler::start(&sandbox, "tsp").inspect(|tsp| {
        time(tsp.shell("for _ in $(seq 10000); do tsp -f true; done"));
        assert!(tsp.tsp(&["-l"]).ok().stdout().lines().count() > 10_000);
    });
    let contenders = [
        contender("coyard", || time(sandbox.coyard(["op", "list"]))),
        rival("tsp -l", tsp, |tsp| time(tsp.tsp(&["-l"]))),
    ];
    report.compare("op list with 10,000 in history", Target::Ratio(0.1), 50, contenders);
}

fn long_queue(report: &mut Report) {
    let (full, empty) = (Sandbox::new(), Sandbox::new());
    let accepting = stopwatch(|| hold_up(&full, LARGEST_BATCH - 1));
    report.compare("accept a batch of 99,999", Target::None, 1, [contender("coyard", || accepting)]);
    let run = |sandbox: &Sandbox| time(sandbox.coyard(["run", "--", "true"]));
    let contenders = [contender("100,000 queued", || run(&full)), contender("none", || run(&empty))];
    report.compare("run -- true beside a long queue", Target::Ratio(1.2), 300, contenders);
    if cfg!(target_os = "linux") {
        report.measure("resident memory with 100,000 queued", settled_memory(&full), 64.0, "MiB");
    }
    let cancel = || time(full.coyard(["op", "cancel", "--all"]));
    report.compare("cancel them all", Target::None, 1, [contender("coyard", cancel)]);
}

/// Resident memory once the daemon has been idle long enough to tidy up.
fn settled_memory(sandbox: &Sandbox) -> f64 {
    let daemon = sandbox.daemon();
    std::thread::sleep(Duration::from_secs(1));
    peers::resident_mebibytes(&daemon)
}

fn long_history(report: &mut Report) {
    let (large, small) = (with_history(1_000_000), with_history(100));
    let mut compare = |work: &str, rounds, once: &dyn Fn(&Sandbox) -> Duration| {
        let contenders = [contender("1,000,000", || once(&large)), contender("100", || once(&small))];
        report.compare(work, Target::Ratio(1.2), rounds, contenders);
    };
    for command in [
        "op list",
        "op list --state failed",
        "op list --label rare",
        "op list --label old --state cancelled",
        "op list --all-projects",
        "op show last",
        "op wait last",
        "status",
        "status --all-projects",
        "logs",
        "events",
        "audit",
        "recovery",
        "run -- true",
        "op cancel --all",
        "queue resume",
    ] {
        compare(command, 200, &|sandbox| time(sandbox.coyard(command.split(' '))));
    }
    for route in ["/operations", "/operations/last/logs", "/events?tail=50", "/status"] {
        let get =
            |sandbox: &Sandbox| stopwatch(|| assert_eq!(sandbox.get(&format!("/api/v1{route}")).status, 200));
        compare(&format!("GET {route}"), 200, &get);
    }
    compare("start-up", 30, &|sandbox| {
        (time(sandbox.coyard(["daemon", "stop"])), time(sandbox.coyard(["daemon", "start"]))).1
    });
    if cfg!(target_os = "linux") {
        let memory = |sandbox: &Sandbox| (time(sandbox.coyard(["status"])), settled_memory(sandbox)).1;
        report.measure(
            "resident memory with 1,000,000 in history",
            memory(&large),
            1.2 * memory(&small),
            "MiB",
        );
    }
}
