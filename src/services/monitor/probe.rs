//! A thread that checks a service again and again. No event says that a port has opened, or that a server has hung.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{NextTimeout, TcpConnector};

use super::Monitor;
use super::text_search::TextSearch;
use crate::config::project::service::Check;
use crate::contract::{Context, Result, Span};
use crate::platform::poll::Waker;
use crate::platform::threads;
use crate::process::{Keepers, Launch};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// When to check.
#[derive(Clone, Copy)]
pub enum Schedule {
    /// At once, and with growing pauses until it passes.
    UntilReady,
    /// After each pause, for as long as the probe exists.
    Every { pause: Span, timeout: Span },
}

/// What the checks so far have found.
#[derive(Clone, Default)]
pub struct Findings {
    /// Why not, if the latest check did not pass.
    pub latest: Option<Result<(), String>>,
    pub failures_in_a_row: u32,
    /// The last lines of a command.
    pub printed: Vec<String>,
}

struct Shared {
    findings: Mutex<Findings>,
    is_cancelled: AtomicBool,
    waker: Arc<Waker>,
}

/// The thread ends when this is dropped.
pub struct Probe(Arc<Shared>);

impl Monitor<'_> {
    /// The monitor is woken after each check that matters to it.
    pub(super) fn start_probe(&self, check: Check, schedule: Schedule) -> Result<Probe> {
        let (waker, port) = (Waker::new().cannot("check it")?, self.handle.instance.port.unwrap_or_default());
        let mut target = match check {
            Check::Port => Target::Port(port),
            Check::Http(path) => Target::Http(port, path.to_owned()),
            Check::Command(script) => {
                Target::Command(Arc::clone(&self.supervisor.keepers), self.launch(script).into())
            }
            Check::Output(text) => {
                Target::Output(TextSearch::new(self.log.log(), self.log.log().end(), text).into())
            }
        };
        let probe = Probe(Arc::new(Shared { findings: Mutex::default(), is_cancelled: false.into(), waker }));
        let (shared, monitor) = (Arc::clone(&probe.0), Arc::clone(&self.handle.waker));
        let body = move || match schedule {
            Schedule::UntilReady => {
                let mut pause = FIRST_PAUSE;
                while !shared.check(&mut target, Span::FOREVER) && shared.sleep(pause) {
                    pause = (pause + pause / 4).min(LONGEST_PAUSE);
                }
                monitor.wake();
            }
            Schedule::Every { pause, timeout } => {
                while shared.sleep(pause.0) {
                    shared.check(&mut target, timeout);
                    monitor.wake();
                }
            }
        };
        threads::spawn("probe", body).cannot("check it")?;
        Ok(probe)
    }
}

impl Probe {
    pub fn findings(&self) -> Findings {
        self.0.findings.lock().clone()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.0.is_cancelled.store(true, SeqCst);
        self.0.waker.wake();
    }
}

enum Target {
    Port(u16),
    Http(u16, String),
    Command(Arc<Keepers>, Box<Launch>),
    Output(Box<TextSearch>),
}

impl Shared {
    /// False if the probe has been dropped.
    fn sleep(&self, pause: Duration) -> bool {
        let until = Span(pause).deadline();
        while !self.is_cancelled.load(SeqCst) {
            if !self.waker.wait(Some(until)) {
                return true;
            }
        }
        false
    }

    /// True if it passed.
    fn check(&self, target: &mut Target, timeout: Span) -> bool {
        let answer = match target {
            Target::Port(port) => on_loopback(*port, |address| connect(address, timeout).map(Ok)),
            Target::Http(port, path) => on_loopback(*port, |address| get(address, path, timeout)),
            Target::Command(keepers, launch) => self.run(keepers, launch, timeout),
            Target::Output(search) => search.check(),
        };
        let (mut findings, has_passed) = (self.findings.lock(), answer.is_ok());
        findings.failures_in_a_row =
            if has_passed { 0 } else { findings.failures_in_a_row.saturating_add(1) };
        findings.latest = Some(answer);
        has_passed
    }

    fn run(&self, keepers: &Arc<Keepers>, launch: &Launch, timeout: Span) -> Result<(), String> {
        let (mut check, deadline) =
            (keepers.start_check(launch.clone(), &[], &self.waker)?, timeout.deadline());
        loop {
            let (outcome, printed) = (check.outcome("the command"), check.last_lines());
            let (mut findings, is_late) = (self.findings.lock(), Instant::now() >= deadline);
            // The output goes with the verdict, so an attempt that is under way does not replace an earlier one's.
            if outcome.is_some() || is_late || findings.latest.is_none() {
                findings.printed = printed;
            }
            drop(findings);
            match outcome {
                Some(outcome) => return outcome,
                None if is_late || self.is_cancelled.load(SeqCst) => {
                    return Err(format!("the command timed out after {timeout}"));
                }
                None => _ = self.waker.wait(Some(deadline)),
            }
        }
    }
}

/// The server's answer, or why it could not be reached.
type Reached = Result<Result<(), String>, String>;

/// A server that listens on `localhost` may be on either address.
fn on_loopback(port: u16, ask: impl Fn(SocketAddr) -> Reached) -> Result<(), String> {
    ask((Ipv4Addr::LOCALHOST, port).into())
        .or_else(|why| ask((Ipv6Addr::LOCALHOST, port).into()).or(Err(why)))?
}

fn connect(address: SocketAddr, timeout: Span) -> Result<(), String> {
    let connected = TcpStream::connect_timeout(&address, timeout.min(Span::FOREVER).0);
    connected.map(drop).map_err(|cause| format!("connecting to {address} gave: {cause}"))
}

fn get(address: SocketAddr, path: &str, timeout: Span) -> Reached {
    let url = format!("http://{address}{path}");
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let config = config.timeout_global(Some(timeout.min(Span::FOREVER).0)).build();
    match ureq::Agent::with_parts(config, TcpConnector::default(), Resolved(address)).get(&url).call() {
        Ok(reply) if reply.status().as_u16() < 400 => Ok(Ok(())),
        Ok(reply) => Ok(Err(format!("{url} answered {}", reply.status()))),
        Err(cause) => Err(format!("{url} gave: {cause}")),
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
