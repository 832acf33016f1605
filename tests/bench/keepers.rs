//! What keepers cost, and how long a handover takes.
//!
//! `COYARD_BASELINE` names a build of 0.1.0, linked as this one is.

use std::time::Duration;

use crate::harness::{Report, Target, contender, rival, time};
use crate::peers;
use crate::support::{Sandbox, Watched};

pub fn run(report: &mut Report) {
    let (sandbox, earlier) = (Sandbox::new(), Sandbox::new());
    let baseline = std::env::var_os("COYARD_BASELINE");
    let contenders = [
        contender("coyard", || time(sandbox.coyard(["run", "--", "true"]))),
        rival("0.1.0", baseline.as_ref(), |it| time(earlier.program(it).args(["run", "--", "true"]))),
    ];
    report.compare("run -- true, beside 0.1.0", Target::Ratio(1.1), 1000, contenders);
    baseline.map(|it| time(earlier.program(it).args(["daemon", "stop"])));
    if cfg!(target_os = "linux") {
        memory(report, &sandbox);
    }
    (0..20).for_each(|_| _ = sandbox.detach(&["--parallel"], "exec sleep 600"));
    let restart = contender("coyard", || time(sandbox.coyard(["daemon", "restart"])));
    report.compare("daemon restart under 20 jobs", Target::Within(Duration::from_secs(1)), 10, [restart]);
}

/// In MiB, from the named lines of `smaps_rollup`.
fn memory_of(process: &Watched, line: &str) -> f64 {
    let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).unwrap();
    let kibibytes = rollup.lines().filter_map(|it| it.strip_prefix(line)?.split_whitespace().next());
    kibibytes.map(|it| it.parse::<f64>().unwrap()).sum::<f64>() / 1024.0
}

fn memory(report: &mut Report, sandbox: &Sandbox) {
    // Long enough for secrets to be erased, which is the last thing that the daemon does.
    std::thread::sleep(Duration::from_secs(2));
    let idle = Vec::from_iter(sandbox.keepers().into_iter().chain([sandbox.daemon()]));
    std::thread::sleep(Duration::from_secs(1));
    let switches = || idle.iter().map(peers::context_switches).sum::<f64>();
    let before = switches();
    std::thread::sleep(Duration::from_secs(5));
    report.measure("idle daemon and spare: wake-ups in 5 s", switches() - before, 0.0, "wake-ups");
    // The two share the program's pages, which are counted once.
    let (daemon, spares) = idle.split_last().unwrap();
    let total = memory_of(daemon, "Rss:") + spares.iter().map(|it| memory_of(it, "Anonymous:")).sum::<f64>();
    report.measure("idle daemon and spare: memory", total, 8.0, "MiB");
    let private = idle.iter().map(|it| memory_of(it, "Anonymous:")).sum();
    report.measure("idle daemon and spare: private memory", private, 8.0, "MiB");

    let mut flood =
        sandbox.coyard(["run", "--", "sh", "-c", "yes | head -c 50000000 >&2; echo $PPID; sleep 600"]);
    flood.command.stderr(std::process::Stdio::null());
    let keeper = Watched::new(flood.spawn().prints("").parse().unwrap());
    report.measure("a keeper after a flood: private memory", memory_of(&keeper, "Anonymous:"), 1.0, "MiB");
    time(sandbox.coyard(["op", "cancel", "--all"]));
}
