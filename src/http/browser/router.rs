//! The router of the loopback listener, which any process and any web page can reach.
//!
//! Every route needs a session, except the two that [`Router::without_session`] answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tiny_http::Method;

use super::sign_ins::{SESSION_LIFETIME, Session, SignIns, signed_out};
use crate::api::Api;
use crate::contract::browser::{CSRF_HEADER, SignIn, Subscribe};
use crate::contract::error::Retry;
use crate::contract::request::{API_ROOT, Actor, Door, KEY_HEADER, Submission};
use crate::contract::{Error, Result, envelope};
use crate::embedded;
use crate::http::api_routes::{self, json_body};
use crate::http::events;
use crate::http::exchange::{self, Exchange, Handled, Reply};
use crate::http::request::Request;
use crate::platform::peer;
use crate::platform::socket::Socket;

const HEADERS: &[(&str, &str)] = &[
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
];

pub struct Router {
    api: Arc<Api>,
    sign_ins: Arc<SignIns>,
    host: String,
    /// Cookies are shared by all ports, so each daemon's has a name of its own.
    cookie_name: String,
}

impl Router {
    pub fn new(api: Arc<Api>, sign_ins: Arc<SignIns>, port: u16) -> Self {
        let host = if port == 80 { "127.0.0.1".to_owned() } else { format!("127.0.0.1:{port}") };
        Self { api, sign_ins, host, cookie_name: format!("coyard_session_{port}") }
    }

    fn check_addressing(&self, request: &Request) -> Result<()> {
        let is_own = |origin: &str| origin.strip_prefix("http://") == Some(&self.host);
        if request.authority != self.host {
            return Err(Error::denied(format!("this page answers only as http://{}/", self.host)));
        }
        if !request.headers("Origin").all(is_own) {
            return Err(Error::denied("a request from another origin is refused"));
        }
        Ok(())
    }

    /// The page's own files, and signing in.
    fn without_session(&self, request: &Request) -> Option<Result<Reply>> {
        if request.path().strip_prefix(API_ROOT) == Some(SignIn::PATH) {
            return Some(match request.method {
                Method::Post => self.sign_in(request),
                _ => Ok(Reply::wrong_method(request, "POST")),
            });
        }
        let file = page_file(request.path())?;
        let is_read = matches!(request.method, Method::Get | Method::Head);
        Some(Ok(if is_read { file } else { Reply::wrong_method(request, "GET") }))
    }

    fn sign_in(&self, request: &Request) -> Result<Reply> {
        let (value, signed_in) = self.sign_ins.sign_in(&json_body::<SignIn>(&request.body)?.token)?;
        let (name, life) = (&self.cookie_name, SESSION_LIFETIME.as_secs());
        let cookie = format!("{name}={value}; Path=/; Max-Age={life}; HttpOnly; SameSite=Strict");
        Ok(Reply::json(200, envelope::success(None, &signed_in)).with("Set-Cookie", cookie))
    }

    fn session(&self, request: &Request) -> Result<(Session, Duration)> {
        // A page on another port is the same site, so its images and scripts come with the cookie and no `Origin`.
        if !request.headers("Sec-Fetch-Site").all(|site| matches!(site, "same-origin" | "none")) {
            return Err(Error::denied("a request from another origin is refused"));
        }
        // Such a page can also set a cookie of this name, which must not hide the real one.
        let mut cookies = request.cookies().filter(|(name, _)| *name == self.cookie_name);
        let session = cookies.find_map(|(_, value)| self.sign_ins.session(value));
        // A stop ends every sign-in, and is the better reason to give.
        let stopped = || self.api.host.store.bus.closed().map(|stop| stop.refusal());
        let expired = || signed_out("this browser is not signed in, or its sign-in has expired");
        session.ok_or_else(|| stopped().unwrap_or_else(expired))
    }

    fn admit(&self, request: &Request, submission: &mut Submission) -> Result<Actor> {
        let (session, _) = self.session(request)?;
        if !request.header(CSRF_HEADER).is_some_and(|token| session.has_csrf_token(token)) {
            let message =
                format!("a change needs this sign-in's {CSRF_HEADER}: run `coyard ui` to sign in again");
            return Err(Error::denied(message).argument(CSRF_HEADER));
        }
        self.api.complete_for_browser(submission, request.header(KEY_HEADER), session.invite.as_deref())?;
        Ok(Actor::operator(Door::Browser))
    }
}

impl exchange::Router for Router {
    fn check_peer(&self, socket: &Socket) -> Result<()> {
        let refusal = || Error::denied("this daemon belongs to another user");
        peer::is_trusted(socket).then_some(()).ok_or_else(refusal)
    }

    fn route(&self, exchange: &mut Exchange) -> Result<Handled> {
        let request = &exchange.request;
        self.check_addressing(request)?;
        if let Some(reply) = self.without_session(request) {
            return reply.map(Handled::from);
        }
        if exchange.request.is_mutation() {
            let admit = |exchange: &Exchange, submission: &mut _| self.admit(&exchange.request, submission);
            return Ok(api_routes::mutate(&self.api, exchange, admit));
        }
        let (_, time_left) = self.session(request)?;
        if request.path() == Subscribe::PATH {
            request
                .header("Origin")
                .ok_or_else(|| Error::denied("a WebSocket needs the page's own Origin"))?;
            return events::serve(&self.api, exchange, Some(Instant::now() + time_left));
        }
        api_routes::query(&self.api, exchange, Actor::operator(Door::Browser))
    }

    fn challenge(&self) -> &'static str {
        r#"Cookie realm="coyard""#
    }

    /// The page keeps its own keys, so the message says nothing of them.
    fn advise(&self, error: Error) -> Error {
        let retry = error.details.retry.unwrap_or(Retry::SameId);
        error.with_retry(retry)
    }

    fn headers(&self) -> &[(&'static str, &'static str)] {
        HEADERS
    }
}

fn page_file(path: &str) -> Option<Reply> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let content_type = match name.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    // The next daemon on this port may be another version.
    Some(Reply::new(content_type, embedded::WEB.find(name)?.into_bytes()).with("Cache-Control", "no-store"))
}
