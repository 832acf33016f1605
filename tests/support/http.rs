//! HTTP by hand, so that tests depend on nothing of coyard's own client.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use serde_json::Value;

use super::{PATIENCE, Sandbox, schema};

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// The bytes of a request. It gets a `Host` header if `headers` has none.
pub fn request(method: &str, target: &str, headers: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
    let host = headers.iter().all(|(name, _)| *name != "Host").then_some(&("Host", "coyard"));
    let headers: String =
        host.into_iter().chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    [
        format!("{method} {target} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n", body.len()).as_bytes(),
        body,
    ]
    .concat()
}

impl Response {
    /// Sends `request` and reads one reply, even if the server stops reading early.
    pub fn of(mut stream: impl Read + Write, request: &[u8]) -> Self {
        stream.write_all(request).ok();
        Self::read(&mut BufReader::new(stream))
    }

    pub fn read(stream: &mut impl BufRead) -> Self {
        let mut lines = stream.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let status = lines.next().expect("there was no reply").split(' ').nth(1).unwrap().parse().unwrap();
        let header =
            |line: String| line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
        let mut response = Self { status, headers: lines.filter_map(header).collect(), body: Vec::new() };
        if response.header("Transfer-Encoding").is_some() {
            chunked_transfer::Decoder::new(stream).read_to_end(&mut response.body).unwrap();
        } else if let Some(length) = response.header("Content-Length") {
            stream.take(length.parse().unwrap()).read_to_end(&mut response.body).unwrap();
        }
        response
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn envelope(&self) -> Value {
        let envelope =
            serde_json::from_slice(&self.body).unwrap_or_else(|fault| panic!("{fault}: {}", self.text()));
        schema::check_envelope(&envelope);
        envelope
    }

    #[track_caller]
    pub fn data(&self) -> Value {
        assert!(matches!(self.status, 200 | 202), "{} {}", self.status, self.text());
        self.envelope()["data"].take()
    }

    #[track_caller]
    pub fn error(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text());
        self.envelope()["error"].take()
    }
}

/// These need the daemon to be running already.
impl Sandbox {
    pub fn connect(&self) -> UnixStream {
        let stream = UnixStream::connect(self.home.join("coyard.sock")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    pub fn get(&self, target: &str) -> Response {
        Response::of(self.connect(), &request("GET", target, &[], b""))
    }

    /// Submits a mutation in the project. `query` is empty, or like `?wait=30`.
    pub fn post(&self, query: &str, key: &str, kind: &str, fields: Value) -> Response {
        let body =
            serde_json::json!({ "kind": kind, "project": self.project, "request": fields }).to_string();
        let target = format!("/api/v1/operations{query}");
        Response::of(self.connect(), &request("POST", &target, &[("Idempotency-Key", key)], body.as_bytes()))
    }
}
