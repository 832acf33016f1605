//! Accepting connections and serving their requests in turn, for either kind of socket.

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::exchange::{Exchange, Reply, Router, send};
use super::request::{Connection, ReadError};
use crate::contract::{Error, OperationId};
use crate::platform::poll::{self, Interest, Waker};
use crate::platform::socket::Socket;
use crate::platform::threads::{self, Pool};

/// Connections beyond a listener's limit. Each serves one request, which may not wait unless it is essential, so that
/// callers that wait cannot lock out those that cancel, ask for the status or stop the daemon.
const RESERVE: usize = 64;

pub trait Accept: AsFd + Send + 'static {
    fn prepare(&self) -> io::Result<()>;
    fn next(&self) -> io::Result<Socket>;
}

impl Accept for UnixListener {
    fn prepare(&self) -> io::Result<()> {
        self.set_nonblocking(true)
    }

    fn next(&self) -> io::Result<Socket> {
        Socket::unix(self.accept()?.0)
    }
}

impl Accept for TcpListener {
    fn prepare(&self) -> io::Result<()> {
        self.set_nonblocking(true)
    }

    fn next(&self) -> io::Result<Socket> {
        Socket::tcp(self.accept()?.0)
    }
}

/// Counts the requests that are being answered, on all listeners.
#[derive(Default)]
pub struct InFlight {
    open: Mutex<usize>,
    on_answered: Condvar,
}

impl InFlight {
    fn during<T>(&self, answer: impl FnOnce() -> T) -> T {
        *self.open.lock() += 1;
        let answered = answer();
        *self.open.lock() -= 1;
        self.on_answered.notify_all();
        answered
    }

    pub fn wait_until_at_most(&self, count: usize, timeout: Duration) {
        self.on_answered.wait_while_for(&mut self.open.lock(), |open| *open > count, timeout);
    }
}

pub struct Listener {
    closing: Arc<Waker>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Listener {
    pub fn start(
        socket: impl Accept,
        router: Arc<dyn Router>,
        limit: usize,
        in_flight: &Arc<InFlight>,
    ) -> io::Result<Self> {
        socket.prepare()?;
        let closing = Waker::new()?;
        let (regular, reserve) = Default::default();
        let (in_flight, threads) = (Arc::clone(in_flight), Pool::new("connection", 4));
        let acceptor = Arc::new(Acceptor { router, in_flight, threads, limit, regular, reserve });
        let waker = Arc::clone(&closing);
        let thread = threads::spawn("accept", move || acceptor.accept(&socket, &waker))?;
        Ok(Self { closing, thread: Some(thread).into() })
    }

    pub fn close(&self) {
        self.closing.wake();
        self.thread.lock().take().map(JoinHandle::join);
    }
}

struct Acceptor {
    router: Arc<dyn Router>,
    in_flight: Arc<InFlight>,
    /// Its spare threads serve a cancellation when no more can be started.
    threads: Pool,
    limit: usize,
    regular: Slots,
    reserve: Slots,
}

/// A connection holds a clone, so the clones are the count.
#[derive(Default, Clone)]
struct Slots(Arc<()>);

impl Slots {
    fn take(&self, limit: usize) -> Option<Self> {
        (Arc::strong_count(&self.0) <= limit).then(|| self.clone())
    }
}

impl Acceptor {
    fn accept(self: Arc<Self>, listener: &impl Accept, closing: &Waker) {
        // Closed when descriptors run out, so that a caller can be told so and does not hang.
        let mut spare = File::open("/dev/null");
        loop {
            let mut interests = [Interest::readable(listener), Interest::readable(closing)];
            poll::wait(&mut interests, None).ok();
            if interests[1].is_ready() {
                return;
            }
            match listener.next() {
                Ok(socket) => self.spawn(socket),
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted
                    ) => {}
                Err(cause) => {
                    drop(spare);
                    match listener.next() {
                        Ok(socket) => self.refuse_unread(socket, cannot_accept(&cause)),
                        Err(_) => drop(poll::wait(
                            &mut interests[1..],
                            Some(Instant::now() + Duration::from_millis(50)),
                        )),
                    }
                    spare = File::open("/dev/null");
                }
            }
        }
    }

    fn spawn(self: &Arc<Self>, socket: Socket) {
        let overload =
            || Error::unavailable(format!("the daemon has its limit of {} connections", self.limit));
        let regular = self.regular.take(self.limit).map(|slot| (slot, None));
        let Some((slot, overload)) =
            regular.or_else(|| Some((self.reserve.take(RESERVE)?, Some(overload()))))
        else {
            return self.refuse_unread(socket, overload());
        };
        // The thread is sent the socket afterwards, so that the caller can be told if there is no thread.
        let ((sender, receiver), acceptor) = (crossbeam_channel::bounded(1), Arc::clone(self));
        let serve = move |waker| {
            let _slot = slot;
            if let Ok(socket) = receiver.recv() {
                acceptor.serve(socket, &waker, overload.as_ref());
            }
        };
        match Waker::new().and_then(|waker| self.threads.run(move || serve(waker))) {
            Ok(()) => drop(sender.send(socket)),
            Err(cause) => self.refuse_unread(socket, cannot_accept(&cause)),
        }
    }

    fn refuse_unread(&self, mut socket: Socket, error: Error) {
        socket.write_timeout = Some(Duration::ZERO);
        send(&socket, &*self.router, Reply::error(error), true, false).ok();
    }

    fn refuse(&self, connection: Connection, reply: Reply) {
        send(&connection.socket, &*self.router, reply, true, false).ok();
        connection.linger();
    }

    fn serve(&self, socket: Socket, waker: &Arc<Waker>, overload: Option<&Error>) {
        let mut connection = Connection::new(socket);
        if let Err(error) = self.router.check_peer(&connection.socket) {
            return self.refuse(connection, Reply::error(error));
        }
        loop {
            let request = match connection.read_request() {
                Ok(request) => request,
                Err(ReadError::Closed) => return,
                Err(ReadError::Invalid(status, error)) => {
                    return self.refuse(connection, Reply { status, ..Reply::error(error) });
                }
                Err(ReadError::InvalidMutation(status, error)) => {
                    let reply = Reply::mutation_error(&*self.router, OperationId::generate(), error);
                    return self.refuse(connection, Reply { status, ..reply });
                }
            };
            let router = &*self.router;
            if !self.in_flight.during(|| {
                Exchange { request, socket: &mut connection.socket, waker, router, overload }.complete()
            }) {
                return;
            }
        }
    }
}

fn cannot_accept(cause: &io::Error) -> Error {
    Error::unavailable(format!("the daemon cannot take a connection: {cause}"))
}
