//! What the tools of `coyard mcp` do, and what they cannot be made to do.

use std::fs;

use crate::helpers::{Agent, Mcp, column, create_task, repository, text};
use crate::support::{Latch, Sandbox, json};

/// A project whose `slow` action counts its runs and then stops at the latch.
fn with_slow_action() -> (Sandbox, Latch) {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("slow");
    sandbox.write("coyard.toml", format!("[actions.slow]\nrun = \"echo ran >> runs; {}\"", latch.wait()));
    (sandbox, latch)
}

#[test]
fn an_agent_completes_a_task_with_tools_alone() {
    let sandbox = repository("[actions.check]\nrun = 'cat answer'");
    let (task, ada) = (create_task(&sandbox, "Answer"), Agent::add(&sandbox, "ada", "lead"));
    let mut mcp = Mcp::start(ada.coyard(["mcp", "--full"]));
    assert_eq!(mcp.data("prime", json!({}))["ready_tasks"][0]["task_id"], task);
    let worktree = text(&mcp.data("task_claim", json!({ "key": "claim-answer" }))["worktree"]);
    fs::write(format!("{worktree}/answer"), "42").unwrap();
    let checked = mcp.data("do", json!({ "action": "check", "directory": worktree, "key": "check-answer" }));
    assert_eq!((&checked["output_tail"], &checked["operation"]["actor"]), (&json!("42"), &json!("ada")));
    mcp.data(
        "task_submit",
        json!({ "task_id": task, "summary": "Done", "commit": true, "key": "submit-answer" }),
    );
    for tool in ["task_show", "task_path", "task_diff"] {
        assert!(mcp.data(tool, json!({ "task_id": task })).to_string().contains("ca-"), "{tool}");
    }
    for tool in ["status", "ps", "task_list", "agent_list", "progress"] {
        assert!(mcp.data(tool, json!({})).is_object(), "{tool}");
    }
    mcp.data("integrate", json!({ "task_id": task, "close": true, "key": "integrate-answer" }));
    assert_eq!(sandbox.read("answer"), "42");

    let audit = sandbox.coyard(["audit", "--limit", "1000"]).data();
    let mut entries = audit["items"].as_array().unwrap().iter();
    assert!(entries.any(|it| it["kind"] == "task.submit" && it["actor"] == "ada" && it["door"] == "mcp"));
}

#[test]
fn a_call_and_a_repeat_of_its_key_follow_the_work_through_a_crash() {
    let (sandbox, mut latch) = with_slow_action();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    let arguments = json!({ "action": "slow", "key": "slow-once" });
    mcp.begin("do", arguments.clone());
    latch.reached();
    sandbox.kill_daemon();
    latch.release();
    assert!(mcp.read().to_string().contains("succeeded"));
    assert_eq!(mcp.data("do", arguments)["operation"]["state"], "succeeded");
    assert_eq!(sandbox.read("runs"), "ran\n");
}

#[test]
fn a_client_that_gives_up_and_repeats_the_key_gets_the_original_operation() {
    let (sandbox, mut latch) = with_slow_action();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    let abandoned = mcp.begin("do", json!({ "action": "slow", "key": "slow-once" }));
    latch.reached();
    let repeated = mcp.data("do", json!({ "action": "slow", "key": "slow-once", "wait": "10ms" }));
    assert_eq!((&repeated["replayed"], &repeated["operation"]["state"]), (&json!(true), &json!("running")));
    let id = &repeated["operation"]["id"];
    assert_eq!(
        mcp.data("op_wait", json!({ "operation_id": [id], "wait": 0.01 }))["operation"]["state"],
        "running"
    );

    latch.release();
    let late = mcp.read();
    assert_eq!(
        (&late["id"], &late["result"]["structuredContent"]["data"]["operation"]["id"]),
        (&json!(abandoned), id)
    );
    assert_eq!(mcp.data("op_wait", json!({ "operation_id": id }))["operation"]["state"], "succeeded");
    assert_eq!(sandbox.read("runs"), "ran\n");
}

#[test]
fn cancelling_a_call_or_closing_the_server_ends_only_the_wait() {
    let (sandbox, mut latch) = with_slow_action();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    let call = mcp.begin("do", json!({ "action": "slow", "key": "cancelled-call" }));
    latch.reached();
    mcp.write(
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": call } }),
    );
    mcp.request("ping", json!({}));
    latch.release();
    assert_eq!(mcp.data("op_wait", json!({ "operation_id": "last" }))["operation"]["state"], "succeeded");

    mcp.begin("do", json!({ "action": "slow", "key": "abandoned-call" }));
    latch.reached();
    mcp.server.stdin = None;
    assert_eq!(mcp.server.finish().exits(0).stdout().lines().count(), 2);
    latch.release();
    assert_eq!(sandbox.ended("last")["state"], "succeeded");
}

#[test]
fn every_tool_has_a_valid_schema_and_each_mutation_needs_a_key() {
    let sandbox = Sandbox::new();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp", "--allow-run"]));
    let tools = mcp.tools();
    for tool in &tools {
        let schema = &tool["inputSchema"];
        assert!(jsonschema::meta::is_valid(schema), "{tool}");
        let needs_key = schema["required"].as_array().is_some_and(|names| names.contains(&json!("key")));
        assert!(
            ["destructiveHint", "openWorldHint"].iter().all(|it| tool["annotations"][it].is_boolean()),
            "{tool}"
        );
        assert_eq!(tool["annotations"]["readOnlyHint"], !needs_key, "{tool}");
        assert!(
            ["json", "help", "follow"].iter().all(|flag| schema["properties"].get(flag).is_none()),
            "{tool}"
        );
    }
    for (arguments, fault) in [
        (json!({ "to": "operator", "text": "hi" }), "key"),
        (json!({ "to": "operator", "text": "hi", "key": "short" }), "key"),
        (json!({ "to": "operator", "text": 7, "key": "long-enough" }), "text"),
        (json!({ "to": "operator", "txet": "hi", "key": "long-enough" }), "txet"),
    ] {
        let details = mcp.error("send", arguments)["details"].take();
        assert_eq!(details, json!({ "argument": fault, "retry": "same_id" }));
    }
    assert_eq!(mcp.data("inbox", json!({ "cursor": null }))["items"], json!([]));
}

#[test]
fn no_tool_leads_to_an_arbitrary_command_unless_that_is_allowed() {
    let sandbox = repository("[actions.fail]\nrun = 'false'");
    let foreign = sandbox.directory("foreign");
    fs::write(foreign.join("coyard.toml"), "[actions.fail]\nrun = 'touch ran'").unwrap();
    let failed = |args: &[&str]| sandbox.coyard(args).error(5)["details"]["operation"]["id"].take();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));

    for tool in ["run", "batch", "spawn", "launch", "agent_add"] {
        assert!(mcp.tools().iter().all(|offered| offered["name"] != tool));
        assert_eq!(mcp.request("tools/call", json!({ "name": tool }))["error"]["code"], -32602);
    }
    let with_arguments = mcp.error("do", json!({ "action": "fail", "args": ["x"], "key": "with-arguments" }));
    assert_eq!(with_arguments["details"]["argument"], "args");
    let elsewhere = json!({ "action": "fail", "directory": foreign, "key": "elsewhere" });
    assert_eq!(mcp.error("do", elsewhere.clone())["code"], "permission_denied");
    for id in [failed(&["run", "--", "false"]), failed(&["do", "fail", "--", "x"])] {
        let retry = mcp.error("op_retry", json!({ "operation_id": id, "key": "retry-command" }));
        assert_eq!(retry["code"], "permission_denied");
    }
    let retry =
        mcp.error("op_retry", json!({ "operation_id": failed(&["do", "fail"]), "key": "retry-action" }));
    assert_eq!(retry["details"]["operation"]["failure"]["code"], "EXIT_NONZERO");
    assert!(!foreign.join("ran").exists());

    let mut trusted = Mcp::start(sandbox.coyard(["mcp", "--allow-run"]));
    trusted.data("do", elsewhere);
    // Were the server's own input lent to it, this would swallow the requests that follow.
    let ran = trusted.data("run", json!({ "argv": ["sh", "-c", "cat; echo done"], "key": "run-anything" }));
    assert_eq!(ran["output_tail"], "done\n");
}

#[test]
fn a_dash_is_text_and_never_the_servers_own_input() {
    let sandbox = Sandbox::new();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    mcp.data("send", json!({ "to": "operator", "text": "-", "key": "send-dash" }));
    mcp.data("task_create", json!({ "title": "-", "description": "-", "key": "create-dash" }));
    assert_eq!(column(&mcp.data("inbox", json!({})), "text"), ["-"]);
}

#[test]
fn results_stay_small() {
    let sandbox = Sandbox::new();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    sandbox.shell("coyard run -- sh -c 'yes | head -c 1000000 | tr -d \"\\n\"' >/dev/null").ok();
    let log = mcp.data("logs", json!({}));
    assert!(log.to_string().len() < 20 << 10 && log["has_more"] == true);

    let sent =
        mcp.data("send", json!({ "to": "operator", "text": "x".repeat(100_000), "key": "long-message" }));
    assert!(sent.to_string().len() < 200, "{sent}");
    assert!(mcp.data("op_list", json!({})).to_string().len() < 4 << 10);
    let whole = mcp.data("op_show", json!({ "operation_id": sent["message_id"] }));
    assert_eq!(text(&whole["operation"]["request"]["text"]).len(), 100_000);
}

#[test]
fn the_server_outlives_a_daemon_and_reports_a_revoked_token() {
    let sandbox = Sandbox::new();
    let mut mcp = Mcp::start(Agent::add(&sandbox, "ada", "worker").coyard(["mcp"]));
    assert_eq!(
        mcp.error("task_create", json!({ "title": "No", "key": "not-a-lead" }))["code"],
        "permission_denied"
    );
    sandbox.kill_daemon();
    assert_eq!(mcp.data("prime", json!({}))["name"], "ada");
    sandbox.coyard(["agent", "remove", "ada"]).ok();
    assert_eq!(mcp.error("prime", json!({}))["code"], "unauthenticated");
}

#[test]
fn a_long_message_is_cut_and_says_where_the_rest_is() {
    let (sandbox, long) = (Sandbox::new(), "é".repeat(100_000));
    sandbox.coyard(["inbox"]).ok().said("no unread messages");
    sandbox.coyard(["send", "operator", "-"]).input(long.clone()).ok();
    let mut mcp = Mcp::start(sandbox.coyard(["mcp"]));
    let message = mcp.data("inbox", json!({}))["items"][0].take();
    let shown = text(&message["text"]);
    assert!(shown.len() < 40_000 && shown.contains("`full`"));
    assert_eq!(mcp.data("inbox", json!({ "full": true }))["items"][0]["text"], long);
}
