//! ureq over a Unix socket that is already connected.

use std::io::{self, IoSlice, Read};

use std::os::fd::{AsFd, OwnedFd};

use parking_lot::Mutex;
use ureq::config::{AutoHeaderValue, Config};
use ureq::http::{Request, Response, Uri};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};
use ureq::{Agent, Body};

use crate::platform::socket::Socket;

/// Sends one request, with `lent` along with it, and reads the reply's head.
pub fn exchange(
    socket: Socket,
    head: Request<()>,
    body: Option<&[u8]>,
    lent: Vec<OwnedFd>,
) -> io::Result<Response<Body>> {
    // The proxy variables are obeyed on any transport unless they are turned off.
    let config =
        Config::builder().proxy(None).http_status_as_error(false).max_redirects(0).max_idle_connections(0);
    let config = config.user_agent(AutoHeaderValue::None).accept(AutoHeaderValue::None).build();
    // The request line has to fit whole in the output buffer.
    let target = head.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let transport = UnixTransport {
        socket,
        lent,
        unsent: Vec::new(),
        buffers: LazyBuffers::new(64 << 10, target + (16 << 10)),
    };
    let agent = Agent::with_parts(config, Connected(Some(transport).into()), NoLookup);
    let reply = match body {
        Some(body) => agent.run(head.map(|()| body)),
        None => agent.run(head),
    };
    reply.map_err(ureq::Error::into_io)
}

struct UnixTransport {
    socket: Socket,
    lent: Vec<OwnedFd>,
    /// The request is gathered here and sent whole, which wakes the daemon once.
    unsent: Vec<u8>,
    buffers: LazyBuffers,
}

impl std::fmt::Debug for UnixTransport {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("UnixTransport")
    }
}

impl Transport for UnixTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        // A daemon that refuses early closes early, and its reason is still there to read.
        let lent = std::mem::take(&mut self.lent);
        let sent = self.socket.send_all(
            &mut [IoSlice::new(&std::mem::take(&mut self.unsent))],
            &Vec::from_iter(lent.iter().map(AsFd::as_fd)),
        );
        drop(lent);
        sent.or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) })?;

        let amount = self.socket.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }
}

#[derive(Debug)]
struct Connected(Mutex<Option<UnixTransport>>);

impl Connector for Connected {
    type Out = UnixTransport;

    fn connect(&self, _: &ConnectionDetails, _: Option<()>) -> Result<Option<UnixTransport>, ureq::Error> {
        Ok(self.0.lock().take())
    }
}

#[derive(Debug)]
struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}
