//! `--at`, mistyped gates, and retrying a batch.

use crate::helpers::{project, text};
use crate::support::{Sandbox, json};

#[test]
fn work_for_later_holds_nothing_up_outlives_the_daemon_and_replays() {
    let sandbox = project("actions.a.run = 'true'");
    sandbox.write("jobs", "true\ntrue");
    let later = |args: &[&str]| sandbox.coyard(args).args(["--at", "2999-03-01 09:00"]).env("TZ", "JST-9");
    later(&["do", "-d", "a"]).ok().said("due at 2999-03-01 09:00:00").said("needs a running daemon");
    sandbox.coyard(["status"]).ok().printed("waits for its time, 2999-0");
    later(&["batch", "jobs"]).ok();
    sandbox.coyard(["run", "--if-idle", "true"]).ok();
    let queued = sandbox.coyard(["op", "list", "--state", "queued"]).data()["items"].take();
    assert_eq!(
        Vec::from_iter(queued.as_array().unwrap().iter().map(|it| text(&it["due_at"]))),
        ["2999-03-01T00:00:00.000000Z"; 3]
    );

    let in_paris = |time| {
        let run = sandbox.coyard(["run", "-d", "--at", time, "true"]).env("TZ", "CET-1CEST,M3.5.0,M10.5.0/3");
        text(&run.data()["operation"]["due_at"])[..16].to_owned()
    };
    assert_eq!(
        ["2999-01-01 09:00", "2999-07-01 09:00"].map(in_paris),
        ["2999-01-01T08:00", "2999-07-01T07:00"]
    );

    let soon = || sandbox.coyard(["run", "-d", "--key", "in-a-moment", "--at", "+500ms", "true"]).data();
    let id = soon()["operation"]["id"].take();
    sandbox.kill_daemon();
    assert_eq!(soon()["replayed"], true);
    let ended = sandbox.ended(text(&id));
    assert!(ended["state"] == "succeeded" && text(&ended["started_at"]) >= text(&ended["due_at"]), "{ended}");

    sandbox.coyard(["run", "--at", "2020-01-01 00:00", "true"]).run().exits(2).said("has passed");
    sandbox.coyard(["run", "--at", "+999y", "true"]).run().exits(2).said("too far ahead");
    sandbox.coyard(["run", "--at", "20m", "true"]).run().exits(2).said("+20m");
}

#[test]
fn promoting_work_for_later_brings_forward_what_was_put_off_only_for_it() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "true\ntrue");
    let (at, later) = ("--at=2999-03-01 09:00", "--at=2999-04-01 09:00");
    let [first, other] = [at, later].map(|time| sandbox.detach(&[time], "true"));
    let second = sandbox.detach(&["--after", &first], "true");
    sandbox.coyard(["batch", "--label", "third", "--after", &second, "jobs"]).ok();
    sandbox.detach(&["--after", &first, at], "true");
    sandbox.detach(&["--after", &first, "--after", &other], "true");
    sandbox.coyard(["batch", "--after", &first, at, "jobs"]).ok();

    sandbox.coyard(["op", "promote", &first]).ok();
    sandbox.coyard(["op", "wait", "--label", "third"]).ok();
    sandbox.coyard(["run", "--if-idle", "true"]).ok();
    let queued = sandbox.coyard(["op", "list", "--state", "queued"]).data();
    assert_eq!(queued["items"].as_array().unwrap().len(), 5, "{queued}");
}

#[test]
fn a_gate_that_is_nearly_a_declared_one_is_refused() {
    let sandbox = project("actions.a = { run = 'true', gates = ['gpus'] }");
    sandbox.settings("gates.gpu = 2");
    sandbox.write("jobs", "true");
    for command in ["run --gate gpus true", "batch --gate gpus jobs", "do a", "queue pause --gate gpus"] {
        sandbox.coyard(command.split(' ')).run().exits(2).said("did you mean `gpu`?");
    }
    sandbox.coyard(["run", "--gate", "GPU", "--gate", "database", "true"]).ok();
}

#[test]
fn each_failure_of_a_batch_is_retried_and_those_mended_are_marked() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs", "echo >> runs\ntest -e one\ntest -e two");
    sandbox.coyard(["batch", "--label", "sweep", "--wait", "1h", "jobs"]).run().exits(5);
    let retry = || sandbox.coyard(["op", "retry", "--label", "sweep", "--wait", "1h"]);
    let failed = |more: &[&str]| {
        let listed = sandbox.coyard(["op", "list", "--state", "failed"]).args(more).data();
        json!(Vec::from_iter(listed["items"].as_array().unwrap().iter().map(|it| &it["title"])))
    };
    sandbox.write("one", "");
    retry().run().exits(5).said("1 of 2 did not succeed");
    assert_eq!(failed(&["--unmended"]), json!(["test -e two", "test -e two"]));
    assert_eq!(sandbox.coyard(["op", "list"]).ok().stdout().matches("failed, mended").count(), 1);

    sandbox.write("two", "");
    assert_eq!(retry().args(["--current-env"]).data()["operation_ids"].as_array().unwrap().len(), 1);
    assert_eq!((failed(&["--unmended"]), failed(&[]).as_array().unwrap().len()), (json!([]), 3));
    retry().ok().said("nothing to queue");
    assert_eq!(sandbox.read("runs").len(), 1);
    sandbox.coyard(["op", "retry", "--label", "swep"]).run().exits(4);
}
