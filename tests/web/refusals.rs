//! All that the browser's listener refuses. [`Browser::send`] checks the protective headers of every reply.

use crate::browser::{Browser, UPGRADE, assert_guarded};
use crate::support::http::Response;
use crate::support::*;

const EVENTS: &str = "/ws/v1/events";
const OPERATIONS: &str = "/api/v1/operations";

fn pause(sandbox: &Sandbox) -> Value {
    json!({ "kind": "queue.pause", "project": sandbox.project })
}

fn assert_nothing_happened(sandbox: &Sandbox) {
    assert_eq!(sandbox.get(OPERATIONS).data()["items"], json!([]));
}

#[test]
fn only_the_pages_own_files_are_served_without_the_cookie() {
    let sandbox = Sandbox::new();
    let signed_in = Browser::signed_in(&sandbox);
    let (name, _) = signed_in.cookie.split_once('=').unwrap();
    for cookie in [String::new(), format!("{name}="), format!("{name}={}", signed_in.csrf_token)] {
        let browser = Browser { cookie, ..signed_in.clone() };
        assert_eq!(browser.get("/").header("Content-Type"), Some("text/html; charset=utf-8"));
        for target in
            [OPERATIONS, "/api/v1/status", "/api/v1/operations/last/output", "/nowhere", "/../Cargo.toml"]
        {
            browser.get(target).error(401);
        }
        browser.send("GET", EVENTS, &UPGRADE, "").error(401);
        browser.submit(&sandbox, "some-key", "queue.pause", json!({})).error(401);
    }
    signed_in.get("/nowhere").error(404);
    signed_in.send("POST", "/", &[], "").error(405);
    assert_nothing_happened(&sandbox);
}

#[test]
fn a_foreign_host_or_origin_is_refused_on_every_route() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    let (_, token) = Browser::invited(sandbox.coyard(["ui", "--print"]));
    let (port, other_port) = (browser.port, browser.port - 1);
    let foreign = [
        ("Host", "127.0.0.1".to_owned()),
        ("Host", format!("localhost:{port}")),
        ("Host", format!("rebound.example:{port}")),
        ("Origin", "null".to_owned()),
        ("Origin", format!("http://127.0.0.1:{other_port}")),
        ("Origin", format!("https://127.0.0.1:{port}")),
        ("Origin", format!("http://127.0.0.1:{port}.example")),
    ];
    let routes = [
        ("GET", "/", String::new()),
        ("GET", "/api/v1/status", String::new()),
        ("GET", EVENTS, String::new()),
        ("OPTIONS", OPERATIONS, String::new()),
        ("POST", OPERATIONS, pause(&sandbox).to_string()),
        ("POST", "/api/v1/session", json!({ "token": token }).to_string()),
    ];
    for (name, value) in &foreign {
        let headers = [&UPGRADE[..], &[("Idempotency-Key", "some-key"), (name, value)]].concat();
        for (method, target, body) in &routes {
            browser.send(method, target, &headers, body).error(403);
        }
    }
    browser.send("GET", "/api/v1/status", &[("Origin", ""), ("Sec-Fetch-Site", "same-site")], "").error(403);
    assert_nothing_happened(&sandbox);
    browser.exchange(&token).data();
}

#[test]
fn a_websocket_needs_an_origin() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    browser.send("GET", EVENTS, &[&UPGRADE[..], &[("Origin", "")]].concat(), "").error(403);
    assert_eq!(browser.send("GET", EVENTS, &UPGRADE, "").status, 101);
}

#[test]
fn a_mutation_needs_its_own_sessions_csrf_token_and_a_key() {
    let sandbox = Sandbox::new();
    let [browser, other] = [(); 2].map(|()| Browser::signed_in(&sandbox));
    let body = pause(&sandbox).to_string();
    let post = |csrf_token: &str, key: &str| {
        browser.send("POST", OPERATIONS, &[("X-CSRF-Token", csrf_token), ("Idempotency-Key", key)], &body)
    };
    for wrong in ["", "wrong", &other.csrf_token, browser.cookie.split_once('=').unwrap().1] {
        assert_eq!(post(wrong, "some-key").error(403)["details"]["retry"], "same_id");
    }
    post(&browser.csrf_token, "").error(400);
    assert_nothing_happened(&sandbox);

    assert_eq!([(); 2].map(|()| post(&browser.csrf_token, "some-key").status), [202, 200]);
    assert_eq!(browser.get("/api/v1/audit").data()["items"][0]["door"], "browser");
}

#[test]
fn a_browser_supplies_no_command_line_and_no_variable() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    browser.submit(&sandbox, "some-key", "command.run", json!({ "argv": ["true"] })).error(403);
    browser.submit(&sandbox, "some-key", "command.batch", json!({ "commands": ["true"] })).error(403);
    sandbox.write("coyard.toml", "[actions.greet]\nrun = 'echo'");
    browser
        .submit(&sandbox, "some-key", "action.run", json!({ "action": "greet", "args": ["x"] }))
        .error(403);
    for (field, value) in [
        ("env", json!({ "PATH": "/tmp" })),
        ("env", json!({})),
        ("umask", json!(0)),
        ("terminal", json!([0])),
    ] {
        let mut body = pause(&sandbox);
        body[field] = value;
        let headers = [("Idempotency-Key", "some-key"), ("Coyard-Door", "cli")];
        let refusal = browser.send("POST", OPERATIONS, &headers, &body.to_string()).error(403);
        assert_eq!(refusal["details"]["argument"], field);
    }
    browser.send("POST", "/api/v1/daemon/stop", &[], "").error(404);
    assert_nothing_happened(&sandbox);
}

#[test]
fn the_kinds_that_a_browser_may_ask_for_are_these() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    let described: Value = serde_json::from_slice(&sandbox.get("/schemas/openapi.json").body).unwrap();
    let schemas = described["components"]["schemas"].as_object().unwrap().values();
    let kinds = schemas.filter_map(|schema| schema["properties"]["kind"]["const"].as_str());
    let probe =
        |kind: &&str| browser.submit(&sandbox, "some-key", kind, json!({ "unknown": 0 })).status != 403;
    let mut allowed: Vec<_> = kinds.filter(probe).collect();
    allowed.sort_unstable();
    // None of these takes a command line, returns a token, or erases or cleans anything.
    let expected = "action.run fleet.start fleet.stop inbox.ack message.send operation.cancel operation.promote \
                    operation.retry queue.pause queue.resume service.down service.restart service.up task.cancel \
                    task.close task.create task.edit task.integrate task.recover task.reject";
    assert_eq!(allowed.join(" "), expected);
}

#[test]
fn replies_to_what_cannot_be_read_are_guarded_too() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    let oversized =
        format!("POST {OPERATIONS} HTTP/1.1\r\nHost: coyard\r\nContent-Length: {}\r\n\r\n", 5 << 20);
    let long_head = browser.request("GET", "/", &[("Padding", &"x".repeat(70_000))], "");
    for (request, status) in [(&b"hello\r\n\r\n"[..], 400), (oversized.as_bytes(), 413), (&long_head, 431)] {
        let reply = Response::of(browser.connect(), request);
        assert_guarded(&reply);
        assert_eq!(reply.error(status)["details"].get("retry").is_some(), status == 413);
    }
}

#[test]
fn loopback_connections_are_limited_apart_from_the_sockets() {
    let sandbox = Sandbox::new();
    let (browser, _) = Browser::invited(sandbox.coyard(["ui", "--print"]));
    let open: Vec<_> = (0..128 + 64).map(|_| browser.connect()).collect();
    // The last 64 are the reserve, and stay open only until their one request.
    for connection in &open[..128] {
        assert_eq!(Response::of(connection, &browser.request("GET", "/", &[], "")).status, 200);
    }
    let refusal = Response::of(browser.connect(), b"");
    assert_guarded(&refusal);
    assert!(refusal.error(503)["message"].as_str().unwrap().contains("128"));
    sandbox.get("/api/v1/status").data();
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn another_users_connection_is_refused_whatever_it_presents() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    // SAFETY: neither call takes a pointer.
    let is_root = unsafe { libc::geteuid() } == 0;
    let as_nobody = || {
        // A socket belongs to the file-system user of the thread that makes it, which only root may change.
        unsafe { libc::setfsuid(65534) };
        browser.get("/api/v1/status").status
    };
    let status = std::thread::scope(|scope| scope.spawn(as_nobody).join().unwrap());
    assert_eq!(status, if is_root { 403 } else { 200 });
    if !is_root {
        eprintln!("not root, so only this user's own connection was checked");
    }
}
