//! The WebSocket that streams events: what the subscriber missed, then each one as it is committed.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use serde::Serialize;
use tiny_http::Method;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Message, WebSocket};

use super::exchange::{Exchange, Handled, Reply};
use super::request::Request;
use crate::api::Api;
use crate::api::browser::Missed;
use crate::bus::{Bus, Subscription};
use crate::contract::browser::{Head, Signal, Subscribe, SystemMessage};
use crate::contract::{Error, Result, Timestamp, fields};
use crate::hooks;
use crate::platform::poll::{self, Interest, Waker};
use crate::platform::socket::Socket;

const VERSION_HEADER: &str = "Sec-WebSocket-Version";
const VERSION: &str = "13";
/// A subscriber that takes nothing for this long has stalled.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
/// Subscribers send no data, so this need only hold a ping.
const MAX_MESSAGE: usize = 1024;

/// Streams until the subscriber leaves or falls behind, the daemon stops, or `until`.
pub fn serve(api: &Api, exchange: &mut Exchange, until: Option<Instant>) -> Result<Handled> {
    let request = &exchange.request;
    if request.method != Method::Get {
        return Ok(Reply::wrong_method(request, "GET").into());
    }
    let Subscribe { after } =
        fields::from_target(Subscribe::PATH, &request.target).transpose()?.unwrap_or_default();
    let Some(accept) = accept_key(request) else {
        let error =
            Error::invalid("this route takes a WebSocket (version 13); without one, read /api/v1/events");
        return Ok(Reply::error(error).with(VERSION_HEADER, VERSION).into());
    };
    exchange.check_may_wait()?;
    let (bus, waker) = (&*api.host.store.bus, exchange.waker);
    // Subscribed before the journal is read, so each event is in one or both. Its number tells which.
    let subscription = bus.subscribe(waker);
    hooks::point("events.subscribed");
    let missed = api.missed_since(after)?;
    hooks::point("events.replaying");
    if exchange.switch_to_websocket(accept).is_ok() {
        let mut subscriber = Subscriber::new(exchange.socket);
        let head = missed.head;
        subscriber
            .replay(missed)
            .and_then(|()| subscriber.relay(bus, &subscription, waker, head, until))
            .ok();
        hooks::point("events.disconnected");
    }
    Ok(Handled::Streamed)
}

/// `None` unless the request is a valid opening handshake.
fn accept_key(request: &Request) -> Option<String> {
    let is_upgrade = !request.is_http_1_0
        && request.lists("Connection", "upgrade")
        && request.lists("Upgrade", "websocket")
        && request.header(VERSION_HEADER) == Some(VERSION);
    // 16 bytes in Base64.
    let key = request.header("Sec-WebSocket-Key").filter(|key| key.len() == 24 && key.ends_with("=="))?;
    is_upgrade.then(|| tungstenite::handshake::derive_accept_key(key.as_bytes()))
}

struct Subscriber<'a>(WebSocket<&'a mut Socket>);

impl<'a> Subscriber<'a> {
    fn new(socket: &'a mut Socket) -> Self {
        // A write waits or fails, so nothing piles up in the buffer. A read never waits.
        (socket.write_timeout, socket.read_deadline) = (Some(WRITE_TIMEOUT), Some(Instant::now()));
        let config = WebSocketConfig::default()
            .read_buffer_size(MAX_MESSAGE)
            .write_buffer_size(32 << 10)
            .max_frame_size(Some(MAX_MESSAGE))
            .max_message_size(Some(MAX_MESSAGE));
        Self(WebSocket::from_raw_socket(socket, Role::Server, Some(config)))
    }

    fn write(&mut self, message: &impl Serialize) -> tungstenite::Result<()> {
        self.0.write(Message::text(serde_json::to_string(message).unwrap_or_default()))
    }

    fn replay(&mut self, Missed { head, events }: Missed) -> tungstenite::Result<()> {
        let system = |signal| SystemMessage { signal, occurred_at: Timestamp::now(), payload: Head { head } };
        self.write(&system(Signal::Connected))?;
        match events {
            Some(events) => events.iter().try_for_each(|event| self.write(event)),
            None => self.write(&system(Signal::RefreshRequired)),
        }
    }

    fn relay(
        &mut self,
        bus: &Bus,
        subscription: &Subscription,
        waker: &Waker,
        head: u64,
        until: Option<Instant>,
    ) -> tungstenite::Result<()> {
        loop {
            waker.clear();
            // Asked first, so that the events of the shutdown itself are sent.
            let closed = bus.closed();
            while let Some(commit) = subscription.take() {
                for event in commit.iter().filter(|event| event.sequence > head) {
                    if subscription.fell_behind() {
                        break;
                    }
                    self.write(event)?;
                }
            }
            if subscription.fell_behind() {
                return self.close(CloseCode::Again, "fell behind: reconnect with `after`");
            }
            if let Some(stop) = closed {
                let code = if stop.restart { CloseCode::Restart } else { CloseCode::Away };
                return self.close(code, &stop.refusal().message);
            }
            if until.is_some_and(|until| Instant::now() >= until) {
                return self.close(CloseCode::Policy, "the sign-in has expired");
            }
            self.0.flush()?;
            // Reading answers pings, and fails once the subscriber has gone.
            match self.0.read() {
                Err(tungstenite::Error::Io(cause)) if cause.kind() == ErrorKind::WouldBlock => {
                    poll::wait(
                        &mut [Interest::readable(self.0.get_ref()), Interest::readable(waker)],
                        until,
                    )?;
                }
                Err(tungstenite::Error::Protocol(_)) => return self.close(CloseCode::Protocol, ""),
                Err(tungstenite::Error::Utf8(_)) => return self.close(CloseCode::Invalid, ""),
                Err(tungstenite::Error::Capacity(_)) => return self.close(CloseCode::Size, ""),
                read => drop(read?),
            }
        }
    }

    fn close(&mut self, code: CloseCode, reason: &str) -> tungstenite::Result<()> {
        self.0.close(Some(CloseFrame { code, reason: reason.into() }))
    }
}
