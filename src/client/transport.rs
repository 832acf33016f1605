//! ureq over a Unix socket that is already connected.

use std::io::{self, IoSlice, Read};
use std::ops::Range;
use std::os::fd::BorrowedFd;

use parking_lot::Mutex;
use ureq::config::{AutoHeaderValue, Config};
use ureq::http::{Request, Response, Uri};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};
use ureq::{Agent, Body};

use crate::platform::interrupt;
use crate::platform::socket::Socket;

/// Sending more than this may block, on a daemon that is not reading.
const SURELY_BUFFERED: usize = 64 << 10;

/// Sends one request, lending `input` along with it, and reads the reply's head.
pub fn exchange(
    socket: Socket,
    head: Request<()>,
    body: Option<&[u8]>,
    input: Option<BorrowedFd<'static>>,
) -> io::Result<Response<Body>> {
    // The proxy variables are obeyed on any transport unless they are turned off.
    let config =
        Config::builder().proxy(None).http_status_as_error(false).max_redirects(0).max_idle_connections(0);
    let config = config.user_agent(AutoHeaderValue::None).accept(AutoHeaderValue::None).build();
    let target = head.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let wire = Wire { socket, input, unsent: Vec::new(), buffers: UntouchedBuffers::new(target) };
    let agent = Agent::with_parts(config, Connected(Some(wire).into()), NoLookup);
    let reply = match body {
        Some(body) => agent.run(head.map(|()| body)),
        None => agent.run(head),
    };
    reply.map_err(ureq::Error::into_io)
}

struct Wire {
    socket: Socket,
    input: Option<BorrowedFd<'static>>,
    /// The request is gathered here and sent whole, which wakes the daemon once.
    unsent: Vec<u8>,
    buffers: UntouchedBuffers,
}

impl std::fmt::Debug for Wire {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Wire")
    }
}

impl Transport for Wire {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        self.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        if self.unsent.len() > SURELY_BUFFERED {
            interrupt::attend();
        }
        // A daemon that refuses early closes early, and its reason is still there to read.
        let sent =
            self.socket.send_all(&mut [IoSlice::new(&std::mem::take(&mut self.unsent))], self.input.take());
        sent.or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) })?;
        interrupt::attend_unless_readable(&self.socket);
        let amount = self.socket.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        false
    }
}

/// ureq's own buffers are filled with zeroes before use, which faults in every page of them. One as large as this
/// input is mapped afresh instead.
struct UntouchedBuffers {
    output: Vec<u8>,
    input: Vec<u8>,
    unread: Range<usize>,
    has_progressed: bool,
}

impl UntouchedBuffers {
    /// The request line has to fit whole.
    fn new(target: usize) -> Self {
        Self {
            output: vec![0; target + (4 << 10)],
            input: vec![0; 256 << 10],
            unread: 0..0,
            has_progressed: false,
        }
    }
}

impl Buffers for UntouchedBuffers {
    fn output(&mut self) -> &mut [u8] {
        &mut self.output
    }

    fn input(&self) -> &[u8] {
        &self.input[self.unread.clone()]
    }

    fn input_append_buf(&mut self) -> &mut [u8] {
        self.tmp_and_output().0
    }

    fn input_appended(&mut self, amount: usize) {
        self.unread.end += amount;
    }

    fn input_consume(&mut self, amount: usize) {
        self.has_progressed = amount > 0;
        self.unread.start += amount;
    }

    fn tmp_and_output(&mut self) -> (&mut [u8], &mut [u8]) {
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        (&mut self.input[self.unread.end..], &mut self.output)
    }

    fn can_use_input(&self) -> bool {
        !self.unread.is_empty() && self.has_progressed
    }
}

#[derive(Debug)]
struct Connected(Mutex<Option<Wire>>);

impl Connector for Connected {
    type Out = Wire;

    fn connect(&self, _: &ConnectionDetails, _: Option<()>) -> Result<Option<Wire>, ureq::Error> {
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
