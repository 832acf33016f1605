//! Reading one request at a time from a connection, within limits of size and time.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use tiny_http::Method;

use crate::contract::Error;
use crate::contract::request::{API_ROOT, LARGEST_BODY, Submission};
use crate::platform::socket::Socket;

const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 128;
/// For a first request to begin, and for any head to arrive once it has begun.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_TIMEOUT: Duration = Duration::from_mins(1);
/// For the peer to take any part of a reply.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Request {
    pub method: Method,
    /// The path and query string.
    pub target: String,
    /// From an absolute target, or else from `Host`.
    pub authority: String,
    headers: Vec<(String, Vec<u8>)>,
    pub body: Vec<u8>,
    pub is_http_1_0: bool,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        let query = self.target.split_once('?').unwrap_or_default().1;
        query.split('&').any(|pair| pair.split('=').next() == Some(name))
    }

    /// Sets `authority`, and takes it out of `target`, as RFC 9112 section 3.2 says.
    fn resolve_target(mut self) -> Result<Self, ReadError> {
        let mut authority = match self.headers("Host").collect::<Vec<_>>()[..] {
            [host] => host.to_owned(),
            [] if self.is_http_1_0 => String::new(),
            _ => return refused(400, "an HTTP/1.1 request needs exactly one Host header"),
        };
        if let Some((scheme, rest)) = self.target.split_once("://")
            && scheme.eq_ignore_ascii_case("http")
        {
            let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            (authority, self.target) =
                (host.to_owned(), format!("/{}", path.strip_prefix('/').unwrap_or(path)));
        }
        if !authority
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-._~%!$&'()*+,;=:[]".contains(&byte))
        {
            return refused(400, "the request's Host is not a host name and a port");
        }
        Ok(Self { authority, ..self })
    }

    /// Every value of a header. One that is not UTF-8 reads as empty.
    pub fn headers<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let named = self.headers.iter().filter(move |(other, _)| other.eq_ignore_ascii_case(name));
        named.map(|(_, value)| str::from_utf8(value).unwrap_or_default().trim_ascii())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    /// Whether a header that is a comma-separated list holds `token`.
    pub fn lists(&self, name: &str, token: &str) -> bool {
        self.headers(name)
            .flat_map(|value| value.split(','))
            .any(|item| item.trim().eq_ignore_ascii_case(token))
    }

    /// Names and values. Each is read apart, since other programs' cookies need not be UTF-8.
    pub fn cookies(&self) -> impl Iterator<Item = (&str, &str)> {
        let lists = self.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("Cookie"));
        let pairs = lists.flat_map(|(_, list)| list.split(|&byte| byte == b';'));
        pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim_ascii().split_once('='))
    }

    pub fn is_mutation(&self) -> bool {
        self.method == Method::Post && self.path().strip_prefix(API_ROOT) == Some(Submission::PATH)
    }

    pub fn is_last(&self) -> bool {
        self.is_http_1_0 || self.lists("Connection", "close")
    }
}

pub enum ReadError {
    /// The peer left, or sent nothing in time.
    Closed,
    /// With the status of the reply.
    Invalid(u16, Error),
    InvalidMutation(u16, Error),
}

fn refused<T>(status: u16, message: impl Into<String>) -> Result<T, ReadError> {
    Err(ReadError::Invalid(status, Error::invalid(message)))
}

fn unreadable(part: &str, cause: &io::Error) -> ReadError {
    let message = match cause.kind() {
        io::ErrorKind::WouldBlock => format!("the request's {part} did not arrive in time"),
        io::ErrorKind::UnexpectedEof => format!("the request's {part} was cut short"),
        _ if cause.raw_os_error().is_some() => {
            return ReadError::Invalid(503, Error::unavailable(format!("cannot read the request: {cause}")));
        }
        _ => format!("the request's {part} is malformed: {cause}"),
    };
    ReadError::Invalid(400, Error::invalid(message))
}

pub struct Connection {
    pub socket: Socket,
    buffer: Vec<u8>,
    /// How much of the buffer has been used.
    consumed: usize,
    is_new: bool,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        Self { socket, buffer: Vec::new(), consumed: 0, is_new: true }
    }

    pub fn read_request(&mut self) -> Result<Request, ReadError> {
        self.socket.write_timeout = Some(WRITE_TIMEOUT);
        self.socket.received.clear();
        let mut request = self.read_head()?;
        self.socket.read_deadline = Some(Instant::now() + BODY_TIMEOUT);
        request.body = self.read_body(&request).map_err(|error| match error {
            ReadError::Invalid(status, error) if request.is_mutation() => {
                ReadError::InvalidMutation(status, error)
            }
            other => other,
        })?;
        Ok(request)
    }

    /// Reads more into the buffer, and drops what has been used.
    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        // A peer that never pauses would otherwise never meet the deadline.
        if self.socket.read_deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let mut block = [0; 16 << 10];
        match self.socket.read(&mut block)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.buffer.write_all(&block[..count]),
        }
    }

    fn read_head(&mut self) -> Result<Request, ReadError> {
        let timeout = if std::mem::take(&mut self.is_new) { HEAD_TIMEOUT } else { IDLE_TIMEOUT };
        if self.consumed == self.buffer.len() {
            self.socket.read_deadline = Some(Instant::now() + timeout);
            self.fill().map_err(|cause| match cause.raw_os_error() {
                Some(libc::EMFILE) => unreadable("head", &cause),
                _ => ReadError::Closed,
            })?;
        }
        self.socket.read_deadline = Some(Instant::now() + HEAD_TIMEOUT);
        loop {
            let unread = &self.buffer[self.consumed..];
            let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
            let mut head = httparse::Request::new(&mut headers);
            match head.parse(&unread[..unread.len().min(MAX_HEAD)]) {
                Ok(httparse::Status::Complete(length)) => {
                    let Some(Ok(method)) = head.method.map(str::parse) else {
                        return refused(400, "unreadable method");
                    };
                    let request = Request {
                        method,
                        target: head.path.unwrap_or_default().to_owned(),
                        headers: head
                            .headers
                            .iter()
                            .map(|it| (it.name.to_owned(), it.value.to_vec()))
                            .collect(),
                        authority: String::new(),
                        body: Vec::new(),
                        is_http_1_0: head.version == Some(0),
                    };
                    self.consumed += length;
                    return request.resolve_target();
                }
                Ok(_) if unread.len() >= MAX_HEAD => {
                    return refused(431, "the request's head is over the limit of 64 KiB");
                }
                Ok(_) => self.fill().map_err(|cause| unreadable("head", &cause))?,
                Err(httparse::Error::TooManyHeaders) => {
                    return refused(431, format!("the request is over the limit of {MAX_HEADERS} headers"));
                }
                Err(cause) => return refused(400, format!("this is not an HTTP/1.1 request: {cause}")),
            }
        }
    }

    fn read_body(&mut self, request: &Request) -> Result<Vec<u8>, ReadError> {
        let too_large = || refused(413, "the request's body is over the limit of 4 MiB");
        let (lengths, encodings) = (request.headers("Content-Length"), request.headers("Transfer-Encoding"));
        let length = match (&lengths.collect::<Vec<_>>()[..], &encodings.collect::<Vec<_>>()[..]) {
            ([], []) => return Ok(Vec::new()),
            ([digits], []) if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                match digits.parse() {
                    Ok(length @ ..=LARGEST_BODY) => Some(length),
                    _ => return too_large(),
                }
            }
            ([], [encoding]) if encoding.eq_ignore_ascii_case("chunked") => None,
            _ => {
                return refused(
                    400,
                    "a body needs either one valid Content-Length or `Transfer-Encoding: chunked`",
                );
            }
        };
        if request.lists("Expect", "100-continue") && !request.is_http_1_0 {
            self.socket.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").map_err(|_| ReadError::Closed)?;
        }
        let mut body = Vec::new();
        let read = match length {
            Some(length) => self.take(length as u64).read_to_end(&mut body),
            None => chunked_transfer::Decoder::new(self).take(LARGEST_BODY as u64 + 1).read_to_end(&mut body),
        };
        read.map_err(|cause| unreadable("body", &cause))?;
        if body.len() > LARGEST_BODY { too_large() } else { Ok(body) }
    }

    /// Closes after a refusal. Closing on unread bytes would reset the connection before the peer reads the reply.
    pub fn linger(mut self) {
        self.socket.shutdown(Shutdown::Write);
        self.socket.read_deadline = Some(Instant::now() + Duration::from_secs(2));
        io::copy(&mut self, &mut io::sink()).ok();
    }
}

/// Reads a body. The end of the connection is an error, since a body always says how long it is.
impl Read for Connection {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.consumed == self.buffer.len() {
            self.fill()?;
        }
        let count = (&self.buffer[self.consumed..]).read(into)?;
        self.consumed += count;
        Ok(count)
    }
}
