//! Cancellation, by command and by Ctrl-C.

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_queued_operation_never_starts_and_an_ended_one_never_changes() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let mut caller = sandbox.sh(&[], "echo x > ran").spawn();
    caller.says("waiting");
    let queued = sandbox.last_id();
    assert_eq!(sandbox.coyard(["op", "cancel", &queued]).data()["cancelled"], json!([queued]));
    caller.finish().exits(5).said("cancelled");
    held.latch.release();
    let ended = sandbox.ended(&held.id);
    assert_eq!(sandbox.coyard(["op", "cancel", &held.id]).data()["already_ended"], json!([held.id]));
    assert_eq!(sandbox.operation(&held.id), ended);
    assert_eq!((sandbox.read("ran").as_str(), &sandbox.operation(&queued)["started_at"]), ("", &Value::Null));
}

#[test]
fn the_whole_tree_is_gone_before_the_next_operation_starts() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '100ms'");
    let mut starters = vec![("grandchild", "sh -c \"$0\" &"), ("orphan", "(env -i sh -c \"$0\" &)")];
    if cfg!(target_os = "linux") {
        starters
            .extend([("daemonized", "(setsid sh -c \"$0\" &)"), ("hidden", "setsid env -i sh -c \"$0\" &")]);
    }
    let mut latches = Vec::new();
    let (mut script, mut check) = ("trap '' TERM; echo $$ > leader\n".to_owned(), note_if_alive("leader"));
    for (name, starter) in starters {
        let latch = sandbox.latch(name);
        sandbox.write(&format!("{name}.sh"), format!("echo $$ > {name}; {}", latch.wait()));
        script += &format!("{}\n", starter.replace("-c \"$0\"", &format!("{name}.sh")));
        check += &format!("; {}", note_if_alive(name));
        latches.push(latch);
    }
    let id = sandbox.detach(&[], &(script + "wait"));
    latches.iter_mut().for_each(|latch| _ = latch.reached());
    let next = sandbox.detach(&[], &check);
    sandbox.coyard(["op", "cancel", &id]).ok();
    sandbox.coyard(["op", "wait", &next]).ok();
    assert_eq!((sandbox.state(&id).as_str(), sandbox.read("overlap").as_str()), ("cancelled", ""));
}

/// A script that says so when it gets SIGTERM, and then cleans up for as long as `cleanup` holds it.
fn slow_to_stop(cleanup: &Latch) -> String {
    format!(
        "clean() {{ echo cleaning; {}; exit 0; }}; trap clean TERM; (echo ready; exec sleep 300) & wait",
        cleanup.wait()
    )
}

#[test]
fn sigterm_comes_first_and_the_gate_stays_shut_through_the_grace_period() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '1h'");
    let mut cleanup = sandbox.latch("cleanup");
    let mut caller = sandbox.sh(&[], &slow_to_stop(&cleanup)).spawn();
    caller.prints("ready");
    let id = sandbox.last_id();
    let next = sandbox.detach(&[], "true");
    sandbox.coyard(["op", "cancel", &id]).ok();
    caller.prints("cleaning");
    assert_eq!(sandbox.obstacle(&next)["operation_id"], id);
    cleanup.release();
    caller.finish().exits(5).said("cancelled");
    sandbox.coyard(["op", "wait", &next]).ok();
}

#[test]
fn the_request_is_on_disk_before_the_signal() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    let hook = sandbox.hook("command.before_signal");
    sandbox.coyard(["op", "cancel", &held.id]).ok();
    hook.reached().kill();
    let operation = sandbox.outcome(&held.id);
    assert_eq!(operation["cancel_requested"], true);
    assert_eq!(operation["state"], "cancelled");
}

#[test]
fn work_that_completed_before_the_signal_has_succeeded() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("almost");
    let id = sandbox.detach(&[], &format!("echo $$ > pid; {}", latch.wait()));
    latch.reached();
    let (command, hook) = (sandbox.process("pid"), sandbox.hook("command.before_signal"));
    sandbox.coyard(["op", "cancel", &id]).ok();
    let executor = hook.reached();
    latch.release();
    command.await_exit();
    drop(executor);
    assert_eq!(sandbox.ended(&id)["state"], "succeeded");
}

#[test]
fn a_command_cancelled_before_its_spawn_never_runs() {
    let sandbox = Sandbox::new();
    let hook = sandbox.hook("executor.start");
    let id = sandbox.detach(&[], "echo x > ran");
    let executor = hook.reached();
    sandbox.coyard(["op", "cancel", &id]).ok();
    drop(executor);
    assert_eq!(
        (text(&sandbox.ended(&id)["state"]).as_str(), sandbox.read("ran").as_str()),
        ("cancelled", "")
    );
}

#[test]
fn a_suspended_command_can_be_cancelled() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '1h'");
    let mut caller = sandbox.sh(&[], "echo $$; exec sleep 300").spawn();
    Watched::new(caller.prints("").parse().unwrap()).signal(libc::SIGSTOP);
    sandbox.coyard(["op", "cancel", "--all"]).ok();
    caller.finish().exits(128 + libc::SIGTERM);
}

#[test]
fn ctrl_c_cancels_and_a_second_kills() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '1h'");
    let cleanup = sandbox.latch("cleanup");
    let mut caller = sandbox.sh(&[], &slow_to_stop(&cleanup)).interruptible().spawn();
    caller.prints("ready");
    caller.signal(libc::SIGINT);
    caller.prints("cleaning");
    assert_eq!(sandbox.state("last"), "running");
    caller.signal(libc::SIGINT);
    caller.finish().exits(128 + libc::SIGINT);
    let operation = sandbox.operation("last");
    assert_eq!((&operation["state"], &operation["exit_code"]), (&json!("cancelled"), &json!(137)));
}

#[test]
fn ctrl_c_cancels_although_it_ends_the_reader_too() {
    let sandbox = Sandbox::new();
    for _ in 0..10 {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut caller = sandbox.sh(&[], "yes").interruptible();
        caller.command.stdout(writer);
        let caller = caller.spawn();
        std::io::Read::read_exact(&mut reader, &mut [0]).unwrap();
        caller.signal(libc::SIGINT);
        drop(reader);
        caller.finish().exits(128 + libc::SIGINT);
        assert_eq!(sandbox.operation("last")["cancel_requested"], true);
    }
}

#[test]
fn ctrl_c_while_waiting_cancels_only_the_callers_own() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    let mut caller = sandbox.sh(&[], "true").interruptible().spawn();
    caller.says("waiting");
    caller.signal(libc::SIGINT);
    caller.finish().exits(128 + libc::SIGINT);
    assert_eq!(sandbox.state("last"), "cancelled");
    assert_eq!(sandbox.operation(&held.id)["cancel_requested"], false);
}

#[test]
fn ctrl_c_before_the_acknowledgement_still_cancels() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let hook = sandbox.hook("store.after_commit");
    let caller = sandbox.coyard(["run", "--", "sleep", "300"]).json().interruptible().spawn();
    let writer = hook.reached();
    caller.signal(libc::SIGINT);
    drop(writer);
    assert_eq!(caller.finish().exits(5).envelope()["error"]["details"]["operation"]["state"], "cancelled");
}

#[test]
fn a_caller_that_gives_up_during_a_drain_is_not_passed_on_to_the_next_daemon() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let restarting = sandbox.begin_drain("restart");
    sandbox.sh(&["--wait", "10ms"], "touch ran").run().exits(7).said("has not accepted");
    let commit = sandbox.hook("store.after_commit");
    let mut caller = sandbox.sh(&[], "touch ran").interruptible().spawn();
    drop(commit.reached());
    caller.signal(libc::SIGINT);
    caller.says("cancelling once");
    held.latch.release();
    caller.finish().exits(128 + libc::SIGINT);
    restarting.finish().exits(0);
    assert_eq!(sandbox.last_id(), held.id);
}

#[test]
fn ctrl_c_on_an_observer_only_leaves() {
    let sandbox = Sandbox::new();
    let id = sandbox.detach(&[], "echo ready; exec sleep 300");
    let mut follower = sandbox.coyard(["logs", "--follow"]).interruptible().spawn();
    follower.prints("ready");
    follower.signal(libc::SIGINT);
    follower.finish().exits(128 + libc::SIGINT);
    assert_eq!(sandbox.operation(&id)["cancel_requested"], false);
}

#[test]
fn an_ending_too_short_to_be_meant_cancels_nothing() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    let ending = |length: usize| &held.id[held.id.len() - length..];
    sandbox.coyard(["op", "cancel", ending(3)]).run().exits(2).said("at least its last 4");
    assert_eq!(sandbox.operation(ending(4))["cancel_requested"], false);
}
