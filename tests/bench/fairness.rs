//! What one project's flood costs the others, and what records take on disk.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use crate::harness::{Report, time};
use crate::support::{Coyard, Sandbox};

const FLOOD: usize = 100_000;

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let file = sandbox.write("jobs", (0..FLOOD).map(|job| format!("./train {job}\n")).collect::<String>());
    for (work, flood) in [
        ("accepted", sandbox.coyard(["batch"]).args([&file])),
        ("cancelled", sandbox.coyard(["op", "cancel", "--all"])),
    ] {
        let (took, slowest) = beside_calls(&sandbox, flood);
        let work = format!("the slowest call while {FLOOD} are {work}, in {took:.1?}");
        report.measure(&work, slowest.as_secs_f64() * 1000.0, 100.0, "ms");
    }

    let sandbox = Sandbox::new();
    let bytes = growth(&sandbox, 1000, "coyard run -- echo one line");
    report.measure("a run that prints a line, on disk", bytes / 1000.0, 1.5, "kB");
    let service =
        |name| format!("[services.s{name}]\nrun = 'echo up; exec sleep 999'\nready = {{ output = 'up' }}\n");
    sandbox.write("coyard.toml", (0..10).map(service).collect::<String>());
    let bytes = growth(&sandbox, 50, "coyard up && coyard down");
    report.measure("`up` and `down` of ten services, on disk", bytes / 1000.0, 15.0, "kB");
}

/// How long `flood` takes, and the slowest `run -- true` in another project meanwhile.
fn beside_calls(sandbox: &Sandbox, flood: Coyard) -> (Duration, Duration) {
    let (other, is_done) = (sandbox.directory("other"), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let calls = scope.spawn(|| {
            let call = || (!is_done.load(SeqCst)).then(|| time(sandbox.coyard(["run", "true"]).cwd(&other)));
            std::iter::from_fn(call).max().unwrap()
        });
        let took = time(flood);
        is_done.store(true, SeqCst);
        (took, calls.join().unwrap())
    })
}

/// The bytes that each round of `script` adds to the data directory.
fn growth(sandbox: &Sandbox, rounds: u32, script: &str) -> f64 {
    let after = |rounds: u32| {
        sandbox
            .shell(&format!("set -e; for _ in $(seq {rounds}); do {script}; done; coyard daemon stop"))
            .ok();
        sandbox.disk_usage_without_free_pages()
    };
    let before = after(1);
    (after(rounds) - before) as f64 / f64::from(rounds)
}
