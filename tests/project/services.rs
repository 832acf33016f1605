//! `up`, `down` and `restart`.

use crate::helpers::{STAY, project, service, steady, steps, text};
use crate::support::{Sandbox, json};

/// A service that notes in the file `order` when it starts and when it is stopped.
fn noting(name: &str, more: &str) -> String {
    let script = format!(
        "trap 'echo -{name} >> order; exit' TERM; echo +{name} >> order; sleep 1000 & echo ready; wait"
    );
    service(name, &script, &format!("ready = {{ output = 'ready' }}\n{more}"))
}

fn stack() -> Sandbox {
    let migrate = service("migrate", "echo migrate >> order", "oneshot = true\nneeds = ['db']");
    project(&[noting("app", "needs = ['migrate']"), noting("db", ""), migrate].concat())
}

fn take_order(sandbox: &Sandbox) -> String {
    let order = sandbox.read("order").replace('\n', " ");
    sandbox.write("order", "");
    order.trim_end().to_owned()
}

#[test]
fn up_follows_the_needs_and_down_goes_in_reverse() {
    let sandbox = stack();
    let result = sandbox.coyard(["up"]).data();
    assert_eq!(take_order(&sandbox), "+db migrate +app");
    let states = Vec::from_iter(result["services"].as_array().unwrap().iter().map(|it| text(&it["state"])));
    assert_eq!(states, ["running", "running", "exited"]);
    sandbox.coyard(["run", "--if-idle", "true"]).ok();

    let again = sandbox.coyard(["up"]).data();
    assert_eq!(steps(&again["operation"]), ["db:skipped", "app:skipped", "migrate:succeeded"]);
    assert_eq!((&again["services"][0], take_order(&sandbox).as_str()), (&result["services"][0], "migrate"));

    sandbox.coyard(["down"]).data();
    assert_eq!(take_order(&sandbox), "-app -db");
    assert_eq!(
        json!([sandbox.service("db")["state"], sandbox.service("db")["pid"]]),
        json!(["stopped", null])
    );
    sandbox.coyard(["down"]).ok().said("nothing was running");
}

#[test]
fn naming_a_service_brings_in_what_must_go_with_it() {
    let sandbox = stack();
    let commands = [
        (["up", "migrate"], "+db migrate"),
        (["up", "app"], "migrate +app"),
        (["restart", "db"], "-db +db"),
        (["restart", "migrate"], "migrate"),
        (["down", "db"], "-app -db"),
        (["restart", "app"], "+db migrate +app"),
    ];
    for (command, order) in commands {
        sandbox.coyard(command).ok();
        assert_eq!(take_order(&sandbox), order, "{command:?}");
    }
    for verb in ["up", "down", "restart"] {
        sandbox.coyard([verb, "migrat"]).run().exits(4).said("did you mean `migrate`?");
    }
    sandbox.coyard(["daemon", "stop"]).ok();
    assert_eq!(take_order(&sandbox), "-app -db");
    assert_eq!(sandbox.service("migrate")["state"], "stopped");
}

#[test]
fn a_one_shot_runs_again_when_what_it_needs_had_to_be_started() {
    let sandbox = stack();
    sandbox.coyard(["up", "migrate"]).ok();
    sandbox.process("db").signal(libc::SIGKILL);
    sandbox.enters("db", "failed", 0);
    sandbox.coyard(["restart", "app"]).ok();
    assert_eq!(take_order(&sandbox), "+db migrate +db migrate +app");
}

#[test]
fn independent_services_start_together() {
    let sandbox = Sandbox::new();
    let mut latches = ["a", "b"].map(|name| sandbox.latch(name));
    sandbox.declare(&(steady("a", &latches[0].wait(), "") + &steady("b", &latches[1].wait(), "")));
    let up = sandbox.coyard(["up"]).spawn();
    latches.iter_mut().for_each(|latch| _ = latch.reached());
    latches.iter_mut().for_each(|latch| latch.release());
    up.finish().exits(0);
}

#[test]
fn some_ready_and_some_not_is_a_partial_success_that_a_retry_completes() {
    let broken = steady("db", "test -e fixed || { echo no such socket >&2; exit 9; }", "");
    let sandbox = project(&[broken, steady("app", "", "needs = ['db']"), steady("other", "", "")].concat());
    sandbox
        .coyard(["up"])
        .run()
        .exits(5)
        .said("db | no such socket")
        .said("`app` is not ready: it needs `db`");
    let operation = sandbox.operation("last");
    assert_eq!(
        json!([operation["state"], operation["failure"]["code"]]),
        json!(["partially_succeeded", "NOT_READY"])
    );
    assert_eq!(
        ["app", "db", "other"].map(|name| sandbox.service(name)["state"].take()),
        ["stopped", "failed", "running"]
    );
    assert_eq!(sandbox.unsuccessful(&["up", "db"])["state"], "failed");

    let other = sandbox.process("other");
    sandbox.write("fixed", "");
    sandbox.coyard(["op", "retry", text(&operation["id"])]).ok();
    assert_eq!(sandbox.service("app")["state"], "running");
    assert_eq!(sandbox.process("other").pid, other.pid);
}

#[test]
fn restarting_a_service_that_is_slow_to_exit_leaves_one_instance() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("exit");
    let script = format!(
        "linger() {{ test -e lingered || {}; touch lingered; echo gone >> order; exit 1; }}\n\
         trap linger TERM; echo start >> order; sleep 1000 & echo ready; wait",
        latch.wait()
    );
    let more = "ready = { output = 'ready' }\nrestart = 'always'\nstop_timeout = '1h'";
    sandbox.declare(&service("slow", &script, more));
    sandbox.coyard(["up"]).ok();
    let old = sandbox.process("slow");
    let restart = sandbox.coyard(["restart", "slow"]).spawn();
    latch.reached();
    sandbox.enters("slow", "stopping", 0);
    assert_eq!(take_order(&sandbox), "start");
    latch.release();
    restart.finish().exits(0);
    assert_eq!(take_order(&sandbox), "gone start");
    assert!(!old.is_alive() && sandbox.process("slow").is_alive());
    assert_eq!(
        json!([sandbox.service("slow")["state"], sandbox.service("slow")["restarts"]]),
        json!(["running", 0])
    );
}

#[test]
fn down_succeeds_only_when_the_wrappers_child_is_gone_too() {
    let script = r#"sh -c 'trap "" TERM; echo $$ > child; echo ready; exec sleep 1000' & wait"#;
    let sandbox = project(&service("npm", script, "ready = { output = 'ready' }\nstop_timeout = '200ms'"));
    sandbox.coyard(["up"]).ok();
    let (wrapper, child) = (sandbox.process("npm"), sandbox.process_in("child"));
    sandbox.coyard(["down"]).ok();
    assert!(!wrapper.is_alive() && !child.is_alive());
}

#[test]
fn a_service_that_dies_takes_its_children_with_it() {
    let sandbox = project(&steady("a", "sleep 1000 & echo $! > child", ""));
    sandbox.coyard(["up"]).ok();
    let child = sandbox.process_in("child");
    sandbox.process("a").signal(libc::SIGKILL);
    assert_eq!(sandbox.enters("a", "failed", 0)["payload"]["message"], "it was killed by SIGKILL");
    assert!(!child.is_alive());
}

#[test]
fn it_is_stopped_with_its_own_signal() {
    let script = "trap 'echo usr1 > signal; exit' USR1; sleep 1000 & echo ready; wait";
    let sandbox = project(&service("a", script, "ready = { output = 'ready' }\nstop_signal = 'USR1'"));
    sandbox.shell("coyard up && coyard down").ok();
    assert_eq!(sandbox.read("signal"), "usr1\n");
}

#[test]
fn down_works_after_the_directory_is_gone() {
    let sandbox = Sandbox::new();
    let gone = sandbox.directory("gone");
    std::fs::write(gone.join("coyard.toml"), steady("a", "", "")).unwrap();
    sandbox.coyard(["up"]).cwd(&gone).ok();
    std::fs::remove_dir_all(&gone).unwrap();
    let listed = sandbox.coyard(["ps", "--all-projects"]).data();
    let process = crate::support::Watched::new(listed["items"][0]["pid"].as_i64().unwrap() as i32);
    assert_eq!(listed["items"][0]["orphaned"], true);
    sandbox.coyard(["ps", "--all-projects"]).ok().printed("its directory is gone");
    sandbox.coyard(["doctor"]).run().printed(&format!("coyard down --project {}", gone.display()));
    sandbox.coyard(["down", "a", "--project"]).args([&gone]).ok();
    assert!(!process.is_alive());
    assert_eq!(sandbox.coyard(["ps", "--all-projects"]).data()["items"], json!([]));
}

#[test]
fn cancelling_up_keeps_what_is_ready_and_stops_the_rest() {
    let never = service("b", STAY, "ready = { output = 'never' }\nneeds = ['a']");
    let sandbox = project(&[steady("a", "", ""), never, steady("c", "", "needs = ['b']")].concat());
    let id = sandbox.begin(&["up"]);
    sandbox.enters("b", "starting", 0);
    let starting = sandbox.process("b");
    assert_eq!(sandbox.service("c")["state"], "waiting");
    sandbox.coyard(["op", "cancel", &id]).ok();
    assert_eq!(sandbox.ended(&id)["state"], "cancelled");
    assert!(!starting.is_alive());
    assert_eq!(
        ["a", "b", "c"].map(|name| sandbox.service(name)["state"].take()),
        ["running", "stopped", "stopped"]
    );
}

#[test]
fn it_gets_the_callers_environment_and_a_lasting_directory_but_nothing_of_the_operation() {
    let script = r#"echo "$MINE $OWN ${COYARD_OPERATION_ID-none} ${COYARD_SLOT_GPU-none} $(umask) ${PWD##*/}" >> "$COYARD_SERVICE_DIR/seen"
        cp "$COYARD_SERVICE_DIR/seen" ../seen"#;
    let sandbox = project(&steady("a", script, "cwd = 'inner'\nenv = { OWN = 'own' }"));
    sandbox.directory("app/inner");
    sandbox
        .shell("umask 027; MINE=one COYARD_SLOT_GPU=0 coyard up && coyard down && MINE=two coyard up")
        .ok();
    assert_eq!(sandbox.read("seen"), "one own none none 0027 inner\ntwo own none none 0027 inner\n");
}

#[test]
fn a_command_that_a_service_queued_is_not_stopped_with_it() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("job");
    sandbox.declare(&steady(
        "a",
        &format!("coyard run --detach --parallel -- sh -c \"{}\" > id", latch.wait()),
        "",
    ));
    sandbox.coyard(["up"]).ok();
    latch.reached();
    sandbox.coyard(["down"]).ok();
    latch.release();
    assert_eq!(sandbox.ended(sandbox.read("id").trim())["state"], "succeeded");
}

#[test]
fn one_that_fails_while_the_others_start_is_reported() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("start");
    sandbox.declare(&(steady("db", "", "") + &steady("web", &latch.wait(), "needs = ['db']")));
    let up = sandbox.coyard(["up"]).spawn();
    latch.reached();
    sandbox.enters("db", "running", 0);
    sandbox.process("db").signal(libc::SIGKILL);
    sandbox.event(|event| event["payload"]["step_state"] == "failed");
    latch.release();
    up.finish().exits(5).said("`db` is not ready: it was killed by SIGKILL");
}

#[test]
fn now_passes_a_running_command_and_down_ends_an_up_that_waits() {
    let sandbox = project(&(steady("web", "", "") + &service("slow", STAY, "ready = { output = 'never' }")));
    sandbox.coyard(["up", "web"]).ok();
    let (mut tests, old) = (sandbox.latch("tests"), sandbox.process("web"));
    sandbox.detach(&[], &tests.wait());
    tests.reached();
    sandbox.coyard(["restart", "--now", "web"]).ok();
    assert!(!old.is_alive());
    tests.release();

    for down in [&["down", "slow"][..], &["down", "--now"]] {
        let (then, up) = (sandbox.now(), sandbox.begin(&["up"]));
        sandbox.enters("slow", "starting", then);
        sandbox.coyard(down).ok();
        assert_eq!(
            [sandbox.ended(&up)["state"].take(), sandbox.service("slow")["state"].take()],
            ["cancelled", "stopped"]
        );
    }
}

#[test]
fn down_can_cover_every_project() {
    let sandbox = project(&steady("a", "", ""));
    let other = sandbox.directory("other");
    std::fs::write(other.join("coyard.toml"), steady("b", "", "")).unwrap();
    sandbox.shell("coyard up && coyard up --project ../other").ok();
    assert_eq!(sandbox.coyard(["down", "--all-projects"]).data()["services"].as_array().unwrap().len(), 2);
    assert_eq!(sandbox.coyard(["ps", "--all-projects"]).data()["items"], json!([]));
    sandbox.coyard(["down", "--all-projects", "a"]).run().exits(2);
}

#[test]
fn another_projects_service_is_started_first_and_its_port_is_passed_on() {
    let sandbox = project(&steady(
        "front",
        "cat ../api/port > seen; echo $COYARD_PORT_API_WEB >> seen",
        "needs = ['../api:web']",
    ));
    sandbox.coyard(["up"]).run().exits(3).said("needs `../api:web`, but there is no directory");
    let api = sandbox.directory("api").join("coyard.toml");
    std::fs::write(&api, steady("web", "", "needs = ['../app:front']")).unwrap();
    sandbox.coyard(["up"]).run().exits(3).said("leads back to this project");
    std::fs::write(&api, steady("web", "exit 3", "")).unwrap();
    sandbox.coyard(["up"]).run().exits(5).said("in ../api, `web` is not ready");

    std::fs::write(
        &api,
        steady("web", "echo $PORT > port", "port = 'auto'") + &steady("unneeded", "exit 1", ""),
    )
    .unwrap();
    sandbox.coyard(["up"]).ok().said("[../api:web] ready");
    assert_eq!(sandbox.read("seen"), sandbox.read("../api/port").repeat(2));
    sandbox.coyard(["down"]).ok();
    assert_eq!(sandbox.coyard(["ps", "--all-projects"]).data()["items"][0]["state"], "running");
}

#[test]
fn stop_and_start_are_taken_for_down_and_up() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["stop", "api"]).run().exits(2).said("did you mean `down api`?");
    sandbox.coyard(["start"]).run().exits(2).said("did you mean `up`?");
}

#[test]
fn a_stop_command_runs_in_place_of_the_signal_unless_it_fails() {
    let script = "trap 'echo signal >> order; exit' TERM; trap 'echo command >> order; exit' USR1; echo $$ > pid; sleep 1000 & echo ready; wait";
    for (stop, order) in [
        ("stop = 'kill -USR1 $(cat pid)'", "command"),
        ("stop = 'echo no docker; exit 1'", "signal"),
        ("stop = 'sleep 1000'\nstop_timeout = '100ms'", ""),
    ] {
        let sandbox = project(&service("a", script, &format!("ready.output = 'ready'\n{stop}")));
        sandbox.shell("coyard up && coyard daemon restart && coyard down").ok();
        assert_eq!(take_order(&sandbox), order);
        assert!(!sandbox.process_in("pid").is_alive());
        assert_eq!(
            sandbox.coyard(["logs", "-s", "a"]).ok().stdout().contains("printed: no docker"),
            order == "signal"
        );
    }
}

#[test]
fn ps_and_op_show_count_the_cpu_and_memory_of_a_whole_tree() {
    let hold = "x=$(head -c 20000000 /dev/zero | tr '\\0' x)";
    let sandbox = project(&service(
        "a",
        &format!("({hold}; echo ready; sleep 1000; :) & wait"),
        "ready.output = 'ready'",
    ));
    sandbox.coyard(["up"]).ok();
    let service = sandbox.service("a");
    assert!(
        service["memory_bytes"].as_u64() > Some(20_000_000) && service["cpu_percent"].as_f64() > Some(0.0),
        "{service}"
    );
    sandbox.coyard(["ps"]).ok().printed("MiB").printed("%");
    sandbox.coyard(["run", "--", "sh", "-c", hold]).ok();
    assert!(sandbox.operation("last")["peak_memory_bytes"].as_u64() > Some(20_000_000));
    sandbox.coyard(["op", "show", "last"]).ok().printed("CPU time").printed("peak memory");
}

#[test]
fn service_changes_go_one_at_a_time_even_with_now() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("start");
    sandbox.declare(&(steady("a", &latch.wait(), "") + &steady("b", "", "")));
    sandbox.begin(&["up", "--now", "a"]);
    latch.reached();
    let second = sandbox.begin(&["up", "--now", "b"]);
    assert_eq!(sandbox.operation(&second)["state"], "queued");
    latch.release();
    sandbox.coyard(["op", "wait", &second]).ok();
}
