//! `op retry`: a chain of attempts that never forks.

use crate::helpers::*;
use crate::support::*;

const DEPLOY: &str = "echo $TARGET >> deploys; test -e fixed";

fn failed_deploy(sandbox: &Sandbox) -> String {
    sandbox.sh(&["--key", "first-attempt"], DEPLOY).env("TARGET", "original").run().exits(1);
    sandbox.last_id()
}

#[test]
fn two_retries_at_once_deploy_once_more() {
    let sandbox = Sandbox::new();
    let first = failed_deploy(&sandbox);
    sandbox.write("fixed", "");
    let retry = || sandbox.coyard(["op", "retry", &first]).env("TARGET", "current").json().spawn();
    let [a, b] =
        [retry(), retry()].map(|caller| caller.finish().exits(0).envelope()["data"]["operation"].take());
    assert_eq!((&a["id"], &a["retry_of"]), (&b["id"], &json!(first)));
    assert_eq!(a["request"], sandbox.operation(&first)["request"]);
    assert_eq!(sandbox.read("deploys"), "original\noriginal\n");

    let replay = sandbox.sh(&["--key", "first-attempt"], DEPLOY).error(5);
    let replayed = &replay["details"]["operation"];
    assert_eq!((&replayed["state"], &replayed["retried_by"]), (&json!("failed"), &a["id"]));
}

#[test]
fn any_member_extends_the_chain_at_its_end_or_gives_its_live_member() {
    let sandbox = Sandbox::new();
    let first = failed_deploy(&sandbox);
    sandbox.coyard(["op", "retry", &first]).run().exits(1);
    let second = sandbox.last_id();
    sandbox.coyard(["queue", "pause"]).ok();
    let retry = |id: &str| sandbox.coyard(["op", "retry", "--detach", id]).data()["operation"].take();
    let third = retry(&first);
    assert_eq!(third["retry_of"], second);
    assert_eq!(retry(&second)["id"], third["id"]);
    sandbox.write("fixed", "");
    sandbox.coyard(["queue", "resume"]).ok();
    sandbox.ended(&text(&third["id"]));
    for member in [first, second, text(&third["id"])] {
        assert_eq!(retry(&member)["id"], third["id"]);
    }
    assert_eq!(sandbox.read("deploys").lines().count(), 3);
}

#[test]
fn a_retry_has_a_key_of_its_own() {
    let sandbox = Sandbox::new();
    let first = failed_deploy(&sandbox);
    for _ in 0..2 {
        sandbox.coyard(["op", "retry", "--key", "second-attempt", &first]).run().exits(1);
    }
    assert_eq!(sandbox.read("deploys").lines().count(), 2);
    sandbox.sh(&["--key", "second-attempt"], DEPLOY).error(5);
    assert_eq!(
        sandbox.coyard(["op", "retry", "--key", "first-attempt", &first]).error(5)["details"]["retry"],
        "new_id"
    );
}

#[test]
fn interrupted_work_is_repeated_only_on_request() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("midway");
    let id = sandbox.detach(&[], &format!("echo x >> deploys; test -e fixed || {}", latch.wait()));
    latch.reached();
    sandbox.kill_daemon_and_keepers();
    sandbox.write("fixed", "");
    mentions(&sandbox.coyard(["op", "retry", &id]).error(5), "--rerun");
    assert_eq!(sandbox.operation(&id)["retried_by"], Value::Null);
    sandbox.coyard(["op", "retry", "--rerun", &id]).ok();
    assert_eq!(sandbox.read("deploys"), "x\nx\n");
}

#[test]
fn a_retry_from_elsewhere_keeps_the_project_gates_and_label() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let id = sandbox.detach(&["--gate", "heavy", "--label", "nightly"], "echo $COYARD_SLOT_HEAVY > slot");
    sandbox.coyard(["op", "cancel", &id]).ok();
    let retry =
        sandbox.coyard(["op", "retry", "--detach", &id]).cwd(sandbox.directory("other")).ok().stdout();
    assert_eq!(sandbox.obstacle(retry.trim())["operation_id"], held.id);
    held.latch.release();
    sandbox.coyard(["op", "wait", "--label", "nightly"]).ok();
    assert_eq!(sandbox.read("slot"), "0\n");
}

#[test]
fn a_dependant_can_be_retried_after_what_it_needs() {
    let sandbox = Sandbox::new();
    let build = failed_deploy(&sandbox);
    let test = sandbox.detach(&["--after", &build], "true");
    assert_eq!(sandbox.ended(&test)["failure"]["code"], "DEPENDENCY_FAILED");
    sandbox.write("fixed", "");
    sandbox.coyard(["op", "retry", &build]).ok();
    sandbox.coyard(["op", "retry", &test]).ok();
}
