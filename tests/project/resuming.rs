//! `op retry` of an action: no finished step repeats.

use crate::helpers::{project, steps, text};
use crate::support::{Latch, Sandbox};

/// A three-step release whose daemon died in the second, after `upload` had done its work.
fn interrupted_release(upload: &str, more: &str) -> (Sandbox, String, Latch) {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("upload");
    sandbox.declare(&format!(
        r#"[actions.release]
        steps = [
          {{ name = "build", run = "echo build >> done" }},
          {{ name = "upload", run = "{upload}; test -e second || {}", retries = 2, {more} }},
          {{ name = "announce", run = "echo announce >> done" }},
        ]"#,
        latch.wait()
    ));
    let id = sandbox.begin(&["do", "release"]);
    latch.reached();
    sandbox.kill_daemon_and_keepers();
    sandbox.write("second", "");
    let operation = sandbox.ended(&id);
    assert_eq!(operation["failure"]["code"], "DAEMON_RESTARTED");
    assert_eq!(steps(&operation), ["build:succeeded", "upload:interrupted"]);
    (sandbox, id, latch)
}

const UPLOAD: &str = "echo upload >> done";
const IS_UPLOADED: &str = "done_if = 'grep -q upload done'";

#[test]
fn an_interrupted_step_that_took_effect_is_skipped() {
    let (sandbox, id, _latch) = interrupted_release(UPLOAD, IS_UPLOADED);
    sandbox.declare("# The retry keeps the file that the release was accepted with.");
    let retried = sandbox.coyard(["op", "retry", &id]).data();
    assert_eq!(steps(&retried["operation"]), ["build:skipped", "upload:skipped", "announce:succeeded"]);
    assert_eq!(sandbox.read("done"), "build\nupload\nannounce\n");
}

#[test]
fn an_interrupted_step_that_did_not_take_effect_is_repeated() {
    let (sandbox, id, _latch) = interrupted_release("test -e second && echo upload >> done", IS_UPLOADED);
    sandbox.coyard(["op", "retry", &id]).ok();
    assert_eq!(sandbox.read("done"), "build\nupload\nannounce\n");
}

#[test]
fn an_interrupted_step_that_cannot_be_observed_needs_rerun() {
    let (sandbox, id, _latch) = interrupted_release(UPLOAD, "timeout = '1h'");
    let refusal = sandbox.coyard(["op", "retry", &id]).error(5);
    assert!(text(&refusal["message"]).contains("step `upload`"));

    // An attempt that never started does not make it observable.
    sandbox.coyard(["queue", "pause"]).ok();
    sandbox.coyard(["op", "cancel", &sandbox.begin(&["op", "retry", "--rerun", &id])]).ok();
    sandbox.coyard(["queue", "resume"]).ok();
    assert_eq!(sandbox.coyard(["op", "retry", &id]).error(5)["details"]["needs"], "rerun");

    sandbox.coyard(["op", "retry", "--rerun", &id]).ok();
    assert_eq!(sandbox.read("done"), "build\nupload\nupload\nannounce\n");
}

#[test]
fn a_check_that_cannot_run_is_not_taken_for_a_no() {
    let (sandbox, id, _latch) = interrupted_release(UPLOAD, "done_if = './is-uploaded'");
    sandbox.coyard(["op", "retry", &id]).run().exits(127).said("`done_if` gave no answer");
    sandbox.shell("echo true > is-uploaded; chmod +x is-uploaded").ok();
    sandbox.coyard(["op", "retry", &id]).ok();
    assert_eq!(sandbox.read("done"), "build\nupload\nannounce\n");
}

#[test]
fn steps_stay_done_along_a_chain_of_retries() {
    let step = |name| format!("{{ name = '{name}', run = 'test -e {name} && printf {name} >> done' }}");
    let sandbox = project(&format!("[actions.a]\nsteps = [{}]", ["a", "b", "c", "d"].map(step).join(",")));
    let first = sandbox.unsuccessful(&["do", "a"]);
    for (name, status) in [("a", 1), ("b", 1), ("c", 1), ("d", 0)] {
        sandbox.write(name, "");
        sandbox.coyard(["op", "retry", text(&first["id"])]).run().exits(status);
    }
    assert_eq!(sandbox.read("done"), "abcd");
}

#[test]
fn a_crash_between_steps_loses_nothing_and_needs_no_rerun() {
    let sandbox = project(
        "[actions.a]\nsteps = [{ name = 'x', run = 'printf x >> done' }, { name = 'y', run = 'printf y >> done' }]",
    );
    let hook = sandbox.hook("action.after_step");
    let id = sandbox.begin(&["do", "a"]);
    hook.reached().kill();
    sandbox.lose_keepers();
    sandbox.coyard(["op", "retry", &id]).ok();
    assert_eq!(sandbox.read("done"), "xy");
}

#[test]
fn a_child_that_is_killed_is_neither_a_no_nor_a_reason_to_try_again() {
    let die = "sh -c 'kill -9 $$'; exit $?";
    let sandbox = project(&format!(
        r#"actions.a.steps = [{{ name = "s", run = "echo ran >> runs; {die}", retries = 2, done_if = "{die}" }}]"#
    ));
    let failed = sandbox.unsuccessful(&["do", "a"]);
    sandbox.coyard(["op", "retry", text(&failed["id"])]).run().said("gave no answer");
    assert_eq!(sandbox.read("runs"), "ran\n");
}
