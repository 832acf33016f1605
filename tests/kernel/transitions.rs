//! The states of an operation, and what the database itself refuses.

use rusqlite::Connection;

use crate::helpers::*;
use crate::support::*;

const STATES: [&str; 6] = ["queued", "running", "succeeded", "failed", "cancelled", "partially_succeeded"];

/// The database of a stopped daemon, with one operation that has succeeded and one that is queued.
fn stopped(sandbox: &Sandbox) -> Connection {
    sandbox.write("coyard.toml", "[actions.pass]\nrun = 'true'");
    sandbox.coyard(["do", "pass"]).ok();
    sandbox.coyard(["queue", "pause"]).ok();
    sandbox.detach(&["--key", "still-queued"], "true");
    sandbox.coyard(["daemon", "stop"]).ok();
    sandbox.database()
}

#[test]
fn the_database_allows_exactly_the_documented_transitions() {
    let sandbox = Sandbox::new();
    let database = stopped(&sandbox);
    let moves = |to: &str| {
        database.execute("UPDATE operations SET state = ? WHERE idempotency_key = 'still-queued'", [to])
            == Ok(1)
    };
    for from in STATES {
        for to in STATES.into_iter().chain(["unheard_of"]).filter(|&to| to != from) {
            database.execute_batch("BEGIN").unwrap();
            assert!(from == "queued" || (moves("running") && moves(from)));
            let is_allowed = match from {
                "queued" => ["running", "cancelled", "failed"].contains(&to),
                "running" => STATES[2..].contains(&to),
                _ => false,
            };
            assert_eq!(moves(to), is_allowed, "{from} to {to}");
            database.execute_batch("ROLLBACK").unwrap();
        }
    }
}

#[test]
fn the_database_refuses_to_rewrite_history() {
    let sandbox = Sandbox::new();
    let database = stopped(&sandbox);
    for statement in [
        "UPDATE operations SET exit_code = 9 WHERE state = 'succeeded'",
        "UPDATE operations SET request = '{}' WHERE state = 'queued'",
        "UPDATE operations SET idempotency_key = 'another-key' WHERE state = 'queued'",
        "UPDATE operations SET erased = 1, request = '{}' WHERE state = 'queued'",
        "UPDATE operations SET erased = 1, exit_code = 9 WHERE state = 'succeeded'",
        "UPDATE events SET payload = '{}'",
        "UPDATE steps SET state = 'failed'",
        "UPDATE audit SET actor = 'someone'",
        "UPDATE events SET type = 'other'",
        "DELETE FROM operations",
        "DELETE FROM steps",
        "DELETE FROM audit",
        "DELETE FROM events",
    ] {
        let refusal = database.execute(statement, ()).expect_err(statement);
        assert_eq!(
            refusal.sqlite_error().unwrap().extended_code.get(),
            rusqlite::ffi::SQLITE_CONSTRAINT_TRIGGER
        );
    }
}

#[test]
fn the_database_keeps_keys_ids_and_retries_unique() {
    let sandbox = Sandbox::new();
    let database = stopped(&sandbox);
    let insert = |id: &str, key: &str, retry_of: Option<&str>| {
        let sql = "INSERT INTO operations
                   (id, id_reversed, project, idempotency_key, retry_of, kind, actor, title, state, created_at, request)
                   VALUES (?1, ?1, 1, ?2, ?3, '', '', '', 'queued', 0, '{}')";
        database.execute(sql, (id, key, retry_of)).is_ok()
    };
    assert!(insert("a", "key-a", Some("first")));
    assert!(
        !insert("b", "key-a", None) && !insert("a", "key-b", None) && !insert("b", "key-b", Some("first"))
    );
}

#[test]
fn each_transition_has_its_event_and_its_audit_entry() {
    let sandbox = Sandbox::new();
    let succeeded = sandbox.detach(&[], "true");
    let failed = sandbox.detach(&[], "false");
    let never_ran = sandbox.detach(&["--after", &failed], "true");
    let stopped = sandbox.hold(&[]);
    let withdrawn = sandbox.detach(&[], "true");
    let record = text(&sandbox.coyard(["op", "cancel", "--all", "--wait", "1m"]).data()["operation"]["id"]);
    let events = items(&sandbox.coyard(["events"]).data());
    for (id, path) in [
        (succeeded, &["queued", "running", "succeeded"][..]),
        (failed, &["queued", "running", "failed"]),
        (never_ran, &["queued", "failed"]),
        (stopped.id, &["queued", "running", "cancel_requested", "cancelled"]),
        (withdrawn, &["queued", "cancelled"]),
        (record, &["queued", "running", "succeeded"]),
    ] {
        let own: Vec<_> = events.iter().filter(|event| event["operation_id"] == id).cloned().collect();
        assert_eq!(
            each(&own, "type"),
            path.iter().map(|step| format!("operation.{step}")).collect::<Vec<_>>()
        );
        let audit = items(&sandbox.coyard(["audit", &id]).data());
        assert_eq!(each(&audit, "action"), path);
        assert_eq!((&audit[0]["actor"], &audit[0]["door"]), (&json!("operator"), &json!("cli")));
        assert_eq!(sandbox.state(&id), path[path.len() - 1]);
    }
}

#[test]
fn running_is_on_disk_before_the_first_side_effect() {
    let sandbox = Sandbox::new();
    let hook = sandbox.hook("command.before_spawn");
    let id = sandbox.detach(&[], "echo x > ran");
    hook.reached().kill();
    let state =
        sandbox.database().query_row("SELECT state FROM operations", (), |row| row.get::<_, String>(0));
    assert_eq!(state.unwrap(), "running");
    assert_eq!(sandbox.read("ran"), "");
    assert_eq!(sandbox.outcome(&id)["state"], "succeeded");
}

#[test]
fn nothing_is_seen_before_its_commit() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let hook = sandbox.hook("store.before_commit");
    let caller = sandbox.sh(&[], "echo x > ran").spawn();
    let writer = hook.reached();
    assert!(sandbox.list(&[]).is_empty() && items(&sandbox.coyard(["events"]).data()).is_empty());
    assert_eq!(sandbox.read("ran"), "");
    drop(writer);
    caller.finish().exits(0);
}

#[test]
fn a_commit_that_fails_leaves_no_trace_in_the_scheduler() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let hook = sandbox.hook("store.before_commit");
    let caller = sandbox.sh(&["--key", "second-time"], "echo x >> ran").spawn();
    hook.reached().panic();
    caller.finish().exits(1);
    sandbox.sh(&["--key", "second-time"], "echo x >> ran").ok();
    assert_eq!(sandbox.read("ran"), "x\n");
}
