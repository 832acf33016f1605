//! `op erase`, and how little a record takes.

use crate::helpers::*;
use crate::support::*;

const TOKEN: &str = "tok-5ecre7-91b4d";

#[test]
fn a_token_goes_from_every_file_and_the_key_still_stops_a_second_run() {
    let sandbox = Sandbox::new();
    let script = format!("echo x >> ran; echo {TOKEN}; seq $COUNT; exit 3");
    for (key, count) in [("short-output", "1"), ("long-output", "9999")] {
        let run = || sandbox.sh(&["--key", key], &script).env("COUNT", count);
        run().run().exits(3);
        let first = sandbox.last_id();
        sandbox.coyard(["op", "retry", &first]).run().exits(3);
        let second = sandbox.last_id();
        assert!(sandbox.stores(TOKEN));

        assert_eq!(sandbox.coyard(["op", "erase", &second]).data()["erased"], json!([first, second]));
        assert!(!sandbox.stores(TOKEN));
        run().run().exits(5).said("has been erased");
        sandbox.coyard(["op", "retry", &first]).run().exits(5).said("has been erased");
        assert_eq!(sandbox.coyard(["logs", &first]).ok().said("no longer kept").stdout(), "");
        let erased = sandbox.operation(&first);
        assert_eq!((&erased["erased"], &erased["exit_code"]), (&json!(true), &json!(3)));
        let audit = items(&sandbox.coyard(["audit", &first]).data());
        assert_eq!(each(&audit, "action"), ["queued", "running", "failed", "erased"]);
        assert_eq!(audit[3]["actor"], "operator");
    }
    assert_eq!(sandbox.read("ran").lines().count(), 4);
    assert!(!sandbox.coyard(["events", "--json"]).ok().stdout().contains(TOKEN));
}

#[test]
fn it_goes_from_a_programs_name_a_steps_message_and_a_batch() {
    let sandbox = Sandbox::new();
    sandbox.write("coyard.toml", format!("[actions.leak]\nrun = ['{TOKEN}']"));
    sandbox.coyard(["run", "--", TOKEN]).run().exits(127);
    let command = sandbox.last_id();
    sandbox.coyard(["do", "leak"]).run().exits(127);
    let action = sandbox.last_id();
    let batch = || {
        let lines = format!("echo kept\necho {TOKEN}\n");
        sandbox
            .coyard(["batch", "--after", &sandbox.detach(&[], "true"), "--wait", "1m", "-"])
            .input(lines)
            .data()
    };
    let (in_part, whole) = (batch(), batch());
    for id in [command, action, text(&in_part["operation_ids"][1]), text(&whole["operation"]["id"])] {
        assert!(sandbox.stores(TOKEN));
        sandbox.coyard(["op", "erase", &id]).ok();
    }
    assert!(!sandbox.stores(TOKEN));
    sandbox.coyard(["logs", &text(&in_part["operation_ids"][0])]).ok().printed("kept");
    let commands = &sandbox.operation(&text(&in_part["operation"]["id"]))["request"]["commands"];
    assert_eq!(commands, &json!(["echo kept", "(erased)"]));
}

#[test]
fn what_has_not_ended_or_has_no_command_line_is_refused() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    mentions(&sandbox.coyard(["op", "erase", &held.id]).error(5), "has not ended");
    let resume = text(&sandbox.coyard(["queue", "resume"]).data()["operation"]["id"]);
    mentions(&sandbox.coyard(["op", "erase", &resume]).error(5), "no command line");
}

#[test]
fn an_erasure_that_a_crash_interrupts_is_not_reported_done_until_it_is() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], &format!("echo {TOKEN}")).ok();
    let hook = sandbox.hook("erase.before_compact");
    let erasing = sandbox.coyard(["op", "erase", &sandbox.last_id()]).spawn();
    hook.reached().kill();
    erasing.finish().exits(0);
    assert!(!sandbox.stores(TOKEN));
}

#[test]
fn a_run_that_prints_a_line_takes_at_most_1500_bytes() {
    const RUNS: u64 = 60;
    let sandbox = Sandbox::new();
    let size = || {
        sandbox.coyard(["daemon", "stop"]).ok();
        sandbox.disk_usage()
    };
    let run = |number| sandbox.coyard(["run", "--", "echo", &format!("this is line {number}")]).ok();
    run(0);
    let before = size();
    (1..=RUNS).for_each(|number| _ = run(number));
    let each = (size() - before) / RUNS;
    assert!(each <= 1500, "{each} bytes");
    sandbox.coyard(["logs"]).ok().printed("this is line 60");
}

#[test]
fn short_output_is_in_no_backup_and_outlasts_a_restore() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "echo $WORD").env("WORD", TOKEN).ok();
    sandbox.shell("coyard backup copy.db && coyard daemon stop && coyard restore copy.db").ok();
    assert!(
        memchr::memmem::find(&std::fs::read(sandbox.project.join("copy.db")).unwrap(), TOKEN.as_bytes())
            .is_none()
    );
    sandbox.coyard(["logs"]).ok().printed(TOKEN);
}

#[test]
fn up_and_down_of_ten_services_take_at_most_25_kilobytes() {
    const ROUNDS: u64 = 5;
    let sandbox = Sandbox::new();
    let service = |n| format!("[services.s{n}]\nrun = 'echo up; exec sleep 999'\nready.output = 'up'\n");
    sandbox.write("coyard.toml", String::from_iter((0..10).map(service)));
    let size_after = |rounds| {
        (0..rounds).for_each(|_| _ = sandbox.shell("coyard up && coyard down").ok());
        sandbox.coyard(["daemon", "stop"]).ok();
        sandbox.disk_usage_without_free_pages()
    };
    let before = size_after(1);
    let each = (size_after(ROUNDS) - before) / ROUNDS;
    assert!(each <= 25_000, "{each} bytes");
}
