//! `--json`, exit statuses and how operations are named.

use crate::helpers::*;
use crate::support::*;

fn fields(value: &Value) -> Vec<&str> {
    let mut names: Vec<_> = value.as_object().unwrap().keys().map(String::as_str).collect();
    names.sort_unstable();
    names
}

#[test]
fn there_are_four_envelopes() {
    let sandbox = Sandbox::new();
    let envelope = |command: Coyard, status| command.json().run().exits(status).envelope();
    assert_eq!(fields(&envelope(sandbox.coyard(["op", "list"]), 0)), ["data", "schema_version"]);
    assert_eq!(fields(&envelope(sandbox.coyard(["op", "show", "ZZZZZZZZ"]), 4)), ["error", "schema_version"]);

    let success = envelope(sandbox.sh(&[], "echo out; echo err >&2"), 0);
    assert_eq!(fields(&success), ["data", "operation_id", "schema_version"]);
    assert_eq!(success["operation_id"], success["data"]["operation"]["id"]);
    assert!(text(&success["data"]["output_tail"]).contains("out\n"));

    let failure = envelope(sandbox.sh(&["--key", "deploy-4f2a91c"], "exit 3"), 5);
    assert_eq!(fields(&failure), ["error", "operation_id", "schema_version"]);
    let (details, id) = (&failure["error"]["details"], &failure["operation_id"]);
    assert_eq!((&failure["error"]["code"], &details["retry"]), (&json!("conflict"), &json!("new_id")));
    let operation = &details["operation"];
    for (field, value) in [
        ("id", id.clone()),
        ("kind", json!("command.run")),
        ("project", json!(sandbox.project)),
        ("state", json!("failed")),
        ("idempotency_key", json!("deploy-4f2a91c")),
        ("request", json!({ "argv": ["sh", "-c", "exit 3"], "cwd": sandbox.project })),
        ("cancel_requested", json!(false)),
        ("exit_code", json!(3)),
        ("result", Value::Null),
    ] {
        assert_eq!(operation.get(field), Some(&value), "{field}");
    }
    assert_eq!(operation["failure"]["code"], "EXIT_NONZERO");
    assert_eq!(
        (&operation["steps"][0]["name"], &operation["steps"][0]["state"]),
        (&json!("sh"), &json!("failed"))
    );
    let times = ["created_at", "started_at", "finished_at"].map(|field| text(&operation[field]));
    assert!(times.map(|time| humantime::parse_rfc3339(&time).unwrap()).is_sorted());
}

#[test]
fn json_is_read_before_or_after_the_command_but_never_behind_two_dashes() {
    let sandbox = Sandbox::new();
    for words in [["--json", "op", "list"], ["op", "--json", "list"], ["op", "list", "--json"]] {
        assert!(sandbox.coyard(words).ok().envelope()["data"]["items"].is_array());
    }
    assert_eq!(sandbox.coyard(["run", "--", "echo", "--json"]).ok().stdout(), "--json\n");
    assert!(
        sandbox
            .coyard(["run", "--nope", "--", "echo", "--json"])
            .run()
            .exits(2)
            .stderr()
            .starts_with("coyard: ")
    );
    assert_eq!(
        sandbox.coyard(["run", "--nope", "--json"]).run().exits(2).envelope()["error"]["code"],
        "invalid_argument"
    );
}

#[test]
fn only_a_stand_in_without_json_passes_on_the_childs_status() {
    let sandbox = Sandbox::new();
    for (script, status) in [("exit 42", 42), ("kill -KILL $$", 137), ("exit 255", 255)] {
        sandbox.sh(&[], script).error(5);
        let id = sandbox.last_id();
        sandbox.coyard(["op", "wait", &id]).run().exits(5);
        sandbox.coyard(["op", "retry", &id]).run().exits(status);
        sandbox.coyard(["op", "retry", &id]).error(5);
        sandbox.coyard(["op", "show", &id]).ok();
    }
    sandbox.coyard(["run", "--", "missing"]).error(5);
    sandbox.sh(&["--timeout", "1ms"], "sleep 300").error(5);
}

#[test]
fn bad_input_names_its_cause_and_a_mutation_says_how_to_go_on() {
    let sandbox = Sandbox::new();
    for (line, status, cause, mutates) in [
        ("stauts", 2, "status", false),
        ("op lsit", 2, "list", false),
        ("op show", 2, "OP", false),
        ("op show co-nonsense", 2, "co-nonsense", false),
        ("op list --state finished", 2, "succeeded", false),
        ("op list --limit 0", 2, "1000", false),
        ("op list --key read-only", 2, "--key", false),
        ("status --operation-id co-01ARZ3NDEKTSV4RRFFQ69G5FAV", 2, "--operation-id", false),
        ("events --after x", 2, "sequence", false),
        ("logs", 4, "nothing has run", false),
        ("run", 2, "COMMAND", true),
        ("run --detatch -- true", 2, "--detach", true),
        ("run --timeout soon -- true", 2, "soon", true),
        ("run --operation-id 7 -- true", 2, "co-", true),
        ("run --gate a/b -- true", 2, "a/b", true),
        ("run --after ZZZZZZZZ -- true", 4, "ZZZZZZZZ", true),
        ("run --project missing -- true", 4, "missing", true),
        ("op cancel", 2, "--all", true),
        ("op cancel last", 2, "last", true),
        ("op retry last", 2, "last", true),
        ("batch missing.txt", 4, "missing.txt", true),
    ] {
        sandbox.coyard(line.split(' ')).run().exits(status).said(cause);
        let envelope = sandbox.coyard(line.split(' ')).json().run().exits(status).envelope();
        mentions(&envelope["error"], cause);
        assert_eq!(envelope["operation_id"].is_string(), mutates, "{line}");
        assert_eq!(envelope["error"]["details"]["retry"] == "same_id", mutates, "{line}");
    }
    assert!(sandbox.list(&["--all-projects"]).is_empty());
}

#[test]
fn an_id_reads_in_any_case_by_a_unique_ending_or_as_last() {
    let sandbox = Sandbox::new();
    let [first, second] = ["AWXYZ", "BWXYZ"].map(|ending| format!("{}{ending}", &fresh_id()[..24]));
    for id in [&first, &second] {
        sandbox.sh(&["--operation-id", id], "true").ok();
    }
    sandbox.sh(&[], "true").cwd(sandbox.directory("other")).ok();
    for (reference, id) in
        [(first.to_lowercase(), &first), (first[20..].to_lowercase(), &first), ("last".into(), &second)]
    {
        assert_eq!(sandbox.operation(&reference)["id"], *id);
    }
    mentions(&sandbox.coyard(["op", "show", "WXYZ"]).error(2), "more of the ID");
}

#[test]
fn help_needs_no_daemon() {
    let sandbox = Sandbox::new();
    for words in [&["--help"][..], &["run", "--help"], &["help", "op", "wait"], &["op", "--help"]] {
        sandbox.coyard(words).ok().printed("Usage: coyard");
    }
    sandbox.coyard(["--version"]).ok().printed(env!("CARGO_PKG_VERSION"));
    assert!(!sandbox.home.exists());
}
