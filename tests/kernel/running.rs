//! `coyard run` changes nothing about a command except when it runs.

use crate::support::*;

#[test]
fn output_and_status_are_the_commands_own() {
    let output =
        Sandbox::new().coyard(["run", "--", "sh", "-c", "echo out; echo err >&2; exit 3"]).run().exits(3);
    assert_eq!((output.stdout().as_str(), output.stderr().as_str()), ("out\n", "err\n"));
}

#[test]
fn a_command_waits_its_turn_and_says_for_what() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("first");
    let first = sandbox.detach(&[], &format!("{}; echo first >> order", latch.wait()));
    let mut second = sandbox.coyard(["run", "--", "sh", "-c", "echo second >> order"]).spawn();
    assert!(second.says("waiting for").contains(&first));
    latch.release();
    second.finish().exits(0);
    assert_eq!(sandbox.read("order"), "first\nsecond\n");
    assert_eq!(sandbox.ended(&first)["state"], "succeeded");
}
