//! Many jobs, many clients and much output.

use std::io::{BufReader, Write};
use std::time::Duration;

use crate::floor::{BareDaemon, BareSqlite, moves, new_id};
use crate::harness::{Report, Target, contender, rival, stopwatch, time};
use crate::peers::TaskSpooler;
use crate::support::http::{Response, request};
use crate::support::{Sandbox, json};

pub fn run(report: &mut Report) {
    batches(report, "200 jobs in one project", 1, 200, 1.0);
    batches(report, "8 projects × 50 jobs", 8, 50, 0.5);
    acceptances(report);
    output(report);
}

/// How long `count` threads take, each of which does `work` with its number.
fn side_by_side(count: usize, work: impl Fn(usize) + Sync) -> Duration {
    let work = &work;
    stopwatch(|| {
        std::thread::scope(|scope| (0..count).for_each(|number| _ = scope.spawn(move || work(number))))
    })
}

fn batches(report: &mut Report, work: &str, projects: usize, jobs: usize, target: f64) {
    let sandbox = Sandbox::new();
    let file = sandbox.write("jobs", "true\n".repeat(jobs));
    let batch = |project| {
        sandbox.coyard(["batch", "--wait", "1h"]).args([&file]).cwd(sandbox.directory(&format!("p{project}")))
    };
    let spoolers: Option<Vec<_>> =
        (0..projects).map(|queue| TaskSpooler::start(&sandbox, &format!("q{queue}"))).collect();
    let script = format!("{}tsp -w", "tsp true\n".repeat(jobs));
    let floor = BareDaemon::start(&sandbox, 0);
    let contenders = [
        contender("coyard", || side_by_side(projects, |project| _ = time(batch(project)))),
        rival("tsp", spoolers, |spoolers| {
            side_by_side(projects, |queue| _ = time(spoolers[queue].shell(&script)))
        }),
        contender("floor", || side_by_side(projects, |_| floor.run_batch(jobs))),
    ];
    report.compare(&format!("{work}, to the last exit"), Target::Ratio(target), 11, contenders);
}

const CLIENTS: usize = 64;
const EACH: usize = 100;

fn acceptances(report: &mut Report) {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let body = json!({ "kind": "command.run", "project": sandbox.project, "request": { "argv": ["true"] } })
        .to_string();
    let mut rounds = 0..;
    let submit = || {
        let round = rounds.next().unwrap();
        side_by_side(CLIENTS, |client| {
            let mut connection = BufReader::new(sandbox.connect());
            for number in 0..EACH {
                let key = format!("key-{round:03}-{number:03}-{client:02}");
                let post =
                    request("POST", "/api/v1/operations", &[("Idempotency-Key", &key)], body.as_bytes());
                connection.get_mut().write_all(&post).unwrap();
                assert_eq!(Response::read(&mut connection).status, 202);
            }
        })
    };
    let (db, floor) =
        (BareSqlite::create(&sandbox.root.join("bare.db")), BareDaemon::start(&sandbox, CLIENTS));
    let group = || Vec::from_iter((0..CLIENTS).flat_map(|_| moves(&new_id(), &["queued"])));
    let contenders = [
        contender("coyard", submit),
        contender("floor", || side_by_side(CLIENTS, |_| floor.submit(EACH))),
        contender("bare SQLite", || stopwatch(|| (0..EACH).for_each(|_| db.commit(&group())))),
    ];
    report.compare(
        &format!("{} durable acceptances from {CLIENTS} clients", CLIENTS * EACH),
        Target::Ratio(2.0),
        7,
        contenders,
    );
}

fn output(report: &mut Report) {
    let sandbox = Sandbox::new();
    let line = format!("{:79}\n", "a line of a long build's output");
    sandbox.write("big", line.repeat((200 << 20) / line.len()));
    let fresh = |script| {
        std::fs::remove_file(sandbox.project.join("copy")).ok();
        time(sandbox.shell(script))
    };
    let contenders = [
        contender("coyard", || fresh("coyard run -- cat big | cat")),
        contender("tee", || fresh("cat big | tee copy | cat")),
    ];
    report.compare("200 MiB of output, attached", Target::Ratio(1.25), 7, contenders);
}
