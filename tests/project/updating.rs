//! `up` makes what runs match what is declared, and `ps` says where it does not.

use crate::helpers::{project, service, steady};
use crate::support::{Sandbox, json};

#[test]
fn up_applies_a_changed_command_variable_or_env_file_and_nothing_else() {
    let sandbox = Sandbox::new();
    let declare = |word: &str, script: &str, more: &str| {
        let a = steady("a", &format!("echo $WORD $SECRET {script} >> starts"), more);
        sandbox.declare(&format!("env_file = '.env'\nenv.WORD = '{word}'\n{a}"));
    };
    let up = |is_changed: bool| {
        assert_eq!(sandbox.service("a")["changed"] == true, is_changed);
        assert_eq!(sandbox.coyard(["ps", "--all-projects"]).ok().stdout().contains("changed"), is_changed);
        sandbox.coyard(["up"]).env("UNRELATED", sandbox.now().to_string()).ok();
    };
    sandbox.write(".env", "SECRET=one");
    declare("one", "one", "");
    sandbox.coyard(["up"]).ok();

    sandbox.write(".env", "# A comment\nSECRET=one # and another\n");
    declare("one", "one", &format!("description = 'new'\n{}", steady("b", "", "port = 'auto'")));
    up(false);
    declare("two", "one", "");
    up(true);
    sandbox.write(".env", "SECRET=two");
    sandbox.coyard(["daemon", "restart"]).ok();
    up(true);
    declare("two", "two", "");
    up(true);
    up(false);
    assert_eq!(sandbox.read("starts"), "one one one\ntwo one one\ntwo two one\ntwo two two\n");
}

#[test]
fn a_port_that_moves_restarts_those_that_were_given_it() {
    let declaration = |port: &str| steady("db", "", port) + &steady("web", "echo $COYARD_PORT_DB > seen", "");
    let sandbox = project(&declaration("port = 'auto'"));
    sandbox.coyard(["up"]).ok();
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    sandbox.declare(&declaration(&format!("port = {free}")));
    sandbox.coyard(["up"]).ok();
    assert_eq!(sandbox.read("seen"), format!("{free}\n"));
}

#[test]
fn a_retry_of_up_does_not_repeat_a_one_shot_that_succeeded() {
    let migrate = service("migrate", "echo >> runs", "oneshot = true");
    let sandbox = project(&(migrate + &steady("web", "test -e mended || exit 1", "needs = ['migrate']")));
    let failed = sandbox.unsuccessful(&["up"]);
    sandbox.write("mended", "");
    sandbox.coyard(["op", "retry", failed["id"].as_str().unwrap()]).ok();
    assert_eq!(sandbox.read("runs").len(), 1);
}

#[test]
fn up_without_names_stops_a_service_that_is_no_longer_declared() {
    let sandbox = project(&(steady("old", "", "") + &steady("kept", "", "")));
    sandbox.coyard(["up"]).ok();
    let [old, kept] = ["old", "kept"].map(|name| sandbox.process(name));
    sandbox.declare(&(steady("new", "", "") + &steady("kept", "", "")));
    sandbox.coyard(["up", "kept"]).ok();
    assert_eq!(sandbox.service("old")["changed"], true);

    let listed = sandbox.shell("coyard up >/dev/null && coyard ps").ok().stdout();
    assert!(
        !old.is_alive() && kept.is_alive() && listed.contains("new") && !listed.contains("old"),
        "{listed}"
    );
}

#[test]
fn a_broken_file_hides_no_state() {
    let sandbox = project(&(steady("a", "", "") + &steady("b", "", "")));
    sandbox.shell("coyard up && coyard down b").ok();
    let process = sandbox.process("a");
    sandbox.declare("broken");
    process.signal(libc::SIGKILL);
    sandbox.enters("a", "failed", 0);
    let states = || {
        let listed = sandbox.get(&format!("/api/v1/services?project={}", sandbox.project.display())).data();
        assert_eq!(listed["problem"]["details"]["line"], 1);
        json!([listed["items"][0]["state"], listed["items"][1]["state"]])
    };
    assert_eq!(states(), json!(["failed", "stopped"]));
    sandbox.coyard(["down"]).ok();
    assert_eq!(states(), json!(["stopped", "stopped"]));
}

#[test]
fn a_dependants_reason_goes_when_what_it_needs_is_mended() {
    let sandbox =
        project(&(steady("db", "test -e mended || exit 1", "") + &steady("web", "", "needs = ['db']")));
    sandbox.unsuccessful(&["up"]);
    assert_eq!(sandbox.service("web")["message"], "it needs `db`, which is not ready");
    sandbox.write("mended", "");
    sandbox.coyard(["up", "db"]).ok();
    assert_eq!(sandbox.service("web")["message"], json!(null));
}
