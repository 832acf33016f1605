//! Shutdown, restart and drain.

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_stop_cancels_what_runs_keeps_what_is_queued_and_answers_everyone() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    let mut running = sandbox.sh(&[], "echo $$; exec sleep 300").spawn();
    let command = Watched::new(running.prints("").parse().unwrap());
    let mut queued = sandbox.sh(&[], "echo x >> ran").spawn();
    queued.says("waiting");
    let mut follower = sandbox.coyard(["events", "--follow"]).spawn();
    follower.prints("operation.queued");

    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(!daemon.is_alive() && !command.is_alive());
    running.finish().exits(128 + libc::SIGTERM).said("cancelled");
    assert!(!queued.finish().exits(7).said("stays queued").stderr().contains("next daemon"));
    let farewell = follower.finish().exits(7).stderr();
    assert!(farewell.contains("is stopping") || farewell.contains("has been stopped"), "{farewell}");
    assert!(!sandbox.is_serving() && !sandbox.home.join("coyard.sock").exists());
    assert_eq!(sandbox.read("ran"), "");

    sandbox.coyard(["op", "wait", "last"]).ok();
    assert_eq!(each(&sandbox.list(&[]), "state"), ["succeeded", "cancelled"]);
    assert_eq!(sandbox.read("ran"), "x\n");
}

#[test]
fn each_signal_to_stop_is_an_orderly_stop() {
    let sandbox = Sandbox::new();
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let (held, daemon) = (sandbox.hold(&[]), sandbox.daemon());
        daemon.signal(signal);
        daemon.await_exit();
        assert_eq!(sandbox.state(&held.id), "cancelled");
    }
}

#[test]
fn a_drain_lets_work_finish_refuses_more_and_starts_none() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    sandbox.detach(&[], "echo x > ran");
    let stopping = sandbox.begin_drain("stop");
    assert_eq!(sandbox.sh(&["--parallel"], "true").error(7)["details"]["retry"], "same_id");
    assert_eq!(sandbox.state(&held.id), "running");
    held.latch.release();
    stopping.finish().exits(0);
    assert!(!sandbox.is_serving());
    assert_eq!(sandbox.read("ran"), "");
    assert_eq!(sandbox.state(&held.id), "succeeded");
}

#[test]
fn a_drain_can_be_cut_short() {
    let sandbox = Sandbox::new();
    for words in [&["op", "cancel", "--all"][..], &["daemon", "stop"]] {
        let held = sandbox.hold(&[]);
        let stopping = sandbox.begin_drain("stop");
        sandbox.coyard(words).ok();
        stopping.finish().exits(0);
        assert_eq!(sandbox.state(&held.id), "cancelled");
    }
}

#[test]
fn callers_ride_through_a_draining_restart() {
    let sandbox = Sandbox::new();
    let (old, mut held) = (sandbox.daemon(), sandbox.hold(&[]));
    let mut early = sandbox.sh(&[], "echo early").spawn();
    early.says("waiting");
    let restarting = sandbox.begin_drain("restart");
    let late = sandbox.sh(&[], "echo late").spawn();
    held.latch.release();
    restarting.finish().exits(0);
    assert_eq!(early.finish().exits(0).stdout(), "early\n");
    assert_eq!(late.finish().exits(0).stdout(), "late\n");
    assert!(!old.is_alive() && sandbox.is_serving());
    assert_eq!(each(&sandbox.list(&[]), "state"), ["succeeded"; 3]);
}

#[test]
fn an_operation_that_is_being_drained_can_still_call_coyard() {
    for verb in ["stop", "restart"] {
        let sandbox = Sandbox::new();
        let mut latch = sandbox.latch("draining");
        let calls = "coyard run --parallel -- true && coyard run --detach -- touch later";
        let id = sandbox.detach(&[], &format!("{}; {calls}", latch.wait()));
        latch.reached();
        let stopping = sandbox.begin_drain(verb);
        latch.release();
        stopping.finish().exits(0);
        sandbox.coyard(["op", "wait", &id, "last"]).ok();
        assert!(sandbox.project.join("later").exists());
    }
}

#[test]
fn a_drain_from_inside_an_operation_is_refused() {
    Sandbox::new().sh(&[], "coyard daemon stop --drain").run().exits(5).said("never end");
}

#[test]
fn a_stop_leaves_nothing_of_an_interrupted_operation_running() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '1s'");
    let mut latch = sandbox.latch("stubborn");
    sandbox.detach(&[], &format!("trap '' TERM; echo $$ > pid; {}", latch.wait()));
    latch.reached();
    let leftover = sandbox.process("pid");
    sandbox.kill_daemon_and_keepers();
    sandbox.daemon();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(!leftover.is_alive());
}

#[test]
fn a_stop_after_a_crash_stops_what_survived_and_starts_nothing() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("running");
    let running = sandbox.detach(&[], &format!("echo $$ > pid; {}", latch.wait()));
    let queued = sandbox.detach(&[], "echo x >> ran");
    latch.reached();
    let survivor = sandbox.process("pid");
    sandbox.kill_daemon();
    assert_eq!(sandbox.coyard(["daemon", "stop"]).ok().stderr(), "");
    assert!(!survivor.is_alive() && !sandbox.is_serving());
    let sql = "SELECT state FROM operations WHERE id = ?";
    assert_eq!(
        sandbox.database().query_row(sql, [&queued], |row| row.get::<_, String>(0)).unwrap(),
        "queued"
    );
    assert_eq!(sandbox.ended(&queued)["state"], "succeeded");
    assert_eq!(sandbox.outcome(&running)["state"], "cancelled");

    // With nothing left alive, no daemon runs, and so none writes to the log.
    sandbox.kill_daemon();
    std::fs::remove_file(sandbox.home.join("daemon.log")).unwrap();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(!sandbox.home.join("daemon.log").exists());
}

#[test]
fn a_restart_that_would_leave_no_daemon_is_refused() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.daemon();
    sandbox.settings("max_runing = 3");
    sandbox.coyard(["daemon", "restart"]).run().exits(3).said("max_running");
    assert!(daemon.is_alive());
}
