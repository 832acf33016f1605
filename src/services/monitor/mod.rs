//! The thread that monitors one service. It alone starts, signals and reaps that service's processes.

mod adoption;
mod readiness;

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Supervisor;
use super::capture::Capture;
use super::files::Files;
use super::handle::{Goal, Handle};
use super::starting::FOREGROUND_HINT;
use super::variables::directory;
use crate::config::project::{RestartPolicy, Service};
use crate::contract::service::{SERVICE_VARIABLE, ServiceState};
use crate::contract::{Context, Error, Failure, FailureCode, Span};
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
const STABLE_TIME: Duration = Duration::from_secs(10);
/// How often a service that has never been ready is started again.
const STARTUP_RESTARTS: u32 = 4;

/// Where a monitor's service comes from.
pub enum Origin {
    /// It starts it.
    Fresh,
    /// The last daemon left it.
    Adopted,
}

/// How one run of a service ended.
enum End {
    Stopped,
    Clean,
    Failed(Failure),
    /// A failure that starting again would not mend.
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
        Self::Failed(failure(FailureCode::ExecutorFailed, error.to_string()))
    }
}

pub struct Monitor<'a> {
    supervisor: &'a Arc<Supervisor>,
    handle: &'a Handle,
    definition: &'a Service,
    /// `None` after a backup has been restored, since backups hold no environment.
    inheritance: Option<Inheritance>,
    files: Files,
    capture: Capture,
    status: Status,
    has_been_ready: bool,
}

impl<'a> Monitor<'a> {
    pub fn new(
        supervisor: &'a Arc<Supervisor>,
        handle: &'a Handle,
        inheritance: Option<Inheritance>,
    ) -> Self {
        let (instance, status) = (&handle.instance, handle.report().status);
        Self {
            supervisor,
            handle,
            definition: &instance.definition,
            inheritance,
            files: Files::of(&supervisor.home, instance),
            capture: Capture::new(supervisor.write_log(instance)),
            has_been_ready: status.state == ServiceState::Running || status.restarts > STARTUP_RESTARTS,
            status,
        }
    }

    /// Returns when the service has ended for good, or is left to the next daemon.
    pub fn run(mut self, origin: Origin) {
        let (mut began, mut pause) = (Instant::now(), FIRST_PAUSE);
        let mut end = match origin {
            Origin::Fresh => self.run_once(),
            Origin::Adopted => self.adopt(),
        };
        while self.handle.goal() == Goal::Run && self.restarts_after(&end) {
            if began.elapsed() >= STABLE_TIME {
                pause = FIRST_PAUSE;
            }
            end = if self.back_off(end, pause) {
                (began, pause) = (Instant::now(), (pause * 2).min(LONGEST_PAUSE));
                self.run_again()
            } else {
                End::Stopped
            };
        }
        if self.handle.goal() != Goal::Detach {
            self.finish(end);
        }
    }

    fn restarts_after(&self, end: &End) -> bool {
        let is_wanted = match end {
            End::Stopped | End::Fatal(_) => false,
            End::Clean => self.definition.restart == RestartPolicy::Always,
            End::Failed(_) => self.definition.restart != RestartPolicy::Never,
        };
        is_wanted && (self.has_been_ready || self.status.restarts < STARTUP_RESTARTS)
    }

    /// False if a new goal cut the pause short.
    fn back_off(&mut self, end: End, pause: Duration) -> bool {
        let (_, why) = self.record_end(end);
        self.capture.say(format_args!("{}; starting it again in {}", why.unwrap_or_default(), Span(pause)));
        self.enter(ServiceState::Restarting);
        let until = Instant::now() + pause;
        while self.handle.goal() == Goal::Run && self.handle.waker.wait(Some(until)) {}
        self.handle.goal() == Goal::Run
    }

    fn finish(mut self, end: End) {
        self.files.clear();
        let (state, why) = self.record_end(end);
        why.inspect(|why| self.capture.say(why));
        let (key, bytes) = (self.handle.instance.key(), self.capture.log.written().disk_bytes);
        self.supervisor.store.write_behind(move |tx| tx.keep_log(&key, bytes, state == ServiceState::Failed));
        self.enter(state);
    }

    /// Notes how a run ended. Returns the state that this leads to, and why.
    fn record_end(&mut self, end: End) -> (ServiceState, Option<String>) {
        let (state, why) = match end {
            End::Stopped => (ServiceState::Stopped, None),
            End::Clean => (ServiceState::Exited, Some(not_ready("it exited with status 0"))),
            End::Failed(why) | End::Fatal(why) => (ServiceState::Failed, Some(why)),
        };
        if let Some(why) = &why {
            let output = self.status.log_offset..self.capture.log.written().bytes;
            self.handle.update(|report| (report.code, report.last_output) = (why.code, output));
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
        self.supervisor.store.write_behind(self.recording());
        self.handle.update(|report| {
            (report.status, report.is_current) = (self.status.clone(), true);
            report.crashes += u32::from(state == ServiceState::Restarting && self.has_been_ready);
        });
    }

    fn cwd(&self) -> PathBuf {
        directory(self.handle.instance.project.path(), self.definition.cwd.as_ref())
    }

    fn run_again(&mut self) -> End {
        self.status.restarts = self.status.restarts.saturating_add(1);
        self.run_once()
    }

    /// Starts a process, and returns when nothing of it is left.
    fn run_once(&mut self) -> End {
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

        let interruption = self.watch(child.watch_exit());
        let was_ready = self.status.state == ServiceState::Running;
        // Or the next daemon would take the stopping of leftovers for a stop that someone asked for.
        self.status.end_unseen = self.handle.goal() == Goal::Run;
        // Unreaped until now, the leader has kept its group and session from being another's.
        if !self.stop_tree(leader) {
            return End::Stopped;
        }
        self.status.end_unseen = false;
        let exit = child.reap().cannot("learn how it ended");
        interruption.unwrap_or_else(|| match exit.map(|status| check_status("it", status)) {
            Err(error) => error.into(),
            Ok(Ok(())) if was_ready || self.definition.oneshot => End::Clean,
            Ok(Ok(())) => End::Failed(not_ready(format!("it exited before it was ready; {FOREGROUND_HINT}"))),
            Ok(Err(failure)) => End::Failed(not_ready(failure.message)),
        })
    }

    fn spawn(&mut self) -> Result<Child, End> {
        let lost = || End::Fatal(not_ready("its environment is no longer stored; use `coyard up`"));
        let Inheritance { env, attributes } = self.inheritance.as_ref().ok_or_else(lost)?;
        if let Some(port) = self.handle.instance.port.filter(|&port| is_port_taken(port)) {
            let why =
                failure(FailureCode::PortInUse, format!("its port {port} is in use by another program"));
            return Err(if self.has_been_ready { End::Failed(why) } else { End::Fatal(why) });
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
                if self.has_been_ready && cwd.is_dir() { End::Failed(why) } else { End::Fatal(why) }
            },
        )
    }

    /// Copies output until the leader exits. Returns why, if it is to be stopped first.
    fn watch(&mut self, exit: std::io::Result<Option<OwnedFd>>) -> Option<End> {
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
            if self.handle.goal() != Goal::Run {
                return Some(End::Stopped);
            }
            has_exited = self.pump(Interest::readable(&exit), None);
        }
        None
    }

    /// Stops every process of the service. False if they are left to the next daemon instead.
    fn stop_tree(&mut self, leader: Option<Identity>) -> bool {
        if self.handle.goal() == Goal::Detach {
            return false;
        }
        let outputs = self.files.fifos.each_ref().map(|(_, path)| canonical(path));
        let tree = Tree::find(SERVICE_VARIABLE, &self.files.marker, leader, leader, &outputs);
        if !tree.pids().is_empty() {
            self.capture.connect(&self.files).ok();
            self.enter(ServiceState::Stopping);
            hooks::point("service.before_signal");
            let grace =
                self.definition.stop_timeout.unwrap_or(self.supervisor.settings.current().cancel_grace);
            let mut stopping = tree.stop(self.definition.stop_signal.0, grace);
            loop {
                match self.handle.goal() {
                    Goal::Detach => return false,
                    Goal::Kill => stopping.hurry(),
                    Goal::Run | Goal::Stop => {}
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
        let is_ready = interests[0].is_ready();
        self.capture.drain();
        is_ready
    }
}
