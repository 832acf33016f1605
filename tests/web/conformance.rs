//! What RFC 9110, 9112 and 6455 require of a server, on both listeners.

use std::io::{BufReader, Read, Write};

use crate::browser::{Browser, UPGRADE};
use crate::support::http::{Response, request};
use crate::support::*;

fn send(sandbox: &Sandbox, head: &str) -> Response {
    Response::of(sandbox.connect(), format!("{head}\r\n\r\n").as_bytes())
}

#[test]
fn an_absolute_target_is_served_and_its_authority_replaces_the_host() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    assert_eq!(sandbox.get("HTTP://coyard/api/v1/operations?limit=1").data()["items"], json!([]));

    let own = browser.origin();
    assert_eq!(browser.send("GET", &format!("{own}/api/v1/status"), &[("Host", "other")], "").status, 200);
    assert!(browser.get(&own).text().contains("<script"));
    browser.get("http://other.example/api/v1/status").error(403);
    browser.get(&own.replace("//", "//user@")).error(400);
}

#[test]
fn http_1_1_needs_exactly_one_valid_host() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    for hosts in ["", "\r\nHost: a\r\nHost: a", "\r\nHost: a b"] {
        let head = format!("GET /api/v1/status HTTP/1.1{hosts}");
        assert!(send(&sandbox, &head).error(400)["message"].as_str().unwrap().contains("Host"));
        Response::of(browser.connect(), format!("{head}\r\n\r\n").as_bytes()).error(400);
    }
    assert_eq!(send(&sandbox, "GET /api/v1/status HTTP/1.0").status, 200);
}

#[test]
fn a_401_has_a_challenge() {
    let sandbox = Sandbox::new();
    let (stranger, _) = Browser::invited(sandbox.coyard(["ui", "--print"]));
    let body = json!({ "kind": "queue.pause", "project": sandbox.project }).to_string();
    for (method, target) in [("GET", "/api/v1/status"), ("POST", "/api/v1/operations")] {
        let sent = request(method, target, &[("Authorization", "Bearer wrong")], body.as_bytes());
        let replies = [Response::of(sandbox.connect(), &sent), stranger.send(method, target, &[], &body)];
        for (reply, scheme) in replies.iter().zip(["Bearer ", "Cookie "]) {
            reply.error(401);
            assert!(reply.header("WWW-Authenticate").unwrap().starts_with(scheme));
        }
    }
}

#[test]
fn a_bad_websocket_handshake_is_told_the_version() {
    let sandbox = Sandbox::new();
    let browser = Browser::signed_in(&sandbox);
    for wrong in [("Sec-WebSocket-Version", "14"), ("Sec-WebSocket-Key", "short")] {
        let headers = UPGRADE.map(|header| if header.0 == wrong.0 { wrong } else { header });
        let local = Response::of(sandbox.connect(), &request("GET", "/ws/v1/events", &headers, b""));
        for reply in [local, browser.send("GET", "/ws/v1/events", &headers, "")] {
            reply.error(400);
            assert_eq!(reply.header("Sec-WebSocket-Version"), Some("13"));
        }
    }
}

#[test]
fn an_unmasked_frame_closes_the_websocket_with_1002() {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let mut stream = BufReader::new(sandbox.connect());
    stream.get_mut().write_all(&request("GET", "/ws/v1/events", &UPGRADE, b"")).unwrap();
    assert_eq!(Response::read(&mut stream).status, 101);
    stream.get_mut().write_all(&[0x81, 0]).unwrap();
    let mut frames = Vec::new();
    stream.read_to_end(&mut frames).unwrap();
    assert!(frames.ends_with(&[0x88, 2, 0x03, 0xea]), "{frames:?}");
}

#[test]
fn a_stream_has_no_body_for_head_and_no_chunks_for_http_1_0() {
    let sandbox = Sandbox::new();
    let id = sandbox.detach(&[], "echo hello");
    sandbox.ended(&id);
    for (method, version, body) in [("HEAD", "1.1", ""), ("GET", "1.0", "hello\n")] {
        let (mut stream, mut reply) = (sandbox.connect(), String::new());
        write!(stream, "{method} /api/v1/operations/{id}/output HTTP/{version}\r\nHost: coyard\r\n\r\n")
            .unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, sent) = reply.split_once("\r\n\r\n").unwrap();
        assert_eq!((sent, head.contains("chunked")), (body, version == "1.1"), "{head}");
    }
}
