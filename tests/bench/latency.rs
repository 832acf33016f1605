//! What one call costs.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crate::floor::{BareDaemon, LONG_JOB, Order};
use crate::harness::{Report, Target, contender, rival, stopwatch, time};
use crate::peers::{self, Pueue, TaskSpooler};
use crate::support::{Coyard, Sandbox, installed, json};

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::new();
    let tsp = TaskSpooler::start(&sandbox, "tsp");
    let floor = BareDaemon::start(&sandbox, 2);
    machine(report, &sandbox);
    submitting(report, &sandbox, tsp.as_ref(), &floor);
    cancelling(report, &sandbox, tsp.as_ref(), &floor);
    following(report, &sandbox);
}

fn machine(report: &mut Report, sandbox: &Sandbox) {
    let file = std::fs::File::create(sandbox.root.join("synced")).unwrap();
    let sync = || stopwatch(|| file.write_all_at(&[1; 4096], 0).and_then(|()| file.sync_data()).unwrap());
    report.compare("write 4 KiB and fsync", Target::None, 300, [contender("bare", sync)]);
    let contenders = [
        contender("coyard --version", || time(sandbox.coyard(["--version"]))),
        contender("true", || time(sandbox.program("true"))),
    ];
    report.compare("start a process", Target::None, 300, contenders);
}

fn submitting(report: &mut Report, sandbox: &Sandbox, tsp: Option<&TaskSpooler>, floor: &BareDaemon) {
    let run = || contender("coyard", || time(sandbox.coyard(["run", "--", "true"])));
    let contenders = [
        run(),
        rival("tsp -f", tsp, |tsp| time(tsp.tsp(&["-f", "true"]))),
        contender("floor", || time(floor.call(sandbox, Order::Run))),
    ];
    report.compare("run -- true", Target::None, 1000, contenders);
    // As a person calls it: the daemon has erased its secrets and gone to sleep, and the caches are cold.
    let after_a_pause = |program| {
        std::thread::sleep(Duration::from_millis(300));
        time(program)
    };
    let contenders = [
        contender("coyard", || after_a_pause(sandbox.coyard(["run", "--", "true"]))),
        rival("tsp -f", tsp, |tsp| after_a_pause(tsp.tsp(&["-f", "true"]))),
        contender("floor", || after_a_pause(floor.call(sandbox, Order::Run))),
    ];
    report.compare("run -- true, after a pause", Target::None, 31, contenders);
    let pueue = Pueue::start(sandbox);
    let add_and_wait =
        rival("pueue", pueue.as_ref(), |pueue| time(pueue.shell("pueue add true && pueue wait")));
    report.compare("run -- true, beside pueue", Target::None, 3, [run(), add_and_wait]);
    drop(pueue);

    // Each waits for its job afterwards, so that none runs into the next one's time.
    let then = |submit: Coyard, settle: Coyard| (time(submit), time(settle)).0;
    let contenders = [
        contender("coyard", || {
            then(sandbox.coyard(["run", "--detach", "--", "true"]), sandbox.coyard(["op", "wait", "last"]))
        }),
        rival("tsp", tsp, |tsp| then(tsp.tsp(&["true"]), tsp.tsp(&["-w"]))),
        rival("nq", installed("nq"), |_| {
            then(peers::nq(sandbox, "nq", &["-c", "true"]), peers::nq(sandbox, "nq", &["-w"]))
        }),
        contender("floor", || then(floor.call(sandbox, Order::Detach), floor.call(sandbox, Order::Settle))),
    ];
    report.compare("run --detach", Target::None, 500, contenders);

    let contenders = [
        contender("coyard daemon status", || time(sandbox.coyard(["daemon", "status"]))),
        contender("floor", || time(floor.call(sandbox, Order::Settle))),
    ];
    report.compare("a call that does nothing", Target::None, 500, contenders);

    let mut keys = 0..;
    let over_http = || {
        let key = format!("http-key-{}", keys.next().unwrap());
        stopwatch(|| {
            assert_eq!(sandbox.post("?wait=60", &key, "command.run", json!({ "argv": ["true"] })).status, 202)
        })
    };
    report.compare("run true over HTTP, awaited", Target::None, 500, [contender("coyard", over_http)]);
}

fn cancelling(report: &mut Report, sandbox: &Sandbox, tsp: Option<&TaskSpooler>, floor: &BareDaemon) {
    // Timed from the start of the cancelling process until the job's attached caller has exited.
    let cancel = |job: Coyard, cancel: Coyard| {
        let mut job = job.spawn();
        job.prints("started");
        stopwatch(|| {
            time(cancel);
            job.finish();
        })
    };
    let contenders = [
        contender("coyard", || {
            cancel(sandbox.coyard(["run", "--"]).args(LONG_JOB), sandbox.coyard(["op", "cancel", "--all"]))
        }),
        rival("tsp -k", tsp, |tsp| cancel(tsp.tsp(&["-n", "-f"]).args(LONG_JOB), tsp.tsp(&["-k"]))),
        contender("floor", || cancel(floor.call(sandbox, Order::Hold), floor.call(sandbox, Order::Cancel))),
    ];
    report.compare("cancel to final state", Target::None, 200, contenders);
}

fn following(report: &mut Report, sandbox: &Sandbox) {
    // The job is `cat` on a FIFO, so a line written there is printed at once.
    let echo_through = |name: &str, job: Coyard, follower: Coyard| {
        let fifo = sandbox.root.join(name);
        sandbox.program("mkfifo").args([&fifo]).ok();
        time(job.args([&fifo]));
        let (mut input, mut follower) =
            (std::fs::File::options().write(true).open(fifo).unwrap(), follower.spawn());
        move || {
            stopwatch(|| {
                input.write_all(b"ping\n").unwrap();
                follower.prints("ping");
            })
        }
    };
    let ours = echo_through(
        "ours",
        sandbox.coyard(["run", "--detach", "--", "cat"]),
        sandbox.coyard(["logs", "--follow"]),
    );
    let theirs = peers::nq_follower().map(|follower| {
        std::cell::RefCell::new(echo_through(
            "theirs",
            peers::nq(sandbox, "nq", &["cat"]),
            peers::nq(sandbox, follower, &[]),
        ))
    });
    let contenders = [contender("coyard", ours), rival("nq", theirs, |echo| echo.borrow_mut()())];
    report.compare("a printed line reaches logs --follow", Target::None, 500, contenders);
}
