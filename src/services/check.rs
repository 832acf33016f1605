//! Asking a service whether it is ready, until it is. No event says that a port has opened, so this alone repeats.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{NextTimeout, TcpConnector};

use crate::config::project::service::{self, Ready};
use crate::platform::poll::Waker;
use crate::platform::threads;
use crate::process::{Assignment, Keepers, Launch, Output};
use crate::store::environments::Inheritance;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How many bytes of a command's output are kept.
const KEPT_BYTES: usize = 500;

pub enum Check {
    Port(SocketAddr),
    Http(SocketAddr, String),
    Command(Arc<Keepers>, Box<Launch>),
}

/// Why not, if the service is not ready.
type Answer = Result<(), String>;

impl Check {
    pub fn of(
        ready: &Ready,
        port: Option<u16>,
        cwd: PathBuf,
        inheritance: &Inheritance,
        keepers: &Arc<Keepers>,
    ) -> Option<Self> {
        let address = port.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        match ready.checks().first()? {
            service::Check::Command(script) => {
                let output = Output { is_captured: true, is_joined: true, prefix: None };
                let launch =
                    Launch::new(script.argv(), cwd.into(), inheritance.env.clone(), inheritance.attributes);
                Some(Self::Command(Arc::clone(keepers), Box::new(Launch { output, ..launch })))
            }
            service::Check::Http(path) => Some(Self::Http(address?, (*path).to_owned())),
            service::Check::Port => address.map(Self::Port),
            service::Check::Output(_) => None,
        }
    }

    /// The end of a command's output is left in `output`.
    fn run(&self, deadline: Instant, cancelled: &Cancellation, output: &Mutex<Vec<u8>>) -> Answer {
        let timeout = deadline.saturating_duration_since(Instant::now()).max(FIRST_PAUSE);
        match self {
            Self::Port(address) => TcpStream::connect_timeout(address, timeout)
                .map(drop)
                .map_err(|cause| format!("connecting to {address} gave: {cause}")),
            Self::Http(address, path) => {
                let url = format!("http://{address}{path}");
                let config =
                    ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
                let config = config.timeout_global(Some(timeout)).build();
                match ureq::Agent::with_parts(config, TcpConnector::default(), Resolved(*address))
                    .get(&url)
                    .call()
                {
                    Ok(reply) if reply.status().as_u16() < 400 => Ok(()),
                    Ok(reply) => Err(format!("{url} answered {}", reply.status())),
                    Err(cause) => Err(format!("{url} gave: {cause}")),
                }
            }
            Self::Command(keepers, launch) => {
                let mut keeper = keepers.open(Assignment::check(), &cancelled.waker);
                let id = keeper
                    .start(*launch.clone(), &[])
                    .map_err(|cause| format!("it has no keeper: {cause}"))?;
                let mut printed = Vec::new();
                loop {
                    let exit = keeper.exit(id);
                    printed.extend(keeper.take_output(id).stdout);
                    printed.drain(..printed.len().saturating_sub(KEPT_BYTES));
                    // An attempt that is cut short before it prints leaves the last one's output.
                    if exit.is_some() || !printed.is_empty() {
                        output.lock().clone_from(&printed);
                    }
                    match exit {
                        Some(exit) => {
                            return exit.check("its `ready` command").map_err(|failure| failure.message);
                        }
                        None if keeper.is_lost() => {
                            return Err("the keeper of its `ready` command died".to_owned());
                        }
                        None if cancelled.is_set() => {
                            return Err("its `ready` command was stopped".to_owned());
                        }
                        None => _ = cancelled.waker.wait(None),
                    }
                }
            }
        }
    }
}

/// Tells a probe's thread to end.
struct Cancellation {
    is_set: AtomicBool,
    waker: Arc<Waker>,
}

impl Cancellation {
    fn is_set(&self) -> bool {
        self.is_set.load(SeqCst)
    }
}

/// In place of ureq's own resolver, which would link the C library's.
#[derive(Debug)]
struct Resolved(SocketAddr);

impl Resolver for Resolved {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        addresses.push(self.0);
        Ok(addresses)
    }
}

/// A thread that asks until the answer is yes, or this is dropped.
pub struct Probe {
    latest: Arc<Mutex<Answer>>,
    output: Arc<Mutex<Vec<u8>>>,
    cancelled: Arc<Cancellation>,
}

impl Probe {
    /// `on_ready` is woken at a yes.
    pub fn start(check: Check, deadline: Instant, on_ready: Arc<Waker>) -> io::Result<Self> {
        let latest = Arc::new(Mutex::new(Err("its `ready` check has not answered".to_owned())));
        let probe = Self {
            latest: Arc::clone(&latest),
            output: Arc::default(),
            cancelled: Arc::new(Cancellation { is_set: false.into(), waker: Waker::new()? }),
        };
        let (output, cancelled) = (Arc::clone(&probe.output), Arc::clone(&probe.cancelled));
        threads::spawn("probe", move || {
            let mut pause = FIRST_PAUSE;
            while let Err(why) = check.run(deadline, &cancelled, &output) {
                *latest.lock() = Err(why);
                let until = Instant::now() + pause;
                while !cancelled.is_set() && cancelled.waker.wait(Some(until)) {}
                if cancelled.is_set() {
                    return;
                }
                pause = (pause + pause / 4).min(LONGEST_PAUSE);
            }
            *latest.lock() = Ok(());
            on_ready.wake();
        })?;
        Ok(probe)
    }

    pub fn answer(&self) -> Answer {
        self.latest.lock().clone()
    }

    /// The last few lines that a command printed.
    pub fn output(&self) -> Vec<String> {
        let text = String::from_utf8_lossy(&self.output.lock()).into_owned();
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
        lines[lines.len().saturating_sub(3)..].iter().map(|&line| line.to_owned()).collect()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.cancelled.is_set.store(true, SeqCst);
        self.cancelled.waker.wake();
    }
}
