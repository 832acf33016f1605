//! A mutation is refused if what its caller saw has changed.

use crate::browser::Browser;
use crate::support::http::Response;
use crate::support::*;

fn submit(sandbox: &Sandbox, key: &str, kind: &str, request: &Value, expected: Value) -> Response {
    let body =
        json!({ "kind": kind, "project": sandbox.project, "request": request, "expected": [expected] });
    let headers = [("Idempotency-Key", key)];
    Browser::signed_in(sandbox).send("POST", "/api/v1/operations?wait=50", &headers, &body.to_string())
}

/// The request is refused under `stale`, which leaves its key free, and accepted under `current`.
#[track_caller]
fn check(sandbox: &Sandbox, kind: &str, request: Value, stale: Value, current: Value) {
    let key = format!("key-{kind}-{}", request.to_string().len());
    let error = submit(sandbox, &key, kind, &request, stale.clone()).error(409);
    assert_eq!((&error["details"]["expected"], &error["details"]["retry"]), (&stale, &json!("same_id")));
    assert_eq!(submit(sandbox, &key, kind, &request, current).status, 202);
    assert_eq!(submit(sandbox, &key, kind, &request, stale).data()["replayed"], true);
}

fn project_file(sandbox: &Sandbox) -> Value {
    let target = format!("/api/v1/project-file?project={}", sandbox.project.display());
    json!({ "project_file": sandbox.get(&target).data()["revision"] })
}

#[test]
fn operations_and_queues() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let [first, second, third] = [(); 3].map(|()| sandbox.detach(&[], "true"));
    let state = |state| json!({ "operation": { "id": first, "state": state } });
    check(&sandbox, "operation.cancel", json!({ "operation_id": first }), state("running"), state("queued"));
    let [stale, current] = [second, third].map(|id| json!({ "newest_queued": id }));
    check(&sandbox, "operation.cancel", json!({ "state": ["queued"] }), stale, current);
}

#[test]
fn tasks() {
    let sandbox = Sandbox::new();
    let id = sandbox.coyard(["task", "create", "One"]).data()["task_id"].take();
    let seen = || {
        let updated_at = sandbox.get("/api/v1/tasks").data()["items"][0]["updated_at"].take();
        json!({ "task": { "id": id, "updated_at": updated_at } })
    };
    let open = seen();
    sandbox.coyard(["task", "claim"]).ok();
    let submit = |summary| {
        sandbox.coyard(["task", "submit", id.as_str().unwrap(), "--summary", summary]).ok();
        seen()
    };
    let [first, second] = ["First", "Second"].map(submit);
    check(&sandbox, "task.reject", json!({ "task_id": id, "message": "No" }), first, second);
    check(&sandbox, "task.cancel", json!({ "task_id": id }), open, seen());
}

#[test]
fn fleets() {
    let sandbox = Sandbox::new();
    sandbox.write("coyard.toml", "providers.idle.command = ['true', '{prompt}']");
    sandbox.shell("git init -q").ok();
    let fleet = |state| json!({ "fleet": state });
    check(&sandbox, "fleet.start", json!({ "provider": "idle" }), fleet("paused"), fleet("stopped"));
    check(&sandbox, "fleet.stop", json!({}), fleet("stopped"), fleet("running"));
}

#[test]
fn a_procfile() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let declare = |word: &str| {
        sandbox.write("Procfile", format!("release: echo {word} >> ran"));
        project_file(&sandbox)
    };
    check(&sandbox, "service.up", json!({}), declare("old"), declare("new"));
    assert_eq!(sandbox.read("ran"), "new\n");
}

#[test]
fn the_project_file_and_services() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let declare = |word: &str| {
        sandbox.write(
            "coyard.toml",
            format!("actions.a.run = 'echo {word} >> ran'\nservices.s.run = 'sleep 300'"),
        );
        project_file(&sandbox)
    };
    check(&sandbox, "action.run", json!({ "action": "a" }), declare("old"), declare("new"));
    assert_eq!(sandbox.read("ran"), "new\n");

    let is_changed = || sandbox.get("/api/v1/operations/last/current-plan").data()["is_changed"].take();
    assert_eq!(is_changed(), false);
    declare("newer");
    assert_eq!(is_changed(), true);

    let [active, stopped] = [true, false].map(|it| json!({ "service": { "name": "s", "is_active": it } }));
    check(&sandbox, "service.down", json!({ "services": ["s"] }), active, stopped);
}
