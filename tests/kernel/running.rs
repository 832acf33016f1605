//! `coyard run` changes nothing about a command except when it runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::helpers::*;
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

#[test]
fn arguments_arrive_exactly() {
    let sandbox = Sandbox::new();
    let arguments = [&b"a b"[..], b"it's", b"$HOME", b"--json", b"", b"\xff"].map(OsStr::from_bytes);
    let output = sandbox.coyard(["run", "--", "printf", "[%s]"]).args(arguments).ok();
    assert_eq!(output.out, b"[a b][it's][$HOME][--json][][\xff]");
    assert_eq!(output.stderr(), "");
    let argv = json!(["printf", "[%s]", "a b", "it's", "$HOME", "--json", "", [255]]);
    assert_eq!(sandbox.operation("last")["request"]["argv"], argv);
}

#[test]
fn the_environment_and_umask_are_the_callers_and_never_the_daemons() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.shell("umask 077; exec coyard daemon serve").env("A", "the daemon's").spawn();
    daemon.says("listening");
    let odd = OsStr::from_bytes(b"\xfe=\n\xff");
    let variables = |command: Coyard| {
        let output = command.env("B", odd).env(OsStr::from_bytes(b"N\xff"), "").ok();
        let lines = output.out.split(|&byte| byte == b'\n').map(<[u8]>::to_vec);
        lines
            .filter(|line| !line.starts_with(b"COYARD_OPERATION_ID="))
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(variables(sandbox.coyard(["run", "--", "env"])), variables(sandbox.program("env")));
    for mask in ["0022", "0077", "0002", "0777"] {
        sandbox.shell(&format!("umask {mask}; coyard run -- sh -c umask")).ok().printed(mask);
    }
    sandbox.coyard(["daemon", "stop"]).ok();
    daemon.finish().exits(0);
}

#[test]
fn niceness_and_limits_are_the_callers_and_never_the_daemons() {
    let sandbox = Sandbox::new();
    sandbox.shell("ulimit -St 100; ulimit -Sf 200000; exec coyard daemon start").ok();
    let report = "sh -c 'nice; ulimit -n; ulimit -t; ulimit -f; ulimit -s; ulimit -c'";
    for caller in ["", "ulimit -Sn 333; ulimit -St 500; ulimit -Ss 4000; nice -n 7"] {
        let through = |prefix| sandbox.shell(&format!("{caller} {prefix} {report}")).ok().stdout();
        assert_eq!(through("coyard run --"), through(""));
    }
}

#[test]
fn streams_that_go_to_one_place_keep_their_order() {
    let sandbox = Sandbox::new();
    let script = "sh -c 'for i in 1 2 3 4 5; do echo out$i; echo err$i >&2; done'";
    let through = |prefix| sandbox.shell(&format!("{prefix} {script} 2>&1")).ok().stdout();
    assert_eq!(through("coyard run --"), through(""));

    sandbox.shell(&format!("coyard run -- {script} >/dev/null 2>&1")).ok();
    assert_eq!(sandbox.coyard(["logs"]).ok().stderr(), "err1\nerr2\nerr3\nerr4\nerr5\n");
}

#[test]
fn a_replay_does_not_join_the_streams_of_the_first_caller() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let id = sandbox.detach(&["--key", "shared-key"], "echo err >&2");
    let mut replay = sandbox.shell("exec coyard run --key shared-key -- sh -c 'echo err >&2' 2>&1").spawn();
    replay.prints("waiting");
    sandbox.coyard(["queue", "resume"]).ok();
    replay.finish().exits(0);
    assert_eq!(sandbox.coyard(["logs", &id]).ok().stderr(), "err\n");
}

#[test]
fn signals_that_the_daemon_ignores_reach_the_command() {
    let sandbox = Sandbox::new();
    sandbox.shell("trap '' USR1 CHLD; umask 022; exec coyard daemon start").ok();
    for mask in ["022", "027"] {
        for (name, number) in [("USR1", libc::SIGUSR1), ("PIPE", libc::SIGPIPE)] {
            let script = format!("umask {mask}; coyard run -- sh -c 'kill -{name} $$'");
            sandbox.shell(&script).run().exits(128 + number);
            mentions(&sandbox.operation("last")["failure"], name);
        }
    }
    assert_eq!(sandbox.operation("last")["failure"]["code"], "SIGNALLED");
}

#[test]
fn it_runs_in_the_callers_directory_and_belongs_to_the_nearest_project() {
    let sandbox = Sandbox::new();
    sandbox.directory("app/.git");
    sandbox.write("inner/coyard.toml", "");
    std::os::unix::fs::symlink(&sandbox.project, sandbox.root.join("link")).unwrap();
    for (cwd, project) in [("app/src/deep", "app"), ("app/inner/src", "app/inner"), ("loose", "loose")] {
        let cwd = sandbox.directory(cwd);
        let data = sandbox.coyard(["run", "--", "pwd", "-P"]).cwd(&cwd).data();
        assert_eq!(text(&data["output_tail"]).trim(), cwd.to_str().unwrap());
        assert_eq!(data["operation"]["project"], json!(sandbox.root.join(project)));
    }
    let data = sandbox.sh(&["--project", "link"], "true").cwd(&sandbox.root).data();
    assert_eq!(data["operation"]["project"], json!(sandbox.project));
}

#[test]
fn the_command_knows_its_operation() {
    let sandbox = Sandbox::new();
    let data =
        sandbox.sh(&[], "printf %s $COYARD_OPERATION_ID").env("COYARD_OPERATION_ID", fresh_id()).data();
    assert_eq!(data["output_tail"], data["operation"]["id"]);
}

#[test]
fn programs_are_found_and_refused_as_a_shell_would() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let make = r"mkdir bin; echo 'echo no shebang' > bin/plain; printf '#!/bin/sh\r\n' > crlf; : > data
                 chmod +x bin/plain crlf";
    sandbox.shell(make).ok();
    sandbox.shell("PATH=bin:$PATH coyard run -- plain").ok().printed("no shebang");
    for (program, status, why) in [
        ("plain", 127, "not found"),
        ("./data", 126, "denied"),
        ("./bin", 126, "./bin"),
        ("./crlf", 127, "CRLF"),
    ] {
        sandbox.coyard(["run", "--", program]).run().exits(status).said(why);
        assert_eq!(sandbox.operation("last")["failure"]["code"], "SPAWN_FAILED");
    }
}

#[test]
fn output_is_live() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("more");
    let mut caller = sandbox.sh(&[], &format!("echo out; echo err >&2; {}", latch.wait())).spawn();
    caller.prints("out");
    caller.says("err");
    latch.release();
    caller.finish().exits(0);
}

#[test]
fn it_ends_when_the_command_does_and_its_background_child_lives_on() {
    let sandbox = Sandbox::new();
    let (mut before, mut after) = (sandbox.latch("before"), sandbox.latch("after"));
    let script = format!("({}; echo late && {}) & echo x", before.wait(), after.wait());
    assert_eq!(sandbox.sh(&[], &script).ok().stdout(), "x\n");
    before.release();
    after.release();
}

#[test]
fn it_outlives_a_caller_that_ends_in_any_way_but_ctrl_c() {
    let sandbox = Sandbox::new();
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGKILL] {
        let mut latch = sandbox.latch(&signal.to_string());
        let caller = sandbox.sh(&[], &format!("echo before; {}; echo after", latch.wait())).spawn();
        latch.reached();
        caller.signal(signal);
        caller.signal(libc::SIGKILL);
        assert_ne!(caller.finish().status, 0);
        let mut follower = sandbox.coyard(["logs", "--follow", "last"]).spawn();
        follower.prints("before");
        latch.release();
        assert_eq!(follower.finish().exits(0).stdout(), "before\nafter\n");
        sandbox.coyard(["op", "wait", "last"]).ok();
    }
}

#[test]
fn a_caller_whose_reader_leaves_does_not_claim_success() {
    let sandbox = Sandbox::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut latch = sandbox.latch("end");
    let mut caller = sandbox.sh(&["--key", "only-once"], &format!("echo x; {}", latch.wait()));
    caller.command.stdout(writer);
    assert_eq!(caller.run().exits(141).stderr(), "");
    latch.release();
    sandbox.coyard(["op", "wait", "last"]).ok();
}

#[test]
fn a_timeout_bounds_the_command_and_a_wait_only_the_caller() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["run", "--timeout", "50ms", "--", "sleep", "300"]).run().exits(124).said("timed out");
    assert_eq!(sandbox.operation("last")["failure"]["code"], "TIMED_OUT");

    let mut latch = sandbox.latch("slow");
    let error = sandbox.sh(&["--wait", "50ms"], &latch.wait()).error(7);
    assert_eq!(error["details"]["retry"], "same_id");
    latch.release();
    assert_eq!(sandbox.ended(&text(&error["details"]["operation"]["id"]))["state"], "succeeded");
}

#[test]
fn if_idle_refuses_and_records_nothing() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&["--gate", "heavy"]);
    let attempt = || sandbox.sh(&["--if-idle", "--key", "only-if-idle"], "echo ran");
    let error = attempt().error(5);
    mentions(&error, &held.id);
    assert_eq!(error["details"]["retry"], "same_id");
    sandbox.sh(&["--if-idle", "--gate", "heavy"], "true").cwd(sandbox.directory("other")).error(5);
    assert_eq!(sandbox.list(&["--all-projects"]).len(), 1);
    held.latch.release();
    sandbox.ended(&held.id);
    attempt().ok().printed("ran");
}

#[test]
fn a_queued_command_whose_directory_is_deleted_fails_naming_it() {
    let sandbox = Sandbox::new();
    sandbox.directory("app/.git");
    let (mut held, doomed) = (sandbox.hold(&[]), sandbox.directory("app/doomed"));
    let id = sandbox.detach_in(&doomed, &[], "true");
    std::fs::remove_dir(&doomed).unwrap();
    held.latch.release();
    let failure = &sandbox.ended(&id)["failure"];
    assert_eq!(failure["code"], "SPAWN_FAILED");
    mentions(failure, doomed.to_str().unwrap());
}

#[test]
fn a_panicking_executor_fails_only_its_operation_and_leaves_no_process() {
    let sandbox = Sandbox::new();
    let (hook, mut latch) = (sandbox.hook("command.after_spawn"), sandbox.latch("started"));
    let mut bystander = sandbox.hold_in(&sandbox.directory("other"), &[]);
    // Its script can be at its latch before its executor is past the hook.
    drop(hook.next());
    let caller = sandbox.sh(&[], &format!("echo $$ > pid; {}", latch.wait())).json().spawn();
    let executor = hook.reached();
    latch.reached();
    let next = sandbox.detach(&[], &note_if_alive("pid"));
    executor.panic();
    let error = &caller.finish().exits(1).envelope()["error"];
    assert_eq!((&error["code"], &error["details"]["retry"]), (&json!("internal"), &json!("op_retry")));
    assert_eq!(error["details"]["operation"]["failure"]["code"], "EXECUTOR_PANICKED");
    assert_eq!(sandbox.ended(&next)["state"], "succeeded");
    assert_eq!(sandbox.read("overlap"), "");
    bystander.latch.release();
    assert_eq!(sandbox.ended(&bystander.id)["state"], "succeeded");
}
