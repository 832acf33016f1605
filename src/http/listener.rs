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
use super::request::{Connection, Fault};
use crate::contract::Error;
use crate::platform::poll::{self, Interest, Waker};
use crate::platform::socket::Socket;
use crate::platform::threads::{self, Pool};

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
pub struct Traffic {
    open: Mutex<usize>,
    on_answered: Condvar,
}

impl Traffic {
    fn during<T>(&self, answer: impl FnOnce() -> T) -> T {
        *self.open.lock() += 1;
        let answered = answer();
        *self.open.lock() -= 1;
        self.on_answered.notify_all();
        answered
    }

    pub fn wait_until_at_most(&self, count: usize, patience: Duration) {
        self.on_answered.wait_while_for(&mut self.open.lock(), |open| *open > count, patience);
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
        traffic: &Arc<Traffic>,
    ) -> io::Result<Self> {
        socket.prepare()?;
        let closing = Waker::new()?;
        let site = Arc::new(Site { router, traffic: Arc::clone(traffic), limit });
        let waker = Arc::clone(&closing);
        let thread = threads::spawn("accept", move || site.accept(&socket, &waker))?;
        Ok(Self { closing, thread: Some(thread).into() })
    }

    pub fn close(&self) {
        self.closing.wake();
        self.thread.lock().take().map(JoinHandle::join);
    }
}

/// Each connection holds a reference to this, which is how they are counted.
struct Site {
    router: Arc<dyn Router>,
    traffic: Arc<Traffic>,
    limit: usize,
}

impl Site {
    fn accept(self: Arc<Self>, listener: &impl Accept, closing: &Waker) {
        let pool = Pool::new("connection", 4);
        // Given up when descriptors run out, so that a caller can be told so and does not hang.
        let mut spare = File::open("/dev/null");
        loop {
            let mut interests = [Interest::readable(listener), Interest::readable(closing)];
            poll::wait(&mut interests, None).ok();
            if interests[1].is_ready() {
                return;
            }
            match listener.next() {
                Ok(socket) if Arc::strong_count(&self) > self.limit => {
                    self.turn_away(socket, format!("the daemon has its limit of {} connections", self.limit));
                }
                Ok(socket) => self.hand_over(socket, &pool),
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted
                    ) => {}
                Err(cause) => {
                    drop(spare);
                    match listener.next() {
                        Ok(socket) => {
                            self.turn_away(socket, format!("the daemon cannot take a connection: {cause}"))
                        }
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

    fn hand_over(self: &Arc<Self>, socket: Socket, pool: &Pool) {
        // Shared, so that the socket is still at hand if no thread can be had for it.
        let slot = Arc::new(Mutex::new(Some(socket)));
        let (site, taken) = (Arc::clone(self), Arc::clone(&slot));
        let serve = move |waker: Arc<Waker>| {
            let socket = taken.lock().take();
            socket.into_iter().for_each(|socket| site.serve(socket, &waker));
        };
        if let Err(cause) = Waker::new().and_then(|waker| pool.run(move || serve(waker)))
            && let Some(socket) = slot.lock().take()
        {
            self.turn_away(socket, format!("the daemon cannot take a connection: {cause}"));
        }
    }

    fn turn_away(&self, mut socket: Socket, why: String) {
        socket.write_patience = Some(Duration::ZERO);
        send(&socket, &*self.router, Reply::error(Error::unavailable(why)), true, false).ok();
    }

    fn refuse(&self, connection: Connection, reply: Reply) {
        send(&connection.socket, &*self.router, reply, true, false).ok();
        connection.linger();
    }

    fn serve(&self, socket: Socket, waker: &Arc<Waker>) {
        let mut connection = Connection::new(socket);
        if let Err(error) = self.router.welcome(&connection.socket) {
            return self.refuse(connection, Reply::error(error));
        }
        loop {
            let request = match connection.read_request() {
                Ok(request) => request,
                Err(Fault::Gone) => return,
                Err(Fault::Refused(status, error)) => {
                    return self.refuse(connection, Reply { status, ..Reply::error(error) });
                }
            };
            let router = &*self.router;
            if !self
                .traffic
                .during(|| Exchange { request, socket: &mut connection.socket, waker, router }.complete())
            {
                return;
            }
        }
    }
}
