//! `prime` and `progress`.

use crate::helpers::{Agent, column, create_task, repository, text};
use crate::support::{Sandbox, json};

#[test]
fn prime_tells_an_agent_who_it_is_and_what_to_do() {
    let sandbox = repository("[actions.test]\nrun = 'true'");
    let ada = Agent::add(&sandbox, "ada", "worker");
    let [first, second, ready] = ["First", "Second", "Third"].map(|title| create_task(&sandbox, title));
    sandbox.coyard(["task", "create", "Blocked", "--after", &first]).ok();
    let worktree = text(&ada.coyard(["task", "claim", &first]).data()["worktree"]);
    ada.coyard(["task", "claim", &second]).ok();
    sandbox.coyard(["send", "ada", "hello"]).ok();

    let prime = ada.coyard(["prime"]).cwd(&worktree).data();
    assert_eq!(
        (&prime["name"], &prime["role"], &prime["unread"]),
        (&json!("ada"), &json!("worker"), &json!(1))
    );
    assert_eq!(
        (&prime["project"], &prime["assignment"]["task_id"]),
        (&json!(sandbox.project), &json!(first))
    );
    assert_eq!(prime["other_assigned_tasks"][0]["task_id"], second);
    assert_eq!(prime["ready_tasks"], json!([{ "task_id": ready, "title": "Third" }]));
    assert_eq!(prime["actions"], json!(["test"]));
    assert!(!prime["commands"].to_string().contains("integrate"));
    ada.coyard(["prime"]).cwd(&worktree).ok().printed("Your task: First").printed(&worktree);

    sandbox.write("coyard.toml", "[actions");
    assert!(text(&ada.coyard(["prime"]).data()["project_file_error"]).contains("coyard.toml"));
}

#[test]
fn prime_stays_small_however_much_there_is() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    for number in 0..30 {
        let task = json!({ "title": "t".repeat(200), "description": "d".repeat(100_000) });
        sandbox.post("", &format!("task-key-{number}"), "task.create", task).data();
    }
    for _ in 0..8 {
        sandbox.coyard(["task", "claim"]).ok();
    }
    let size = sandbox.coyard(["prime", "--json"]).ok().printed("ddd…").out.len();
    assert!(size < 5 << 10, "{size} bytes");
}

#[test]
fn every_command_that_prime_names_exists() {
    let sandbox = Sandbox::new();
    for line in sandbox.coyard(["prime"]).data()["commands"].as_array().unwrap().iter().map(text) {
        let usage = line.split([':', ',']).next().unwrap();
        let name = usage.split(' ').skip(1).take_while(|word| word.starts_with(char::is_lowercase));
        let help = sandbox.coyard(name).args(["--help"]).ok().stdout();
        for flag in usage.split([' ', '[']).filter(|word| word.starts_with("--")) {
            assert!(help.contains(flag), "{line}");
        }
    }
}

#[test]
fn progress_tells_of_each_change_once_and_of_nothing_else() {
    let sandbox = repository("");
    create_task(&sandbox, "Before");
    let mut cursor = text(&sandbox.coyard(["prime"]).data()["progress_cursor"]);
    let waiting = sandbox.coyard(["progress", "--after", &cursor, "--wait", "1h"]).spawn();
    sandbox.coyard(["run", "--", "true"]).ok();
    sandbox.coyard(["task", "create", "Elsewhere"]).cwd(sandbox.directory("other")).ok();
    let ada = Agent::add(&sandbox, "ada", "worker");
    waiting.finish().exits(0).printed("agent.added");
    let task = create_task(&sandbox, "After");
    ada.coyard(["task", "claim", &task]).ok();

    let mut seen = Vec::new();
    loop {
        let page = sandbox.coyard(["progress", "--after", &cursor, "--limit", "2"]).data();
        seen.extend(column(&page, "type"));
        cursor = text(&page["next_cursor"]);
        if page["has_more"] == false {
            break;
        }
    }
    assert_eq!(
        seen,
        ["agent.added", "task.created", "assignment.preparing", "task.assigned", "assignment.working"]
    );
    let latest = sandbox.coyard(["progress", "--tail", "1"]).data();
    assert_eq!((column(&latest, "task_id"), text(&latest["next_cursor"])), (vec![task], cursor));
}

#[test]
fn progress_wakes_for_a_message_to_its_reader() {
    let sandbox = repository("");
    let (lead, ada) = (Agent::add(&sandbox, "lee", "lead"), Agent::add(&sandbox, "ada", "worker"));
    let cursor = text(&lead.coyard(["prime"]).data()["progress_cursor"]);
    let waiting = lead.coyard(["progress", "--after", &cursor, "--wait", "1h"]).json().spawn();
    ada.coyard(["send", "operator", "Not for the lead"]).ok();
    ada.coyard(["send", "LEE", "Which cookie?"]).ok();
    let page = waiting.finish().exits(0).envelope()["data"].take();
    assert_eq!(
        (column(&page, "type"), column(&page, "to")),
        (vec!["message.sent".into()], vec!["lee".into()])
    );
}
