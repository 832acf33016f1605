//! Many jobs, many clients and much output.

use std::io::{BufReader, Write};
use std::time::Duration;

use crate::harness::{Floor, Report, Target, contender, rival, stopwatch, time};
use crate::peers::TaskSpooler;
use crate::support::http::{Response, request};
use crate::support::{Coyard, Sandbox, json};

pub fn run(report: &mut Report) {
    batches(report, "200 jobs in one project", 1, 200, 0.7);
    batches(report, "8 projects × 50 jobs", 8, 50, 0.5);
    acceptances(report);
    output(report);
}

fn all_at_once(programs: impl Iterator<Item = Coyard>) -> Duration {
    let programs: Vec<_> = programs.collect();
    stopwatch(|| {
        std::thread::scope(|scope| programs.into_iter().for_each(|program| _ = scope.spawn(|| time(program))))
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
    let contenders = [
        contender("coyard", || all_at_once((0..projects).map(batch))),
        rival("tsp", spoolers, |spoolers| all_at_once(spoolers.iter().map(|spooler| spooler.shell(&script)))),
        contender("a shell and a commit for each", || {
            let lane = |project| {
                let floor = Floor::new(sandbox.root.join(format!("synced{project}")));
                (0..jobs)
                    .for_each(|_| _ = floor.commit() + time(sandbox.program("/bin/sh").args(["-c", "true"])));
            };
            stopwatch(|| {
                std::thread::scope(|scope| (0..projects).for_each(|it| _ = scope.spawn(move || lane(it))))
            })
        }),
    ];
    report.compare(&format!("{work}, to the last exit"), Target::Ratio(target), 11, contenders);
}

const CLIENTS: usize = 64;
const EACH: usize = 100;

fn from_every_client(
    sandbox: &Sandbox,
    status: u16,
    request: impl Fn(usize, usize) -> Vec<u8> + Sync,
) -> Duration {
    let call = &|client| {
        let mut connection = BufReader::new(sandbox.connect());
        for number in 0..EACH {
            connection.get_mut().write_all(&request(client, number)).unwrap();
            assert_eq!(Response::read(&mut connection).status, status);
        }
    };
    stopwatch(|| {
        std::thread::scope(|scope| (0..CLIENTS).for_each(|client| _ = scope.spawn(move || call(client))))
    })
}

fn acceptances(report: &mut Report) {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let body = json!({ "kind": "command.run", "project": sandbox.project, "request": { "argv": ["true"] } })
        .to_string();
    let mut rounds = 0..;
    let submit = || {
        let round = rounds.next().unwrap();
        from_every_client(&sandbox, 202, |client, number| {
            let key = format!("key-{round:03}-{number:03}-{client:02}");
            request("POST", "/api/v1/operations", &[("Idempotency-Key", &key)], body.as_bytes())
        })
    };
    let ask = || from_every_client(&sandbox, 200, |_, _| request("GET", "/api/v1/daemon", &[], b""));
    let contenders = [
        contender("coyard", submit),
        contender("bare SQLite", bare_group_commit(&sandbox, &body)),
        contender("as many requests that do nothing", ask),
    ];
    report.compare(
        &format!("{} durable acceptances from {CLIENTS} clients", CLIENTS * EACH),
        Target::Ratio(2.0),
        7,
        contenders,
    );
}

/// The least that an acceptance must write: an operation under a unique ID and key, an audit entry and an event.
fn bare_group_commit<'a>(sandbox: &Sandbox, request: &'a str) -> impl FnMut() -> Duration + use<'a> {
    let db = rusqlite::Connection::open(sandbox.root.join("bare.db")).unwrap();
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE operations (id TEXT UNIQUE, key TEXT UNIQUE, state TEXT, request TEXT);
         CREATE INDEX by_state ON operations (state);
         CREATE TABLE audit (operation TEXT, action TEXT);
         CREATE TABLE events (operation TEXT, type TEXT);",
    )
    .unwrap();
    let insert = [
        "INSERT INTO operations VALUES (?1, ?1, 'queued', ?2)",
        "INSERT INTO audit VALUES (?1, ?2)",
        "INSERT INTO events VALUES (?1, ?2)",
    ];
    move || {
        stopwatch(|| {
            for _ in 0..EACH {
                let group = db.unchecked_transaction().unwrap();
                for id in (0..CLIENTS).map(|_| ulid::Ulid::generate().to_string()) {
                    for (sql, text) in insert.into_iter().zip([request, "queued", "operation.queued"]) {
                        group.prepare_cached(sql).unwrap().execute([&id, text]).unwrap();
                    }
                }
                group.commit().unwrap();
            }
        })
    }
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
