//! Running work goes on through a crash or a restart of the daemon.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::helpers::*;
use crate::support::*;

/// Runs `test` with each way of replacing the daemon.
fn through_both(test: impl Fn(&Sandbox, &dyn Fn())) {
    let (crashing, restarting) = (Sandbox::new(), Sandbox::new());
    test(&crashing, &|| crashing.kill_daemon());
    test(&restarting, &|| _ = restarting.coyard(["daemon", "restart"]).ok());
}

#[test]
fn an_attached_caller_gets_every_byte_once_and_the_true_status() {
    through_both(|sandbox, replace| {
        let mut latches = ["first", "second"].map(|name| sandbox.latch(name));
        let [first, second] = latches.each_ref().map(Latch::wait);
        let script =
            format!("echo x >> ran; seq 1 3; {first}; seq 4 6; echo aside >&2; {second}; seq 7 9; exit 3");
        let run = || sandbox.sh(&["--key", "one-build"], &script);
        let caller = run().spawn();
        for latch in &mut latches {
            latch.reached();
            replace();
            latch.release();
        }
        for output in [caller.finish().exits(3), run().run().exits(3), sandbox.coyard(["logs"]).ok()] {
            assert_eq!(output.said("aside").stdout(), "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
        }
        assert_eq!(sandbox.read("ran"), "x\n");
    });
}

#[test]
fn a_job_that_ends_while_there_is_no_daemon_has_its_status_and_output() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("go");
    let id = sandbox.detach(&[], &format!("{}; seq 200000; exit 7", latch.wait()));
    latch.reached();
    sandbox.kill_daemon();
    let keepers = sandbox.keepers();
    latch.release();
    keepers.iter().for_each(Watched::await_exit);
    assert_eq!(sandbox.outcome(&id)["exit_code"], 7);
    assert_eq!(sandbox.coyard(["logs", &id]).ok().stdout().lines().count(), 200_000);
}

#[test]
fn a_flood_that_is_over_the_limit_loses_nothing_for_its_caller() {
    through_both(|sandbox, replace| {
        sandbox.settings("max_output = '64KiB'");
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut caller = sandbox.sh(&[], "seq 600000");
        caller.command.stdout(writer);
        let (caller, mut all) = (caller.spawn(), vec![0]);
        reader.read_exact(&mut all).unwrap();
        replace();
        reader.read_to_end(&mut all).unwrap();
        assert!(all == String::from_iter((1..=600_000).map(|number| format!("{number}\n"))).as_bytes());
        assert!(!caller.finish().exits(0).stderr().contains("no longer kept"));
    });
}

#[test]
fn the_records_are_linked_and_lists_show_one_piece_of_work() {
    through_both(|sandbox, replace| {
        let mut held = sandbox.hold(&["--label", "build"]);
        replace();
        let old = sandbox.operation(&held.id);
        let new = sandbox.operation(&text(&old["continued_by"]));
        assert_eq!(
            [&old["state"], &old["failure"]["code"], &new["state"]],
            ["failed", "DAEMON_RESTARTED", "running"]
        );
        assert_eq!(
            [&new["retry_of"], &new["continues"], &new["started_at"]],
            [&old["id"], &old["id"], &old["started_at"]]
        );
        let report = sandbox.coyard(["recovery"]).data();
        assert_eq!([&report["continued"], &report["failed"]], [1, 0]);

        replace();
        held.latch.release();
        for id in [&old["id"], &new["id"]] {
            sandbox.coyard(["op", "wait", &text(id)]).ok();
        }
        sandbox.coyard(["op", "wait", "--label", "build"]).ok();
        assert_eq!(each(&sandbox.list(&[]), "state"), ["succeeded"]);
        assert_eq!(sandbox.coyard(["status"]).data()["projects"][0]["recent"].as_array().unwrap().len(), 1);
        assert_eq!(sandbox.operation(&held.id), old);
    });
}

#[test]
fn it_keeps_its_gates_and_its_dependants() {
    through_both(|sandbox, replace| {
        let mut latch = sandbox.latch("worker");
        sandbox.write("worker", format!("echo $$ > pid; {}; echo worked >> ran", latch.wait()));
        let id = sandbox.detach(&["--gate", "gpu"], "env -i /bin/sh worker; true");
        latch.reached();
        let (other, note) = (sandbox.directory("other"), "echo next >> ../app/ran");
        let mut later = vec![
            sandbox.detach(&[], note),
            sandbox.detach_in(&other, &["--parallel", "--gate", "gpu"], note),
            sandbox.detach_in(&other, &["--parallel", "--after", &id], note),
        ];
        replace();
        later.push(sandbox.detach_in(&other, &["--parallel", "--after", &id], note));
        for id in &later {
            assert_eq!(sandbox.state(id), "queued");
        }
        latch.release();
        sandbox.coyard(["op", "wait"]).args(&later).ok();
        assert_eq!(sandbox.read("ran"), format!("worked\n{}", "next\n".repeat(4)));
    });
}

#[test]
fn waiters_and_followers_go_on_and_the_old_id_cancels_it() {
    through_both(|sandbox, replace| {
        let id = sandbox.detach(&[], "echo $$ > pid; echo started; exec sleep 300");
        let waiter = sandbox.coyard(["op", "wait", &id]).spawn();
        let mut followers =
            [&[][..], &["--json"]].map(|it| sandbox.coyard(["logs", "-f", &id]).args(it).spawn());
        followers.iter_mut().for_each(|follower| _ = follower.prints("started"));
        let process = sandbox.process("pid");
        replace();
        sandbox.coyard(["op", "cancel", &id]).ok();
        waiter.finish().exits(5).said("was cancelled");
        assert!(!process.is_alive());
        followers
            .into_iter()
            .for_each(|it| assert_eq!(it.finish().exits(0).stdout().matches("started").count(), 1));
    });
}

#[test]
fn a_command_that_had_not_started_runs_once() {
    for point in ["executor.start", "command.before_spawn", "command.after_spawn", "executor.before_end"] {
        let sandbox = Sandbox::new();
        let hook = sandbox.hook(point);
        let id = sandbox.detach(&[], "echo x >> ran");
        hook.reached().kill();
        sandbox.coyard(["op", "wait", &id]).ok();
        assert_eq!(sandbox.read("ran"), "x\n", "{point}");
    }
}

#[test]
fn a_call_from_inside_starts_the_next_daemon_and_runs_within_its_turn() {
    let sandbox = Sandbox::new();
    let mut latches = ["crash", "end"].map(|name| sandbox.latch(name));
    let [crash, end] = latches.each_ref().map(Latch::wait);
    let id =
        sandbox.detach(&[], &format!("{crash}; coyard run -- echo nested; coyard daemon restart; {end}"));
    latches[0].reached();
    sandbox.kill_daemon();
    latches[0].release();
    latches[1].reached();
    let daemon = sandbox.daemon();
    sandbox.coyard(["op", "cancel", &id]).ok();
    assert_eq!(sandbox.outcome(&id)["state"], "cancelled");
    sandbox.coyard(["logs", &id]).ok().printed("nested");
    assert!(daemon.is_alive());
}

const STEPS: &str = "[actions.a]\nsteps = [
    { name = 'flaky', run = 'echo flaky >> ran; test -e once || { touch once; false; }', retries = 1 },
    { name = 'optional', run = 'echo optional >> ran; false', continue_on_error = true },
    { name = 'long', run = '''echo long >> ran; LATCH''' },
    { name = 'last', run = 'cat >> ran' },
]";

#[test]
fn an_action_goes_on_with_its_remaining_steps_and_its_callers_input() {
    through_both(|sandbox, replace| {
        let mut latch = sandbox.latch("long");
        sandbox.write("coyard.toml", STEPS.replace("LATCH", &latch.wait()));
        let mut caller = sandbox.coyard(["do", "a"]).stdin(Stdio::piped()).spawn();
        latch.reached();
        replace();
        latch.release();
        caller.stdin.take().unwrap().write_all(b"typed\n").unwrap();
        assert_eq!(caller.finish().exits(5).stderr().matches("trying again").count(), 1);
        assert_eq!(sandbox.read("ran"), "flaky\nflaky\noptional\nlong\ntyped\n");
        let operation = sandbox.operation("last");
        let steps = operation["steps"].as_array().unwrap();
        assert_eq!(operation["state"], "partially_succeeded");
        assert_eq!(each(steps, "state"), ["succeeded", "failed", "succeeded", "succeeded"]);
        assert_eq!(Vec::from_iter(steps.iter().map(|step| step["attempts"].clone())), [2, 1, 1, 1]);
    });
}

#[test]
fn a_step_does_not_start_without_the_input_that_its_action_was_given() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("long");
    sandbox.write("coyard.toml", STEPS.replace("LATCH", &latch.wait()));
    let caller = sandbox.coyard(["do", "a"]).stdin(Stdio::piped()).spawn();
    latch.reached();
    drop(caller);
    sandbox.kill_daemon();
    latch.release();
    assert_eq!(sandbox.ended("last")["failure"]["code"], "INPUT_LOST");
}

#[test]
fn a_continuation_that_fails_can_be_retried_by_either_id() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("midway");
    let first = format!("{{ name = 'x', run = '''echo x >> ran; {}''' }}", latch.wait());
    sandbox.write(
        "coyard.toml",
        format!("actions.a.steps = [{first}, {{ name = 'y', run = 'test -e fixed' }}]"),
    );
    let id = sandbox.coyard(["do", "--detach", "a"]).ok().stdout().trim().to_owned();
    latch.reached();
    sandbox.kill_daemon();
    latch.release();
    assert_eq!(sandbox.outcome(&id)["failure"]["code"], "EXIT_NONZERO");
    sandbox.write("fixed", "");
    sandbox.coyard(["op", "retry", &id]).ok();
    assert_eq!(sandbox.read("ran"), "x\n");
}

#[test]
fn after_the_machine_has_restarted_nothing_is_guessed() {
    let sandbox = Sandbox::new();
    let hook = sandbox.hook("executor.before_end");
    let id = sandbox.detach(&[], "echo x >> ran");
    hook.reached().kill();
    sandbox.keepers().iter().for_each(Watched::await_exit);
    let path = sandbox.home.join(format!("processes/{id}.status"));
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace("\"boot\":\"", "\"boot\":\"0"))
        .unwrap();
    assert_eq!(sandbox.outcome(&id)["failure"]["code"], "DAEMON_RESTARTED");
    assert_eq!(sandbox.read("ran"), "x\n");
}

#[test]
fn a_script_that_is_repeated_gets_the_same_ids() {
    through_both(|sandbox, replace| {
        let mut latch = sandbox.latch("build");
        let work = latch.wait();
        let script = || {
            let build = sandbox.detach(&["--key", "the-build"], &work);
            let deploy = sandbox.detach(&["--key", "the-deploy", "--after", &build], "true");
            [build, deploy]
        };
        let first = script();
        latch.reached();
        replace();
        assert_eq!(script(), first);
        latch.release();
        assert_eq!(
            sandbox.sh(&["--key", "the-build"], &work).json().ok().envelope()["operation_id"],
            first[0]
        );
    });
}
