//! Running one command for an operation: its output, its time limit, and stopping all that it started.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::{Halt, Host, Run, Timeout};
use crate::contract::log::Stream;
use crate::contract::request::OPERATION_VARIABLE;
use crate::contract::{Context, Environment, FailureCode, OperationId, OsText, Span};
use crate::hooks;
use crate::platform::poll::{self, Interest};
use crate::platform::process::Child;
use crate::platform::spawn::Spawn;
use crate::platform::tree::{Identity, Stopping, Tree};
use crate::platform::{stdio, threads};
use crate::process::{check_status, explain_spawn_failure};

/// The most that one read of a pipe takes.
const LARGEST_READ: usize = 256 << 10;

pub struct Command<'a> {
    pub argv: &'a [OsText],
    pub cwd: &'a Path,
    /// In place of the operation's own, from which it must be derived.
    pub env: Option<&'a Environment>,
    pub timeout: Option<Span>,
    pub stdin: Option<OwnedFd>,
    /// Collects the two streams, which then stay out of the log.
    pub capture: Option<&'a mut Captured>,
    /// It runs to its end even if the operation is cancelled or out of time, for steps that must not be torn.
    pub is_shielded: bool,
}

#[derive(Debug, Default)]
pub struct Captured {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl<'a> Command<'a> {
    pub fn new(argv: &'a [OsText], cwd: &'a Path) -> Self {
        Self { argv, cwd, env: None, timeout: None, stdin: None, capture: None, is_shielded: false }
    }

    fn name(&self) -> String {
        self.argv.first().map(OsText::quoted).unwrap_or_default()
    }
}

impl Host {
    /// Where the PID of an operation's current command is noted for the next daemon.
    pub fn process_note(&self, id: OperationId) -> PathBuf {
        self.home.processes().join(id.to_string())
    }

    /// All that an operation started and that is still alive, whichever daemon ran it.
    pub fn processes_of(&self, id: OperationId) -> Tree {
        Tree::from_note(OPERATION_VARIABLE, &id.to_string(), &self.process_note(id))
    }
}

impl Run<'_> {
    /// Runs `command` to its end, and sets [`Run::exit_code`]. Anything but status 0 is a halt.
    pub fn command(&mut self, mut command: Command) -> Result<(), Halt> {
        self.exit_code = None;
        if !command.is_shielded {
            self.check()?;
        }
        hooks::point("command.before_spawn");
        let (child, mut pipes) = self.spawn(&mut command)?;
        hooks::point("command.after_spawn");
        let (note, leader) = (self.host.process_note(self.operation.id), Identity::of(child.pid()));
        leader.zip(pipes[0].end.as_ref()).map(|(leader, stdout)| leader.record_with_output(&note, stdout));
        self.first_child = self.first_child.or(leader);
        self.control.session.store(child.pid(), SeqCst);

        let interruption = self.supervise(&child, leader, &mut pipes, &mut command);
        self.control.session.store(0, SeqCst);
        pipes.into_iter().for_each(|pipe| pipe.finish(self, &mut command));
        if let (true, Some(halt)) = (self.has_leftovers, &interruption) {
            threads::spawn("reaper", || child.reap()).ok();
            return Err(halt.clone());
        }
        let status = child.reap().cannot("learn how the command ended");
        std::fs::remove_file(note).ok();
        hooks::point("command.after_exit");
        let status = status?;
        self.exit_code = status.code().or(status.signal().map(|signal| 128 + signal));
        interruption.map_or_else(|| check_status(&command.name(), status).map_err(Halt::Failed), Err)
    }

    fn spawn(&mut self, command: &mut Command) -> Result<(Child, [Pipe; 2]), Halt> {
        // Closed on return, so that whoever writes to it sees when the command stops reading.
        let stdin = command.stdin.take();
        let start = || {
            let ((stdout, out), (stderr, err)) = (io::pipe()?, io::pipe()?);
            let err = if self.log.is_joined() && command.capture.is_none() { &out } else { &err };
            let stdio = [stdin.as_ref().map(AsFd::as_fd), Some(out.as_fd()), Some(err.as_fd())];
            let (env, attributes) =
                (command.env.unwrap_or(&self.inheritance.env), self.inheritance.attributes);
            let (argv, cwd, is_shielded) = (command.argv, command.cwd, command.is_shielded);
            let child = Spawn { argv, cwd, env, attributes, stdio, is_shielded }.start()?;
            io::Result::Ok((child, [Pipe::new(Stream::Stdout, stdout), Pipe::new(Stream::Stderr, stderr)]))
        };
        let mut started = start();
        // Accepted work should not fail for a shortage that passes, and nothing announces a free descriptor.
        for _ in 0..250 {
            if started.as_ref().err().and_then(io::Error::raw_os_error) != Some(libc::EMFILE)
                || self.pause(Instant::now() + Duration::from_millis(20)).is_err()
            {
                break;
            }
            started = start();
        }
        started.map_err(|cause| {
            let (status, message) = explain_spawn_failure(command.argv, command.cwd, &cause);
            self.exit_code = Some(status);
            Halt::failed(FailureCode::SpawnFailed, message)
        })
    }

    /// Copies output until the command exits. If it had to be stopped, waits for its whole tree, and says why.
    fn supervise(
        &mut self,
        child: &Child,
        leader: Option<Identity>,
        pipes: &mut [Pipe; 2],
        command: &mut Command,
    ) -> Option<Halt> {
        let own_timeout = command.timeout.map(Timeout::start);
        let timeouts = own_timeout.into_iter().chain(self.timeout.filter(|_| !command.is_shielded));
        let timeout = timeouts.min_by_key(|timeout| timeout.at);
        let (exit, halt) = match child.watch_exit().cannot("watch the command") {
            Err(error) => (None, error.into()),
            Ok(None) => return None,
            Ok(Some(exit)) => loop {
                if self.pump(pipes, command, Interest::readable(&exit), timeout.map(|timeout| timeout.at)) {
                    return None;
                }
                if self.control.is_cancelled() && !command.is_shielded {
                    break (Some(exit), Halt::Cancelled);
                }
                if let Some(timeout) = timeout.filter(|timeout| Instant::now() >= timeout.at) {
                    break (Some(exit), timeout.halt(command.name()));
                }
            },
        };
        let tree = self.processes(leader);
        hooks::point("command.before_signal");
        // Work that completed before any signal keeps its own outcome.
        if exit.is_some_and(|exit| poll::is_readable(&exit)) {
            return None;
        }
        if leader.is_none() {
            child.signal_group(libc::SIGKILL);
        }
        self.stop_tree(tree, |run, stopping| {
            _ = run.pump(pipes, command, stopping.interest(), stopping.deadline())
        });
        Some(halt)
    }

    /// Stops what earlier commands left in the background, when the operation is cut short between two.
    pub(super) fn stop_background(&mut self) {
        if self.first_child.is_some() && !self.has_leftovers {
            self.stop_tree(self.processes(None), |run, stopping| stopping.sleep(&run.control.waker));
        }
    }

    /// All that it has started and that is still alive. `leader` is the command that is running, if one is.
    fn processes(&self, leader: Option<Identity>) -> Tree {
        Tree::find(OPERATION_VARIABLE, &self.operation.id.to_string(), leader, self.first_child, &[])
    }

    fn stop_tree(&mut self, tree: Tree, mut sleep: impl FnMut(&mut Self, &Stopping)) {
        let mut stopping = tree.stop(libc::SIGTERM, self.host.settings.current().cancel_grace);
        loop {
            if self.control.is_killed() {
                stopping.hurry();
            }
            if stopping.is_done() {
                return;
            }
            if stopping.is_stuck() {
                self.has_leftovers = true;
                return;
            }
            sleep(self, &stopping);
        }
    }

    /// Sleeps once and copies what output there is. True if `also` is ready.
    fn pump(
        &mut self,
        pipes: &mut [Pipe; 2],
        command: &mut Command,
        also: Interest,
        until: Option<Instant>,
    ) -> bool {
        let waker = &self.control.waker;
        let has_room = command.capture.is_some() || self.log.has_room(waker);
        let [stdout, stderr] =
            pipes.each_ref().map(|pipe| Interest::maybe_readable(pipe.end.as_ref().filter(|_| has_room)));
        let mut interests = [stdout, stderr, also, Interest::readable(&**waker)];
        poll::wait(&mut interests, until).ok();
        waker.clear();
        let ready = interests.map(|interest| interest.is_ready());
        for (pipe, _) in pipes.iter_mut().zip(ready).filter(|&(_, is_ready)| is_ready) {
            pipe.copy(self, command, LARGEST_READ);
        }
        ready[2]
    }
}

/// The daemon's end of a command's standard output or error.
struct Pipe {
    stream: Stream,
    /// `None` once every writer has closed it.
    end: Option<PipeReader>,
    is_wide: bool,
}

impl Pipe {
    fn new(stream: Stream, end: PipeReader) -> Self {
        Self { stream, end: Some(end), is_wide: false }
    }

    /// Copies up to `most` bytes from a pipe that is known to be readable. Returns how many.
    fn copy(&mut self, run: &mut Run, command: &mut Command, most: usize) -> usize {
        let Some(end) = &self.end else { return 0 };
        let mut bytes = Vec::with_capacity(stdio::unread_bytes(end).min(most));
        let count = if bytes.capacity() == 0 { 0 } else { stdio::read_into(end, &mut bytes).unwrap_or(0) };
        // Wide pipes come out of a quota for each user, so only a busy command gets one.
        if count >= 32 << 10 && !std::mem::replace(&mut self.is_wide, true) {
            stdio::widen(end, LARGEST_READ);
        }
        match (&mut command.capture, self.stream) {
            _ if count == 0 => self.end = None,
            (Some(captured), Stream::Stdout) => captured.stdout.extend(bytes),
            (Some(captured), Stream::Stderr) => captured.stderr.extend(bytes),
            (None, stream) => run.log.append(stream, bytes.into()),
        }
        count
    }

    /// Copies what the command wrote before it exited, and no more.
    fn finish(mut self, run: &mut Run, command: &mut Command) {
        let mut left = self.end.as_ref().map_or(0, stdio::unread_bytes);
        while left > 0 && self.end.is_some() {
            left = left.saturating_sub(self.copy(run, command, left.min(LARGEST_READ)));
        }
        // A background child that still holds the pipe would die of SIGPIPE if no one read it.
        if let Some(mut end) = self.end.filter(|end| stdio::is_input(end.as_fd())) {
            threads::spawn("discard", move || io::copy(&mut end, &mut io::sink())).ok();
        }
    }
}
