//! Either of the daemon's listeners, as a client that may use it sees it.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::browser::Browser;
use crate::support::http::Response;
use crate::support::*;

pub struct Listener<'a> {
    sandbox: &'a Sandbox,
    browser: Option<Browser>,
}

impl<'a> Listener<'a> {
    pub fn both(sandbox: &'a Sandbox) -> [Self; 2] {
        [None, Some(Browser::signed_in(sandbox))].map(|browser| Self { sandbox, browser })
    }

    /// Reading, writing and shutting down are the same calls for either family of socket, so one type serves.
    pub fn connect(&self) -> UnixStream {
        self.browser.as_ref().map_or_else(|| self.sandbox.connect(), |it| OwnedFd::from(it.connect()).into())
    }

    /// A request's first line and the headers that let it in. More headers, and the blank line, are yet to come.
    pub fn opening(&self, method: &str, target: &str) -> String {
        let credentials = self.browser.as_ref().map(|it| {
            let Browser { port, cookie, csrf_token } = it;
            let origin = it.origin();
            format!("Host: 127.0.0.1:{port}\r\nOrigin: {origin}\r\nCookie: {cookie}\r\nX-CSRF-Token: {csrf_token}\r\n")
        });
        format!(
            "{method} /api/v1{target} HTTP/1.1\r\n{}",
            credentials.as_deref().unwrap_or("Host: coyard\r\n")
        )
    }

    pub fn get(&self, target: &str) -> String {
        self.opening("GET", target) + "\r\n"
    }

    /// The head of a mutation whose body is framed as `framing` says.
    pub fn post(&self, framing: &str) -> String {
        let key = crate::helpers::fresh_id();
        format!("{}Idempotency-Key: {key}\r\n{framing}\r\n\r\n", self.opening("POST", "/operations"))
    }

    /// The body of a mutation that either listener accepts.
    pub fn pause(&self) -> String {
        json!({ "kind": "queue.pause", "project": self.sandbox.project }).to_string()
    }

    pub fn send(&self, request: impl AsRef<[u8]>) -> Response {
        Response::of(self.connect(), request.as_ref())
    }

    /// Sends `request`, says that nothing more will come, and returns all that the daemon sends back.
    pub fn send_last(&self, request: &[u8]) -> Vec<u8> {
        let (mut stream, mut replies) = (self.connect(), Vec::new());
        stream.write_all(request).and_then(|()| stream.shutdown(Shutdown::Write)).ok();
        let read = stream.read_to_end(&mut replies);
        assert!(!read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock), "the daemon hung");
        replies
    }
}
