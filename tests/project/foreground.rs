//! `up --attach`.

use crate::helpers::{STAY, project, steady};

#[test]
fn it_prints_the_services_output_until_a_signal_stops_them() {
    let farewell = "trap 'echo farewell; exit' TERM; sleep 1000 & echo ready; wait";
    let sandbox = project(&(steady("db", "echo $WORD", "") + &steady("web", farewell, "needs = ['db']")));
    for (word, signal) in [("first", libc::SIGINT), ("second", libc::SIGTERM)] {
        let mut up = sandbox
            .coyard(["up", "--attach", "--key"])
            .args([format!("key-of-the-{word}")])
            .env("WORD", word)
            .spawn();
        up.prints("running");
        let db = sandbox.process("db");
        up.signal(signal);
        let printed =
            up.finish().exits(0).printed("web | farewell").printed(&format!("db  | {word}")).stdout();
        assert_eq!(printed.matches("db  | ready").count(), 1);
        assert!(!db.is_alive());
    }
    sandbox.coyard(["up", "--attach"]).error(2);
}

#[test]
fn it_outlasts_a_restart_and_ends_when_the_services_do() {
    let sandbox = project(&steady("a", "echo $WORD", ""));
    let mut up = sandbox.coyard(["up", "--attach"]).spawn();
    up.prints("running");
    sandbox.coyard(["restart"]).env("WORD", "again").ok();
    up.prints("a | again");
    assert_eq!(sandbox.service("a")["state"], "running");
    sandbox.coyard(["down"]).ok();
    up.finish().exits(0);
}

#[test]
fn a_hangup_while_they_start_stops_them() {
    let sandbox = project(&(steady("a", "", "") + &steady("b", STAY, "needs = ['a']")));
    let up = sandbox.coyard(["up", "--attach"]).spawn();
    sandbox.enters("b", "starting", 0);
    up.signal(libc::SIGHUP);
    up.finish();
    assert_eq!(["a", "b"].map(|name| sandbox.service(name)["state"].take()), ["stopped"; 2]);
}

#[test]
fn a_failure_to_start_leaves_nothing_running() {
    let sandbox = project(&(steady("a", "", "") + &steady("b", "exit 1", "needs = ['a']")));
    sandbox.coyard(["up", "--attach"]).run().exits(5).said("`b` is not ready");
    assert_eq!(sandbox.service("a")["state"], "stopped");
}
