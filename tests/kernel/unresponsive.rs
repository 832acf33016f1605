//! A caller says what it waits for, and a daemon that a confined caller started is replaced.

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_caller_names_a_suspended_daemon_before_and_after_it_is_answered() {
    let sandbox = Sandbox::new();
    let (daemon, mut latch) = (sandbox.daemon(), sandbox.latch("running"));
    let mut attached = sandbox.sh(&[], &format!("echo ready; {}", latch.wait())).spawn();
    attached.prints("ready");
    daemon.suspend();
    let mut late = sandbox.coyard(["status"]).spawn();
    late.says(&format!("kill -CONT {}", daemon.pid));
    attached.says("suspended");
    daemon.signal(libc::SIGCONT);
    latch.release();
    late.finish().exits(0);
    attached.finish().exits(0);
}

#[test]
fn a_caller_names_the_lock_that_keeps_the_daemon_from_starting() {
    let sandbox = Sandbox::new();
    let lock = std::fs::File::create(sandbox.directory("home").join("daemon.lock")).unwrap();
    lock.lock().unwrap();
    let mut caller = sandbox.sh(&[], "echo ran").spawn();
    caller.says("daemon.lock");
    lock.unlock().unwrap();
    caller.finish().exits(0).printed("ran");
}

#[test]
fn callers_name_the_operation_that_a_drain_waits_for() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let mut restarting = sandbox.begin_drain("restart");
    let mut elsewhere = sandbox.sh(&[], "true").cwd(sandbox.directory("other")).spawn();
    let short = &held.id[held.id.len() - 8..];
    assert!(elsewhere.says(short).contains("restarting"));
    restarting.says(short);
    sandbox.coyard(["daemon", "status"]).ok().printed(short);
    held.latch.release();
    restarting.finish().exits(0);
    elsewhere.finish().exits(0);
}

#[test]
fn a_stop_lists_what_it_cancelled() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    sandbox.coyard(["daemon", "stop"]).ok().printed(&format!("cancelled  {}", &held.id[held.id.len() - 8..]));
    let held = sandbox.hold(&[]);
    sandbox.detach(&[], "true");
    let stopped = sandbox.coyard(["daemon", "stop"]).data();
    assert_eq!(each(stopped["cancelled"].as_array().unwrap(), "operation_id"), [held.id]);
}

#[cfg(target_os = "linux")]
#[test]
#[allow(unsafe_code)]
fn an_ordinary_callers_command_is_ordinary_whoever_started_the_daemon() {
    use std::os::unix::process::CommandExt;

    let report = "grep NoNewPrivs /proc/self/status; cat /proc/self/oom_score_adj; ulimit -Hn; ulimit -Hf";
    for restriction in
        ["ulimit -n 600", "ulimit -f 900000", "echo 900 > /proc/self/oom_score_adj", "no_new_privs"]
    {
        let sandbox = Sandbox::new();
        let confined = |command: &str| {
            let mut caller = sandbox.shell(&format!("no_new_privs() {{ :; }}; {restriction}; {command}"));
            if restriction == "no_new_privs" {
                // SAFETY: it makes one system call.
                unsafe { caller.command.pre_exec(|| Ok(rustix::thread::set_no_new_privs(true)?)) };
            }
            caller
        };
        let ordinary = sandbox.shell(report).ok().stdout();
        assert_ne!(confined(&format!("coyard run -- sh -c '{report}'")).ok().stdout(), ordinary);
        assert_eq!(sandbox.sh(&[], report).ok().stdout(), ordinary, "{restriction}");
        let daemon = sandbox.daemon();
        confined("coyard run -- true").ok();
        assert!(daemon.is_alive());
    }
}
