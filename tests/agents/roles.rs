//! Tokens, and what each role may do.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::helpers::{Agent, column, create_task, repository, text};
use crate::support::{Coyard, Sandbox, json};

/// Each kind that callers ask for, with the least role that may.
const MATRIX: &[(&str, &str)] = &[
    ("worker", "command.run command.batch action.run operation.cancel operation.retry"),
    ("worker", "task.claim task.submit task.give_up message.send inbox.ack"),
    (
        "lead",
        "task.create task.import task.edit task.reject task.integrate task.recover task.close agent.spawn",
    ),
    ("operator", "task.cancel fleet.start fleet.stop"),
    ("operator", "agent.add agent.remove agent.launch agent.exit operation.promote queue.pause queue.resume"),
];

#[test]
fn each_kind_takes_its_role() {
    let sandbox = Sandbox::new();
    let roles = ["worker", "lead", "operator"];
    let agents = [Agent::add(&sandbox, "ada", "worker"), Agent::add(&sandbox, "bob", "lead")];
    for (least, kind) in
        MATRIX.iter().flat_map(|(role, kinds)| kinds.split(' ').map(move |kind| (role, kind)))
    {
        // Roles are checked before requests are read, so one that is let through fails on its field.
        let request = json!({ "no_such_field": true });
        let body = json!({ "kind": kind, "project": sandbox.project, "request": request }).to_string();
        let [worker, lead] =
            agents.each_ref().map(|agent| agent.http("POST", "/operations", "matrix-key", &body));
        let operator = sandbox.post("", "matrix-key", kind, request);
        let first_allowed = roles.iter().position(|role| role == least).unwrap();
        for (rank, reply) in [worker, lead, operator].iter().enumerate() {
            let expected = if rank < first_allowed { "permission_denied" } else { "no_such_field" };
            assert!(reply.text().contains(expected), "{kind} as {}: {}", roles[rank], reply.text());
        }
    }
    for command in [&["daemon", "stop"][..], &["ui", "--print"]] {
        assert_eq!(agents[1].coyard(command.iter().copied()).error(6)["code"], "permission_denied");
    }
}

#[test]
fn a_worker_cancels_retries_and_submits_only_what_is_its_own() {
    let sandbox = repository("");
    let (ada, bob) = (Agent::add(&sandbox, "ada", "worker"), Agent::add(&sandbox, "bob", "worker"));
    let task = create_task(&sandbox, "Fix it");
    ada.coyard(["task", "claim", &task]).ok();
    bob.coyard(["task", "submit", &task, "--summary", "mine now"]).error(6);

    sandbox.coyard(["queue", "pause"]).ok();
    let queued = ada.coyard(["run", "--detach", "--", "true"]).data()["operation"].take();
    assert_eq!(queued["actor"], "ada");
    let id = text(&queued["id"]);
    bob.coyard(["op", "cancel", &id]).error(6);
    assert_eq!(bob.coyard(["op", "cancel", "--all"]).data()["cancelled"], json!([]));
    assert_eq!(ada.coyard(["op", "cancel", &id]).data()["cancelled"], json!([id]));
    bob.coyard(["op", "retry", &id]).error(6);
}

#[test]
fn a_bad_or_revoked_token_never_falls_back_to_the_operator() {
    let sandbox = Sandbox::new();
    let ada = Agent::add(&sandbox, "ada", "lead");
    let copy = sandbox.write("copy", format!("\u{feff}{}\r\n", ada.token));
    assert_eq!(sandbox.coyard(["prime"]).env("COYARD_TOKEN_FILE", &copy).data()["name"], "ada");
    assert_eq!(ada.http("GET", "/prime", "", "").data()["role"], "lead");

    sandbox.coyard(["agent", "remove", "ada"]).ok();
    assert!(!ada.token_file.exists());
    assert!(text(&ada.http("GET", "/status", "", "").error(401)["message"]).contains("revoked"));
    let successor = Agent::add(&sandbox, "ada", "worker");
    for file in [copy, ada.token_file, sandbox.write("wrong", "0".repeat(64)), sandbox.write("empty", "")] {
        for command in [&["status"][..], &["run", "--", "touch", "ran"]] {
            assert_eq!(
                sandbox.coyard(command).env("COYARD_TOKEN_FILE", &file).error(6)["code"],
                "unauthenticated"
            );
        }
    }
    assert!(!sandbox.project.join("ran").exists());
    successor.coyard(["status"]).ok();
}

#[test]
fn a_token_is_in_its_private_file_and_nowhere_else() {
    let sandbox = Sandbox::new();
    let ada = Agent::add(&sandbox, "ada", "worker");
    assert_eq!(fs::metadata(&ada.token_file).unwrap().permissions().mode() & 0o777, 0o600);
    ada.coyard(["run", "--", "sh", "-c", "env; exit 1"]).run().exits(1);
    ada.coyard(["send", "operator", "hello"]).ok();
    fs::rename(&ada.token_file, sandbox.root.join("moved")).unwrap();
    // Every reply is made from these files.
    assert!(!sandbox.stores(&ada.token));
}

#[test]
fn adding_is_repeatable_and_leaves_no_stray_token() {
    let sandbox = Sandbox::new();
    let add =
        || sandbox.coyard(["agent", "add", "ada", "--operation-id", "co-01ARZ3NDEKTSV4RRFFQ69G5FAV"]).data();
    let token_file = text(&add()["token_file"]);
    assert_eq!(add()["token_file"], token_file);
    sandbox.coyard(["agent", "add", "Ada"]).cwd(sandbox.directory("other")).run().exits(5).said("already");
    for words in ["operator", "Daemon", "../ada", "bob --role operator", "bob --role boss"] {
        sandbox.coyard(["agent", "add"]).args(words.split(' ')).error(2);
    }
    assert_eq!(fs::read_dir(sandbox.home.join("tokens")).unwrap().count(), 1);
    assert_eq!(sandbox.coyard(["prime"]).env("COYARD_TOKEN_FILE", token_file).data()["role"], "worker");
}

#[test]
fn the_list_holds_this_projects_active_agents_unless_asked_for_more() {
    let sandbox = Sandbox::new();
    for name in ["ada", "bob", "eve"] {
        Agent::add(&sandbox, name, "worker");
    }
    sandbox.coyard(["agent", "add", "far"]).cwd(sandbox.directory("other")).ok();
    sandbox.coyard(["agent", "remove", "bob"]).ok();
    sandbox.coyard(["agent", "remove", "bob"]).ok();
    let list = |flags: &[&str]| sandbox.coyard(["agent", "list"]).args(flags).data();
    assert_eq!(column(&list(&[]), "name"), ["eve", "ada"]);
    assert_eq!(column(&list(&["--all"]), "state"), ["active", "removed", "active"]);
    assert_eq!(column(&list(&["--all-projects"]), "name"), ["far", "eve", "ada"]);
    assert_eq!(column(&list(&["--after", &text(&list(&["--limit", "1"])["next_cursor"])]), "name"), ["ada"]);
}

#[test]
fn a_lead_controls_other_agents_but_not_the_operator() {
    let sandbox = repository("");
    let (lee, ada) = (Agent::add(&sandbox, "lee", "lead"), Agent::add(&sandbox, "ada", "worker"));
    let task = create_task(&sandbox, "The operator's own");
    let worktree = text(&sandbox.coyard(["task", "claim", &task]).data()["worktree"]);
    let refusal = lee.coyard(["task", "submit", &task, "--commit", "--summary", "Mine now"]).error(6);
    assert!(text(&refusal["message"]).ends_with("still free") && refusal["details"]["retry"] == "same_id");

    sandbox.coyard(["queue", "pause"]).ok();
    sandbox.coyard(["queue", "pause"]).cwd(worktree).ok();
    let queue = |command: Coyard| text(&command.data()["operation"]["id"]);
    let run = ["run", "--detach", "--", "true"];
    let close = ["task", "close", &task, "--detach", "--summary", "No", "--override", "No"];
    let (operators, adas) =
        ([queue(sandbox.coyard(run)), queue(sandbox.coyard(close))], queue(ada.coyard(run)));
    assert_eq!(lee.coyard(["op", "cancel", "--all"]).data()["cancelled"], json!([adas]));
    lee.coyard(["op", "retry", "--detach", &adas]).ok();
    for id in &operators {
        lee.coyard(["op", "cancel", id]).error(6);
        sandbox.coyard(["op", "cancel", id]).ok();
        lee.coyard(["op", "retry", id]).error(6);
    }
}
