//! What a browser sends, by hand.

use std::net::TcpStream;

use crate::support::http::{Response, request};
use crate::support::*;

#[derive(Clone)]
pub struct Browser {
    pub port: u16,
    /// `name=value`, or empty before signing in.
    pub cookie: String,
    pub csrf_token: String,
}

impl Browser {
    /// One that is not signed in, and the bootstrap token that `ui` printed.
    pub fn invited(ui: Coyard) -> (Self, String) {
        let url = ui.ok().stdout();
        let (port, token) =
            url.trim().strip_prefix("http://127.0.0.1:").unwrap().split_once("/#token=").unwrap();
        (
            Self { port: port.parse().unwrap(), cookie: String::new(), csrf_token: String::new() },
            token.to_owned(),
        )
    }

    pub fn signed_in_by(ui: Coyard) -> Self {
        let (browser, token) = Self::invited(ui);
        let reply = browser.exchange(&token);
        let csrf_token = reply.data()["csrf_token"].as_str().unwrap().to_owned();
        let cookie = reply.header("Set-Cookie").unwrap().split(';').next().unwrap().to_owned();
        Self { cookie, csrf_token, ..browser }
    }

    pub fn signed_in(sandbox: &Sandbox) -> Self {
        Self::signed_in_by(sandbox.coyard(["ui", "--print"]))
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The bytes of a request with the page's own headers, except for `changes`. An empty value leaves one out.
    pub fn request(&self, method: &str, target: &str, changes: &[(&str, &str)], body: &str) -> Vec<u8> {
        let (host, origin) = (format!("127.0.0.1:{}", self.port), self.origin());
        let usual = [
            ("Host", host.as_str()),
            ("Origin", &origin),
            ("Cookie", &self.cookie),
            ("X-CSRF-Token", &self.csrf_token),
        ];
        let kept = usual.into_iter().filter(|(name, _)| changes.iter().all(|(other, _)| other != name));
        let headers: Vec<_> =
            kept.chain(changes.iter().copied()).filter(|(_, value)| !value.is_empty()).collect();
        request(method, target, &headers, body.as_bytes())
    }

    /// Checks the headers that every reply must have.
    #[track_caller]
    pub fn send(&self, method: &str, target: &str, changes: &[(&str, &str)], body: &str) -> Response {
        let reply = Response::of(self.connect(), &self.request(method, target, changes, body));
        assert_guarded(&reply);
        reply
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Response {
        self.send("GET", target, &[], "")
    }

    #[track_caller]
    pub fn exchange(&self, token: &str) -> Response {
        self.send("POST", "/api/v1/session", &[], &json!({ "token": token }).to_string())
    }

    #[track_caller]
    pub fn submit(&self, sandbox: &Sandbox, key: &str, kind: &str, fields: Value) -> Response {
        let body = json!({ "kind": kind, "project": sandbox.project, "request": fields });
        self.send("POST", "/api/v1/operations?wait=50", &[("Idempotency-Key", key)], &body.to_string())
    }
}

pub const UPGRADE: [(&str, &str); 4] = [
    ("Connection", "keep-alive, Upgrade"),
    ("Upgrade", "websocket"),
    ("Sec-WebSocket-Version", "13"),
    ("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ=="),
];

#[track_caller]
pub fn assert_guarded(reply: &Response) {
    let policy = reply.header("Content-Security-Policy").unwrap();
    assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
    let fixed =
        ["Referrer-Policy", "X-Content-Type-Options", "X-Frame-Options"].map(|name| reply.header(name));
    assert_eq!(fixed, ["no-referrer", "nosniff", "DENY"].map(Some));
}
