//! Fleets of scripted workers.

use crate::helpers::{SUBMIT, column, declare, import, needs_attention, repository, task, text};
use crate::support::{Coyard, Sandbox, Value, json};

/// Declares the provider `mine`. Its script has the task's title in `$task`, and how many workers that has had in `$n`.
pub fn declare_worker(sandbox: &Sandbox, script: &str) {
    let prelude = r#"task=$(echo "$1" | sed -n '1s/.*: //p'); echo "$task" >> "$HOME/started"
                     n=$(grep -cx "$task" "$HOME/started"); echo "$1" > "$HOME/$task.$n""#;
    declare(sandbox, &[("mine", &format!("{prelude}\nsubmit() {{ {SUBMIT}; }}\n{script}"))]);
}

fn start(sandbox: &Sandbox, flags: &str) -> Coyard {
    sandbox.coyard(["fleet", "start", "mine"]).args(flags.split_whitespace())
}

fn wait(sandbox: &Sandbox) -> Coyard {
    sandbox.coyard(["fleet", "wait"])
}

fn started(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("../started").lines().map(str::to_owned).collect()
}

fn status(sandbox: &Sandbox) -> Value {
    sandbox.coyard(["fleet", "status"]).data()
}

#[test]
fn a_backlog_lands_in_order_of_priority_and_so_do_later_tasks() {
    let sandbox = repository("");
    declare_worker(&sandbox, "echo ${WORD%-*} > $task; submit");
    import(&sandbox, &["a", "b\nafter = ['a']\npriority = 9", "c\npriority = 1"]);
    wait(&sandbox).run().exits(4).said("no fleet");
    start(&sandbox, "--agents 1 --integrate").env("WORD", "hush-hush").ok();
    wait(&sandbox).ok().printed("3 landed");
    assert_eq!(
        (started(&sandbox), sandbox.read("b")),
        (["c", "a", "b"].map(String::from).into(), "hush\n".into())
    );

    import(&sandbox, &["d"]);
    assert_eq!(wait(&sandbox).data()["landed"][0]["name"], "d");
    sandbox.coyard(["fleet", "stop"]).ok();
    sandbox.event(|event| event["type"] == "fleet.stopped");
    import(&sandbox, &["e"]);
    wait(&sandbox).ok().printed("4 landed, 1 ready");
    sandbox.coyard(["op", "wait", "--all", "-A"]).ok();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(!sandbox.stores("hush-hush"));
}

#[test]
fn a_worker_is_followed_with_the_reason_until_the_attempts_are_used() {
    let sandbox = repository("actions.check.run = '! grep -s bad wrong'\ntasks.verify = 'check'");
    declare_worker(
        &sandbox,
        "case $task$n in
         quits*) echo I am done here; exit 0;;
         wrong1) echo bad > wrong;;
         *) echo good > $task;;
         esac; submit",
    );
    import(&sandbox, &["quits", "wrong"]);
    start(&sandbox, "--attempts 2 --integrate").ok();
    wait(&sandbox)
        .run()
        .exits(5)
        .printed("1 landed")
        .printed("I am done here")
        .said("1 task needs attention");
    needs_attention(&sandbox, "quits", "attempts_used", "ended without submitting");
    assert!(sandbox.read("../quits.2").contains("its last words: I am done here"));
    assert!(sandbox.read("../wrong.2").contains("came back") && sandbox.read("wrong") == "good\n");
    assert_eq!(wait(&sandbox).error(5)["details"]["attention"][0]["name"], "quits");

    sandbox.coyard(["task", "edit", "quits", "--title", "mended"]).ok();
    wait(&sandbox).ok();
    assert_eq!(
        (started(&sandbox).len(), task(&sandbox, "quits")["assignments"].as_array().unwrap().len()),
        (5, 1)
    );
}

#[test]
fn a_hanging_worker_is_stopped_and_the_default_is_an_hour() {
    let sandbox = repository("");
    declare_worker(&sandbox, "exec sleep 600");
    assert_eq!(start(&sandbox, "").data()["fleet"]["timeout"], "1h");
    start(&sandbox, "--timeout 100ms --attempts 1").ok();
    import(&sandbox, &["hangs"]);
    wait(&sandbox).run().exits(5);
    needs_attention(&sandbox, "hangs", "attempts_used", "timed out after 100ms");
}

#[test]
fn a_worker_that_needs_a_person_is_not_followed_until_it_is_answered() {
    let sandbox = repository("");
    declare_worker(
        &sandbox,
        "case $task$n in
         asks1) coyard send operator 'Which one?';;
         asks2) coyard inbox > answer; submit;;
         stuck*) coyard task give-up $COYARD_TASK_ID --reason 'No key';;
         empty*) submit;;
         esac",
    );
    import(&sandbox, &["asks", "stuck", "empty", "later\nafter = ['empty']"]);
    start(&sandbox, "--integrate").ok();
    wait(&sandbox).run().exits(5).printed("1 waiting for others, 3 for attention");
    needs_attention(&sandbox, "asks", "question", "Which one?");
    needs_attention(&sandbox, "stuck", "gave_up", "No key");
    needs_attention(&sandbox, "empty", "empty_submission", "Done");

    sandbox.coyard(["send", &text(&task(&sandbox, "asks")["owner"]), "The blue one"]).ok();
    wait(&sandbox).run().exits(5).printed("1 landed");
    assert!(sandbox.read("answer").contains("The blue one") && started(&sandbox).len() == 4);
}

#[test]
fn without_integrate_work_waits_for_review_and_a_rejection_resumes_it() {
    let sandbox = repository("");
    declare_worker(&sandbox, "echo $n > $task; submit");
    import(&sandbox, &["a", "mine"]);
    sandbox.shell("coyard task claim mine && touch $(coyard task path mine)/x && coyard task submit mine --commit --summary Mine").ok();
    start(&sandbox, "").ok();
    wait(&sandbox).ok().printed("2 submitted");
    sandbox.coyard(["task", "reject", "a", "--message", "Say more"]).ok();
    wait(&sandbox).ok();
    assert!(sandbox.read("../a.2").contains("Say more") && sandbox.read("a").is_empty());

    start(&sandbox, "--integrate").ok();
    wait(&sandbox).ok().printed("1 landed, 1 submitted");
    assert_eq!(
        (sandbox.read("a"), text(&task(&sandbox, "mine")["state"])),
        ("2\n".into(), "submitted".into())
    );
}

#[test]
fn a_failing_provider_pauses_the_fleet_and_uses_no_attempts() {
    let sandbox = repository("");
    declare_worker(&sandbox, "test -n \"$KEY\" || { echo Not logged in; exit 1; }; touch $task; submit");
    import(&sandbox, &["a", "b", "c", "d", "e", "f", "g", "h"]);
    start(&sandbox, "--attempts 1 --agents 2").ok();
    assert_eq!(wait(&sandbox).error(5)["details"]["pause"]["code"], "provider_failing");
    assert!(started(&sandbox).len() <= 4 && status(&sandbox)["attention"] == json!([]));
    sandbox
        .coyard(["fleet", "status"])
        .ok()
        .printed("paused")
        .printed("Not logged in")
        .printed("coyard logs");

    start(&sandbox, "--attempts 1").env("KEY", "1").ok();
    wait(&sandbox).ok().printed("8 submitted");
}

#[test]
fn a_request_that_is_refused_pauses_the_fleet() {
    let sandbox = repository("");
    declare_worker(&sandbox, "touch $task; submit");
    start(&sandbox, "--push").run().exits(2).said("--integrate");
    start(&sandbox, "--agents 0").run().exits(2).said("1 to 100");
    sandbox.coyard(["fleet", "start", "mien"]).run().exits(4).said("did you mean `mine`");
    start(&sandbox, "").cwd(sandbox.directory("plain")).run().exits(2).said("git repository");
    start(&sandbox, "").ok();
    sandbox.write("coyard.toml", "[actions");
    import(&sandbox, &["a"]);
    wait(&sandbox).run().exits(5).said("coyard.toml");
    assert_eq!(sandbox.event(|event| event["type"] == "fleet.paused")["payload"]["code"], "refused");
}

#[test]
fn stop_lets_a_worker_finish_and_now_does_not() {
    let sandbox = repository("");
    let mut latch = sandbox.latch("worker");
    declare_worker(&sandbox, &format!("echo Thinking hard; {}; touch $task; submit", latch.wait()));
    import(&sandbox, &["a", "b"]);
    start(&sandbox, "--agents 1 --attempts 1 --integrate").ok();
    latch.reached();
    let worker = status(&sandbox)["workers"][0].take();
    sandbox.coyard(["logs", "-f", &text(&worker["operation_id"])]).spawn().prints("Thinking hard");
    sandbox.coyard(["fleet", "status"]).ok().printed("1 working, 1 ready").printed("Thinking hard");
    wait(&sandbox).args(["--wait", "10ms"]).run().exits(7);
    sandbox.coyard(["fleet", "stop", "--now"]).ok();
    wait(&sandbox).run().exits(5);
    needs_attention(&sandbox, "a", "worker_gone", "was stopped");
    drop(latch);

    // That attempt did not count.
    let mut latch = sandbox.latch("second");
    declare_worker(&sandbox, &format!("{}; touch $task; submit", latch.wait()));
    start(&sandbox, "--agents 1 --attempts 1 --integrate").ok();
    latch.reached();
    sandbox.coyard(["fleet", "stop"]).ok().printed("stopping");
    latch.release();
    wait(&sandbox).ok().printed("1 landed, 1 ready");
    assert_eq!(started(&sandbox), ["a", "a"]);
}

#[test]
fn a_worker_that_a_person_stops_is_not_replaced_but_one_that_the_daemon_stops_is() {
    let sandbox = repository("");
    let mut latches = ["1", "2"].map(|n| sandbox.latch(n));
    declare_worker(&sandbox, "read _ < $HOME/$n.latch");
    import(&sandbox, &["a"]);
    start(&sandbox, "--attempts 1").ok();
    latches[0].reached();
    sandbox.coyard(["daemon", "stop"]).ok();
    sandbox.daemon();
    latches[1].reached();
    let agent = column(&sandbox.coyard(["agent", "list"]).data(), "name").remove(0);
    sandbox.coyard(["agent", "remove", &agent]).ok();
    wait(&sandbox).run().exits(5);
    needs_attention(&sandbox, "a", "worker_gone", "was stopped");
}

#[test]
fn workers_do_not_count_against_max_running() {
    let sandbox = repository("");
    let mut latches = ["a", "b"].map(|name| sandbox.latch(name));
    declare_worker(&sandbox, "read _ < $HOME/$task.latch");
    sandbox.settings(&format!("max_running = 1\n{}", sandbox.read("../config.toml")));
    import(&sandbox, &["a", "b"]);
    start(&sandbox, "").ok();
    latches.iter_mut().for_each(|latch| _ = latch.reached());
    sandbox.coyard(["run", "--if-idle", "--", "true"]).ok();
}

#[test]
fn a_broken_base_pauses_the_fleet_and_a_change_of_checks_waits_for_the_operator() {
    let sandbox = repository("actions.check.run = 'test -e mended'\ntasks.verify = 'check'");
    declare_worker(&sandbox, "touch $task; test $task != cheat || echo > coyard.toml; submit");
    import(&sandbox, &["a", "cheat"]);
    start(&sandbox, "--integrate --attempts 1").ok();
    assert_eq!(wait(&sandbox).error(5)["details"]["pause"]["code"], "base_broken");
    assert_eq!(task(&sandbox, "a")["attention"], Value::Null);

    sandbox.shell("touch mended; git add mended; git commit -qm Mend").ok();
    start(&sandbox, "--integrate --attempts 1").ok();
    wait(&sandbox).run().exits(5).printed("1 landed");
    needs_attention(&sandbox, "cheat", "checks_changed", "verify");
    assert_eq!(started(&sandbox).len(), 2);
}

#[test]
fn what_lands_is_pushed_and_local_changes_pause_the_fleet() {
    let sandbox = repository("");
    declare_worker(&sandbox, "echo theirs > $task; submit");
    sandbox.shell("git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main; echo mine > a").ok();
    import(&sandbox, &["a"]);
    start(&sandbox, "--integrate --push").ok();
    assert_eq!(wait(&sandbox).error(5)["details"]["pause"]["code"], "integration_failing");
    sandbox.shell("grep mine a && rm a").ok();
    start(&sandbox, "--integrate --push").ok();
    wait(&sandbox).ok();
    sandbox.shell("git -C ../origin show main:a").ok().printed("theirs");
}

#[test]
fn a_wait_from_inside_the_projects_turn_lets_the_work_land() {
    let sandbox = repository("");
    declare_worker(&sandbox, "touch $task; submit");
    import(&sandbox, &["a", "b\nafter = ['a']"]);
    let script = "coyard fleet start mine --integrate && coyard fleet wait";
    sandbox.coyard(["run", "--", "sh", "-c", script]).ok().printed("2 landed");
}

#[test]
fn a_task_whose_setup_used_its_attempts_can_be_recovered() {
    let sandbox = repository("actions.deps.run = 'test -e $HOME/online'\ntasks.setup = 'deps'");
    declare_worker(&sandbox, "touch $task; submit");
    import(&sandbox, &["a"]);
    start(&sandbox, "--attempts 1").ok();
    wait(&sandbox).run().exits(5);
    needs_attention(&sandbox, "a", "attempts_used", "deps");
    sandbox.write("../online", "");
    sandbox.coyard(["task", "recover", "a"]).ok();
    wait(&sandbox).ok().printed("1 submitted");
}

#[test]
fn a_submission_ends_a_pause_for_the_provider() {
    let sandbox = repository("");
    let mut latch = sandbox.latch("slow");
    declare_worker(
        &sandbox,
        &format!("case $task$n in slow1) {};; ?1) exit 1;; esac; touch $task; submit", latch.wait()),
    );
    import(&sandbox, &["slow", "a", "b", "c"]);
    start(&sandbox, "--agents 4").ok();
    sandbox.event(|event| event["type"] == "fleet.paused");
    latch.release();
    wait(&sandbox).ok().printed("4 submitted");
}

#[test]
fn a_fleets_setup_and_verify_have_a_time_limit() {
    let sandbox = repository(
        "actions = { deps.run = 'true', check = { run = 'true', timeout = '3h' } }
         tasks = { setup = 'deps', verify = 'check' }",
    );
    declare_worker(&sandbox, "touch $task; submit");
    import(&sandbox, &["a"]);
    start(&sandbox, "--integrate").ok();
    wait(&sandbox).ok();
    let plan = |event: &str| {
        let id = text(&sandbox.event(|it| it["type"] == event)["operation_id"]);
        sandbox.coyard(["op", "show", &id]).data()["operation"]["plan"].take()
    };
    assert_eq!(plan("task.assigned")["claim"]["preparation"]["setup"]["timeout"], "1h");
    let integration = plan("fleet.batch_ended");
    assert_eq!([&integration["setup"]["timeout"], &integration["verify"]["timeout"]], ["1h", "3h"]);
}

#[test]
fn a_fleet_keeps_its_provider_while_another_branch_is_checked_out() {
    let command = json!(["sh", "-c", format!("touch new; {SUBMIT}")]);
    let sandbox = repository(&format!("providers.mine.command = {command}"));
    start(&sandbox, "--integrate").ok();
    sandbox.shell("git switch -q --orphan other").ok();
    import(&sandbox, &["a\nbase = 'main'"]);
    wait(&sandbox).ok().printed("1 landed");
}

#[test]
fn a_fleet_outlasts_a_busy_upstream() {
    let sandbox = repository(
        "tasks.verify = 'check'
         actions.check.run = 'cd $HOME/other; test $(git rev-list --count @) = 7 || { git commit --allow-empty -m More; git push; }'",
    );
    declare_worker(&sandbox, "touch $task; submit");
    let remote = "git clone -q --bare . ../origin; git clone -q ../origin ../other";
    sandbox.shell(&format!("{remote}; git remote add origin ../origin; git push -qu origin main")).ok();
    import(&sandbox, &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"]);
    start(&sandbox, "").ok();
    wait(&sandbox).ok();
    start(&sandbox, "--integrate --push").ok();
    wait(&sandbox).ok().printed("11 landed");
    sandbox.coyard(["op", "list"]).ok().printed("integrate 10 tasks");
}

#[test]
fn a_pause_gives_the_cause_that_a_whole_batch_shares() {
    let sandbox = repository("actions.check.run = 'false'\ntasks.verify = 'check'");
    declare_worker(&sandbox, "touch $task; submit");
    import(&sandbox, &["a", "b"]);
    start(&sandbox, "").ok();
    wait(&sandbox).ok();
    start(&sandbox, "--integrate").ok();
    wait(&sandbox).run().exits(5).said("main is broken without this work");
}
