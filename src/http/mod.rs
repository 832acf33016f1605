//! HTTP/1.1 with a thread for each connection.
//!
//! tiny_http's `Server` is not used, because it cannot keep this daemon's limits: it reads headers without bound,
//! takes a truncated body for a whole one, stops listening when descriptors run out, and cannot time out or shut
//! down an upgraded stream. So connections are accepted here, heads are parsed with httparse, and tiny_http
//! supplies the types and writes the replies.

mod api_routes;
mod browser;
mod events;
mod exchange;
mod listener;
mod local;
mod request;

use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use self::browser::Loopback;
pub use self::browser::sign_out_browsers;
use self::listener::{InFlight, Listener};
use crate::api::Api;
use crate::contract::{Context, Result};
use crate::platform::attributes::open_files_limit;

const SOCKET_CONNECTIONS: usize = 1024;
/// A connection takes two descriptors, and those that its caller lends.
const DESCRIPTORS_PER_CONNECTION: u64 = 4;

/// The daemon's listeners.
pub struct Server {
    socket: Listener,
    loopback: Arc<Loopback>,
    in_flight: Arc<InFlight>,
}

impl Server {
    pub fn start(socket: UnixListener, api: Arc<Api>) -> Result<Self> {
        let in_flight = Arc::<InFlight>::default();
        let loopback = Arc::new(Loopback::resume(Arc::clone(&api), Arc::clone(&in_flight)));
        let router = Arc::new(local::Router { api, loopback: Arc::clone(&loopback) });
        let limit = SOCKET_CONNECTIONS.min((open_files_limit() / DESCRIPTORS_PER_CONNECTION) as usize);
        let socket = Listener::start(socket, router, limit, &in_flight).cannot("listen on the socket")?;
        Ok(Self { socket, loopback, in_flight })
    }

    /// Accepts no more connections.
    pub fn close(&self) {
        self.socket.close();
        self.loopback.close();
    }

    /// Waits, for no longer than `timeout`, until all but `except` requests have been answered.
    pub fn finish_replies(&self, except: usize, timeout: Duration) {
        self.in_flight.wait_until_at_most(except, timeout);
    }
}
