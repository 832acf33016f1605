//! The ways in which a service becomes ready, or does not.

use crate::helpers::{SERVER, STAY, fetch, project, service, steady, text};
use crate::support::{Sandbox, Terminal};

#[test]
fn each_kind_of_check_holds_dependants_back_until_it_passes() {
    let kinds = [
        ("port = true", SERVER.clone()),
        ("http = '/started'", SERVER.clone()),
        ("command = 'test -e started -a -n \"$PORT\"'", STAY.to_owned()),
        ("output = 'is ready'", format!("printf 'ready.' >&2; {STAY}")),
    ];
    for (check, script) in kinds {
        let sandbox = Sandbox::new();
        let mut latch = sandbox.latch("start");
        // The text that `output` waits for comes in two pieces.
        let script = format!("printf 'It is ' >&2; {}; touch started; {script}", latch.wait());
        let first = service("first", &script, &format!("port = 'auto'\nready = {{ {check} }}"));
        sandbox.declare(&(first + &steady("second", "test -e started || exit 1", "needs = ['first']")));
        let up = sandbox.coyard(["up"]).env("HTTP_PROXY", "http://proxy.invalid").spawn();
        latch.reached();
        sandbox.enters("first", "starting", 0);
        assert_eq!(
            ["first", "second"].map(|name| sandbox.service(name)["state"].take()),
            ["starting", "waiting"]
        );
        latch.release();
        up.finish().exits(0);
    }
}

#[test]
fn an_error_page_is_not_ready() {
    let sandbox = project(&service("web", &SERVER, "port = 'auto'\nready = { http = '/health' }"));
    let up = sandbox.coyard(["up"]).spawn();
    let mut log = sandbox.coyard(["logs", "--service", "web", "--follow"]).spawn();
    // A second request shows that the first answer was read.
    log.prints("503 health");
    log.prints("503 health");
    assert_eq!(sandbox.service("web")["state"], "starting");
    sandbox.write("health", "");
    up.finish().exits(0);
    let web = sandbox.service("web");
    assert_eq!(fetch(&web["port"], "health"), 200);
    assert_eq!(web["link"], format!("http://127.0.0.1:{}/", web["port"]));
}

#[test]
fn one_that_is_not_ready_in_time_is_stopped_whatever_its_policy() {
    for (check, why) in
        [("output = 'Ready'", "has not printed \"Ready\""), ("command = 'sleep 1000'", "has not answered")]
    {
        let more = format!("restart = 'always'\nready = {{ {check}, timeout = '100ms' }}");
        let sandbox = project(&service("a", STAY, &more));
        let failure = sandbox.unsuccessful(&["up"])["failure"].take();
        assert!(failure["code"] == "NOT_READY" && text(&failure["message"]).contains(why), "{failure}");
        let pid = sandbox.enters("a", "starting", 0)["payload"]["pid"].as_i64().unwrap();
        assert!(!crate::support::Watched::new(pid as i32).is_alive());
        assert_eq!(sandbox.service("a")["state"], "failed");
    }
}

#[test]
fn the_ready_line_of_an_earlier_run_does_not_count() {
    let sandbox = project(&service(
        "a",
        &format!("mkdir once || exit 0; echo ready; {STAY}"),
        "ready = { output = 'ready' }",
    ));
    sandbox.coyard(["up"]).ok();
    sandbox.coyard(["restart"]).run().exits(5).said("it must stay in the foreground");
}

#[test]
fn one_that_cannot_start_says_why() {
    let sandbox = project("[services]\na.run = ['no-such-program']\nb = { run = 'true', cwd = 'nowhere' }");
    sandbox.coyard(["up"]).run().exits(5).said("no-such-program: command not found").said("nowhere");
    assert_eq!(sandbox.operation("last")["failure"]["code"], "SPAWN_FAILED");
}

#[test]
fn one_without_a_check_is_ready_once_started() {
    let sandbox = project(&(service("a", STAY, "") + &service("b", STAY, "needs = ['a']")));
    sandbox.coyard(["up"]).ok();
    assert!(sandbox.process("a").is_alive() && sandbox.process("b").is_alive());
}

#[test]
fn a_failed_one_shot_holds_back_what_needs_it() {
    let sandbox = project(
        &(service("migrate", "exit 2", "oneshot = true") + &steady("web", "", "needs = ['migrate']")),
    );
    assert_eq!(sandbox.unsuccessful(&["up"])["state"], "failed");
    assert_eq!(sandbox.service("web")["state"], "stopped");
}

#[test]
fn a_restart_policy_gives_a_new_service_a_few_chances() {
    let more = "restart = 'on-failure'";
    let flaky = steady("flaky", "echo >> flaky; test $(wc -l < flaky) -eq 3 || exit 1", more);
    let sandbox = project(&(flaky + &steady("hopeless", "echo >> hopeless; exit 1", more)));
    assert_eq!(sandbox.unsuccessful(&["up"])["state"], "partially_succeeded");
    assert_eq!(
        ["flaky", "hopeless"].map(|name| sandbox.service(name)["state"].take()),
        ["running", "failed"]
    );
    assert_eq!(["flaky", "hopeless"].map(|name| sandbox.read(name).len()), [3, 5]);
}

#[test]
fn a_one_shots_calls_run_within_the_turn_of_its_up() {
    project(&service("migrate", "coyard run true", "oneshot = true")).coyard(["up"]).ok();
}

#[test]
fn colours_do_not_hide_the_ready_line() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("mid-sequence");
    let script =
        format!(r"printf '\033[32mready\033[0'; {}; printf 'm\033(B in 300 ms'; {STAY}", latch.wait());
    sandbox.declare(&service("vite", &script, "ready = { output = 'ready in' }"));
    let up = sandbox.coyard(["up"]).spawn();
    latch.reached();
    sandbox.coyard(["logs", "--service", "vite"]).ok();
    latch.release();
    up.finish().exits(0);
}

#[test]
fn one_that_goes_into_the_background_is_not_up() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("other");
    // The other keeps `up` watching, however slowly the first exits.
    sandbox.declare(&(service("a", "sleep 1000 &", "") + &steady("other", &latch.wait(), "")));
    let up = sandbox.coyard(["up"]).spawn();
    sandbox.enters("a", "exited", 0);
    latch.release();
    up.finish().exits(5).said("it must stay in the foreground, or set `oneshot = true`");
}

#[test]
fn the_last_lines_of_a_failed_service_include_those_of_a_nested_call() {
    let sandbox = project(&service("migrate", "coyard do nothing", "oneshot = true"));
    let said = sandbox.coyard(["up"]).run().exits(5).said("migrate | coyard: there is no action").stderr();
    assert!(!said.contains("migrate | coyard: it exited"), "{said}");
}

#[test]
fn a_check_that_never_passes_is_quoted() {
    let check = "ready = { command = 'seq 50000; echo bad password >&2; exit 2', timeout = '2s' }";
    let sandbox = project(&service("a", &format!("echo its own; {STAY}"), check));
    sandbox.coyard(["up"]).run().exits(5).said("a | its own").said("printed: bad password").said("status 2");
}

#[test]
fn one_without_a_check_that_dies_within_a_second_fails_up() {
    let sandbox = project(&service("web", "sleep 0.3; echo ImportError >&2; exit 1", ""));
    sandbox.coyard(["up"]).run().exits(5).said("web | ImportError");
}

#[test]
fn up_reports_a_server_as_ready_with_its_address() {
    let sandbox = project(&service("web", &SERVER, "port = 'auto'\nready = { port = true }"));
    let output = sandbox.coyard(["up"]).ok();
    let address = format!("http://127.0.0.1:{}/", sandbox.service("web")["port"]);
    assert!(
        !output.printed(&address).said(&format!("[web] ready at {address}")).stderr().contains("succeeded")
    );
}

#[test]
fn a_server_that_listens_only_on_ipv6_is_ready() {
    for check in ["port = true", "http = '/coyard.toml'"] {
        let sandbox = project(&service(
            "web",
            &format!("{} ipv6", *SERVER),
            &format!("port = 'auto'\nready = {{ {check} }}"),
        ));
        let web = sandbox.coyard(["up"]).data()["services"][0].take();
        assert_eq!(web["link"], format!("http://localhost:{}/", web["port"]));
    }
}

#[test]
fn up_says_when_a_one_shot_waits_at_a_prompt() {
    let script = "echo checking; printf '\\033[1mReset the database?\\033[0m '; read answer";
    let sandbox = project(&service("migrate", script, "oneshot = true"));
    let mut up = sandbox.coyard(["up"]).spawn();
    up.says("migrate may be waiting for input at \"Reset the database?\"; `coyard attach migrate`");
    let mut terminal = Terminal::run(sandbox.coyard(["attach", "migrate"]));
    terminal.shows("Reset the database?");
    terminal.types("y\r");
    up.finish().exits(0);
}
