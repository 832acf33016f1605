//! A keeper's assignment: the commands that it runs, and how each ends.

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use super::Context;
use super::callers::Callers;
use super::output::Output;
use super::stopping::Stops;
use super::terminal::Terminal;
use crate::contract::{Span, Timestamp};
use crate::hooks;
use crate::platform::channel::Outbox;
use crate::platform::poll::Interest;
use crate::platform::process::{self, Reaped};
use crate::platform::signals;
use crate::platform::spawn::Spawn;
use crate::platform::tree::{Evidence, Identity, Tree, Usage};
use crate::process::protocol::{Assign, Event, Launch, Purpose, Stop, TreeState};
use crate::process::record::{Cause, CommandId, Exit, Record, Status, explain_spawn_failure};
use crate::process::status::StatusFile;

/// How long after a command's exit its output may go on, as that of `exec > >(tee log)` does, and still be its own.
const LATE_OUTPUT_TIME: Duration = Duration::from_secs(1);

pub struct Job {
    context: Context,
    pub name: String,
    pub purpose: Purpose,
    marker: Option<String>,
    pub records: Vec<Record>,
    /// As the daemon was last told.
    pub tree: TreeState,
    pub output: Output,
    pub callers: Callers,
    status_file: Option<StatusFile>,
    running: Vec<Running>,
    stops: Stops,
    has_children: bool,
    /// Whether the children are all daemons, if that has been looked into since the last one was reaped.
    has_only_daemons: Option<bool>,
    /// That of the processes reaped since the last exit was recorded.
    usage: Usage,
}

/// A command whose exit has yet to be recorded.
struct Running {
    record: Record,
    pid: i32,
    /// Until it is reaped, when it times out. After that, when its output is no longer waited for.
    deadline: Option<Instant>,
    grace: Duration,
    status: Option<Status>,
    cause: Option<Cause>,
}

impl Job {
    pub fn new(context: Context, Assign { name, purpose, marker, log, records }: Assign) -> Self {
        Self {
            output: Output::new(&context.home, log, purpose == Purpose::Operation),
            context,
            name,
            purpose,
            marker,
            records,
            tree: TreeState::Empty,
            callers: Callers::default(),
            status_file: None,
            running: Vec::new(),
            stops: Stops::default(),
            has_children: false,
            has_only_daemons: None,
            usage: Usage::default(),
        }
    }

    pub fn start(
        &mut self,
        id: CommandId,
        mut launch: Launch,
        lent: Vec<(RawFd, OwnedFd)>,
        outbox: &mut Outbox,
    ) {
        let mut record = Record {
            id,
            key: launch.key.clone(),
            started_at: Timestamp::now(),
            is_shielded: launch.is_shielded,
            is_joined: launch.output.is_joined,
            leader: None,
            outputs: Vec::new(),
            exit: None,
        };
        launch.terminal.take_if(|_| self.callers.command().is_some());
        match self.spawn(&mut launch, &lent, &mut record, outbox) {
            Ok(pid) => {
                launch.terminal.iter().for_each(|_| self.callers.note_start(id, pid));
                // macOS tells nothing of a process that has become another user's.
                (record.leader, self.has_children) =
                    (Identity::of(pid).or(Some(Identity { pid, started: 0 })), true);
                let (deadline, grace) =
                    (launch.timeout.map(|timeout| Span(timeout).deadline()), launch.grace);
                let (status, cause) = (None, None);
                self.running.push(Running { record: record.clone(), pid, deadline, grace, status, cause });
            }
            Err(status) => {
                self.output.close(Some(id), outbox);
                record.exit = Some(Exit { status, cause: None, usage: Usage::default() });
            }
        }
        self.publish(record, outbox);
    }

    fn spawn(
        &mut self,
        launch: &mut Launch,
        lent: &[(RawFd, OwnedFd)],
        record: &mut Record,
        outbox: &mut Outbox,
    ) -> Result<i32, Status> {
        if launch.terminal.is_some() && launch.env.get("TERM").is_none() {
            launch.env.set("TERM", "xterm-256color");
        }
        let Launch { argv, cwd, env, attributes, is_shielded, terminal, .. } = &*launch;
        let not_started = |cause: io::Error| {
            let (code, message) = explain_spawn_failure(argv, cwd.path(), &cause);
            Status::NotStarted { code, message }
        };
        let prepare = |numbers: &Vec<RawFd>| self.callers.prepare(numbers, &mut self.output, outbox);
        let is_foreground = terminal.as_ref().map(prepare).transpose().map_err(not_started)?;
        let numbers = terminal.as_deref().unwrap_or_default();
        let pipes = self.output.open(record.id, &launch.output, numbers).map_err(not_started)?;
        record.outputs = pipes.iter().filter_map(|(_, pipe)| process::link_of(pipe)).collect();
        self.note_start(record).map_err(|cause| Status::NotStarted {
            code: 126,
            message: format!("cannot write a status file in the data directory: {cause}"),
        })?;
        let slave = self.callers.terminal.as_ref().map(Terminal::slave);
        let others = pipes.iter().chain(lent).map(|(number, fd)| (*number, fd.as_fd()));
        let descriptors =
            &Vec::from_iter(numbers.iter().filter_map(|&number| Some((number, slave?))).chain(others));
        let terminal = slave.zip(is_foreground);
        let (attributes, is_shielded) = (*attributes, *is_shielded);
        hooks::point("keeper.before_spawn");
        let pid =
            Spawn { argv, cwd: cwd.path(), env, attributes, descriptors, terminal, is_shielded }.start();
        hooks::point("keeper.after_spawn");
        pid.map_err(not_started)
    }

    fn note_start(&mut self, record: &Record) -> io::Result<()> {
        if self.purpose != Purpose::Operation {
            self.records.retain(|record| record.exit.is_none());
        }
        match (&mut self.status_file, self.purpose) {
            (_, Purpose::Check) => {}
            (Some(file), Purpose::Operation) => file.append(record),
            (file, _) => {
                let (Context { home, identity, .. }, marker) = (&self.context, self.marker.clone());
                let records = [&self.records[..], std::slice::from_ref(record)].concat();
                *file = Some(StatusFile::create(home, &self.name, *identity, marker, &records)?);
            }
        }
        Ok(())
    }

    /// Writes a record down, and tells the daemon of it after all that came before it.
    fn publish(&mut self, record: Record, outbox: &mut Outbox) {
        self.status_file.iter_mut().for_each(|file| file.append(&record));
        self.report(outbox);
        outbox.push(&Event::Command(record.clone()), &[]);
        record.file_in(&mut self.records);
    }

    /// Tells the daemon how far the log has got, and whether the tree is empty.
    pub fn report(&mut self, outbox: &mut Outbox) {
        self.output.report(outbox);
        self.report_tree(outbox);
    }

    fn report_tree(&mut self, outbox: &mut Outbox) {
        let tree = self.observe_tree();
        if std::mem::replace(&mut self.tree, tree) != tree {
            outbox.push(&Event::Tree(tree), &[]);
        }
    }

    fn observe_tree(&mut self) -> TreeState {
        if self.stops.is_stuck() {
            return TreeState::Stuck;
        }
        if !self.running.is_empty() || !self.stops.is_empty() || self.output.is_open(None) {
            return TreeState::Occupied;
        }
        if !self.has_children {
            return TreeState::Empty;
        }
        let has_only_daemons =
            self.has_only_daemons.unwrap_or_else(|| Tree::find(self.evidence(None)).pids().is_empty());
        self.has_only_daemons = Some(has_only_daemons);
        if has_only_daemons { TreeState::OnlyDaemons } else { TreeState::Occupied }
    }

    /// What finds the processes of one command, or of all.
    fn evidence(&self, command: Option<CommandId>) -> Evidence {
        let Context { identity, is_reaper, .. } = self.context;
        if command.is_none() && is_reaper {
            let leaders = self.running.iter().filter_map(|it| it.record.leader).collect();
            return Evidence { reaper: Some(identity), leaders, ..Evidence::default() };
        }
        let records = self.records.iter().filter(|record| command.is_none_or(|id| id == record.id));
        Evidence {
            reaper: None,
            marker: self.marker.clone().filter(|_| command.is_none()),
            leaders: records.clone().filter_map(|record| record.leader).collect(),
            outputs: records.flat_map(|record| record.outputs.clone()).collect(),
        }
    }

    /// A command that has exited by now keeps its own outcome.
    pub fn stop(&mut self, stop: Stop, cause: Option<Cause>) {
        self.reap();
        let is_meant =
            |it: &&mut Running| it.status.is_none() && stop.command.is_none_or(|id| id == it.record.id);
        for running in self.running.iter_mut().filter(is_meant) {
            (running.cause, running.deadline) = (running.cause.or(cause), None);
        }
        let evidence = self.evidence(stop.command);
        self.stops.begin(stop, evidence);
    }

    fn reap(&mut self) {
        while self.has_children {
            let (pid, status, usage) = match process::reap_any() {
                Reaped::Child { pid, status, usage } => (pid, status, usage),
                Reaped::Stopped { pid, signal } => {
                    self.callers.note_stop(pid, signal);
                    continue;
                }
                Reaped::NoneHasExited => return,
                Reaped::NoChildren => return self.has_children = false,
            };
            (self.usage, self.has_only_daemons) = (self.usage.and(usage), None);
            if let Some(running) = self.running.iter_mut().find(|it| it.pid == pid && it.status.is_none()) {
                let signalled = || Status::Signalled(status.signal().unwrap_or_default());
                running.status = Some(status.code().map_or_else(signalled, Status::Exited));
                let waits = self.purpose == Purpose::Operation && running.cause.is_none();
                running.deadline = waits.then(|| Instant::now() + LATE_OUTPUT_TIME);
                self.output.hurry(running.record.id);
                if let Some(command) = self.callers.command().filter(|command| command.pid == pid) {
                    command.has_exited = true;
                    let is_interrupted = status.signal() == Some(libc::SIGINT) || status.code() == Some(130);
                    running.cause = running
                        .cause
                        .or((is_interrupted && command.has_had_ctrl_c).then_some(Cause::Interrupted));
                }
            }
        }
    }

    /// Does all that has become due.
    pub fn advance(&mut self, outbox: &mut Outbox) {
        self.reap();
        self.callers.advance(&mut self.output, outbox);
        let now = Instant::now();
        let is_due = |it: &Running| it.deadline.is_some_and(|deadline| now >= deadline);
        while let Some(late) = self.running.iter().find(|it| it.status.is_none() && is_due(it)) {
            // Beside other commands, only its own processes are stopped.
            let command = (self.running.len() > 1).then_some(late.record.id);
            self.stop(Stop { command, ..Stop::terminate(late.grace) }, Some(Cause::TimedOut));
        }
        self.running.iter_mut().filter(|it| is_due(it)).for_each(|it| it.deadline = None);
        for stopped in self.stops.advance() {
            // Whatever still holds these pipes is outside the tree.
            self.reap();
            self.output.close(stopped, outbox);
        }
        while let Some(index) = self.running.iter().position(|it| self.has_ended(it)) {
            let Running { record, status, cause, .. } = self.running.remove(index);
            self.output.drain(record.id, outbox);
            if self.callers.command().is_some_and(|command| command.id == record.id) {
                self.callers.note_exit(cause == Some(Cause::Interrupted), &mut self.output, outbox);
            }
            let (status, usage) = (status.unwrap_or(Status::Stuck), std::mem::take(&mut self.usage));
            hooks::point("keeper.before_status");
            self.publish(Record { exit: Some(Exit { status, cause, usage }), ..record }, outbox);
            hooks::point("keeper.after_status");
        }
        self.output.advance(outbox);
        self.report_tree(outbox);
    }

    fn has_ended(&self, running: &Running) -> bool {
        let id = running.record.id;
        match self.stops.covering(id) {
            Some(stopping) => stopping.is_stuck(),
            None => running.status.is_some() && (running.deadline.is_none() || !self.may_print(running)),
        }
    }

    /// Whether what a command has left running may still print. A terminal has no end of file to go by.
    fn may_print(&self, running: &Running) -> bool {
        let id = running.record.id;
        let has_terminal =
            self.callers.terminal.as_ref().and_then(|it| it.command.as_ref()).is_some_and(|it| it.id == id);
        self.output.is_open(Some(id)) || has_terminal && signals::has_members(running.pid)
    }

    pub fn meet_daemon(&mut self) {
        self.output.meet_daemon();
        self.callers.meet_daemon();
    }

    /// One for each pipe.
    pub fn pipe_interests(&self, outbox: &Outbox) -> impl Iterator<Item = Interest<'_>> + use<'_> {
        self.output.interests(outbox, self.callers.are_behind())
    }

    pub fn interests(&self, outbox: &Outbox) -> impl Iterator<Item = Interest<'_>> + use<'_> {
        self.stops.interests().chain(self.callers.interests(&self.output, outbox))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let commands = self.running.iter().filter_map(|it| it.deadline);
        commands
            .chain(self.stops.deadline())
            .chain(self.output.deadline())
            .chain(self.callers.deadline())
            .min()
    }

    /// Nothing is left to keep, and a daemon can learn from the status file all that this knows.
    pub fn is_over(&self) -> bool {
        self.tree.is_empty()
            && !self.callers.are_waiting()
            && self.status_file.as_ref().is_none_or(StatusFile::is_whole)
    }
}
