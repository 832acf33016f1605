//! Named gates, batches, pausing, promoting, and acting on many operations at once.

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_project_runs_one_at_a_time_in_order_beside_other_projects() {
    let sandbox = Sandbox::new();
    let _elsewhere = sandbox.hold_in(&sandbox.directory("other"), &[]);
    let lines: String = (0..30).map(|n| format!("mkdir busy && echo {n} >> ran && rmdir busy\n")).collect();
    sandbox.coyard(["batch", "--wait", "1m", "-"]).input(lines).ok();
    assert_eq!(sandbox.read("ran"), (0..30).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
fn a_parallel_command_neither_waits_for_its_project_nor_holds_it() {
    let sandbox = Sandbox::new();
    let _first = sandbox.hold(&["--parallel"]);
    let _second = sandbox.hold(&[]);
    sandbox.sh(&["--parallel"], "true").ok();
}

#[test]
fn a_gate_has_one_slot_across_projects_and_letter_cases() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold_in(&sandbox.directory("other"), &["--gate", "Heavy"]);
    let mut caller =
        sandbox.sh(&["--gate", "heavy", "--gate", "HEAVY"], "echo slot $COYARD_SLOT_HEAVY").spawn();
    assert!(caller.says("gate heavy").contains(&held.id));
    let gate = &sandbox.coyard(["status"]).data()["gates"][0];
    assert_eq!(
        (&gate["slots"], &gate["waiting"], &gate["holders"][0]["operation_id"]),
        (&json!(1), &json!(1), &json!(held.id))
    );
    held.latch.release();
    caller.finish().exits(0).printed("slot 0");
}

#[test]
fn gates_are_taken_all_at_once_in_acceptance_order() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&["--parallel", "--gate", "a"]);
    let both = sandbox.detach(&["--parallel", "--gate", "b", "--gate", "a"], "echo both >> ran");
    let later = sandbox.detach(&["--parallel", "--gate", "b"], "echo later >> ran");
    assert_eq!(sandbox.obstacle(&later)["operation_id"], both);
    sandbox.sh(&["--parallel", "--gate", "c"], "true").ok();
    held.latch.release();
    sandbox.coyard(["op", "wait", &both, &later]).ok();
    assert_eq!(sandbox.read("ran"), "both\nlater\n");
}

#[test]
fn one_that_is_not_eligible_keeps_no_one_from_a_gate() {
    let sandbox = Sandbox::new();
    let _busy = sandbox.hold(&[]);
    sandbox.detach(&["--gate", "heavy"], "true");
    sandbox.sh(&["--gate", "heavy"], "true").cwd(sandbox.directory("other")).ok();
}

#[test]
fn after_waits_for_success_and_any_other_end_fails_the_whole_line() {
    let sandbox = Sandbox::new();
    let mut good = sandbox.hold_in(&sandbox.directory("good"), &[]);
    let bad = sandbox.hold_in(&sandbox.directory("bad"), &[]);
    let runs = sandbox.detach(&["--after", &good.id], "echo runs >> ran");
    let doomed = sandbox.detach(&["--after", &good.id, "--after", &bad.id], "echo doomed >> ran");
    let also_doomed = sandbox.detach(&["--parallel", "--after", &doomed], "echo doomed >> ran");
    assert_eq!(sandbox.obstacle(&runs)["reason"], "dependency");
    sandbox.coyard(["op", "cancel", &bad.id]).ok();
    for id in [doomed, also_doomed] {
        assert_eq!(sandbox.ended(&id)["failure"]["code"], "DEPENDENCY_FAILED");
    }
    good.latch.release();
    sandbox.coyard(["op", "wait", &runs]).ok();
    assert_eq!(sandbox.read("ran"), "runs\n");
}

#[test]
fn a_batch_file_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "jobs.txt",
        "\u{feff}echo 'é #1' >> ran\r\n\r\n  # a comment\r\n\t\r\n  echo two >> ran # why",
    );
    let batch = || {
        sandbox.coyard(["batch", "--key", "one-batch", "--label", "jobs", "--wait", "1m", "jobs.txt"]).data()
    };
    let (first, again) = (batch(), batch());
    assert_eq!(first["operation_ids"].as_array().unwrap().len(), 2);
    assert_eq!((&again["operation_ids"], &again["replayed"]), (&first["operation_ids"], &json!(true)));
    assert_eq!(first["operation"]["result"]["operation_ids"], first["operation_ids"]);
    assert_eq!(sandbox.read("ran"), "é #1\ntwo\n");
    assert_eq!(sandbox.list(&["--label", "jobs"]).len(), 2);
}

#[test]
fn a_batch_is_accepted_whole_or_not_at_all() {
    let sandbox = Sandbox::new();
    for (contents, cause) in [
        (&b"true\n\xff\xfet\0r\0u\0e\0"[..], ":2:"),
        (b"true\nmake \\\n  all", ":2:"),
        (b"true\rtrue\r", "carriage return"),
        (b"# nothing\n\n", "no commands"),
    ] {
        mentions(&sandbox.coyard(["batch", "-"]).input(contents).error(2), cause);
    }
    sandbox.coyard(["batch", "--after", "ZZZZZZZZ", "-"]).input("true\ntrue").error(4);
    assert!(sandbox.list(&[]).is_empty());
}

#[test]
fn a_pause_stops_only_new_starts_and_lasts_through_a_crash() {
    for (pause, flags) in
        [(&[][..], &[][..]), (&[], &["--parallel"]), (&["--gate", "gpu"], &["--gate", "gpu"])]
    {
        let sandbox = Sandbox::new();
        let mut held = sandbox.hold(flags);
        sandbox.coyard(["queue", "pause"]).args(pause).ok();
        let id = sandbox.detach(flags, "true");
        held.latch.release();
        assert_eq!(sandbox.ended(&held.id)["state"], "succeeded");
        sandbox.kill_daemon();
        sandbox.sh(&[], "true").cwd(sandbox.directory("other")).ok();
        assert_eq!(sandbox.obstacle(&id)["reason"], "paused");
        sandbox.coyard(["queue", "resume"]).args(pause).ok();
        sandbox.coyard(["op", "wait", &id]).ok();
    }
}

#[test]
fn the_latest_promotion_goes_first_but_never_before_what_it_needs() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let [a, b, c] = ["a", "b", "c"].map(|name| sandbox.detach(&[], &format!("printf {name} >> ran")));
    let d = sandbox.detach(&["--after", &a], "printf d >> ran");
    for id in [&b, &c] {
        sandbox.coyard(["op", "promote", id]).ok();
    }
    mentions(&sandbox.coyard(["op", "promote", &d]).error(5), &a);
    mentions(&sandbox.coyard(["op", "promote", &held.id]).error(5), "running");
    held.latch.release();
    sandbox.coyard(["op", "wait", &d]).ok();
    assert_eq!(sandbox.read("ran"), "cbad");
}

#[test]
fn many_are_cancelled_by_id_or_filter_within_the_project() {
    let sandbox = Sandbox::new();
    let (held, elsewhere) = (sandbox.hold(&[]), sandbox.hold_in(&sandbox.directory("other"), &[]));
    let [a, b, c, d] = ["x", "x", "y", "z"].map(|label| sandbox.detach(&["--label", label], "true"));
    let cancel = |flags: &[&str]| sandbox.coyard(["op", "cancel"]).args(flags);
    cancel(&[&a, "ZZZZZZZZ"]).error(4);
    assert_eq!(cancel(&[&a, &b]).data()["cancelled"], json!([a, b]));
    assert_eq!(cancel(&["--label", "y"]).data()["cancelled"], json!([c]));
    assert_eq!(cancel(&["--state", "queued"]).data()["cancelled"], json!([d]));
    assert_eq!(cancel(&["--all", "--wait", "1m"]).data()["stopping"], json!([held.id]));
    assert_eq!(cancel(&["--all", "--all-projects"]).data()["stopping"], json!([elsewhere.id]));
}

#[test]
fn a_wait_for_many_succeeds_only_if_they_all_do() {
    let sandbox = Sandbox::new();
    let wait = |flags: &[&str]| sandbox.coyard(["op", "wait"]).args(flags);
    let failed = sandbox.detach(&["--label", "mixed"], "false");
    let fine = sandbox.detach(&["--label", "mixed"], "true");
    wait(&[&fine]).ok();
    mentions(&wait(&["--label", "mixed"]).error(5), &failed);
    wait(&[&fine, &failed]).run().exits(5).said("1 of 2");
    wait(&["--all"]).ok();
    let _held = sandbox.hold(&[]);
    wait(&["--all", "--wait", "10ms"]).error(7);
}

#[test]
fn a_wait_for_a_mistyped_label_is_no_success() {
    let sandbox = Sandbox::new();
    sandbox.detach(&["--label", "tests"], "false");
    mentions(&sandbox.coyard(["op", "wait", "--label", "test"]).error(4), "test");
}

/// The worked example of coyard-queues(7).
#[test]
fn three_hundred_jobs_two_at_a_time() {
    let sandbox = Sandbox::new();
    sandbox.settings("[gates]\ngpu = [\"0\", \"1\"]");
    let mut latches = [100, 101, 300].map(|job| sandbox.latch(&job.to_string()));
    let job = "mkdir gpu$COYARD_SLOT_GPU || echo $1 >> overlap; echo $1 >> ran
               if [ -p ../$1.latch ]; then read _ < ../$1.latch; fi
               rmdir gpu$COYARD_SLOT_GPU; [ $(($1 % 40)) != 0 ]";
    sandbox.write("train", job);
    sandbox.write("jobs.txt", (1..=300).map(|job| format!("sh train {job}\n")).collect::<String>());
    let ids = sandbox.shell("coyard batch --parallel --gate gpu --label sweep jobs.txt").ok().stdout();
    let ids: Vec<_> = ids.lines().collect();

    latches[..2].iter_mut().for_each(|latch| _ = latch.reached());
    sandbox.shell("coyard queue pause --gate gpu").ok();
    sandbox.coyard(["op", "promote", ids[299]]).ok();
    latches[0].release();
    sandbox.ended(ids[99]);
    assert_eq!(sandbox.obstacle(ids[299])["reason"], "paused");
    sandbox.shell("coyard queue resume --gate gpu").ok();
    latches[2].reached();
    sandbox.shell("coyard op cancel --label sweep --state queued").ok().printed("198");
    latches[1..].iter_mut().for_each(Latch::release);
    sandbox.shell("coyard op wait --label sweep").run().exits(5).said("200 of 300");

    assert_eq!(each(&sandbox.list(&["--label", "sweep", "--state", "failed"]), "id"), [ids[79], ids[39]]);
    let mut ran: Vec<u32> = sandbox.read("ran").lines().map(|job| job.parse().unwrap()).collect();
    ran.sort_unstable();
    assert_eq!(ran, (1..=101).chain([300]).collect::<Vec<_>>());
    assert_eq!(sandbox.read("overlap"), "");
}

#[test]
fn more_operations_can_be_awaited_than_one_request_names() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    sandbox.coyard(["batch", "--label", "many", "-"]).input("true\n".repeat(1200)).ok();
    sandbox.coyard(["op", "wait", "--label", "many", "--wait", "1ms"]).run().exits(7).said("queued");
    sandbox.coyard(["op", "cancel", "--all"]).ok();
    sandbox.coyard(["op", "wait", "--label", "many"]).run().exits(5).said("1200");
}

#[test]
fn pausing_and_resuming_say_when_nothing_changed() {
    let sandbox = Sandbox::new();
    for flags in [&[][..], &["--gate", "gpu"]] {
        for (verb, said) in [
            ("resume", "was not paused"),
            ("pause", "paused "),
            ("pause", "already paused"),
            ("resume", "resumed"),
        ] {
            sandbox.coyard(["queue", verb]).args(flags).ok().printed(said);
        }
    }
}

#[test]
fn a_detached_call_does_not_inherit_its_parents_slot() {
    let sandbox = Sandbox::new();
    let inner =
        sandbox.sh(&["--gate", "gpu"], "coyard run -d -- sh -c 'echo ${COYARD_SLOT_GPU-none}'").ok().stdout();
    sandbox.coyard(["logs", "--follow", inner.trim()]).ok().printed("none");
}

#[test]
fn a_waiting_caller_is_told_when_the_pause_is_no_longer_the_reason() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("first");
    sandbox.coyard(["queue", "pause"]).ok();
    let first = sandbox.detach(&[], &latch.wait());
    let mut second = sandbox.coyard(["run", "--", "true"]).spawn();
    second.says("paused");
    sandbox.coyard(["queue", "resume"]).ok();
    second.says(&first[first.len() - 8..]);
    latch.release();
    second.finish().exits(0);
}

#[test]
fn a_mistyped_project_is_not_taken_for_an_idle_one_but_a_deleted_one_keeps_its_history() {
    let sandbox = Sandbox::new();
    let deleted = sandbox.directory("deleted");
    sandbox.coyard(["run", "--", "true"]).cwd(&deleted).ok();
    std::fs::remove_dir(&deleted).unwrap();
    for command in ["op wait --all", "op list", "status"] {
        sandbox.coyard(command.split(' ')).args(["--project", "../typo"]).run().exits(4).said("no directory");
        sandbox.coyard(command.split(' ')).args(["--project", "../deleted"]).ok();
    }
}
