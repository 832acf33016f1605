//! `health`.

use crate::helpers::{SERVER, project, service, steady, text};

#[test]
fn three_failures_in_a_row_make_it_unhealthy_until_a_check_passes() {
    let sandbox = project(&service(
        "web",
        &SERVER,
        "port = 'auto'\nready.port = true\nhealth = { http = '/healthy', every = '20ms' }",
    ));
    let healthy = sandbox.write("healthy", "");
    sandbox.coyard(["up"]).ok();
    let process = sandbox.process("web");
    std::fs::remove_file(healthy).unwrap();
    let event = sandbox.enters("web", "unhealthy", 0);
    assert!(text(&event["payload"]["message"]).contains("answered 503"), "{event}");
    let log = sandbox.coyard(["logs", "-s", "web"]).ok().stdout();
    assert!(log.matches("503 healthy").count() >= 3, "{log}");

    sandbox.coyard(["daemon", "restart"]).ok();
    sandbox.coyard(["ps"]).ok().printed("unhealthy");
    sandbox.write("healthy", "");
    sandbox.enters("web", "running", event["sequence"].as_u64().unwrap());
    assert_eq!(sandbox.process("web").pid, process.pid);
}

#[test]
fn failures_that_are_not_in_a_row_do_not_count() {
    let check = "echo >> checks; n=$(wc -l < checks); test $n -lt 7 && test $((n % 3)) = 0";
    let sandbox = project(&steady(
        "a",
        "",
        &format!(
            "restart = 'on-failure'\nhealth = {{ command = '{check}', every = '1ms' }}\nstop = 'cp -n checks seen; exit 1'"
        ),
    ));
    sandbox.coyard(["up"]).run();
    sandbox.enters("a", "restarting", 0);
    assert!(sandbox.read("seen").len() >= 9, "{:?}", sandbox.read("seen"));
}

#[test]
fn the_restart_policy_replaces_one_that_hangs_or_falls_silent() {
    for (check, why) in
        [("command = 'sleep 1000', timeout = '50ms'", "timed out"), ("output = 'tick'", "has not printed")]
    {
        let sandbox = project(&steady(
            "a",
            "",
            &format!("restart = 'on-failure'\nhealth = {{ {check}, every = '50ms' }}"),
        ));
        sandbox.coyard(["up"]).run();
        let event = sandbox.enters("a", "unhealthy", 0);
        assert!(text(&event["payload"]["message"]).contains(why), "{event}");
        let next = sandbox.enters("a", "running", event["sequence"].as_u64().unwrap());
        assert_ne!(next["payload"]["pid"], event["payload"]["pid"]);
    }
}

#[test]
fn one_that_is_being_replaced_when_the_daemon_goes_is_started_again_though_it_exits_cleanly() {
    let script =
        "trap 'trap \"\" TERM; cat release; rm sick release; exit 0' TERM; sleep 1000 & echo ready; wait";
    let keys = "ready.output = 'ready'\nrestart = 'on-failure'\nstop_timeout = '1h'\n\
                health = { command = 'test ! -e sick', every = '10ms' }";
    let sandbox = project(&service("a", script, keys));
    sandbox.shell("mkfifo release; coyard up").ok();
    let process = sandbox.process("a");
    sandbox.write("sick", "");
    let event = sandbox.enters("a", "stopping", 0);
    // Opening it waits until the service has had its signal.
    let release = std::fs::File::create(sandbox.project.join("release")).unwrap();
    sandbox.coyard(["daemon", "restart"]).ok();
    drop(release);
    let next = sandbox.enters("a", "restarting", event["sequence"].as_u64().unwrap());
    assert!(text(&next["payload"]["message"]).contains("health checks"), "{next}");
    assert!(!process.is_alive());
}
