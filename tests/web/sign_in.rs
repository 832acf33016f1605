//! `coyard ui`, the exchange of its token, and how long a sign-in lasts.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use crate::browser::Browser;
use crate::support::http::{Response, request};
use crate::support::*;

#[test]
fn a_token_buys_one_strict_cookie_and_one_csrf_token() {
    let sandbox = Sandbox::new();
    let (browser, token) = Browser::invited(sandbox.coyard(["ui", "--print"]));
    browser.exchange(&token[1..]).error(401);
    let reply = browser.exchange(&token);
    let cookie: Vec<_> = reply.header("Set-Cookie").unwrap().split("; ").collect();
    assert_eq!(cookie[1..], ["Path=/", "Max-Age=28800", "HttpOnly", "SameSite=Strict"]);
    assert_eq!(reply.header("Cache-Control"), Some("no-store"));
    assert_eq!(reply.data()["project"], json!(sandbox.project));

    // Neither the spent token nor the cookie yields the CSRF token again.
    let browser = Browser { cookie: cookie[0].to_owned(), ..browser };
    assert!(browser.exchange(&token).error(401)["message"].as_str().unwrap().contains("coyard ui"));
    browser.send("POST", "/api/v1/session", &[], "").error(400);
    browser.get("/api/v1/session").error(405);
    browser.get("/api/v1/status").data();
}

#[test]
fn each_half_of_signing_in_has_its_own_listener() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    browser.send("POST", "/api/v1/bootstrap-tokens", &[], "").error(404);

    let post = |path: &str, headers: &[_], body: &str| {
        Response::of(sandbox.connect(), &request("POST", path, headers, body.as_bytes()))
    };
    post("/api/v1/bootstrap-tokens", &[("Authorization", "Bearer wrong")], "").error(401);
    sandbox.get("/api/v1/bootstrap-tokens").error(405);
    let invitation = post("/api/v1/bootstrap-tokens", &[], "");
    assert_eq!(invitation.header("Cache-Control"), Some("no-store"));
    let token = invitation.data()["token"].as_str().unwrap().to_owned();
    post("/api/v1/session", &[], &json!({ "token": token }).to_string()).error(404);
    browser.exchange(&token).data();
}

#[test]
fn an_agent_cannot_sign_a_browser_in() {
    let sandbox = Sandbox::new();
    let lead = sandbox.coyard(["agent", "add", "ada", "--role", "lead"]).data();
    let ui = sandbox.coyard(["ui"]).env("COYARD_TOKEN_FILE", lead["token_file"].as_str().unwrap());
    assert_eq!(ui.error(6)["code"], "permission_denied");
}

#[test]
fn ui_opens_the_link_unless_it_is_only_to_print_it() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkfifo opened").ok();
    let opener = sandbox.write("opener", "#!/bin/sh\necho \"$@\" > opened\n");
    std::fs::set_permissions(&opener, PermissionsExt::from_mode(0o755)).unwrap();
    let printed = sandbox.coyard(["ui"]).env("BROWSER", &opener).ok().stdout();
    assert_eq!(sandbox.shell("cat opened").ok().stdout(), printed);

    let ui = |args: &[&str]| sandbox.coyard(args).env("BROWSER", "no-such-browser");
    ui(&["ui"]).ok().said("cannot run no-such-browser").printed("/#token=");
    assert_eq!(ui(&["ui", "--print"]).ok().stderr(), "");
    assert!(ui(&["ui"]).data()["url"].as_str().unwrap().starts_with("http://127.0.0.1:"));
}

#[test]
fn a_sign_in_outlives_a_restart_and_a_crash_but_not_a_stop() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    sandbox.coyard(["daemon", "restart"]).ok();
    browser.submit(&sandbox, "after-restart", "queue.pause", json!({})).data();
    sandbox.kill_daemon();
    sandbox.daemon();
    browser.submit(&sandbox, "after-crash", "queue.resume", json!({})).data();

    sandbox.coyard(["daemon", "stop"]).ok();
    let (next, _) = Browser::invited(sandbox.coyard(["ui", "--print"]));
    Browser { port: next.port, ..browser }.get("/api/v1/status").error(401);
}

#[test]
fn a_stop_after_a_crash_ends_sign_ins_too() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    sandbox.kill_daemon();
    sandbox.coyard(["daemon", "stop"]).ok();
    let (next, _) = Browser::invited(sandbox.coyard(["ui", "--print"]));
    Browser { port: next.port, ..browser }.get("/api/v1/status").error(401);
}

#[test]
fn the_environment_of_ui_is_used_and_never_stored_or_replaced() {
    let sandbox = Sandbox::new();
    let failed = sandbox.detach(&[], "echo \"$COLOUR $(umask)\" >> seen; false");
    sandbox.ended(&failed);
    let browser = Browser::signed_in_by(sandbox.shell("umask 027; COLOUR=ultramarine coyard ui --print"));
    for secret in ["ultramarine", browser.cookie.split_once('=').unwrap().1, &browser.csrf_token] {
        assert!(!sandbox.stores(secret), "{secret}");
    }
    let retry = |key, current_env: bool| {
        let fields = json!({ "operation_id": failed, "current_env": current_env });
        browser.submit(&sandbox, key, "operation.retry", fields)
    };
    retry("first-retry", true).data();
    assert!(sandbox.read("seen").ends_with("\nultramarine 0027\n"));

    sandbox.coyard(["daemon", "restart"]).ok();
    assert_eq!(retry("second-retry", true).error(409)["details"]["needs"], "sign_in");
    assert_eq!(retry("first-retry", true).data()["replayed"], true);
    sandbox.write("coyard.toml", "[services.idle]\nrun = 'sleep 600'");
    browser.submit(&sandbox, "start-it", "service.up", json!({})).error(409);
    browser.submit(&sandbox, "stop-them", "service.down", json!({})).data();
    assert_eq!(retry("second-retry", false).data()["replayed"], false);
}

#[test]
fn two_daemons_share_a_cookie_jar_without_clashing() {
    let sandboxes = [Sandbox::new(), Sandbox::new()];
    let [first, second] = sandboxes.each_ref().map(Browser::signed_in);
    let (name, _) = first.cookie.split_once('=').unwrap();
    assert!(!second.cookie.starts_with(&format!("{name}=")));
    let jar = format!("theme=dark; {name}=planted; {}; {}", second.cookie, first.cookie);
    for browser in [&first, &second] {
        browser.send("GET", "/api/v1/status", &[("Cookie", &jar)], "").data();
    }
    first.send("GET", "/api/v1/status", &[("Cookie", &second.cookie)], "").error(401);
}

#[test]
fn a_port_in_the_settings_is_used_or_named_as_the_fault() {
    let sandbox = Sandbox::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    sandbox.settings(&format!("ui_port = {port}"));
    sandbox.coyard(["ui", "--print"]).run().exits(7).said("ui_port").said(&port.to_string());

    sandbox.settings("");
    let browser = Browser::signed_in(&sandbox);
    sandbox.settings(&format!("ui_port = {}", browser.port));
    assert_eq!(Browser::signed_in(&sandbox).port, browser.port);
    browser.get("/api/v1/status").data();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert!(TcpStream::connect(("127.0.0.1", browser.port)).is_err());
}

#[test]
fn a_stop_after_a_crash_signs_browsers_out_and_keeps_the_port() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    sandbox.kill_daemon();
    sandbox.coyard(["daemon", "stop"]).ok();
    assert_eq!(Browser::signed_in(&sandbox).port, browser.port);
    browser.get("/api/v1/status").error(401);
}
