//! The thread that monitors one service. It alone has that service's keeper start and stop processes.

mod adoption;
mod health;
mod probe;
mod stopping;
mod text_search;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Supervisor;
use super::files::{Files, keeper_name};
use super::handle::{Goal, Handle};
use super::starting::FOREGROUND_HINT;
use crate::config::project::environment::directory;
use crate::config::project::service::{RestartPolicy, Service};
use crate::config::project::values::Script;
use crate::contract::service::{SERVICE_VARIABLE, ServiceState};
use crate::contract::terminal::STANDARD_STREAMS;
use crate::contract::{Context, Error, Failure, FailureCode, Span};
use crate::hooks;
use crate::output::LiveLog;
use crate::platform::files;
use crate::platform::service::is_port_taken;
use crate::process::{Assignment, CommandId, Keeper, Launch, Purpose, orphans};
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
    /// A daemon without keepers left it, and its processes have just been stopped.
    Upgraded { was_running: bool },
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
    files: Files,
    log: Arc<LiveLog>,
    keeper: Keeper,
    status: Status,
    has_been_ready: bool,
    /// Its latest process has been ready.
    was_ready: bool,
}

impl<'a> Monitor<'a> {
    pub fn new(supervisor: &'a Arc<Supervisor>, handle: &'a Handle) -> Self {
        let (instance, status) = (&handle.instance, handle.report().status);
        let (files, log) = (Files::of(&supervisor.home, instance), supervisor.live_log(instance));
        let assignment = Assignment {
            name: keeper_name(&instance.id),
            purpose: Purpose::Service,
            marker: Some(format!("{SERVICE_VARIABLE}={}", files.marker)),
            log: Some(Arc::clone(&log)),
        };
        Self {
            supervisor,
            handle,
            definition: &instance.definition,
            files,
            log,
            keeper: supervisor.keepers.open(assignment, &handle.waker),
            was_ready: false,
            has_been_ready: status.state.has_been_ready() || status.restarts > STARTUP_RESTARTS,
            status,
        }
    }

    /// Returns when the service has ended for good, or is left to the next daemon.
    pub fn run(mut self, origin: Origin) {
        let (mut began, mut pause) = (Instant::now(), FIRST_PAUSE);
        let mut end = match origin {
            Origin::Fresh => self.run_once(),
            Origin::Adopted => self.adopt(),
            Origin::Upgraded { was_running } => self.replace(was_running),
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
        self.keeper.say(format_args!("{}; starting it again in {}", why.unwrap_or_default(), Span(pause)));
        self.enter(ServiceState::Restarting);
        let until = Instant::now() + pause;
        while self.handle.goal() == Goal::Run && self.handle.waker.wait(Some(until)) {}
        self.handle.goal() == Goal::Run
    }

    fn finish(mut self, end: End) {
        let (state, why) = self.record_end(end);
        // This also ends a line that the service left open, which the next one's keeper could not know of.
        let has_run = !self.keeper.records().is_empty();
        if why.is_some() || has_run && self.log.log().end() > 0 {
            self.keeper.say(why.as_deref().unwrap_or("stopped"));
        }
        self.keeper.release();
        self.log.finish();
        let (key, bytes) = (self.handle.instance.key(), self.log.log().disk_bytes());
        self.supervisor.store.write_behind(move |tx| tx.keep_service_log(&key, bytes));
        self.enter(state);
        let (home, name) = (self.supervisor.home.clone(), keeper_name(&self.handle.instance.id));
        self.supervisor.store.write_behind(move |tx| {
            let (home, name) = (home.clone(), name.clone());
            tx.after_commit(move || orphans::forget(&home, &name));
            Ok(())
        });
    }

    /// Notes how a run ended. Returns the state that this leads to, and why.
    fn record_end(&mut self, end: End) -> (ServiceState, Option<String>) {
        let (state, why) = match end {
            End::Stopped => (ServiceState::Stopped, None),
            End::Clean => (ServiceState::Exited, Some(not_ready("it exited with status 0"))),
            End::Failed(why) | End::Fatal(why) => (ServiceState::Failed, Some(why)),
        };
        if let Some(why) = &why {
            let output = self.status.log_offset..self.log.log().end();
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
        if self.log.log().end() > 0 {
            self.keeper.say("started again");
        }
        (self.status.log_offset, self.status.end_unseen, self.was_ready) =
            (self.log.log().end(), false, false);
        hooks::point("service.before_spawn");
        let id = match self.spawn() {
            Ok(id) => id,
            Err(end) => return end,
        };
        hooks::point("service.after_spawn");
        self.status.pid = self.keeper.record(id).and_then(|record| record.leader).map(|leader| leader.pid);
        match self.status.pid {
            None => {}
            Some(_) if self.definition.is_unchecked() => self.become_ready(),
            Some(_) => self.enter(ServiceState::Starting),
        }
        self.supervise(id)
    }

    fn spawn(&mut self) -> Result<CommandId, End> {
        if self.handle.inheritance.is_none() {
            return Err(End::Fatal(not_ready("its environment is no longer stored; use `coyard up`")));
        }
        if let Some(port) = self.handle.instance.port.filter(|&port| is_port_taken(port)) {
            let why =
                failure(FailureCode::PortInUse, format!("its port {port} is in use by another program"));
            return Err(if self.has_been_ready { End::Failed(why) } else { End::Fatal(why) });
        }
        files::create_private_dir(&self.files.data).cannot("create its directory")?;
        let launch = self.launch(&self.definition.run);
        let terminal = self.definition.has_terminal().then(|| STANDARD_STREAMS.into());
        Ok(self.keeper.start(Launch { terminal, ..launch }, &[]).cannot("start a keeper")?)
    }

    /// `script`, in the service's directory and environment.
    fn launch(&self, script: &Script) -> Launch {
        let Inheritance { env, attributes } = self.handle.inheritance.clone().unwrap_or_default();
        Launch::new(script.argv(), self.cwd().into(), env, attributes)
    }

    fn has_exited(&self, id: CommandId) -> bool {
        self.keeper.is_lost() || self.keeper.exit(id).is_some()
    }

    /// Returns when nothing of the process `id` is left.
    fn supervise(&mut self, id: CommandId) -> End {
        let is_starting = self.status.pid.is_some() && !self.was_ready;
        self.keeper.record(id).inspect(|record| self.handle.reset_usage(record.started_at));
        let ready = if is_starting { self.await_readiness(id) } else { Ok(()) };
        let interruption = ready.and_then(|()| self.await_exit(id)).err();
        self.conclude(Some(id), interruption)
    }

    /// Stops what is left of a run. Its end is `interruption`, or else follows from how the process `id` exited.
    fn conclude(&mut self, id: Option<CommandId>, interruption: Option<End>) -> End {
        let exit = id.and_then(|id| self.keeper.exit(id));
        // Or the next daemon would take the stopping of leftovers for a stop that someone asked for.
        self.status.end_unseen =
            self.handle.goal() == Goal::Run && !matches!(interruption, Some(End::Stopped));
        self.status.message =
            if let Some(End::Failed(why)) = &interruption { Some(why.message.clone()) } else { None };
        if !self.stop_tree(id) {
            return End::Stopped;
        }
        self.status.end_unseen = false;
        match (interruption, exit.map(|exit| exit.check("it"))) {
            (Some(end), _) => end,
            (None, None) => self.unseen_end("its keeper died"),
            (None, Some(Ok(()))) if self.was_ready || self.definition.oneshot => End::Clean,
            (None, Some(Ok(()))) => {
                End::Failed(not_ready(format!("it exited before it was ready; {FOREGROUND_HINT}")))
            }
            (None, Some(Err(why))) if why.code != FailureCode::SpawnFailed => {
                End::Failed(not_ready(why.message))
            }
            (None, Some(Err(why))) if self.has_been_ready && self.cwd().is_dir() => End::Failed(why),
            (None, Some(Err(why))) => End::Fatal(why),
        }
    }
}
