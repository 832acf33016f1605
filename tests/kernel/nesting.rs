//! Calls from inside an operation.

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_call_that_would_wait_for_its_own_operation_is_refused_naming_it() {
    let sandbox = Sandbox::new();
    sandbox.directory("other");
    for call in [
        "coyard run -- touch ran",
        "env -u COYARD_OPERATION_ID coyard run -- touch ran",
        "cd ../other && coyard run --gate heavy -- touch ../app/ran",
        "coyard run --parallel --after $COYARD_OPERATION_ID -- touch ran",
        "coyard op wait $COYARD_OPERATION_ID",
        "coyard logs --follow $COYARD_OPERATION_ID",
        "cd ../other && coyard run -- coyard run --project ../app -- touch ../app/ran",
    ] {
        let id = fresh_id();
        sandbox
            .sh(&["--gate", "heavy", "--operation-id", &id], call)
            .run()
            .exits(5)
            .said(&id)
            .said("never end");
    }
    assert_eq!(sandbox.list(&["--all-projects", "--state", "queued,running,succeeded"]), [] as [Value; 0]);
    assert!(!sandbox.project.join("ran").exists());
}

#[test]
fn a_detached_call_is_fine_but_awaiting_it_is_not() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "coyard op wait $(coyard run --detach -- touch ran)").run().exits(5).said("never end");
    sandbox.coyard(["op", "wait", "last"]).ok();
    assert!(sandbox.project.join("ran").exists());
}

#[test]
fn of_two_operations_that_call_into_each_others_projects_one_is_refused() {
    let sandbox = Sandbox::new();
    let other = sandbox.directory("other");
    let (mut here, mut there) = (sandbox.latch("here"), sandbox.latch("there"));
    let mut first = sandbox.sh(&[], &format!("{}; cd ../other; coyard run -- true", here.wait())).spawn();
    let second =
        sandbox.sh(&[], &format!("{}; cd ../app; coyard run -- true", there.wait())).cwd(&other).spawn();
    there.reached();
    here.release();
    first.says("waiting");
    there.release();
    second.finish().exits(5).said("never end");
    first.finish().exits(0);
}

#[test]
fn a_cycle_through_a_queue_is_refused() {
    let sandbox = Sandbox::new();
    let (other, mut latch) = (sandbox.directory("other"), sandbox.latch("queued"));
    let outer = sandbox
        .sh(&["--gate", "heavy"], &format!("{}; cd ../other; coyard run -- true", latch.wait()))
        .spawn();
    latch.reached();
    let in_the_way = sandbox.detach_in(&other, &["--gate", "heavy"], "true");
    latch.release();
    outer.finish().exits(5).said("never end");
    sandbox.coyard(["op", "wait", &in_the_way]).ok();
}

#[test]
fn a_cycle_that_a_promotion_makes_is_broken() {
    let sandbox = Sandbox::new();
    let other = sandbox.directory("other");
    let mut held = sandbox.hold_in(&other, &[]);
    let mut outer = sandbox.sh(&["--gate", "heavy"], "cd ../other; coyard run -- true").spawn();
    outer.says("waiting");
    let needs_the_gate = sandbox.detach_in(&other, &["--gate", "heavy"], "true");
    sandbox.coyard(["op", "promote", &needs_the_gate]).ok();
    held.latch.release();
    outer.finish().exits(5).said("never end");
    sandbox.coyard(["op", "wait", &needs_the_gate]).ok();
}

#[test]
fn a_call_waits_for_a_slot_that_someone_else_will_free() {
    let sandbox = Sandbox::new();
    sandbox.settings("[gates]\nheavy = 2");
    let mut held = sandbox.hold(&["--parallel", "--gate", "heavy"]);
    let mut outer = sandbox.sh(&["--gate", "heavy"], "coyard run --parallel --gate heavy -- true").spawn();
    outer.says("waiting");
    held.latch.release();
    outer.finish().exits(0);
}

#[test]
fn awaited_calls_are_exempt_from_the_running_limit() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_running = 1");
    sandbox.directory("other");
    let calls = "cd ../other; coyard run --detach -- true; coyard run -- coyard run --parallel --if-idle -- echo deep";
    sandbox.sh(&[], calls).ok().printed("deep");
}

#[test]
fn what_an_ended_operation_left_in_the_background_is_no_longer_inside_it() {
    let sandbox = Sandbox::new();
    let (mut start, mut done) = (sandbox.latch("start"), sandbox.latch("done"));
    sandbox.sh(&[], &format!("({}; coyard run -- true && {}) &", start.wait(), done.wait())).ok();
    start.release();
    done.release();
}

#[test]
fn a_batch_that_could_never_be_awaited_queues_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "echo true | coyard batch --wait 1h -").run().exits(5).said("never end");
    assert_eq!(sandbox.list(&[]).len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_that_is_piped_into_an_operation_ahead_of_it_is_refused() {
    let sandbox = Sandbox::new();
    for (name, filter) in [("direct", ""), ("filtered", "sort | cat |")] {
        let mut latch = sandbox.latch(name);
        let pipeline = format!(
            "({}; coyard run -- touch ran) | {filter} coyard run -- sh -c 'echo reading; cat'",
            latch.wait()
        );
        let mut running = sandbox.shell(&pipeline).spawn();
        running.prints("reading");
        latch.release();
        running.finish().said("never end").said("sh -c 'A | B'");
    }

    let mut latch = sandbox.latch("queued");
    sandbox.coyard(["queue", "pause"]).ok();
    let mut queued =
        sandbox.shell(&format!("({}; coyard run -- touch ran) | coyard run -- cat", latch.wait())).spawn();
    queued.says("waiting");
    latch.release();
    queued.says("never end");
    sandbox.coyard(["queue", "resume"]).ok();
    queued.finish();
    assert!(!sandbox.project.join("ran").exists());

    sandbox.shell("coyard run --parallel -- echo through | coyard run -- cat").ok().printed("through");
}

#[cfg(target_os = "linux")]
#[test]
fn a_reader_is_still_known_after_a_restart() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("write");
    sandbox.coyard(["queue", "pause"]).ok();
    let pipeline =
        format!("({}; coyard run -- true) | coyard run -- sh -c 'echo reading; cat'", latch.wait());
    let mut running = sandbox.shell(&pipeline).spawn();
    running.says("waiting");
    sandbox.coyard(["daemon", "restart"]).ok();
    sandbox.coyard(["queue", "resume"]).ok();
    running.prints("reading");
    latch.release();
    running.finish().said("never end");
}
