//! The callers that are attached to a keeper, and the terminal that they share with its commands.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::time::Instant;

use super::caller::Caller;
use super::output::Output;
use super::terminal::{Command, Terminal};
use crate::contract::terminal::{FromCaller, FromKeeper, TerminalStatus, with_crlf};
use crate::platform::channel::Outbox;
use crate::platform::poll::Interest;
use crate::process::protocol::Event;
use crate::process::record::CommandId;

/// How much of the terminal's output is read at once, and at most after a command's exit.
const READ_SIZE: usize = 32 << 10;
const DRAIN_SIZE: usize = 128 << 10;

#[derive(Default)]
pub struct Callers {
    /// The one that last pressed a key comes last.
    present: Vec<Caller>,
    /// Those that have said all they will, and have yet to be sent the rest.
    leaving: Vec<Caller>,
    pub terminal: Option<Terminal>,
    /// The signal that has stopped the command, until all that it printed before has been shown.
    new_stop: Option<i32>,
    /// What the daemon was last told.
    reported: Option<TerminalStatus>,
}

impl Callers {
    /// What a caller has said before it lent its channel takes effect at once.
    pub fn add(&mut self, channel: OwnedFd, output: &mut Output, outbox: &mut Outbox) {
        self.present.extend(Caller::new(channel));
        self.advance(output, outbox);
    }

    fn joined(&mut self) -> impl DoubleEndedIterator<Item = &mut Caller> {
        self.present.iter_mut().filter(|caller| caller.has_joined)
    }

    pub fn attached(&self) -> usize {
        self.present.iter().filter(|caller| caller.has_joined).count()
    }

    /// Opens the terminal for a command that is about to start. Returns whether that starts in the foreground.
    pub fn prepare(
        &mut self,
        numbers: &[RawFd],
        output: &mut Output,
        outbox: &mut Outbox,
    ) -> io::Result<bool> {
        self.advance(output, outbox);
        if self.terminal.is_none() {
            let terminal =
                Terminal::open(numbers, self.present.iter().find_map(|caller| caller.join.as_ref()))?;
            output.mirror(terminal.streams());
            self.terminal = Some(terminal);
            self.advance(output, outbox);
        }
        Ok(self.attached() == 0 || self.joined().any(|caller| caller.is_foreground()))
    }

    pub fn note_start(&mut self, id: CommandId, pid: i32) {
        let command = Command { id, pid, has_exited: false, stopped_by: None, has_had_ctrl_c: false };
        self.terminal.as_mut().map(|terminal| terminal.command.replace(command));
        self.joined().for_each(|caller| caller.tell(&FromKeeper::Started, &[]));
    }

    /// The command that has the terminal.
    pub fn command(&mut self) -> Option<&mut Command> {
        self.terminal.as_mut()?.command.as_mut()
    }

    pub fn note_stop(&mut self, pid: i32, signal: i32) {
        if let Some(command) = self.command().filter(|command| command.pid == pid) {
            (command.stopped_by, self.new_stop) = (Some(signal), Some(signal));
        }
    }

    /// Has a caller stop along with the command, or give it the keyboard. With no caller, it goes on.
    fn announce_stop(&mut self, signal: i32) {
        let needs_terminal = matches!(signal, libc::SIGTTIN | libc::SIGTTOU);
        let Some(caller) = self.joined().next_back() else { return self.resume_unattended() };
        caller.is_suspended = !needs_terminal;
        caller.tell(if needs_terminal { &FromKeeper::NeedsTerminal } else { &FromKeeper::Stopped }, &[]);
    }

    /// Whoever sends SIGSTOP is left to undo it.
    fn resume_unattended(&mut self) {
        if self.command().is_some_and(|command| command.stopped_by != Some(libc::SIGSTOP)) {
            self.terminal.iter_mut().for_each(|terminal| terminal.resume(true));
        }
    }

    /// Passes on the rest of a command's output, and gives back what it did not read.
    pub fn note_exit(&mut self, was_interrupted: bool, output: &mut Output, outbox: &mut Outbox) {
        self.copy_output(DRAIN_SIZE, output, outbox);
        let Some(terminal) = &mut self.terminal else { return };
        terminal.command = None;
        if let Some(typist) = self.present.iter_mut().rfind(|caller| caller.has_joined) {
            typist.tell(&FromKeeper::Unread, &terminal.take_unread());
        }
        self.joined().for_each(|caller| caller.tell(&FromKeeper::Exited { was_interrupted }, &[]));
    }

    /// Whether output has to wait for a caller.
    pub fn are_behind(&self) -> bool {
        self.present.iter().any(Caller::holds_back)
    }

    fn wants_output(&self, output: &Output, outbox: &Outbox) -> bool {
        !self.are_behind() && !output.is_blocked() && !outbox.is_full()
    }

    /// Shows what else was logged to the terminal's streams, then up to `most` bytes of the terminal's own output.
    fn copy_output(&mut self, most: usize, output: &mut Output, outbox: &mut Outbox) {
        let Some(terminal) = &mut self.terminal else { return };
        let (mirrored, (shown, logged)) = (with_crlf(&output.take_mirrored()), terminal.read(most));
        let stream = terminal.streams().first().copied();
        self.joined().for_each(|caller| [&mirrored, &shown].into_iter().for_each(|it| caller.show(it)));
        stream.inspect(|&stream| output.log_terminal(stream, &logged, outbox));
    }

    /// Does all that can be done without waiting.
    pub fn advance(&mut self, output: &mut Output, outbox: &mut Outbox) {
        for index in (0..self.present.len()).rev() {
            self.serve(index, output, outbox);
        }
        self.terminal.iter_mut().for_each(Terminal::advance);
        let most = if self.wants_output(output, outbox) { READ_SIZE } else { 0 };
        self.copy_output(most, output, outbox);
        self.admit(output.end());
        self.new_stop.take().into_iter().for_each(|signal| self.announce_stop(signal));
        self.leaving.retain_mut(|caller| !caller.flush());
        let status = self.terminal.as_ref().map(|terminal| TerminalStatus {
            attached: self.attached(),
            is_full_screen: terminal.screen.is_full_screen(),
        });
        if std::mem::replace(&mut self.reported, status) != status {
            status.inspect(|&status| outbox.push(&Event::Terminal(status), &[]));
        }
    }

    /// A new daemon is told everything afresh.
    pub fn meet_daemon(&mut self) {
        self.reported = None;
    }

    fn admit(&mut self, position: u64) {
        let Some(terminal) = &mut self.terminal else { return };
        for caller in self.present.iter_mut().filter(|caller| !caller.has_joined) {
            let Some(join) = caller.join.clone() else { continue };
            let streams = terminal.streams();
            if !streams.iter().all(|stream| join.streams.contains(stream)) {
                caller.join = None;
                continue;
            }
            caller.has_joined = true;
            caller.tell(&FromKeeper::Joined { position, streams }, &[]);
            terminal.resize(join.size);
            if terminal.command.is_some() {
                caller.tell(&FromKeeper::Started, &[]);
                caller.show(terminal.screen.setting().as_bytes());
                terminal.resume(join.is_foreground);
                terminal.redraw();
            }
        }
    }

    fn serve(&mut self, index: usize, output: &mut Output, outbox: &mut Outbox) {
        let has_room = self.terminal.as_ref().is_none_or(Terminal::has_room_for_keys);
        let caller = &mut self.present[index];
        caller.flush();
        let (is_open, mut has_typed) =
            (!has_room && !caller.connection.has_hung_up() || caller.connection.receive(), false);
        while let Some((message, bytes)) = caller.connection.take() {
            has_typed |= matches!(message, FromCaller::Keys | FromCaller::Signal(_));
            match (message, self.terminal.as_mut().filter(|_| caller.has_joined), &mut caller.join) {
                (FromCaller::Join(join), ..) => caller.join = Some(join),
                (FromCaller::CloseOutput(stream), ..) => output.close_stream(stream, outbox),
                (FromCaller::Keys, Some(terminal), _) if terminal.command.is_some() => {
                    terminal.type_keys(&bytes)
                }
                (FromCaller::Keys, ..) => caller.tell(&FromKeeper::Unread, &bytes),
                (FromCaller::Signal(signal), Some(terminal), _) => terminal.signal(signal),
                (FromCaller::Resize(size), terminal, Some(join)) => {
                    join.size = size;
                    terminal.into_iter().for_each(|terminal| terminal.resize(size));
                }
                (FromCaller::Resume { is_foreground }, terminal, Some(join)) => {
                    (join.is_foreground, caller.is_suspended) = (is_foreground, false);
                    terminal.into_iter().for_each(|terminal| terminal.resume(is_foreground));
                }
                _ => {}
            }
        }
        if !is_open {
            let caller = self.present.remove(index);
            if caller.has_joined && (caller.is_suspended || !caller.is_foreground() || self.attached() == 0) {
                self.resume_unattended();
            }
            self.leaving.push(caller);
        } else if has_typed {
            self.present[index..].rotate_left(1);
        }
    }

    /// The work is over. Returns those that have yet to be sent the rest.
    pub fn dismiss(&mut self, output: &mut Output, outbox: &mut Outbox) -> Vec<Caller> {
        self.advance(output, outbox);
        self.present.drain(..).chain(self.leaving.drain(..)).collect()
    }

    /// Whether the keeper has to stay for one of them.
    pub fn are_waiting(&self) -> bool {
        self.attached() > 0 || !self.leaving.is_empty()
    }

    pub fn interests<'a>(&'a self, output: &Output, outbox: &Outbox) -> Vec<Interest<'a>> {
        let has_room = self.terminal.as_ref().is_none_or(Terminal::has_room_for_keys);
        let heard = |it: &'a Caller| {
            if has_room { Interest::readable(&it.connection) } else { Interest::hangup(&it.connection) }
        };
        let terminal = self.terminal.iter().flat_map(|it| it.interests(self.wants_output(output, outbox)));
        let unsent = self.present.iter().chain(&self.leaving).filter_map(Caller::interest);
        self.present.iter().map(heard).chain(unsent).chain(terminal).collect()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.terminal.as_ref()?.deadline()
    }
}
