//! One request and its reply, whole or streamed.

use std::borrow::Cow;
use std::io::{self, IoSlice};
use std::sync::Arc;

use tiny_http::{HTTPVersion, Header, Method, Response, StatusCode};

use super::request::Request;
use crate::api::Caller;
use crate::contract::error::Retry;
use crate::contract::request::{Actor, PARENT_HEADER, VERSION_HEADER};
use crate::contract::{Error, OperationId, Result, VERSION, envelope};
use crate::platform::poll::Waker;
use crate::platform::socket::{Socket, Waiter};
use crate::platform::threads;

const SWITCHING_PROTOCOLS: u16 = 101;
const UNAUTHORIZED: u16 = 401;
const MAX_CHUNK: usize = 128 << 10;

pub trait Router: Send + Sync {
    /// May refuse a connection before anything is read from it.
    fn check_peer(&self, _socket: &Socket) -> Result<()> {
        Ok(())
    }

    fn route(&self, exchange: &mut Exchange) -> Result<Handled>;

    /// The `WWW-Authenticate` header that every 401 must have.
    fn challenge(&self) -> &'static str;

    /// Adds to a mutation's error how to retry it.
    fn advise(&self, error: Error) -> Error {
        error.advise(Retry::SameId)
    }

    /// Headers for every reply, errors included.
    fn headers(&self) -> &[(&'static str, &'static str)] {
        &[]
    }
}

pub enum Handled {
    Reply(Reply),
    /// The router has used the socket itself, which serves no further request.
    Streamed,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Cow<'static, [u8]>,
}

impl Reply {
    pub fn new(content_type: &str, body: impl Into<Cow<'static, [u8]>>) -> Self {
        Self { status: 200, headers: vec![("Content-Type", content_type.to_owned())], body: body.into() }
    }

    pub fn json(status: u16, envelope: String) -> Self {
        Self { status, ..Self::new("application/json", envelope.into_bytes()) }
            .with("Cache-Control", "no-store")
    }

    pub fn error(error: Error) -> Self {
        Self::json(error.code.http_status(), envelope::failure(None, error))
    }

    /// A mutation's error has an ID, and says how to retry.
    pub fn mutation_error(router: &dyn Router, id: OperationId, error: Error) -> Self {
        Self::json(error.code.http_status(), envelope::failure(Some(id), router.advise(error)))
    }

    pub fn wrong_method(request: &Request, allowed: &'static str) -> Self {
        let error = Error::invalid(format!("{} takes {allowed}, not {}", request.path(), request.method));
        Self { status: 405, ..Self::error(error) }.with("Allow", allowed)
    }

    pub fn with(mut self, header: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((header, value.into()));
        self
    }

    /// The head. Without a `length`, it announces a chunked body.
    fn head(&self, router: &dyn Router, length: Option<usize>, is_last: bool) -> io::Result<Vec<u8>> {
        let own = self.headers.iter().map(|(name, value)| (*name, value.as_str()));
        let all = own
            .chain((self.status == UNAUTHORIZED).then(|| ("WWW-Authenticate", router.challenge())))
            .chain(router.headers().iter().copied())
            .chain([("Server", "coyard"), (VERSION_HEADER, VERSION)]);
        let headers = all.filter_map(|(name, value)| Header::from_bytes(name, value).ok()).collect();
        let response = Response::new(StatusCode(self.status), headers, io::empty(), length, None);
        let mut head = Vec::new();
        response.with_chunked_threshold(usize::MAX).raw_print(
            &mut head,
            HTTPVersion(1, 1),
            &[],
            true,
            (self.status == SWITCHING_PROTOCOLS).then_some("websocket"),
        )?;
        // tiny_http drops a `Connection` header that it is given.
        if is_last {
            head.splice(head.len() - 2.., *b"Connection: close\r\n\r\n");
        }
        Ok(head)
    }
}

impl From<Reply> for Handled {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

pub fn send(
    socket: &Socket,
    router: &dyn Router,
    reply: Reply,
    is_last: bool,
    head_only: bool,
) -> io::Result<()> {
    let head = reply.head(router, Some(reply.body.len()), is_last)?;
    socket.send_all(&mut [IoSlice::new(&head), IoSlice::new(if head_only { &[] } else { &reply.body })], &[])
}

pub struct Exchange<'a> {
    pub request: Request,
    pub socket: &'a mut Socket,
    pub waker: &'a Arc<Waker>,
    pub router: &'a dyn Router,
    /// Set on a connection from the listener's reserve: the refusal of any request that would wait.
    pub overload: Option<&'a Error>,
}

impl Exchange<'_> {
    /// Routes the request and replies. False if the connection serves no more.
    pub fn complete(mut self) -> bool {
        let router = self.router;
        let handled = threads::contain(|| router.route(&mut self))
            .unwrap_or_else(|panic| Err(Error::internal(format!("the request's handler panicked: {panic}"))));
        let reply = match handled {
            Ok(Handled::Streamed) => return false,
            Ok(Handled::Reply(reply)) => reply,
            Err(error) => Reply::error(error),
        };
        let is_last = self.request.is_last() || self.overload.is_some();
        send(self.socket, router, reply, is_last, self.request.method == Method::Head).is_ok() && !is_last
    }

    pub fn check_may_wait(&self) -> Result<()> {
        self.overload.map_or(Ok(()), |refusal| Err(refusal.clone()))
    }

    pub fn caller(&self, actor: Actor) -> Caller<'_> {
        let parent = self.request.header(PARENT_HEADER).and_then(|id| id.parse().ok());
        Caller { actor, parent, waiter: Waiter { waker: Arc::clone(self.waker), caller: self.socket } }
    }

    /// Completes the handshake. The socket then speaks WebSocket.
    pub fn switch_to_websocket(&self, accept_key: String) -> io::Result<()> {
        let headers = vec![("Sec-WebSocket-Accept", accept_key)];
        let reply = Reply { status: SWITCHING_PROTOCOLS, headers, body: Cow::default() };
        send(self.socket, self.router, reply, false, true)
    }

    /// Begins a reply whose body is sent as it comes. The body of `reply` is ignored.
    pub fn stream(&self, reply: &Reply) -> io::Result<Streaming<'_>> {
        let (mut head, is_chunked) = (reply.head(self.router, None, true)?, !self.request.is_http_1_0);
        // HTTP/1.0 has no chunks, and tiny_http cannot leave the length out.
        if !is_chunked {
            head = String::from_utf8_lossy(&head).replace("Transfer-Encoding: chunked\r\n", "").into_bytes();
        }
        self.socket.send_all(&mut [IoSlice::new(&head)], &[])?;
        Ok(Streaming { socket: self.socket, buffer: Vec::new(), is_chunked })
    }
}

/// A body of unknown length. What is written is sent as one chunk when it is flushed or large.
pub struct Streaming<'a> {
    socket: &'a Socket,
    buffer: Vec<u8>,
    is_chunked: bool,
}

impl Streaming<'_> {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= MAX_CHUNK { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() { Ok(()) } else { self.send_chunk() }
    }

    /// An empty chunk ends the body.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.send_chunk()
    }

    fn send_chunk(&mut self) -> io::Result<()> {
        let size = format!("{:x}\r\n", self.buffer.len());
        let (open, close) = if self.is_chunked { (size.as_str(), "\r\n") } else { ("", "") };
        self.socket
            .send_all(&mut [open.as_bytes(), &self.buffer, close.as_bytes()].map(IoSlice::new), &[])?;
        self.buffer.clear();
        Ok(())
    }
}
