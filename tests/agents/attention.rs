//! What marks a task as needing a person, without a fleet.

use crate::helpers::{
    Agent, SUBMIT, column, declare, import, needs_attention, repository, spawn, task, text,
};
use crate::support::{Value, json};

#[test]
fn a_worker_that_is_gone_is_shown_everywhere_with_its_last_words() {
    let sandbox = repository("");
    declare(
        &sandbox,
        &[("dies", "echo Out of credit; exit 3"), ("mine", &format!("echo \"$1\"; touch it; {SUBMIT}"))],
    );
    import(&sandbox, &["login", "other"]);
    spawn(&sandbox, "dies", "login").run().exits(5);
    needs_attention(&sandbox, "login", "worker_gone", "last words: Out of credit");
    assert_eq!(column(&sandbox.coyard(["task", "list", "--attention"]).data(), "name"), ["login"]);
    for command in [&["task", "list", "--attention"][..], &["task", "show", "login"], &["status"], &["prime"]]
    {
        sandbox.coyard(command).ok().printed("Out of credit");
    }
    assert_eq!(sandbox.event(|event| event["type"] == "task.attention")["payload"]["code"], "worker_gone");

    spawn(&sandbox, "mine", "login").ok().printed("The worker before you failed").printed("`task_give_up`");
    assert_eq!(task(&sandbox, "login")["attention"], Value::Null);
    sandbox.event(|event| event["type"] == "task.attention_cleared");
}

#[test]
fn giving_up_and_asking_stand_until_they_are_answered() {
    let sandbox = repository("");
    import(&sandbox, &["login"]);
    let (ada, bob) = (Agent::add(&sandbox, "ada", "worker"), Agent::add(&sandbox, "bob", "worker"));
    let is_clear = || task(&sandbox, "login")["attention"].is_null();
    ada.coyard(["task", "give-up", "login", "--reason", "Early"]).run().exits(5).said("it is open");
    ada.coyard(["task", "claim", "login"]).ok();
    bob.coyard(["task", "give-up", "login", "--reason", "Not mine"]).error(6);
    ada.coyard(["task", "give-up", "login", "--reason", "No API\nkey"]).ok();
    sandbox.coyard(["task", "edit", "login", "--priority", "1"]).ok();
    needs_attention(&sandbox, "login", "gave_up", "ada gave up: No API key");
    sandbox.coyard(["task", "edit", "login", "--description", "The key is in .env"]).ok();
    assert!(is_clear());

    ada.coyard(["send", "operator", "Which key?"]).ok();
    needs_attention(&sandbox, "login", "question", "ada asked: Which key?");
    sandbox.coyard(["send", "ada", "The first"]).ok();
    assert!(is_clear());
    let earlier = text(&sandbox.coyard(["inbox"]).data()["next_cursor"]);
    ada.coyard(["send", "operator", "Sure?"]).ok();
    sandbox.coyard(["inbox", "ack", &earlier]).ok();
    needs_attention(&sandbox, "login", "question", "Sure?");
    sandbox.coyard(["inbox", "ack", &text(&sandbox.coyard(["inbox"]).data()["next_cursor"])]).ok();
    assert!(is_clear());
}

#[test]
fn an_empty_submission_releases_nothing() {
    let sandbox = repository("");
    import(&sandbox, &["login", "docs\nafter = ['login']"]);
    sandbox.coyard(["task", "claim", "login"]).ok();
    sandbox.coyard(["task", "submit", "login", "--commit", "--summary", "I could not"]).ok();
    needs_attention(&sandbox, "login", "empty_submission", "I could not");
    sandbox.coyard(["integrate", "login", "--close"]).run().exits(5);
    assert_eq!(task(&sandbox, "docs")["ready"], false);

    sandbox.coyard(["task", "cancel", "login"]).ok();
    assert_eq!(task(&sandbox, "login")["attention"], Value::Null);
    needs_attention(&sandbox, "docs", "dependency_cancelled", "(login)");
    sandbox.coyard(["task", "edit", "docs", "--no-after"]).ok();
    assert_eq!(sandbox.coyard(["task", "list", "--attention"]).data()["items"], json!([]));
}

#[test]
fn a_leads_rejection_reaches_a_live_workers_inbox() {
    let sandbox = repository("");
    import(&sandbox, &["login", "own"]);
    let (lead, ada) = (Agent::add(&sandbox, "lee", "lead"), Agent::add(&sandbox, "ada", "worker"));
    ada.coyard(["task", "claim", "login"]).ok();
    ada.coyard(["task", "submit", "login", "--summary", "Done"]).ok();
    let waiting = ada.coyard(["inbox", "--wait", "1h"]).spawn();
    lead.coyard(["task", "reject", "login", "--message", "Add a test"]).ok();
    waiting.finish().exits(0).printed("lee").printed("rejected: Add a test");
    sandbox.coyard(["agent", "remove", "ada"]).ok();
    needs_attention(&sandbox, "login", "worker_gone", "rejected: Add a test");

    sandbox.shell("coyard task claim own && coyard task submit own --summary Done").ok();
    lead.coyard(["task", "reject", "own", "--message", "No"]).run().exits(6).said("operator's work");
}
