//! Captured output: exact, and bounded.

use std::io::Read;

use crate::helpers::*;
use crate::support::*;

const COUNT: &str = "awk 'BEGIN { for (i = 1; i <= 600000; i++) print i }'";

fn counted() -> String {
    (1..=600_000).map(|number| format!("{number}\n")).collect()
}

fn log_bytes(sandbox: &Sandbox) -> usize {
    sandbox
        .shell("find $COYARD_HOME/logs -type f -exec cat {} + | wc -c")
        .ok()
        .stdout()
        .trim()
        .parse()
        .unwrap()
}

/// The text of every page, read with these parameters.
fn paged(sandbox: &Sandbox, parameters: &str) -> String {
    let (id, mut after, mut all) = (sandbox.last_id(), String::new(), String::new());
    loop {
        let page = sandbox.get(&format!("/api/v1/operations/{id}/logs?{parameters}&after={after}")).data();
        all += &each(&items(&page), "text").concat();
        after = text(&page["next_cursor"]);
        if page["has_more"] == false {
            return all;
        }
    }
}

#[test]
fn binary_output_is_exact_and_its_json_is_valid() {
    let sandbox = Sandbox::new();
    let (out, err) = (Dice(1).bytes(700_000), Dice(2).bytes(1000));
    sandbox.write("out", &out);
    sandbox.write("err", &err);
    let run = || sandbox.sh(&["--key", "binary-output"], "cat out; cat err >&2").ok();
    for output in [run(), sandbox.coyard(["logs"]).ok()] {
        assert!(output.out == out && output.err == err);
    }
    assert!(run().out == out);
    sandbox.sh(&[], "cat out").data();
    assert!(paged(&sandbox, "") == String::from_utf8_lossy(&out));
}

#[test]
fn no_page_splits_a_character() {
    let sandbox = Sandbox::new();
    let printed = "aé€😀\n".repeat(5);
    sandbox.coyard(["run", "--", "printf", &printed]).ok();
    for size in 4..12 {
        assert_eq!(paged(&sandbox, &format!("max_bytes={size}")), printed);
        assert!(printed.ends_with(&paged(&sandbox, &format!("tail_bytes={size}"))));
    }
}

#[test]
fn a_character_printed_in_two_parts_reads_whole() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("half");
    sandbox.detach(&[], &format!(r"printf 'a\342\202'; echo aside >&2; {}; printf '\254'", latch.wait()));
    let mut follower = sandbox.coyard(["logs", "--follow"]).json().spawn();
    follower.prints("aside");
    latch.release();
    let pages = follower.finish().exits(0).stdout();
    let items = pages.lines().flat_map(|line| items(&serde_json::from_str::<Value>(line).unwrap()["data"]));
    assert_eq!(
        each(&items.filter(|item| item["stream"] == "stdout").collect::<Vec<_>>(), "text").concat(),
        "a€"
    );
}

#[test]
fn tail_counts_lines() {
    let sandbox = Sandbox::new();
    let tail = |lines: &str| sandbox.coyard(["logs", "--tail", lines]).ok().stdout();
    sandbox.sh(&[], r"printf 'one\n\nthree\nunfinished'").ok();
    assert_eq!(
        ["0", "1", "3", "99"].map(tail),
        ["", "unfinished", "\nthree\nunfinished", "one\n\nthree\nunfinished"]
    );
    sandbox.ended(&sandbox.detach(&[], COUNT));
    assert_eq!(tail("2"), "599999\n600000\n");
    assert!(tail("599999") == counted()[2..]);
}

#[test]
fn a_reader_that_has_seen_enough_exits_quietly() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("end");
    let id = sandbox.detach(&[], &format!("{COUNT}; {}", latch.wait()));
    latch.reached();
    for flags in ["", "--follow", "--follow --json"] {
        let output = sandbox.shell(&format!("{{ coyard logs {flags}; echo $? > status; }} | head -n 1")).ok();
        assert_eq!((output.stderr().as_str(), sandbox.read("status").as_str()), ("", "0\n"));
    }
    latch.release();
    assert_eq!(sandbox.ended(&id)["state"], "succeeded");
}

#[test]
fn only_the_newest_output_is_kept_and_readers_are_told() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_output = '256KiB'");
    let operation = sandbox.ended(&sandbox.detach(&[], COUNT));
    assert_eq!(
        (&operation["output_bytes"], &operation["output_lost"]),
        (&json!(counted().len()), &json!(false))
    );
    assert!((128 << 10..=256 << 10).contains(&log_bytes(&sandbox)));
    sandbox.coyard(["daemon", "restart"]).ok();
    let kept = sandbox.coyard(["logs"]).ok().said("no longer kept").stdout();
    assert!(kept.len() > 128 << 10 && counted().ends_with(&kept));
    assert_eq!(sandbox.coyard(["logs"]).data()["dropped_bytes"], counted().len() - kept.len());
}

#[test]
fn an_attached_caller_gets_every_byte_by_holding_the_command_back() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_output = '64KiB'");
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut caller = sandbox.sh(&[], COUNT);
    caller.command.stdout(writer);
    let caller = caller.spawn();
    let mut all = vec![0];
    reader.read_exact(&mut all).unwrap();
    sandbox.coyard(["op", "wait", "last", "--wait", "1s"]).error(7);
    reader.read_to_end(&mut all).unwrap();
    assert!(all == counted().as_bytes());
    assert_eq!(caller.finish().exits(0).stderr(), "");
}

#[test]
fn a_command_that_is_held_back_goes_on_when_its_caller_dies_and_can_be_cancelled() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_output = '64KiB'");
    for state in ["succeeded", "cancelled"] {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut caller = sandbox.sh(&[], COUNT);
        caller.command.stdout(writer);
        let caller = caller.spawn();
        reader.read_exact(&mut [0]).unwrap();
        match state {
            "succeeded" => caller.signal(libc::SIGKILL),
            _ => _ = sandbox.coyard(["op", "cancel", "--all"]).ok(),
        }
        assert_eq!(sandbox.ended("last")["state"], state);
    }
}

#[test]
fn a_follower_that_stalls_holds_nothing_back() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_output = '64KiB'");
    let mut latch = sandbox.latch("go");
    let id = sandbox.detach(&[], &format!("echo ready; {}; {COUNT}", latch.wait()));
    let mut follower = sandbox.coyard(["logs", "--follow"]).spawn();
    follower.prints("ready");
    follower.signal(libc::SIGSTOP);
    latch.release();
    assert_eq!(sandbox.ended(&id)["state"], "succeeded");
    follower.signal(libc::SIGCONT);
    assert!(follower.finish().exits(0).said("no longer kept").stdout().ends_with("600000\n"));
}

#[test]
fn the_oldest_output_goes_first_and_a_replay_without_it_is_no_success() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_output_total = '1MiB'");
    sandbox.write("text", "x".repeat(200_000));
    let run = |key: &str, status: i32| sandbox.sh(&["--key", key], &format!("cat text; exit {status}"));
    (0..5).for_each(|number| _ = run(&format!("failure-{number}"), 3).run().exits(3));
    run("the-success", 0).ok();
    sandbox.coyard(["daemon", "restart"]).ok();
    assert!(log_bytes(&sandbox) <= 1 << 20);
    assert_eq!(run("the-success", 0).ok().out.len(), 200_000);
    assert_eq!(run("failure-0", 3).run().exits(3).said("pruned").stdout(), "");

    (0..5).for_each(|number| _ = run(&format!("success-{number}"), 0).ok());
    sandbox.coyard(["daemon", "restart"]).ok();
    assert_eq!(run("the-success", 0).run().exits(4).said("succeeded and has not run again").stdout(), "");
    assert_eq!(run("the-success", 0).error(4)["details"]["dropped_bytes"], 200_000);
}

#[test]
fn a_project_or_a_service_that_is_over_its_share_prunes_its_own() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_output_total = '1MiB'");
    let quiet = sandbox.directory("quiet");
    let kept = || sandbox.sh(&["--key", "the-oldest"], "seq 30000").cwd(&quiet).ok().stdout();
    let all = kept();
    (0..8).for_each(|_| _ = sandbox.sh(&[], "seq 30000").ok());
    let service = format!("[services.chatty]\nrun = \"\"\"{COUNT}; echo done; exec sleep 300\"\"\"");
    sandbox.write("coyard.toml", service + "\nready = { output = 'done' }");
    sandbox.shell("coyard up && coyard down && coyard daemon restart").ok();
    assert!(kept() == all);
    assert!(log_bytes(&sandbox) <= 1 << 20);
}

#[test]
fn a_log_that_cannot_be_written_changes_no_outcome() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    std::fs::remove_dir_all(sandbox.home.join("logs")).ok();
    std::fs::write(sandbox.home.join("logs"), "in the way").unwrap();
    assert!(sandbox.sh(&[], COUNT).ok().stdout() == counted());
    let operation = sandbox.operation("last");
    assert_eq!((&operation["state"], &operation["output_lost"]), (&json!("succeeded"), &json!(true)));
}

#[test]
fn a_follower_misses_and_repeats_nothing_across_restarts() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    sandbox.detach(&[], "echo once; exec sleep 300");
    let mut follower = sandbox.coyard(["logs", "--follow"]).spawn();
    follower.says("paused");
    sandbox.coyard(["daemon", "restart"]).ok();
    sandbox.coyard(["queue", "resume"]).ok();
    follower.prints("once");
    sandbox.kill_daemon();
    sandbox.coyard(["op", "cancel", "--all"]).ok();
    assert_eq!(follower.finish().exits(0).stdout(), "once\n");
}
