//! Asking a service whether it is ready, until it is. No event says that a port has opened, so this alone repeats.

use std::io::{self, PipeReader};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{NextTimeout, TcpConnector};

use crate::config::project::Ready;
use crate::contract::OsText;
use crate::platform::poll::{self, Interest, Waker};
use crate::platform::spawn::Spawn;
use crate::platform::{stdio, threads};
use crate::process::{check_status, explain_spawn_failure};
use crate::store::environments::Inheritance;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How many bytes of a command's output are kept.
const KEPT_BYTES: usize = 500;

pub enum Check {
    Port(SocketAddr),
    Http(SocketAddr, String),
    Command { argv: Vec<OsText>, cwd: PathBuf, inheritance: Inheritance },
}

/// Why not, if the service is not ready.
type Answer = Result<(), String>;

impl Check {
    pub fn of(ready: &Ready, port: Option<u16>, cwd: PathBuf, inheritance: &Inheritance) -> Option<Self> {
        let address = port.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        match (&ready.command, &ready.http) {
            (Some(script), _) => {
                Some(Self::Command { argv: script.argv(), cwd, inheritance: inheritance.clone() })
            }
            (_, Some(path)) => Some(Self::Http(address?, path.clone())),
            _ => address.filter(|_| ready.port).map(Self::Port),
        }
    }

    /// The end of a command's output is left in `output`.
    fn run(&self, deadline: Instant, cancelled: &Waker, output: &Mutex<Vec<u8>>) -> Answer {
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
            Self::Command { argv, cwd, inheritance: Inheritance { env, attributes } } => {
                let (printed, sink) = io::pipe().map_err(|cause| cause.to_string())?;
                let stdio = [None, Some(sink.as_fd()), Some(sink.as_fd())];
                let child =
                    Spawn { argv, cwd, env, attributes: *attributes, stdio, is_shielded: false }.start();
                let child = child.map_err(|cause| explain_spawn_failure(argv, cwd, &cause).1)?;
                if let Ok(Some(exit)) = child.watch_exit() {
                    collect_output(&printed, &exit, cancelled, output);
                }
                child.signal_group(libc::SIGKILL);
                let status = child.reap().map_err(|cause| cause.to_string())?;
                check_status("its `ready` command", status).map_err(|failure| failure.message)
            }
        }
    }
}

/// Returns when the command exits or is cancelled. Its pipe's other end must stay open.
fn collect_output(printed: &PipeReader, exit: &OwnedFd, cancelled: &Waker, output: &Mutex<Vec<u8>>) {
    let mut tail = Vec::new();
    loop {
        let mut interests =
            [Interest::readable(exit), Interest::readable(cancelled), Interest::readable(printed)];
        poll::wait(&mut interests, None).ok();
        if interests[2].is_ready() {
            tail.reserve(64 << 10);
            stdio::read_into(printed, &mut tail).ok();
            tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
        }
        // An attempt that is cut short before it prints leaves the last one's output.
        if interests[0].is_ready() || interests[2].is_ready() {
            output.lock().clone_from(&tail);
        }
        if interests[..2].iter().any(Interest::is_ready) {
            return;
        }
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
    cancelled: Arc<Waker>,
}

impl Probe {
    /// `on_ready` is woken at a yes.
    pub fn start(check: Check, deadline: Instant, on_ready: Arc<Waker>) -> io::Result<Self> {
        let latest = Arc::new(Mutex::new(Err("its `ready` check has not answered".to_owned())));
        let probe = Self { latest: Arc::clone(&latest), output: Arc::default(), cancelled: Waker::new()? };
        let (output, cancelled) = (Arc::clone(&probe.output), Arc::clone(&probe.cancelled));
        threads::spawn("probe", move || {
            let mut pause = FIRST_PAUSE;
            while let Err(why) = check.run(deadline, &cancelled, &output) {
                *latest.lock() = Err(why);
                if cancelled.wait(Some(Instant::now() + pause)) {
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
        self.cancelled.wake();
    }
}
