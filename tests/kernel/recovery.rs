//! What a new daemon does about what the last one left, when the keepers have gone too.

use std::fs;

use crate::helpers::*;
use crate::support::*;

/// Starts a command that only SIGKILL ends, and whose PID is in the file `pid`.
fn stubborn(sandbox: &Sandbox, flags: &[&str]) -> Held {
    let mut latch = sandbox.latch("stubborn");
    let id = sandbox.detach(flags, &format!("trap '' TERM; echo $$ > pid; {}", latch.wait()));
    latch.reached();
    Held { id, latch }
}

#[test]
fn running_fails_queued_resumes_in_order_and_ended_is_untouched() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '100ms'");
    let ended = sandbox.ended(&sandbox.detach(&[], "exit 3"));
    let running = stubborn(&sandbox, &[]);
    let queue = |number| sandbox.detach(&[], &format!("{}; echo {number} >> ran", note_if_alive("pid")));
    let queued = [1, 2, 3].map(queue);
    sandbox.kill_daemon_and_keepers();

    sandbox.coyard(["op", "wait"]).args(&queued).ok();
    assert_eq!((sandbox.read("ran").as_str(), sandbox.read("overlap").as_str()), ("1\n2\n3\n", ""));
    assert_eq!(sandbox.operation(&running.id)["failure"]["code"], "DAEMON_RESTARTED");
    assert_eq!(sandbox.operation(&text(&ended["id"])), ended);
    let report = sandbox.coyard(["recovery"]).data();
    let found = report["operations"].as_array().unwrap();
    assert_eq!(each(found, "action"), ["failed", "resumed", "resumed", "resumed"]);
    assert_eq!(found[0]["pids"], json!([sandbox.read("pid").trim().parse::<i32>().unwrap()]));
}

#[test]
fn queued_with_cancellation_requested_is_cancelled() {
    let sandbox = Sandbox::new();
    let _held = sandbox.hold(&[]);
    let id = sandbox.detach(&[], "echo x > ran");
    sandbox.coyard(["daemon", "stop"]).ok();
    sandbox.database().execute("UPDATE operations SET cancel_requested = 1 WHERE id = ?", [&id]).unwrap();
    assert_eq!((sandbox.state(&id).as_str(), sandbox.read("ran").as_str()), ("cancelled", ""));
    assert_eq!(sandbox.coyard(["recovery"]).data()["cancelled"], 1);
}

#[test]
fn a_second_recovery_changes_nothing() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.coyard(["recovery"]).data()["recovered_at"], Value::Null);
    let _held = sandbox.hold(&[]);
    sandbox.coyard(["queue", "pause"]).ok();
    sandbox.detach(&[], "true");
    sandbox.kill_daemon_and_keepers();
    sandbox.event(|event| event["type"] == "recovery.processes_gone");
    let everything = || {
        [&["recovery"][..], &["events"], &["audit"], &["op", "list"]]
            .map(|words| sandbox.coyard(words).data())
    };
    let before = everything();
    sandbox.kill_daemon_and_keepers();
    assert_eq!(everything(), before);
}

#[test]
fn an_attached_caller_is_told_to_reconcile() {
    let sandbox = Sandbox::new();
    let mut caller = sandbox.sh(&[], "echo x >> ran; echo started; exec sleep 300").spawn();
    caller.prints("started");
    sandbox.kill_daemon_and_keepers();
    assert_eq!(caller.finish().exits(5).said("op retry").stdout(), "started\n");
    assert_eq!(sandbox.read("ran"), "x\n");
    sandbox.coyard(["logs"]).ok().printed("started");
}

#[test]
fn a_leftover_blocks_only_its_own_gates_and_status_shows_it() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '1h'");
    let mut leftover = stubborn(&sandbox, &["--gate", "heavy"]);
    let (other, third) = (sandbox.directory("other"), sandbox.directory("third"));
    let blocked = [sandbox.detach(&[], "true"), sandbox.detach_in(&other, &["--gate", "heavy"], "true")];
    sandbox.kill_daemon_and_keepers();
    sandbox.sh(&[], "true").cwd(&third).ok();
    for id in &blocked {
        assert_eq!(sandbox.obstacle(id)["operation_id"], leftover.id);
    }
    sandbox.coyard(["status"]).ok().printed(&leftover.id);
    leftover.latch.release();
    sandbox.coyard(["op", "wait"]).args(&blocked).ok();
    assert_eq!(sandbox.coyard(["status"]).data()["leftovers"], json!([]));
}

#[test]
fn leftovers_are_stopped_even_if_recovery_is_interrupted() {
    let sandbox = Sandbox::new();
    sandbox.settings("cancel_grace = '100ms'");
    let _leftover = stubborn(&sandbox, &[]);
    let next = sandbox.detach(&[], &note_if_alive("pid"));
    sandbox.kill_daemon_and_keepers();
    for point in ["recovery.before_commit", "recovery.before_signal"] {
        let hook = sandbox.hook(point);
        let daemon = sandbox.coyard(["daemon", "serve"]).spawn();
        hook.reached().kill();
        daemon.finish();
        assert!(sandbox.process("pid").is_alive());
    }
    sandbox.coyard(["op", "wait", &next]).ok();
    assert_eq!(sandbox.read("overlap"), "");
}

#[test]
fn a_child_whose_pid_was_never_recorded_is_stopped() {
    let sandbox = Sandbox::new();
    let hook = sandbox.hook("keeper.after_spawn");
    sandbox.settings("cancel_grace = '100ms'");
    let _leftover = stubborn(&sandbox, &[]);
    hook.reached().kill();
    sandbox.sh(&[], &note_if_alive("pid")).ok();
    assert_eq!(sandbox.read("overlap"), "");
}

#[test]
fn a_child_with_an_empty_environment_is_stopped_after_its_parent_has_died() {
    let sandbox = Sandbox::new();
    let (mut parent, mut child) = (sandbox.latch("parent"), sandbox.latch("child"));
    sandbox.write("child.sh", format!("echo $$ > pid; {}", child.wait()));
    let mut caller = sandbox.sh(&[], &format!("env -i sh child.sh & echo $$; {}", parent.wait())).spawn();
    let leader = Watched::new(caller.prints("").parse().unwrap());
    drop(caller);
    child.reached();
    sandbox.kill_daemon_and_keepers();
    parent.release();
    leader.await_exit();
    sandbox.sh(&[], &note_if_alive("pid")).ok();
    assert_eq!(sandbox.read("overlap"), "");
}

#[test]
fn a_recorded_pid_that_is_now_anothers_is_left_alone() {
    let sandbox = Sandbox::new();
    let mut stranger = sandbox.program("cat").stdin(std::process::Stdio::piped()).spawn();
    let mut caller = sandbox.sh(&[], "echo started; exec sleep 300").spawn();
    caller.prints("started");
    drop(caller);
    let path = sandbox.home.join(format!("processes/{}.status", sandbox.last_id()));
    sandbox.kill_daemon_and_keepers();
    let status = fs::read_to_string(&path).unwrap();
    let mut last: Value = serde_json::from_str(status.lines().last().unwrap()).unwrap();
    last["leader"] = json!({ "pid": stranger.pid(), "started": 1 });
    fs::write(path, format!("{status}{last}\n")).unwrap();

    sandbox.sh(&[], "true").ok();
    stranger.stdin.take();
    stranger.finish().exits(0);
}

#[test]
fn the_background_child_of_an_ended_operation_is_left_alone() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("background");
    sandbox.sh(&[], &format!("{} & echo $! > pid", latch.wait())).ok();
    latch.reached();
    let _interrupted = sandbox.hold(&[]);
    sandbox.kill_daemon_and_keepers();
    sandbox.sh(&[], "true").ok();
    assert!(sandbox.process("pid").is_alive());
}

#[test]
fn dependencies_and_promotions_survive_a_crash() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    let dependant = sandbox.detach(&["--after", &held.id], "echo dependant >> ran");
    let [first, second] = ["first", "second"].map(|name| sandbox.detach(&[], &format!("echo {name} >> ran")));
    sandbox.coyard(["op", "promote", &second]).ok();
    sandbox.kill_daemon_and_keepers();
    sandbox.coyard(["op", "wait", &first]).ok();
    assert_eq!(sandbox.read("ran"), "second\nfirst\n");
    assert_eq!(sandbox.operation(&dependant)["failure"]["code"], "DEPENDENCY_FAILED");
}
