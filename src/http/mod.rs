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
use self::listener::{Listener, Traffic};
use crate::api::Api;
use crate::contract::{Context, Result};

const SOCKET_CONNECTIONS: usize = 1024;

/// The daemon's listeners.
pub struct Server {
    socket: Listener,
    loopback: Arc<Loopback>,
    traffic: Arc<Traffic>,
}

impl Server {
    pub fn start(socket: UnixListener, api: Arc<Api>) -> Result<Self> {
        let traffic = Arc::<Traffic>::default();
        let loopback = Arc::new(Loopback::resume(Arc::clone(&api), Arc::clone(&traffic)));
        let router = Arc::new(local::Router { api, loopback: Arc::clone(&loopback) });
        let socket =
            Listener::start(socket, router, SOCKET_CONNECTIONS, &traffic).cannot("listen on the socket")?;
        Ok(Self { socket, loopback, traffic })
    }

    /// Accepts no more connections.
    pub fn close(&self) {
        self.socket.close();
        self.loopback.close();
    }

    /// Waits, for no longer than `patience`, until all but `except` requests have been answered.
    pub fn finish_replies(&self, except: usize, patience: Duration) {
        self.traffic.wait_until_at_most(except, patience);
    }
}
