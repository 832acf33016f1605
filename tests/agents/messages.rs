//! `send`, `inbox` and `inbox ack`.

use crate::helpers::{Agent, column, repository, text};
use crate::support::{Sandbox, json};

#[test]
fn a_message_is_seen_until_it_is_acknowledged_even_across_a_crash() {
    let sandbox = Sandbox::new();
    let ada = Agent::add(&sandbox, "ada", "worker");
    sandbox.coyard(["send", "ADA", "first"]).ok().printed("sent to ada");
    let page = ada.coyard(["inbox"]).data();
    assert_eq!(
        (column(&page, "text"), column(&page, "from")),
        (vec!["first".into()], vec!["operator".into()])
    );
    sandbox.kill_daemon();
    assert_eq!(ada.coyard(["inbox"]).data(), page);

    sandbox.coyard(["send", "ada", "came after the page"]).ok();
    let acknowledged = ada.coyard(["inbox", "ack", &text(&page["next_cursor"])]).data();
    assert_eq!((&acknowledged["acknowledged"], &acknowledged["unread"]), (&json!(1), &json!(1)));
    assert_eq!(column(&ada.coyard(["inbox"]).data(), "text"), ["came after the page"]);
}

#[test]
fn pages_follow_each_other_and_acknowledging_never_goes_back() {
    let sandbox = Sandbox::new();
    for message in ["a", "b", "c"] {
        sandbox.coyard(["send", "operator", message]).ok();
    }
    let first = sandbox.coyard(["inbox", "--limit", "2"]).data();
    let second = sandbox.coyard(["inbox", "--after", &text(&first["next_cursor"])]).data();
    assert_eq!((&first["has_more"], &second["has_more"]), (&json!(true), &json!(false)));
    assert_eq!(column(&second, "text"), ["c"]);

    let acknowledge =
        |page: &serde_json::Value| sandbox.coyard(["inbox", "ack", &text(&page["next_cursor"])]).data();
    assert_eq!(acknowledge(&second)["acknowledged"], 3);
    assert_eq!(acknowledge(&first)["acknowledged"], 0);
    assert_eq!(sandbox.coyard(["inbox", "--after", &text(&first["next_cursor"])]).data()["items"], json!([]));
}

#[test]
fn a_cursor_serves_only_its_owner_and_its_command() {
    let sandbox = Sandbox::new();
    let (ada, bob) = (Agent::add(&sandbox, "ada", "worker"), Agent::add(&sandbox, "bob", "lead"));
    for name in ["ada", "bob", "operator"] {
        sandbox.coyard(["send", name, "hello"]).ok();
    }
    let (inbox, progress) = (ada.coyard(["inbox"]).data(), ada.coyard(["progress"]).data());
    let (inbox, progress) = (text(&inbox["next_cursor"]), text(&progress["next_cursor"]));
    for refused in [
        bob.coyard(["inbox", "ack", &inbox]),
        sandbox.coyard(["inbox", "ack", &inbox]),
        bob.coyard(["inbox", "--after", &inbox]),
        bob.coyard(["progress", "--after", &progress]),
        ada.coyard(["progress", "--after", &inbox]),
        ada.coyard(["inbox", "ack", &progress]),
        ada.coyard(["inbox", "ack", "nonsense"]),
    ] {
        assert_eq!(refused.error(2)["code"], "invalid_argument");
    }
    let unread = sandbox.coyard(["agent", "list"]).data();
    assert!(unread["items"].as_array().unwrap().iter().all(|agent| agent["unread"] == 1), "{unread}");
}

#[test]
fn a_repeated_key_delivers_once() {
    let sandbox = Sandbox::new();
    let send = || sandbox.coyard(["send", "operator", "once", "--key", "greeting-1"]).data();
    assert_eq!(send()["message_id"], send()["message_id"]);
    assert_eq!(column(&sandbox.coyard(["inbox"]).data(), "text"), ["once"]);
}

#[test]
fn waiting_ends_with_the_next_message_or_with_an_empty_page() {
    let sandbox = Sandbox::new();
    let ada = Agent::add(&sandbox, "ada", "worker");
    assert_eq!(ada.coyard(["inbox", "--wait", "20ms"]).data()["items"], json!([]));
    let waiting = ada.coyard(["inbox", "--wait", "1h"]).spawn();
    sandbox.coyard(["send", "operator", "not for ada"]).ok();
    sandbox.coyard(["send", "ada", "wake up"]).ok();
    assert!(!waiting.finish().exits(0).printed("wake up").stdout().contains("not for ada"));
}

#[test]
fn messages_find_their_reader_from_any_directory() {
    let sandbox = repository("");
    let (ada, elsewhere) = (Agent::add(&sandbox, "ada", "worker"), sandbox.directory("elsewhere"));
    sandbox.shell("git worktree add -q ../linked").ok();
    sandbox.coyard(["send", "ada", "to ada"]).cwd(&elsewhere).ok();
    ada.coyard(["send", "operator", "to the operator"]).cwd(&elsewhere).ok();

    assert_eq!(column(&ada.coyard(["inbox"]).cwd(&elsewhere).data(), "text"), ["to ada"]);
    assert_eq!(
        sandbox.get("/api/v1/inboxes").data()["items"],
        json!([{ "project": sandbox.project, "unread": 1 }])
    );
    let in_linked = sandbox.coyard(["inbox"]).cwd(sandbox.root.join("linked")).data();
    assert_eq!(column(&in_linked, "text"), ["to the operator"]);
    sandbox
        .coyard(["inbox", "ack", &text(&in_linked["next_cursor"])])
        .ok()
        .printed("acknowledged 1 message;");
}

#[test]
fn a_message_that_could_never_be_read_is_refused() {
    let sandbox = Sandbox::new();
    Agent::add(&sandbox, "grace", "worker");
    sandbox.coyard(["send", "grcae", "hello"]).run().exits(4).said("did you mean `grace`");
    sandbox.coyard(["send", "grace", " \n"]).run().exits(2).said("empty");
    sandbox.coyard(["agent", "remove", "grace"]).ok();
    sandbox.coyard(["send", "grace", "hello"]).run().exits(5).said("has been removed");
}

#[test]
fn a_message_takes_up_to_a_mebibyte_and_pages_are_bounded_in_bytes() {
    let (sandbox, largest) = (Sandbox::new(), "x".repeat(1 << 20));
    let send = |text: String| sandbox.coyard(["send", "operator", "-"]).input(text).run();
    send(largest.clone()).exits(0);
    send("\u{feff}two\r\nlines".into()).exits(0);
    send(largest.clone() + "x").exits(2).said("1 MiB");
    let over = sandbox.post(
        "",
        "too-large",
        "message.send",
        json!({ "to": "operator", "text": largest.clone() + "x" }),
    );
    assert_eq!(over.error(400)["details"]["argument"], "text");

    let page = sandbox.coyard(["inbox"]).data();
    assert!(column(&page, "text") == [largest] && page["has_more"] == true);
    let rest = sandbox.coyard(["inbox", "--after", &text(&page["next_cursor"])]).data();
    assert_eq!(column(&rest, "text"), ["two\nlines"]);
}

#[test]
fn a_message_cannot_command_the_terminal_or_pose_as_another() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["send", "operator", "\x1b[2Jhello\nlead  now"]).ok();
    sandbox.coyard(["inbox"]).ok().printed("  \\e[2Jhello\n  lead  now\n").printed("coyard inbox ack c");
}

#[test]
fn a_wait_ends_with_its_agent() {
    let sandbox = Sandbox::new();
    let ada = Agent::add(&sandbox, "ada", "worker");
    let waiting = ada.coyard(["inbox", "--wait", "1h"]).spawn();
    sandbox.coyard(["send", "operator", "meanwhile"]).ok();
    sandbox.coyard(["agent", "remove", "ada"]).ok();
    Agent::add(&sandbox, "ada", "worker");
    sandbox.coyard(["send", "ada", "for the second"]).ok();
    waiting.finish().exits(6);
}
