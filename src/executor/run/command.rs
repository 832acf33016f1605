//! Running an operation's commands, through its keeper.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{Halt, Run, Timeout};
use crate::contract::{Environment, FailureCode, OsText, Span};
use crate::hooks;
use crate::platform::stdio::Descriptors;
use crate::process::{Captured, Cause, CommandId, Exit, Launch, Output, Stop};

pub struct Command<'a> {
    pub argv: &'a [OsText],
    pub cwd: &'a Path,
    /// In place of the operation's own, from which it must be derived.
    pub env: Option<&'a Environment>,
    pub timeout: Option<Span>,
    pub stdin: Option<Descriptors>,
    /// Collects the two streams, which then stay out of the log. Only [`Run::command`] fills it.
    pub capture: Option<&'a mut Captured>,
    /// Goes before each line of its output.
    pub prefix: Option<&'a str>,
    /// Names it for a continuation, which joins the commands of one key in order and never starts them again.
    pub key: Option<&'a str>,
    /// It runs to its end even if the operation is cancelled or out of time, for steps that must not be torn.
    pub is_shielded: bool,
}

impl<'a> Command<'a> {
    pub fn new(argv: &'a [OsText], cwd: &'a Path) -> Self {
        let (env, timeout, stdin, capture, prefix, key) = Default::default();
        Self { argv, cwd, env, timeout, stdin, capture, prefix, key, is_shielded: false }
    }
}

/// A command that has not been waited for.
pub(super) struct Started {
    id: CommandId,
    name: String,
    timeout: Option<Timeout>,
    is_shielded: bool,
}

impl Started {
    /// One whose outcome does not matter.
    pub(super) fn earlier(id: CommandId, is_shielded: bool) -> Self {
        Self { id, name: String::new(), timeout: None, is_shielded }
    }
}

impl Run<'_> {
    /// Runs `command` to its end, and sets [`Run::exit_code`]. Anything but status 0 is a halt.
    pub fn command(&mut self, mut command: Command) -> Result<(), Halt> {
        let id = self.start(&mut command)?;
        let outcome = self.wait(id);
        command.capture.into_iter().for_each(|captured| *captured = self.keeper.take_output(id));
        outcome
    }

    /// Starts `command` beside any others, and takes its standard input.
    pub fn start(&mut self, command: &mut Command) -> Result<CommandId, Halt> {
        self.exit_code = None;
        let is_shielded = command.is_shielded;
        let timeouts = command.timeout.map(Timeout::start).into_iter();
        let timeout = timeouts.chain(self.timeout.filter(|_| !is_shielded)).min_by_key(|timeout| timeout.at);
        let id = match self.rejoin(command.key) {
            Some(id) => id,
            None => {
                self.leave_replay(command.key.is_some())?;
                if !is_shielded {
                    self.check()?;
                }
                hooks::point("command.before_spawn");
                self.launch(command, timeout).inspect(|_| hooks::point("command.after_spawn"))?
            }
        };
        let name = command.argv.first().map(OsText::quoted).unwrap_or_default();
        self.started.push(Started { id, name, timeout, is_shielded });
        Ok(id)
    }

    fn launch(&mut self, command: &mut Command, timeout: Option<Timeout>) -> Result<CommandId, Halt> {
        // Closed on return, so that whoever writes to it sees when the command stops reading.
        let stdin = command.stdin.take();
        let descriptors = Vec::from_iter(stdin.iter().flat_map(Descriptors::borrow));
        let is_captured = command.capture.is_some();
        let is_joined = self.log.log().is_joined() && !is_captured;
        let id = self.operation.id;
        let has_terminal = self.operation.has_terminal && !is_captured && command.prefix.is_none();
        let terminal =
            if has_terminal { self.host.store.read(|db| db.terminal_descriptors(id))? } else { None };
        // Accepted work should not fail for a shortage that passes, and nothing announces a free descriptor.
        let patience = Instant::now() + Duration::from_secs(5);
        loop {
            let launch = Launch {
                argv: command.argv.to_vec(),
                cwd: command.cwd.into(),
                env: command.env.unwrap_or(&self.inheritance.env).clone(),
                attributes: self.inheritance.attributes,
                output: Output { is_captured, is_joined, prefix: command.prefix.map(str::to_owned) },
                terminal: terminal.clone(),
                key: command.key.map(|key| self.scoped(key)),
                timeout: timeout.map(|timeout| Span::until(timeout.at).0),
                grace: self.grace(),
                is_shielded: command.is_shielded,
            };
            let cause: io::Error = match self.keeper.start(launch, &descriptors) {
                Ok(id) => return Ok(id),
                Err(cause) => cause,
            };
            self.check_keeper()?;
            if cause.raw_os_error() != Some(libc::EMFILE) || Instant::now() >= patience {
                self.exit_code = Some(126);
                return Err(Halt::failed(
                    FailureCode::SpawnFailed,
                    format!("cannot start a keeper: {cause}"),
                ));
            }
            self.pause(Instant::now() + Duration::from_millis(20))?;
        }
    }

    pub fn wait(&mut self, id: CommandId) -> Result<(), Halt> {
        self.wait_any(&[id], None).map_or(Ok(()), |(_, outcome)| outcome)
    }

    /// The outcome of the first of `ids` to end, which sets [`Run::exit_code`], or `None` if `until` comes first. A
    /// cancellation stops every command.
    pub fn wait_any(
        &mut self,
        ids: &[CommandId],
        until: Option<Instant>,
    ) -> Option<(CommandId, Result<(), Halt>)> {
        loop {
            self.announce_attendance();
            let is_lost = self.keeper.is_lost();
            if let Some((id, exit)) = ids.iter().find_map(|&id| Some((id, self.keeper.exit(id)?))) {
                return Some((id, self.conclude(id, &exit)));
            }
            if let (true, Some(&id)) = (is_lost, ids.first()) {
                self.started.retain(|started| started.id != id);
                return Some((id, self.check_keeper()));
            }
            if !self.started.iter().any(|started| started.is_shielded) && self.is_cancelled() {
                hooks::point("command.before_signal");
                // Work that completed before any signal keeps its own outcome, and its background children.
                if ids.iter().all(|&id| self.keeper.exit(id).is_none()) {
                    self.signal_tree();
                }
            }
            if !self.waker().wait(until) {
                return None;
            }
        }
    }

    /// Adds an event when the last caller leaves its terminal, and when one comes back.
    fn announce_attendance(&mut self) {
        let (id, is_unattended) =
            (self.operation.id, self.keeper.terminal().is_some_and(|it| it.attached == 0));
        if std::mem::replace(&mut self.is_unattended, is_unattended) != is_unattended {
            self.host.store.write_behind(move |tx| tx.announce_attendance(id, !is_unattended));
        }
    }

    fn conclude(&mut self, id: CommandId, exit: &Exit) -> Result<(), Halt> {
        hooks::point("command.after_exit");
        let started = self.started.extract_if(.., |started| started.id == id).next();
        let (name, timeout) = started.map(|started| (started.name, started.timeout)).unwrap_or_default();
        self.exit_code = exit.code();
        self.has_leftovers |= self.keeper.is_stuck();
        match (exit.cause, timeout) {
            (Some(Cause::TimedOut), Some(timeout)) => Err(timeout.halt(name)),
            (Some(Cause::Interrupted), _) => {
                self.control.cancel(false);
                Err(Halt::Cancelled)
            }
            (Some(_), _) => Err(Halt::Cancelled),
            (None, _) => exit.check(&name).map_err(Halt::Failed),
        }
    }

    /// Fails if the keeper has died, which leaves the outcome of its commands unknown.
    pub(super) fn check_keeper(&mut self) -> Result<(), Halt> {
        if self.keeper.is_lost() {
            let message = "its keeper died while it was running, so whether it took effect is unknown";
            self.interruption = Some(Halt::failed(FailureCode::DaemonRestarted, message));
            self.has_leftovers = true;
        }
        self.interruption.clone().map_or(Ok(()), Err)
    }

    fn grace(&self) -> Duration {
        if self.is_killed() { Duration::ZERO } else { self.host.settings.current().cancel_grace.0 }
    }

    fn signal_tree(&mut self) {
        let grace = self.grace();
        if self.stopped_with.replace(grace) != Some(grace) {
            self.keeper.stop(Stop::terminate(grace));
        }
    }

    /// Stops all that the operation's commands have left running.
    pub(super) fn stop_tree(&mut self) {
        // Even if it seems empty: a keeper that cannot inherit orphans looks for them only now.
        self.signal_tree();
        while !self.keeper.is_empty() && self.check_keeper().is_ok() {
            self.signal_tree();
            // The next daemon can finish this.
            self.is_cancelled();
            if self.keeper.is_stuck() {
                self.has_leftovers = true;
                return;
            }
            self.waker().wait(None);
        }
        self.stopped_with = None;
    }
}
