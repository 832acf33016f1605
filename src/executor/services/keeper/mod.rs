//! The thread that looks after one service. It alone starts, signals and reaps that service's processes.

mod adoption;
mod readiness;

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::capture::Capture;
use super::files::Files;
use super::handle::{Handle, Order};
use super::rising::MUST_STAY;
use crate::config::project::{RestartPolicy, Service};
use crate::contract::service::{SERVICE_VARIABLE, ServiceState};
use crate::contract::{Context, Error, Failure, FailureCode, Span};
use crate::executor::Host;
use crate::executor::action::surroundings::directory;
use crate::hooks;
use crate::platform::files;
use crate::platform::home::canonical;
use crate::platform::poll::{self, Interest};
use crate::platform::process::Child;
use crate::platform::service::{is_port_taken, open_fifo};
use crate::platform::spawn::Spawn;
use crate::platform::tree::{Identity, Tree};
use crate::process::{check_status, explain_spawn_failure};
use crate::store::Tx;
use crate::store::environments::Inheritance;
use crate::store::services::Status;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After running this long, a service's pauses start from the shortest again.
const STEADY: Duration = Duration::from_secs(10);
/// How often a service that has never been ready is started again.
const EARLY_RESTARTS: u32 = 4;

/// How a keeper comes by its service.
pub enum Origin {
    /// It starts it.
    Fresh,
    /// The last daemon left it.
    Adopted,
}

/// How one life of a service ended.
enum End {
    Ordered,
    Clean,
    Trouble(Failure),
    /// Trouble that starting again would not mend.
    Fatal(Failure),
}

fn failure(code: FailureCode, message: impl Into<String>) -> Failure {
    Failure { code, message: message.into() }
}

fn not_ready(message: impl Into<String>) -> Failure {
    failure(FailureCode::NotReady, message)
}

impl From<Error> for End {
    fn from(error: Error) -> Self {
        Self::Trouble(failure(FailureCode::ExecutorFailed, error.to_string()))
    }
}

pub struct Keeper<'a> {
    host: &'a Arc<Host>,
    handle: &'a Handle,
    definition: &'a Service,
    /// `None` after a backup has been restored, since backups hold no environment.
    inheritance: Option<Inheritance>,
    files: Files,
    capture: Capture,
    status: Status,
    has_been_ready: bool,
}

impl<'a> Keeper<'a> {
    pub fn new(host: &'a Arc<Host>, handle: &'a Handle, inheritance: Option<Inheritance>) -> Self {
        let (instance, status) = (&handle.instance, handle.report().status);
        Self {
            host,
            handle,
            definition: &instance.definition,
            inheritance,
            files: Files::of(&host.home, instance),
            capture: Capture::new(host.write_log(instance.key())),
            has_been_ready: status.state == ServiceState::Running || status.restarts > EARLY_RESTARTS,
            status,
        }
    }

    /// Returns when the service has ended for good, or is left to the next daemon.
    pub fn keep(mut self, origin: Origin) {
        let (mut began, mut pause) = (Instant::now(), FIRST_PAUSE);
        let mut end = match origin {
            Origin::Fresh => self.live(),
            Origin::Adopted => self.live_on(),
        };
        while self.handle.order() == Order::Run && self.restarts_after(&end) {
            if began.elapsed() >= STEADY {
                pause = FIRST_PAUSE;
            }
            end = if self.rest(end, pause) {
                (began, pause) = (Instant::now(), (pause * 2).min(LONGEST_PAUSE));
                self.live_again()
            } else {
                End::Ordered
            };
        }
        if self.handle.order() != Order::Leave {
            self.conclude(end);
        }
    }

    fn restarts_after(&self, end: &End) -> bool {
        let is_wanted = match end {
            End::Ordered | End::Fatal(_) => false,
            End::Clean => self.definition.restart == RestartPolicy::Always,
            End::Trouble(_) => self.definition.restart != RestartPolicy::Never,
        };
        is_wanted && (self.has_been_ready || self.status.restarts < EARLY_RESTARTS)
    }

    /// False if an order cut the pause short.
    fn rest(&mut self, end: End, pause: Duration) -> bool {
        let (_, why) = self.account_for(end);
        self.capture.say(format_args!("{}; starting it again in {}", why.unwrap_or_default(), Span(pause)));
        self.enter(ServiceState::Restarting);
        let until = Instant::now() + pause;
        while self.handle.order() == Order::Run && self.handle.waker.wait(Some(until)) {}
        self.handle.order() == Order::Run
    }

    fn conclude(mut self, end: End) {
        self.files.clear();
        let (state, why) = self.account_for(end);
        why.inspect(|why| self.capture.say(why));
        let (key, bytes) = (self.handle.instance.key(), self.capture.log.written().disk_bytes);
        self.host.store.write_behind(move |tx| tx.keep_log(&key, bytes, state == ServiceState::Failed));
        self.enter(state);
    }

    /// Notes how a life ended. Returns the state that this leads to, and why.
    fn account_for(&mut self, end: End) -> (ServiceState, Option<String>) {
        let (state, why) = match end {
            End::Ordered => (ServiceState::Stopped, None),
            End::Clean => (ServiceState::Exited, Some(not_ready("it exited with status 0"))),
            End::Trouble(why) | End::Fatal(why) => (ServiceState::Failed, Some(why)),
        };
        if let Some(why) = &why {
            self.handle.update(|report| report.code = why.code);
        }
        (self.status.pid, self.status.message) = (None, why.map(|why| why.message));
        (state, self.status.message.clone())
    }

    fn recording(&self) -> impl Fn(&Tx) -> crate::contract::Result<()> + Send + use<> {
        let (instance, status) = (self.handle.instance.clone(), self.status.clone());
        move |tx| tx.set_service_status(&instance, &status)
    }

    /// The write is handed over first, so it commits no later than the operation that hears of it.
    fn enter(&mut self, state: ServiceState) {
        self.status.state = state;
        self.host.store.write_behind(self.recording());
        self.handle.update(|report| {
            (report.status, report.is_surveyed) = (self.status.clone(), true);
            report.relapses += u32::from(state == ServiceState::Restarting && self.has_been_ready);
        });
    }

    fn cwd(&self) -> PathBuf {
        directory(self.handle.instance.project.path(), self.definition.cwd.as_ref())
    }

    fn live_again(&mut self) -> End {
        self.status.restarts = self.status.restarts.saturating_add(1);
        self.live()
    }

    /// Starts a process, and returns when nothing of it is left.
    fn live(&mut self) -> End {
        (self.status.log_offset, self.status.end_unseen) = (self.capture.log.written().bytes, false);
        hooks::point("service.before_spawn");
        let child = match self.spawn() {
            Ok(child) => child,
            Err(end) => return end,
        };
        hooks::point("service.after_spawn");
        fs::remove_file(&self.files.note).ok();
        let leader = Identity::of(child.pid());
        leader.map(|leader| leader.record(&self.files.note));
        self.status.pid = Some(child.pid());
        self.capture.look_for(self.definition.ready.output.as_ref());
        let is_unchecked = self.definition.ready.checks() == 0 && !self.definition.oneshot;
        if is_unchecked {
            self.become_ready()
        } else {
            self.enter(ServiceState::Starting)
        }

        let interruption = self.attend(child.watch_exit());
        let was_ready = self.status.state == ServiceState::Running;
        // Or the next daemon would take what is being cleared out for a stop that someone asked for.
        self.status.end_unseen = self.handle.order() == Order::Run;
        // Unreaped until now, the leader has kept its group and session from being another's.
        if !self.clear_out(leader) {
            return End::Ordered;
        }
        self.status.end_unseen = false;
        let exit = child.reap().cannot("learn how it ended");
        interruption.unwrap_or_else(|| match exit.map(|status| check_status("it", status)) {
            Err(error) => error.into(),
            Ok(Ok(())) if was_ready || self.definition.oneshot => End::Clean,
            Ok(Ok(())) => End::Trouble(not_ready(format!("it exited before it was ready; {MUST_STAY}"))),
            Ok(Err(failure)) => End::Trouble(not_ready(failure.message)),
        })
    }

    fn spawn(&mut self) -> Result<Child, End> {
        let lost = || End::Fatal(not_ready("its environment is no longer stored; use `coyard up`"));
        let Inheritance { env, attributes } = self.inheritance.as_ref().ok_or_else(lost)?;
        if let Some(port) = self.handle.instance.port.filter(|&port| is_port_taken(port)) {
            let why =
                failure(FailureCode::PortInUse, format!("its port {port} is in use by another program"));
            return Err(if self.has_been_ready { End::Trouble(why) } else { End::Fatal(why) });
        }
        files::create_private_dir(&self.files.data).cannot("create its directory")?;
        self.capture.connect(&self.files).cannot("collect its output")?;
        let [stdout, stderr] = self.files.fifos.each_ref().map(|(_, path)| open_fifo(path, true));
        let (stdout, stderr) = (stdout.cannot("open its output")?, stderr.cannot("open its output")?);
        let (argv, cwd) = (&self.definition.run.argv(), &self.cwd());
        let stdio = [None, Some(stdout.as_fd()), Some(stderr.as_fd())];
        Spawn { argv, cwd, env, attributes: *attributes, stdio, is_shielded: false }.start().map_err(
            |cause| {
                let why = failure(FailureCode::SpawnFailed, explain_spawn_failure(argv, cwd, &cause).1);
                if self.has_been_ready && cwd.is_dir() { End::Trouble(why) } else { End::Fatal(why) }
            },
        )
    }

    /// Copies output until the leader exits. Returns why, if it is to be stopped first.
    fn attend(&mut self, exit: std::io::Result<Option<OwnedFd>>) -> Option<End> {
        let exit = match exit.cannot("watch it") {
            Ok(exit) => exit?,
            Err(error) => return Some(error.into()),
        };
        let mut has_exited = false;
        if self.status.state == ServiceState::Starting {
            match self.await_readiness(&exit) {
                Ok(exited) => has_exited = exited,
                Err(end) => return Some(end),
            }
        }
        while !has_exited {
            if self.handle.order() != Order::Run {
                return Some(End::Ordered);
            }
            has_exited = self.pump(Interest::readable(&exit), None);
        }
        None
    }

    /// Stops every process of the service. False if they are left to the next daemon instead.
    fn clear_out(&mut self, leader: Option<Identity>) -> bool {
        if self.handle.order() == Order::Leave {
            return false;
        }
        let outputs = self.files.fifos.each_ref().map(|(_, path)| canonical(path));
        let tree = Tree::find(SERVICE_VARIABLE, &self.files.marker, leader, leader, &outputs);
        if !tree.pids().is_empty() {
            self.capture.connect(&self.files).ok();
            self.enter(ServiceState::Stopping);
            hooks::point("service.before_signal");
            let grace = self.definition.stop_timeout.unwrap_or(self.host.settings.current().cancel_grace);
            let mut stopping = tree.stop(self.definition.stop_signal.0, grace);
            loop {
                match self.handle.order() {
                    Order::Leave => return false,
                    Order::Kill => stopping.hurry(),
                    Order::Run | Order::Stop => {}
                }
                if stopping.is_done() {
                    break;
                }
                if stopping.is_stuck() {
                    self.handle.update(|report| report.is_stuck = true);
                }
                self.pump(stopping.interest(), stopping.deadline());
            }
        }
        self.capture.drain();
        hooks::point("service.after_exit");
        true
    }

    /// Sleeps once and copies what output there is. True if `also` is ready.
    fn pump(&mut self, also: Interest, until: Option<Instant>) -> bool {
        let [stdout, stderr] = self.capture.interests();
        let mut interests = [also, Interest::readable(&*self.handle.waker), stdout, stderr];
        poll::wait(&mut interests, until).ok();
        self.handle.waker.clear();
        self.capture.drain();
        interests[0].is_ready()
    }
}
