//! Calls from inside an operation.

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_call_from_inside_an_operation_runs_in_its_turn_with_a_record_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.directory("other");
    sandbox.settings("max_running = 1");
    for call in [
        "coyard run --label inner -- echo inside",
        "env -u COYARD_OPERATION_ID coyard run --label inner -- echo inside",
        "coyard run -- coyard run --label inner -- echo inside",
        "cd ../other && coyard run -- coyard run --project ../app --label inner -- echo inside",
        "coyard queue pause; coyard run --if-idle --label inner -- echo inside; coyard queue resume",
    ] {
        let mut latch = sandbox.latch(&fresh_id());
        let outer = sandbox.sh(&[], &format!("{}; {call}", latch.wait())).spawn();
        latch.reached();
        let next = sandbox.detach(&[], "true");
        latch.release();
        outer.finish().exits(0).printed("inside");
        let (inner, next) = (&sandbox.list(&["--label", "inner"])[0], sandbox.ended(&next));
        assert_eq!(inner["state"], "succeeded");
        assert!(text(&inner["finished_at"]) <= text(&next["started_at"]), "{call}");
    }
}

#[test]
fn calls_from_inside_one_operation_take_turns_among_themselves() {
    let sandbox = Sandbox::new();
    sandbox.write("job", "mkdir busy && echo $1 >> ran && sleep 0.01 && rmdir busy");
    let calls = "for n in 1 2 3; do coyard run -- sh job $n & done; wait
                 printf 'sh job 4\nsh job 5' | coyard batch --wait 1m -";
    sandbox.sh(&[], calls).ok();
    assert_eq!(sandbox.read("ran").lines().count(), 5);
}

#[test]
fn a_turn_lasts_until_the_calls_in_it_have_ended() {
    let sandbox = Sandbox::new();
    let (mut inner, mut outer) = (sandbox.latch("inner"), sandbox.latch("outer"));
    sandbox.write("job", inner.wait());
    let parent = sandbox.detach(&[], &format!("coyard run -- sh job >/dev/null 2>&1 & {}", outer.wait()));
    inner.reached();
    let (child, next) = (sandbox.last_id(), sandbox.detach(&[], "true"));
    outer.release();
    assert_eq!(sandbox.ended(&parent)["state"], "succeeded");
    assert_eq!(sandbox.obstacle(&next)["operation_id"], child);
    inner.release();
    sandbox.coyard(["op", "wait", &child, &next]).ok();
}

#[test]
fn cancelling_an_operation_cancels_the_calls_in_its_turn() {
    let sandbox = Sandbox::new();
    let mut inner = sandbox.latch("inner");
    sandbox.write("job", inner.wait());
    let parent = sandbox.detach(&[], "coyard run -- sh job");
    inner.reached();
    let child = sandbox.last_id();
    sandbox.coyard(["op", "cancel", &parent]).ok();
    assert_eq!(sandbox.ended(&child)["state"], "cancelled");
    sandbox.sh(&[], "true").ok();
}

#[test]
fn a_call_that_would_wait_for_its_own_operation_is_refused_naming_it() {
    let sandbox = Sandbox::new();
    sandbox.directory("other");
    for call in [
        "coyard run --gate heavy -- touch ran",
        "cd ../other && coyard run --gate heavy -- touch ../app/ran",
        "coyard run --parallel --after $COYARD_OPERATION_ID -- touch ran",
        "coyard op wait $COYARD_OPERATION_ID",
        "coyard logs --follow $COYARD_OPERATION_ID",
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
    sandbox
        .sh(&["--gate", "heavy"], "echo true | coyard batch --gate heavy --wait 1h -")
        .run()
        .exits(5)
        .said("never end");
    assert_eq!(sandbox.list(&[]).len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn two_calls_in_one_pipeline_share_a_turn_whichever_comes_first() {
    let sandbox = Sandbox::new();
    // More than a pipe holds, and neither ends before the other has started.
    sandbox.write("gen", "echo writing >&2; read _ < ../both; seq 100000");
    sandbox.write("load", "echo reading >&2; echo > ../both; wc -l");
    sandbox.shell("mkfifo ../both").ok();
    for filter in ["", "cat | cat |"] {
        for first in ["writing", "reading"] {
            let mut latch = sandbox.latch(&fresh_id());
            let delay = |side: &str| if side == first { ":".to_owned() } else { latch.wait() };
            let (writer, reader) = (delay("writing"), delay("reading"));
            let pipeline =
                format!("({writer}; coyard run -- sh gen) | {filter} ({reader}; coyard run -- sh load)");
            let mut running = sandbox.shell(&pipeline).spawn();
            running.says(first);
            latch.release();
            running.finish().exits(0).printed("100000");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn calls_that_a_substitution_connects_share_a_turn() {
    let sandbox = Sandbox::new();
    sandbox.write("first", "echo started >&2; exec \"$@\"");
    for script in [
        "(WAIT; echo $(coyard run -- echo through)) | coyard run -- sh first cat",
        "coyard run -- sh first cat <(WAIT; coyard run -- echo through)",
        "(WAIT; coyard run -- sh -c 'echo through >&3') 3> >(coyard run -- sh first cat)",
    ] {
        let mut latch = sandbox.latch(&fresh_id());
        sandbox.write("script", script.replace("WAIT", &latch.wait()));
        let mut running = sandbox.shell("bash script").spawn();
        running.says("started");
        latch.release();
        running.finish().exits(0).printed("through");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_pipeline_waits_for_its_turn_as_one_even_through_a_restart() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("write");
    sandbox.coyard(["queue", "pause"]).ok();
    let pipeline = format!("({}; coyard run -- echo through) | coyard run -- cat", latch.wait());
    let mut running = sandbox.shell(&pipeline).spawn();
    running.says("paused");
    latch.release();
    sandbox.event(|event| event["payload"]["title"] == "echo through");
    assert_eq!(sandbox.list(&["--state", "queued"]).len(), 2);
    sandbox.coyard(["daemon", "restart"]).ok();
    sandbox.coyard(["queue", "resume"]).ok();
    running.finish().exits(0).printed("through");
}

#[test]
#[cfg(target_os = "linux")]
fn a_reader_that_comes_back_last_and_starts_at_once_shares_its_turn() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("write");
    sandbox.coyard(["queue", "pause"]).ok();
    let (writer, reader) = ("coyard run -- echo through", "sh -c 'echo $$ > pid; exec coyard run -- cat'");
    let mut running = sandbox.shell(&format!("({}; {writer}) | {reader}", latch.wait())).spawn();
    running.says("paused");
    latch.release();
    sandbox.event(|event| event["payload"]["title"] == "echo through");
    let reader = Watched::new(sandbox.read("pid").trim().parse().unwrap());
    reader.suspend();
    sandbox.coyard(["daemon", "restart"]).ok();
    sandbox.coyard(["queue", "resume"]).ok();
    running.says("(cat)");
    reader.signal(libc::SIGCONT);
    running.finish().exits(0).printed("through");
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_that_needs_the_gate_of_the_one_that_it_is_piped_into_is_refused() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("write");
    let run = "coyard run --gate heavy --";
    let pipeline = format!("({}; {run} touch ran) | {run} sh -c 'echo reading; cat'", latch.wait());
    let mut running = sandbox.shell(&pipeline).spawn();
    running.prints("reading");
    latch.release();
    running.finish().said("never end");
    sandbox.coyard(["op", "wait", "--all"]).ok();
    assert!(!sandbox.project.join("ran").exists());
}
