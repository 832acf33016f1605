//! An environment is kept only while it may be needed, and is never shown.

use std::time::{Duration, Instant};

use crate::helpers::*;
use crate::support::*;

const SECRET: &str = "s3cr3t-marker";

/// A value of about `size` bytes in which any stray fragment would still show the marker.
fn secret(number: usize, size: usize) -> String {
    format!("{SECRET}-{number}.").repeat(size / 16 + 1)
}

#[test]
fn no_reply_holds_an_environment() {
    let sandbox = Sandbox::new();
    let run = |words: &[&str]| sandbox.coyard(words).env("TOKEN", SECRET);
    let mut outputs = vec![run(&["run", "--", "false"]).json().run(), run(&["run", "--", "missing"]).run()];
    outputs.push(run(&["run", "--detach", "--", "sleep", "300"]).json().ok());
    sandbox.kill_daemon();
    for words in
        [&["op", "list"][..], &["op", "show", "last"], &["events"], &["audit"], &["status"], &["recovery"]]
    {
        outputs.extend([run(words).ok(), run(words).json().ok()]);
    }
    for output in outputs {
        assert!(!output.to_string().contains(SECRET), "{output}");
    }
    for env in
        [json!(SECRET), json!({ "A": [SECRET] }), json!([SECRET]), json!({ format!("A={SECRET}"): "" })]
    {
        let body = json!({ "kind": "command.run", "project": "/", "env": env }).to_string();
        let request = http::request(
            "POST",
            "/api/v1/operations",
            &[("Idempotency-Key", "bad-env-key")],
            body.as_bytes(),
        );
        assert!(!http::Response::of(sandbox.connect(), &request).error(400).to_string().contains(SECRET));
    }
    assert!(!std::fs::read_to_string(sandbox.home.join("daemon.log")).unwrap().contains(SECRET));
}

#[cfg(target_os = "linux")]
#[test]
fn the_daemon_does_not_keep_its_starters_environment() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").env("TOKEN", SECRET).ok();
    let kept = std::fs::read_to_string(format!("/proc/{}/environ", sandbox.daemon().pid)).unwrap();
    assert!(!kept.contains(SECRET));
}

#[test]
fn environments_of_every_size_are_erased_from_every_file() {
    let sandbox = Sandbox::new();
    let mut dice = Dice(7);
    for round in 0..3 {
        sandbox.coyard(["queue", "pause"]).ok();
        for number in 0..20 {
            let size = [1, 300, 4000, 100_000][dice.below(4)];
            let size = size / 2 + dice.below(size / 2 + 1);
            sandbox.sh(&["--detach"], "true").env("TOKEN", secret(number, size)).ok();
            // Those that stay make the database move rows and pages about.
            sandbox.sh(&["--detach"], "false").env("HARMLESS", format!("{round}-{number}")).ok();
        }
        assert!(sandbox.stores(SECRET));
        sandbox.coyard(["queue", "resume"]).ok();
        sandbox.ended(&sandbox.last_id());
        sandbox.coyard(["daemon", "stop"]).ok();
        assert!(!sandbox.stores(SECRET), "round {round}");
    }
}

/// Erasing is no event, so this looks until it has happened.
fn await_erasure(sandbox: &Sandbox) {
    let deadline = Instant::now() + PATIENCE;
    while sandbox.stores(SECRET) {
        assert!(Instant::now() < deadline, "the secret is still stored");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn an_idle_daemon_erases_them_too_and_so_does_the_next_after_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").env("TOKEN", SECRET).ok();
    await_erasure(&sandbox);
    let daemon = sandbox.daemon();
    sandbox.sh(&[], "true").env("TOKEN", SECRET).ok();
    daemon.signal(libc::SIGKILL);
    daemon.await_exit();
    sandbox.daemon();
    await_erasure(&sandbox);
}

#[test]
fn a_request_that_is_refused_or_only_records_leaves_none_behind() {
    let sandbox = Sandbox::new();
    // This leaves free pages in the database, which a write that is undone could dirty.
    sandbox.sh(&[], "true").env("HARMLESS", "x".repeat(100_000)).ok();
    sandbox.coyard(["daemon", "restart"]).ok();
    let _busy = sandbox.hold(&["--key", "taken-key"]);
    let run = |words: &[&str]| sandbox.coyard(words).env("TOKEN", secret(0, 50_000));
    run(&["run", "--if-idle", "--", "true"]).error(5);
    run(&["batch", "--if-idle", "-"]).input("true").error(5);
    run(&["run", "--key", "taken-key", "--", "true"]).error(5);
    run(&["queue", "pause"]).ok();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(!sandbox.stores(SECRET));
}

#[test]
fn a_failure_keeps_its_environment_for_a_day() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "test \"$TOKEN\" = fresh").env("TOKEN", SECRET).run().exits(1);
    let id = sandbox.last_id();
    sandbox.coyard(["daemon", "stop"]).ok();
    let age = |hours: i64| {
        let sql = "UPDATE environment_holds SET expires_at = expires_at - ? * 3600000000";
        assert_eq!(sandbox.database().execute(sql, [hours]), Ok(1));
        sandbox.daemon();
        sandbox.coyard(["daemon", "stop"]).ok();
    };
    age(23);
    assert!(sandbox.stores(SECRET));
    age(1);
    assert!(!sandbox.stores(SECRET));
    mentions(&sandbox.coyard(["op", "retry", &id]).error(5), "--current-env");
    sandbox.coyard(["op", "retry", "--current-env", &id]).env("TOKEN", "fresh").ok();
}

#[test]
fn a_successful_retry_erases_the_first_attempts_too() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "test -e fixed").env("TOKEN", SECRET).run().exits(1);
    sandbox.write("fixed", "");
    sandbox.coyard(["op", "retry", &sandbox.last_id()]).ok();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(!sandbox.stores(SECRET));
}
