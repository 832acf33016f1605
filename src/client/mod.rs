//! Talking to the daemon: starting it when needed, and repeating a request whose connection broke.

mod autostart;
mod follow;
mod transport;
mod watchdog;

use std::cell::Cell;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use ureq::http::{self, Method};

pub use self::follow::Observer;
use self::watchdog::Watchdog;
use crate::contract::daemon::StopDaemon;
use crate::contract::error::DaemonState;
use crate::contract::lending::Lending;
use crate::contract::request::{self, API_ROOT, Door, Receipt, Submission, TOKEN_VARIABLE};
use crate::contract::stream::SubmitOptions;
use crate::contract::{Code, Context, Error, Query, Result, Span, VERSION, envelope, fields, json};
use crate::platform::confinement::Confinement;
use crate::platform::endpoint;
use crate::platform::home::Home;
use crate::platform::socket::Socket;

/// How many connections in a row may break at once before the caller gives up.
const MAX_DISCONNECTS: u32 = 10;

pub struct Client {
    pub home: Home,
    door: Door,
    authorization: Option<String>,
    may_start: bool,
    has_connected: Cell<bool>,
    watchdog: Option<Watchdog>,
}

pub struct Mutation {
    pub submission: Submission,
    pub key: String,
}

/// The descriptors that go with a request.
#[derive(Default)]
pub struct Lent {
    /// Each with the number that the command gets it under.
    pub descriptors: Vec<(RawFd, BorrowedFd<'static>)>,
    /// The keeper's end of the caller's channel.
    pub channel: Option<OwnedFd>,
}

impl Lent {
    pub fn has(&self, number: RawFd) -> bool {
        self.descriptors.iter().any(|&(it, _)| it == number)
    }

    /// A single descriptor needs no naming if it is standard input.
    fn lending(&self) -> Option<Lending> {
        let numbers = Vec::from_iter(self.descriptors.iter().map(|&(number, _)| number));
        let has_channel = self.channel.is_some();
        (has_channel || !matches!(numbers[..], [] | [0])).then_some(Lending { numbers, has_channel })
    }

    fn into_descriptors(self) -> io::Result<Vec<OwnedFd>> {
        self.descriptors.iter().map(|(_, fd)| fd.try_clone_to_owned()).chain(self.channel.map(Ok)).collect()
    }
}

/// One HTTP request, below `/api/v1`.
struct Call<'a> {
    target: String,
    /// A POST has one.
    body: Option<&'a [u8]>,
    key: Option<&'a str>,
    lent: Lent,
    /// When the daemon was asked to answer by.
    deadline: Option<Instant>,
    /// How long a reply may take that does not wait by design.
    timeout: Option<Duration>,
}

impl Call<'_> {
    fn get(target: String) -> Self {
        Self { target, body: None, key: None, lent: Lent::default(), deadline: None, timeout: None }
    }
}

enum CallError {
    /// No whole reply came, so the request may or may not have been acted on.
    Disconnected(io::Error),
    Refused(Error),
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<io::Error> for CallError {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::WouldBlock => Error::unavailable("the daemon has not answered in time").into(),
            _ => Self::Disconnected(cause),
        }
    }
}

impl Client {
    pub fn new(door: Door) -> Result<Self> {
        let token_file = std::env::var_os(TOKEN_VARIABLE).filter(|path| !path.is_empty());
        let authorization = token_file.map(|path| bearer(path.as_ref())).transpose()?;
        Ok(Self {
            home: Home::locate()?,
            door,
            authorization,
            may_start: true,
            has_connected: false.into(),
            watchdog: None,
        })
    }

    /// A client that fails instead of starting a daemon: see [`is_not_running`].
    pub fn without_autostart(self) -> Self {
        Self { may_start: false, ..self }
    }

    /// A client that says why, when the daemon keeps it waiting.
    pub fn reporting_stalls(self, report: fn(&str)) -> Self {
        Self { watchdog: Some(Watchdog::start(self.home.clone(), report)), ..self }
    }

    pub fn query<Q: Query>(&self, query: &Q) -> Result<Q::Data> {
        self.fetch(&|| Call::get(fields::to_target(Q::PATH, query)))
    }

    /// Sends the query that `query` makes from the time left until `deadline`.
    pub fn query_until<Q: Query>(&self, deadline: Instant, query: impl Fn(Span) -> Q) -> Result<Q::Data> {
        let target = || fields::to_target(Q::PATH, &query(Span::until(deadline)));
        self.fetch(&|| Call { deadline: Some(deadline), ..Call::get(target()) })
    }

    /// Sends a query together with what `observer` lends.
    pub fn query_lending<Q: Query>(&self, query: &Q, observer: &mut dyn Observer) -> Result<Q::Data> {
        let mut call = || Call { lent: observer.lend(), ..Call::get(fields::to_target(Q::PATH, query)) };
        json::read(&self.with_retries(|| open_envelope(&mut self.send(call())?))?).map_err(unreadable_reply)
    }

    /// A POST that is no operation.
    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl serde::Serialize) -> Result<T> {
        let body = encode(body)?;
        self.fetch(&|| Call { body: Some(&body), ..Call::get(path.to_owned()) })
    }

    /// Submits a mutation, and waits for its operation to end until `deadline`, if there is one.
    pub fn submit(&self, mutation: &Mutation, deadline: Option<Instant>) -> Result<Receipt> {
        let body = encode(&mutation.submission)?;
        self.fetch(&|| mutation.call(&body, &SubmitOptions::default(), Lent::default(), deadline))
    }

    fn fetch<'a, T: DeserializeOwned>(&self, call: &dyn Fn() -> Call<'a>) -> Result<T> {
        json::read(&self.fetch_data(call)?).map_err(unreadable_reply)
    }

    fn fetch_data<'a>(&self, call: &dyn Fn() -> Call<'a>) -> Result<serde_json::Value> {
        self.with_retries(|| open_envelope(&mut self.send(call())?))
    }

    /// Repeats `attempt` when its connection breaks or the daemon restarts. Every request is safe to repeat.
    fn with_retries<T>(&self, mut attempt: impl FnMut() -> Result<T, CallError>) -> Result<T> {
        let mut disconnects = 0;
        loop {
            let began = Instant::now();
            let cause = match attempt() {
                Ok(answer) => return Ok(answer),
                Err(CallError::Refused(error)) if !StopDaemon::is_restart(&error) => return Err(error),
                Err(CallError::Refused(restarting)) => restarting.to_string(),
                Err(CallError::Disconnected(cause)) => cause.to_string(),
            };
            disconnects = if began.elapsed() > Duration::from_secs(1) { 1 } else { disconnects + 1 };
            if disconnects == MAX_DISCONNECTS {
                let log = self.home.daemon_log();
                return Err(Error::unavailable(format!(
                    "the daemon keeps hanging up ({cause}); see {}",
                    log.display()
                )));
            }
        }
    }

    fn connect(&self) -> Result<Socket, CallError> {
        let connected = match endpoint::connect(&self.home) {
            // The new daemon takes over from the one that a confined caller started.
            Ok(_)
                if self.may_start
                    && !self.has_connected.get()
                    && Confinement::could_be_lifted(&self.home) =>
            {
                autostart::start(&self.home).ok();
                endpoint::connect(&self.home)
            }
            Err(cause) if endpoint::is_absent(&cause) => {
                if !self.may_start {
                    return Err(Error::daemon(DaemonState::Absent).into());
                }
                if self.has_connected.get() && !self.home.may_restart() {
                    return Err(Error::daemon(DaemonState::Stopped).into());
                }
                autostart::start(&self.home)?;
                endpoint::connect(&self.home)
            }
            connected => connected,
        };
        let path = self.home.socket();
        let socket = connected.and_then(Socket::unix).map_err(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied => CallError::Refused(Error::denied(format!(
                "cannot connect to {}: {cause}. Inside an agent's sandbox, use the MCP server, `coyard mcp`, \
                 which runs outside it",
                path.display()
            ))),
            _ if endpoint::is_absent(&cause) => CallError::Disconnected(cause),
            _ => Error::io(format_args!("connect to {}", path.display()), &cause).into(),
        })?;
        self.has_connected.set(true);
        Ok(socket)
    }

    /// Returns the body of a successful reply.
    fn send(&self, call: Call) -> Result<ureq::BodyReader<'static>, CallError> {
        let parent = std::env::var(request::OPERATION_VARIABLE)
            .ok()
            .filter(|id| id.bytes().all(|b| b.is_ascii_graphic()));
        let headers = [
            (request::DOOR_HEADER, Some(self.door.as_str())),
            (request::KEY_HEADER, call.key),
            (request::PARENT_HEADER, parent.as_deref()),
            ("Connection", Some("close")),
            ("Authorization", self.authorization.as_deref()),
        ];
        let method = if call.body.is_some() { Method::POST } else { Method::GET };
        let mut head =
            http::Request::builder().method(method).uri(format!("http://coyard{API_ROOT}{}", call.target));
        for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            head = head.header(name, value.as_bytes());
        }
        let head =
            head.body(()).map_err(|fault| Error::invalid(format!("the request cannot be sent: {fault}")))?;

        let _unanswered = self.watchdog.as_ref().map(Watchdog::expect_answer);
        let mut socket = self.connect()?;
        // Generous, since it only guards against a daemon that is suspended or stuck.
        let limit = call.deadline.map(|deadline| deadline + Duration::from_secs(10));
        socket.read_deadline = limit.or(call.timeout.map(|timeout| Instant::now() + timeout));
        let reply = transport::exchange(socket, head, call.body, call.lent.into_descriptors()?)?;
        if reply.status().is_success() {
            return Ok(reply.into_body().into_reader());
        }
        let version =
            reply.headers().get(request::VERSION_HEADER).and_then(|it| it.to_str().ok()).map(str::to_owned);
        match open_envelope(&mut reply.into_body().into_reader()) {
            Err(CallError::Refused(error)) => Err(explain_version_mismatch(error, version.as_deref()).into()),
            Err(broken) => Err(broken),
            Ok(_) => Err(Error::internal("the daemon refused without saying why").into()),
        }
    }
}

impl Mutation {
    fn call<'a>(
        &'a self,
        body: &'a [u8],
        options: &SubmitOptions,
        lent: Lent,
        deadline: Option<Instant>,
    ) -> Call<'a> {
        let target = fields::to_target(
            Submission::PATH,
            &SubmitOptions { wait: deadline.map(Span::until), lent: lent.lending(), ..*options },
        );
        Call { target, body: Some(body), key: Some(&self.key), lent, deadline, timeout: None }
    }
}

/// Whether this is the error of a client that may not start the daemon and found none.
pub fn is_not_running(error: &Error) -> bool {
    error.details.daemon == Some(DaemonState::Absent)
}

fn bearer(token_file: &std::path::Path) -> Result<String> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::new(
            Code::Unauthenticated,
            format!("{TOKEN_VARIABLE} names {}, which {why}", token_file.display()),
        )
    };
    let read =
        std::fs::File::open(token_file).and_then(|file| crate::platform::files::read_bounded(file, 1 << 20));
    let contents = crate::platform::files::plain_lines(
        &read.map_err(|cause| unusable(&format_args!("cannot be read: {cause}")))?,
    );
    match contents.trim_ascii() {
        token @ [_, ..] if token.len() <= 256 && token.iter().all(u8::is_ascii_graphic) => {
            Ok(format!("Bearer {}", String::from_utf8_lossy(token)))
        }
        _ => Err(unusable(&"does not hold a token")),
    }
}

fn encode(body: &impl serde::Serialize) -> Result<Vec<u8>> {
    let body = serde_json::to_vec(body).map_err(io::Error::from).cannot("encode the request")?;
    if body.len() > request::LARGEST_BODY {
        return Err(Error::invalid(format!(
            "the request takes {} bytes, over the limit of 4 MiB",
            body.len()
        )));
    }
    Ok(body)
}

fn open_envelope(body: &mut dyn io::Read) -> Result<serde_json::Value, CallError> {
    let mut text = Vec::new();
    body.read_to_end(&mut text)?;
    Ok(envelope::open(&text).map_err(unreadable_reply)??)
}

const RESTART_ADVICE: &str = "`coyard daemon restart` replaces it and cancels nothing";

fn unreadable_reply(fault: impl std::fmt::Display) -> Error {
    Error::unavailable(format!(
        "the daemon's reply is not one that coyard {VERSION} can read ({fault}); {RESTART_ADVICE}"
    ))
}

/// A daemon of another version may refuse what it does not know.
fn explain_version_mismatch(mut error: Error, version: Option<&str>) -> Error {
    if version != Some(VERSION) && matches!(error.code, Code::InvalidArgument | Code::NotFound) {
        let version = version.unwrap_or("unknown");
        error.message =
            format!("the daemon is version {version} and this is {VERSION} ({RESTART_ADVICE}): {error}");
    }
    error
}
