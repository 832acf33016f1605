//! Plain HTTP on the socket is a full client.

use std::io::{BufReader, Write};

use crate::helpers::*;
use crate::support::http::{Response, request};
use crate::support::*;

fn shell(sandbox: &Sandbox, script: &str) -> Value {
    json!({ "argv": ["sh", "-c", script], "cwd": sandbox.project })
}

fn submit(sandbox: &Sandbox, body: &[u8]) -> Response {
    let request = request("POST", "/api/v1/operations?wait=60", &[("Idempotency-Key", &fresh_id())], body);
    Response::of(sandbox.connect(), &request)
}

#[test]
fn submit_replay_read_cancel_and_await() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let post =
        || sandbox.post("", "plain-http", "command.run", shell(&sandbox, "echo hello; exec sleep 300"));
    let (first, second) = (post(), post());
    assert_eq!((first.status, second.status), (202, 200));
    let id = text(&first.envelope()["operation_id"]);
    assert_eq!((&second.data()["operation"]["id"], &second.data()["replayed"]), (&json!(id), &json!(true)));
    let changed = sandbox.post("", "plain-http", "command.run", shell(&sandbox, "true"));
    assert_eq!(changed.error(409)["details"]["retry"], "new_id");

    let log = sandbox.get(&format!("/api/v1/operations/{id}/logs?wait=60")).data();
    assert_eq!(log["items"], json!([{ "stream": "stdout", "text": "hello\n" }]));
    let show = |wait| {
        sandbox.get(&format!("/api/v1/operations/{id}?wait={wait}")).data()["operation"]["state"].take()
    };
    assert_eq!(show("0.05"), "running");
    assert_eq!(sandbox.post("", "cancel-it", "operation.cancel", json!({ "operation_id": id })).status, 202);
    assert_eq!(show("60"), "cancelled");
    assert_eq!(items(&sandbox.coyard(["audit", &id]).data())[0]["door"], "http");
}

#[test]
fn a_failed_operation_is_still_a_successful_reply() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let reply = sandbox.post("?wait=60", "will-fail", "command.run", shell(&sandbox, "exit 3"));
    assert_eq!((reply.status, &reply.data()["operation"]["exit_code"]), (202, &json!(3)));
    sandbox.sh(&["--key", "will-fail"], "exit 3").run().exits(3).said("replaying");
}

#[test]
fn without_env_a_command_gets_four_variables() {
    let sandbox = Sandbox::new();
    let mut daemon =
        sandbox.coyard(["daemon", "serve"]).env("USER", "ada").env("LANG", "C").env("A", "1").spawn();
    daemon.says("listening");
    let names = |env: Value| {
        let body = json!({ "kind": "command.run", "project": sandbox.project, "request": { "argv": ["env"] }, "env": env });
        let printed = text(&submit(&sandbox, body.to_string().as_bytes()).data()["output_tail"]);
        printed.lines().map(|line| line.split('=').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names(Value::Null), ["COYARD_OPERATION_ID", "HOME", "LANG", "PATH", "USER"]);
    assert_eq!(names(json!({ "B": "2" })), ["B", "COYARD_OPERATION_ID"]);
    sandbox.coyard(["daemon", "stop"]).ok();
}

#[test]
fn a_bad_mutation_names_its_cause_and_records_nothing() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let run = |request: Value| {
        json!({ "kind": "command.run", "project": sandbox.project, "request": request }).to_string()
    };
    for (body, status, cause) in [
        ("{".to_owned(), 400, "JSON"),
        ("[]".to_owned(), 400, "object"),
        ("[".repeat(100_000), 400, "JSON"),
        (json!({ "project": "/" }).to_string(), 400, "kind"),
        (json!({ "kind": "command.rnu", "project": "/" }).to_string(), 400, "command.run"),
        (json!({ "kind": "queue.pause", "project": "relative" }).to_string(), 400, "absolute"),
        (run(json!({ "argv": [] })), 400, "argv"),
        (run(json!({ "argv": "true" })), 400, "argv"),
        (run(json!({ "argv": ["a\0b"] })), 400, "NUL"),
        (run(json!({ "argv": ["true"], "cdw": "/" })), 400, "cdw"),
        (run(json!({ "argv": ["true"], "cwd": "." })), 400, "absolute"),
        (run(json!({ "argv": ["true"], "cwd": sandbox.root.join("missing") })), 404, "missing"),
    ] {
        let error = submit(&sandbox, body.as_bytes()).error(status);
        mentions(&error, cause);
        assert_eq!(error["details"]["retry"], "same_id");
    }
    let keyless = request("POST", "/api/v1/operations", &[], run(json!({ "argv": ["true"] })).as_bytes());
    mentions(&Response::of(sandbox.connect(), &keyless).error(400), "Idempotency-Key");
    assert!(sandbox.list(&["--all-projects"]).is_empty());
}

#[test]
fn a_bad_query_gets_the_status_of_its_code() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    for (target, status) in [
        ("/nowhere", 404),
        ("/api/v1/operations/ZZZZZZZZ", 404),
        ("/api/v1/operations?limit=many", 400),
        ("/api/v1/operations?lmit=1", 400),
        ("/api/v1/events?after=-1", 400),
        ("/api/v1/events?wait=soon", 400),
    ] {
        sandbox.get(target).error(status);
    }
    let reply = Response::of(sandbox.connect(), &request("DELETE", "/api/v1/operations", &[], b""));
    assert_eq!(
        (&reply.error(405)["code"], reply.header("Allow")),
        (&json!("invalid_argument"), Some("GET, POST"))
    );
}

#[test]
fn one_connection_serves_pipelined_chunked_and_expectant_requests() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let mut stream = BufReader::new(sandbox.connect());
    let head = "POST /api/v1/operations HTTP/1.1\r\nHost: coyard\r\nidempotency-key: chunked-key\r\nExpect: 100-continue\r\n\
                Transfer-Encoding: chunked\r\n\r\n";
    stream.get_mut().write_all(head.as_bytes()).unwrap();
    assert_eq!(Response::read(&mut stream).status, 100);
    let body = json!({ "kind": "queue.pause", "project": sandbox.project }).to_string();
    let chunks: String = body.chars().map(|c| format!("{}\r\n{c}\r\n", c.len_utf8())).collect();
    let rest =
        format!("{chunks}0\r\n\r\nHEAD /api/v1/status HTTP/1.1\r\nHost: coyard\r\nConnection: close\r\n\r\n");
    stream.get_mut().write_all(rest.as_bytes()).unwrap();
    assert_eq!(Response::read(&mut stream).data()["paused"], true);
    let last = Response::read(&mut stream);
    assert_eq!((last.status, last.body.len()), (200, 0));
}
