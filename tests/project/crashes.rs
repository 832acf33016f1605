//! Services that crash, and daemons that do.

use crate::helpers::{SERVER, STAY, fetch, project, service, steady, steps};
use crate::support::{Sandbox, json};

#[test]
fn services_outlive_the_daemon_and_are_recognised_by_the_next() {
    for is_crash in [true, false] {
        let script = format!("echo started >> starts; {}", *SERVER);
        let sandbox = project(&service("web", &script, "port = 'auto'\nready = { port = true }"));
        sandbox.coyard(["up"]).ok();
        let (before, process) = (sandbox.service("web"), sandbox.process("web"));
        if is_crash {
            sandbox.kill_daemon()
        } else {
            drop(sandbox.coyard(["daemon", "restart"]).ok())
        }
        assert_eq!(fetch(&before["port"], "meanwhile"), 503);

        assert_eq!(steps(&sandbox.coyard(["up"]).data()["operation"]), ["web:skipped"]);
        let after = sandbox.service("web");
        for field in ["state", "pid", "port", "link", "since", "restarts", "message", "has_terminal"] {
            assert_eq!(after[field], before[field], "{field}");
        }
        assert_eq!(sandbox.read("starts"), "started\n");
        fetch(&before["port"], "afterwards");
        let mut log = sandbox.coyard(["logs", "-f", "--service", "web"]).spawn();
        log.prints("503 meanwhile");
        log.prints("503 afterwards");
        sandbox.coyard(["down"]).ok();
        assert!(!process.is_alive());
    }
}

#[test]
fn the_next_daemon_restarts_a_service_with_its_first_environment() {
    for dies_unseen in [true, false] {
        let sandbox = project(&steady("a", "echo $TOKEN >> starts", "restart = 'on-failure'"));
        sandbox.coyard(["up"]).env("TOKEN", "first").ok();
        let (process, then) = (sandbox.process("a"), sandbox.now());
        sandbox.kill_daemon();
        if !dies_unseen {
            sandbox.daemon();
        }
        process.signal(libc::SIGKILL);
        process.await_exit();
        sandbox.enters("a", "running", then);
        assert_eq!(sandbox.read("starts"), "first\nfirst\n");
    }
}

#[test]
fn one_that_died_with_the_daemon_is_not_shown_as_running() {
    let sandbox = project(&steady("a", "", ""));
    sandbox.coyard(["up"]).ok();
    let process = sandbox.process("a");
    sandbox.kill_daemon();
    process.signal(libc::SIGKILL);
    process.await_exit();
    assert_eq!(json!([sandbox.service("a")["state"], sandbox.service("a")["pid"]]), json!(["failed", null]));
}

#[test]
fn a_stop_after_a_crash_holds_for_one_that_has_died_meanwhile() {
    for settings in ["", "ruined"] {
        let sandbox = project(&steady("a", "", "restart = 'always'"));
        sandbox.coyard(["up"]).ok();
        let process = sandbox.process("a");
        sandbox.kill_daemon();
        process.signal(libc::SIGKILL);
        process.await_exit();
        sandbox.settings(settings);
        sandbox.coyard(["daemon", "stop"]).ok();
        sandbox.settings("");
        assert_eq!(sandbox.service("a")["state"], "stopped");
    }
}

#[test]
fn a_crash_at_any_point_of_up_leaves_no_second_copy() {
    for point in ["service.before_spawn", "service.after_spawn", "executor.before_end"] {
        let sandbox = project(&(steady("a", "echo $$ >> pids", "") + &steady("b", "", "needs = ['a']")));
        let hook = sandbox.hook(point);
        let id = sandbox.begin(&["up"]);
        hook.reached().kill();
        sandbox.coyard(["op", "wait", &id]).ok();
        let pids = Vec::from_iter(sandbox.read("pids").lines().map(|pid| pid.parse::<i32>().unwrap()));
        let alive = pids.into_iter().filter(|&pid| crate::support::Watched::new(pid).is_alive());
        assert_eq!(Vec::from_iter(alive), [sandbox.process("a").pid], "{point}");
        assert_eq!(sandbox.service("b")["state"], "running");
    }
}

#[test]
fn one_that_was_starting_becomes_ready_under_the_next_daemon() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("start");
    sandbox.declare(&steady("a", &latch.wait(), ""));
    sandbox.begin(&["up"]);
    let pid = sandbox.enters("a", "starting", 0)["payload"]["pid"].take();
    sandbox.kill_daemon();
    latch.release();
    assert_eq!(sandbox.coyard(["up"]).data()["services"][0]["pid"], pid);
}

#[test]
fn a_crash_during_down_is_finished_by_the_next_daemon() {
    let sandbox = project(&steady("a", "", "restart = 'always'"));
    sandbox.coyard(["up"]).ok();
    let (process, hook) = (sandbox.process("a"), sandbox.hook("service.before_signal"));
    sandbox.begin(&["down"]);
    let paused = hook.reached();
    sandbox.enters("a", "stopping", 0);
    paused.kill();
    sandbox.enters("a", "stopped", 0);
    assert!(!process.is_alive());
}

#[test]
fn one_that_failed_is_restarted_although_the_daemon_died_while_clearing_up() {
    let sandbox = Sandbox::new();
    let mut failing = sandbox.latch("fail");
    let script =
        format!("echo ready; test -e once && {STAY}; touch once; sleep 1000 & {}; exit 1", failing.wait());
    sandbox.declare(&service("a", &script, "ready = { output = 'ready' }\nrestart = 'on-failure'"));
    sandbox.coyard(["up"]).ok();
    let (hook, before) = (sandbox.hook("service.before_signal"), sandbox.now());
    failing.release();
    let paused = hook.reached();
    sandbox.enters("a", "stopping", before);
    paused.kill();
    sandbox.enters("a", "running", before);
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_without_its_parent_session_or_environment_is_known_by_its_output() {
    let escape = "(setsid env -i /bin/sh -c 'echo $$ > stray; echo ready; exec sleep 1000' &)";
    let sandbox = project(&service("a", &format!("{escape}; {STAY}"), "ready = { output = 'ready' }"));
    sandbox.coyard(["up"]).ok();
    let stray = sandbox.process_in("stray");
    sandbox.coyard(["down"]).ok();
    assert!(!stray.is_alive());
}

#[test]
fn a_monitor_that_panics_leaves_nothing_running() {
    let sandbox = project(&service("a", STAY, "ready = { output = 'never' }"));
    let hook = sandbox.hook("service.after_spawn");
    let up = sandbox.coyard(["up"]).spawn();
    hook.reached().panic();
    up.finish().exits(5);
    let events = sandbox.coyard(["events"]).ok().stdout();
    assert!(events.contains("service.stopping") && events.contains("service.stopped"), "{events}");
}

#[test]
fn a_crash_loop_backs_off_and_stays_within_the_output_limit() {
    let script = "yes | head -c 300000; exit 1";
    let sandbox = project(&service("loop", script, "restart = 'on-failure'"));
    sandbox.settings("max_output = '256KiB'");
    sandbox.coyard(["up"]).run();
    (0..4).fold(0, |after, _| sandbox.enters("loop", "restarting", after)["sequence"].as_u64().unwrap());
    sandbox.coyard(["down"]).ok();
    assert_eq!(sandbox.service("loop")["state"], "stopped");
    let log = sandbox.coyard(["logs", "--service", "loop"]).ok().said("no longer kept");
    let pause = log.stdout().rsplit("again in ").next().unwrap().lines().next().unwrap().to_owned();
    assert!(humantime::parse_duration(&pause).unwrap().as_millis() >= 800, "{pause}");
    let kept = sandbox.shell("cat \"$COYARD_HOME\"/logs/service-*/* | wc -c").ok().stdout();
    assert!(kept.trim().parse::<u64>().unwrap() <= 256 << 10, "{kept}");
}

#[test]
fn each_policy_restarts_after_the_exits_that_it_names() {
    for (policy, status, state) in [
        ("never", 1, "failed"),
        ("on-failure", 0, "exited"),
        ("on-failure", 1, "restarting"),
        ("always", 0, "restarting"),
    ] {
        let sandbox = Sandbox::new();
        let mut latch = sandbox.latch("exit");
        let script = format!("echo ready; {}; exit {status}", latch.wait());
        sandbox.declare(&service(
            "a",
            &script,
            &format!("ready = {{ output = 'ready' }}\nrestart = '{policy}'"),
        ));
        sandbox.coyard(["up"]).ok();
        let then = sandbox.now();
        latch.release();
        let next = sandbox.event(|event| event["sequence"].as_u64().unwrap() > then);
        assert_eq!(next["type"], format!("service.{state}"), "{policy} after {status}");
    }
}

#[test]
fn a_daemon_whose_data_directory_is_deleted_takes_its_services_with_it() {
    let sandbox = project(&steady("a", "", "restart = 'always'"));
    sandbox.coyard(["up"]).ok();
    let (daemon, process) = (sandbox.daemon(), sandbox.process("a"));
    std::fs::rename(&sandbox.home, sandbox.root.join("trash")).unwrap();
    daemon.await_exit();
    assert!(!process.is_alive());
}
