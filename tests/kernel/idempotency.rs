//! A key or an ID runs at most once.

use crate::helpers::*;
use crate::support::*;

const DEPLOY: &str = "echo x >> deploys; echo deployed; echo warning >&2; exit 3";

#[test]
fn ten_callers_with_one_key_share_one_execution() {
    let sandbox = Sandbox::new();
    let callers: Vec<_> = (0..10).map(|_| sandbox.sh(&["--key", "deploy-4f2a91c"], DEPLOY).spawn()).collect();
    let outputs: Vec<_> =
        callers.into_iter().map(|caller| caller.finish().exits(3).said("warning")).collect();
    assert!(outputs.iter().all(|output| output.stdout() == "deployed\n"));
    assert_eq!(outputs.iter().filter(|output| output.stderr().contains("replaying")).count(), 9);

    let error = sandbox.sh(&["--key", "deploy-4f2a91c"], "echo y >> deploys").error(5);
    assert_eq!(error["details"]["retry"], "new_id");
    assert_eq!((sandbox.read("deploys").as_str(), sandbox.list(&[]).len()), ("x\n", 1));
}

#[test]
fn a_replay_survives_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.sh(&["--key", "durable-key"], DEPLOY).run().exits(3);
    sandbox.kill_daemon();
    sandbox.sh(&["--key", "durable-key"], DEPLOY).run().exits(3).printed("deployed");
    assert_eq!(sandbox.read("deploys"), "x\n");
}

#[test]
fn environment_input_and_waiting_are_no_part_of_the_request_but_all_else_is() {
    let sandbox = Sandbox::new();
    sandbox.directory("app/.git");
    let run = |flags: &[&str]| sandbox.sh(&[&["--key", "the-same-key"], flags].concat(), "echo x >> ran");
    let first = run(&[]).data();
    assert_eq!(first["replayed"], false);
    for repeat in
        [run(&["--detach"]), run(&["--wait", "1h"]), run(&[]).env("NEW", "1"), run(&[]).input("new")]
    {
        let repeat = repeat.data();
        assert_eq!((&repeat["replayed"], &repeat["operation"]), (&json!(true), &first["operation"]));
    }
    let id = text(&first["operation"]["id"]);
    for flags in
        [&["--label", "x"][..], &["--timeout", "1h"], &["--gate", "g"], &["--parallel"], &["--after", &id]]
    {
        assert_eq!(run(flags).error(5)["details"]["retry"], "new_id");
    }
    run(&[]).cwd(sandbox.directory("app/src")).error(5);
    sandbox.coyard(["queue", "pause", "--key", "the-same-key"]).error(5);
    assert_eq!(sandbox.read("ran"), "x\n");
}

#[test]
fn a_key_belongs_to_a_project_and_an_id_to_all() {
    let sandbox = Sandbox::new();
    let (other, id) = (sandbox.directory("other"), fresh_id());
    sandbox.sh(&["--key", "shared-key"], "true").ok();
    assert_eq!(sandbox.sh(&["--key", "shared-key"], "true").cwd(&other).data()["replayed"], false);

    let first = sandbox.sh(&["--operation-id", &id], "true").json().ok().envelope();
    assert_eq!(first["operation_id"], id);
    assert_eq!(first["data"]["operation"]["idempotency_key"], id);
    assert_eq!(sandbox.sh(&["--operation-id", &id.to_lowercase()], "true").data()["replayed"], true);
    sandbox.sh(&["--operation-id", &id], "true").cwd(&other).error(5);
}

#[test]
fn the_lookup_comes_before_any_precondition() {
    let sandbox = Sandbox::new();
    let flags = ["--key", "known-key", "--if-idle"];
    sandbox.sh(&flags, "echo recorded").ok();
    let _busy = sandbox.hold(&[]);
    sandbox.settings("nonsense");
    sandbox.sh(&flags, "echo recorded").ok().printed("recorded");
    sandbox.settings("");

    let request = json!({ "argv": ["true"], "cwd": sandbox.directory("brief"), "parallel": true });
    sandbox.post("?wait=60", "brief-key", "command.run", request.clone()).data();
    std::fs::remove_dir(sandbox.root.join("brief")).unwrap();
    assert_eq!(sandbox.post("", "brief-key", "command.run", request).data()["replayed"], true);
}

#[test]
fn a_record_operation_is_not_applied_again() {
    let sandbox = Sandbox::new();
    let cancel = || sandbox.coyard(["op", "cancel", "--all", "--key", "cancel-once"]).data();
    let first = sandbox.hold(&[]);
    assert_eq!(cancel()["stopping"], json!([first.id]));
    let second = sandbox.hold(&[]);
    assert_eq!(cancel()["stopping"], json!([first.id]));
    assert_eq!(sandbox.operation(&second.id)["cancel_requested"], false);
}

#[test]
fn a_key_has_8_to_128_characters_and_is_opaque() {
    let sandbox = Sandbox::new();
    for key in ["12345678", "UPPERCASE", "uppercase", "a b/c?d%20'\"", &"é".repeat(128)] {
        let data = sandbox.sh(&["--key", key], "true").data();
        assert_eq!((&data["replayed"], &data["operation"]["idempotency_key"]), (&json!(false), &json!(key)));
    }
    for key in ["", "1234567", &"k".repeat(129), "line\nbreak"] {
        assert_eq!(sandbox.sh(&["--key", key], "true").error(2)["details"]["argument"], "key");
    }
}

#[test]
fn a_caller_whose_connection_breaks_repeats_the_request_under_the_same_id() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let mut callers = Vec::new();
    for point in ["store.before_commit", "store.after_commit"] {
        let hook = sandbox.hook(point);
        let mut caller = sandbox.sh(&[], &format!("echo {point} >> ran")).spawn();
        hook.reached().kill();
        caller.says("paused");
        callers.push(caller);
    }
    sandbox.coyard(["queue", "resume"]).ok();
    callers.into_iter().for_each(|caller| _ = caller.finish().exits(0));
    assert_eq!(sandbox.read("ran"), "store.before_commit\nstore.after_commit\n");
}

#[test]
fn a_key_conflict_points_to_what_already_ran() {
    let sandbox = Sandbox::new();
    sandbox.sh(&["--key", "deploy-once"], "true").ok();
    let (id, changed) =
        (sandbox.last_id(), || sandbox.sh(&["--key", "deploy-once", "--timeout", "1m"], "true"));
    let refused = changed().run().exits(5).said(&format!("`coyard op show {}`", &id[id.len() - 8..]));
    assert!(!refused.stderr().contains("is spent"));
    assert_eq!(changed().error(5)["details"]["retry"], "new_id");
}
