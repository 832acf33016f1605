//! All that a caller attends to while it follows work: signals, its terminal, its pipes and the channel to the keeper.
//!
//! A thread of its own does that, while the main thread takes the daemon's frames. The output of a command's terminal
//! comes both ways, so from the position where the channel joins, the daemon's copy is left out.

use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use parking_lot::{Mutex, MutexGuard};

use super::interrupt::Canceller;
use super::printer::FramePrinter;
use super::readers::{self, Readers};
use super::terminal::{Leave, Terminal};
use crate::client::{Lent, Observer};
use crate::console::say;
use crate::contract::log::Stream;
use crate::contract::stream::{Frame, Notice};
use crate::contract::terminal::{FromCaller, FromKeeper};
use crate::contract::{Code, Context, OperationId, Result};
use crate::platform::channel::{Connection, Outbox};
use crate::platform::poll::{self, Interest, Waker};
use crate::platform::signals::{self, Received, Signals};
use crate::platform::{stdio, terminal, threads};

pub struct Options {
    pub printer: FramePrinter,
    pub lent: Lent,
    pub terminal: Option<Terminal>,
    /// Present if a closed pipe is passed on to the command.
    pub readers: Option<Readers>,
    /// Present if this call submitted the work.
    pub canceller: Option<Arc<Canceller>>,
}

pub struct Relay {
    state: Arc<Mutex<State>>,
    /// Has the thread look again at what to wait for.
    waker: Arc<Waker>,
    lent: Lent,
}

struct State {
    printer: FramePrinter,
    terminal: Option<Terminal>,
    readers: Option<Readers>,
    canceller: Option<Arc<Canceller>>,
    signals: Signals,
    /// A script starts its background jobs with SIGINT ignored, so that Ctrl-C passes them by.
    ignores_ctrl_c: bool,
    operation: Option<OperationId>,
    channel: Option<Connection>,
    /// The same socket, to wait on without the lock.
    channel_copy: Option<Arc<OwnedFd>>,
    outbox: Outbox,
    /// How far the daemon's frames have got in the log, once they have begun.
    position: Option<u64>,
    /// The position from which these streams come by the channel.
    joined: Option<(u64, Vec<Stream>)>,
    is_finished: bool,
}

impl Relay {
    pub fn start(Options { printer, lent, terminal, readers, canceller }: Options) -> Result<Self> {
        let for_terminal = [SIGQUIT, SIGTSTP, SIGTERM, SIGHUP, SIGWINCH, SIGCONT].into_iter();
        let for_terminal = for_terminal.filter(|&signal| terminal.is_some() && !signals::is_ignored(signal));
        let ignores_ctrl_c = signals::is_ignored(SIGINT);
        let (signals, on_signal) = Signals::catch(for_terminal.chain([SIGINT])).cannot("handle signals")?;
        let tty = terminal.as_ref().map(Terminal::duplicate).transpose().cannot("use the terminal")?;
        let state = Arc::new(Mutex::new(State {
            printer,
            terminal,
            readers,
            canceller,
            signals,
            ignores_ctrl_c,
            operation: None,
            channel: None,
            channel_copy: None,
            outbox: Outbox::default(),
            position: None,
            joined: None,
            is_finished: false,
        }));
        let waker = Waker::for_begun_work().cannot("follow the work")?;
        let (shared, woken) = (Arc::clone(&state), Arc::clone(&waker));
        threads::spawn("relay", move || attend(&shared, &woken, &on_signal, tty.as_ref()))
            .cannot("follow the work")?;
        Ok(Self { state, waker, lent })
    }

    pub fn operation(&self) -> Option<OperationId> {
        self.state.lock().operation
    }

    /// No more frames are coming from the daemon.
    pub fn skip_frames(&self) {
        let mut state = self.state.lock();
        state.position = Some(u64::MAX);
        state.exchange();
        self.waker.wake();
    }

    /// Shows what the channel carries until the keeper closes it.
    pub fn await_close(&self) {
        while let Some(socket) = self.channel_copy() {
            poll::wait(&mut [Interest::readable(&*socket)], None).ok();
            self.state.lock().exchange();
            self.waker.wake();
        }
    }

    fn channel_copy(&self) -> Option<Arc<OwnedFd>> {
        self.state.lock().channel_copy.clone()
    }

    /// Shows the rest of the terminal's output if the work `has_ended`, and restores the terminal. Returns whether
    /// Ctrl-C ended it.
    pub fn finish(self, has_ended: bool) -> bool {
        let canceller = self.state.lock().canceller.clone();
        if has_ended {
            canceller.iter().for_each(|canceller| canceller.disarm());
            self.skip_frames();
            let state = self.state.lock();
            if let Some(channel) = state.channel.as_ref().filter(|_| state.joined.is_some()) {
                channel.shutdown(Shutdown::Write);
                drop(state);
                self.await_close();
            }
        }
        let mut state = self.state.lock();
        state.handle_signals();
        let was_interrupted = state.restore();
        drop(state);
        canceller.iter().filter(|_| !has_ended).for_each(|canceller| canceller.await_cancellations());
        was_interrupted || canceller.is_some_and(|canceller| canceller.was_pressed())
    }
}

impl Observer for Relay {
    /// Until a keeper has answered on one channel, each request gets a new one.
    fn lend(&mut self) -> Lent {
        let state = &mut *self.state.lock();
        state.exchange();
        let needs_channel = state.joined.is_none() && (state.terminal.is_some() || state.readers.is_some());
        let channel = needs_channel.then(|| state.open_channel().ok()).flatten();
        self.waker.wake();
        Lent { channel, descriptors: self.lent.descriptors.clone() }
    }

    fn is_still_wanted(&mut self) -> bool {
        let mut state = self.state.lock();
        state.handle_signals();
        !state.canceller.as_ref().is_some_and(|canceller| canceller.was_pressed())
    }

    fn frame(&mut self, frame: Frame) -> Result<()> {
        let mut state = self.state.lock();
        let (before, is_notice) = (state.position, matches!(frame, Frame::Notice(_)));
        match frame {
            Frame::Output(stream, bytes) => {
                // The keeper says that it has joined before it logs anything that it sends.
                if state.joined.is_none() && state.terminal.is_some() {
                    state.exchange();
                }
                let shown = &bytes[..state.length_to_show(stream, bytes.len())];
                // The reader may be a pager, which must not hold up signals or a prompt.
                let written = if shown.is_empty() {
                    Ok(())
                } else {
                    let is_raw = state.terminal.as_ref().and_then(Terminal::keyboard).is_some()
                        && terminal::is_raw(&readers::descriptor(stream));
                    let shown = state.printer.prepare(shown, is_raw);
                    MutexGuard::unlocked(&mut state, || FramePrinter::write(stream, &shown))
                };
                if written.as_ref().is_err_and(|error| error.details.closed_pipe) {
                    state.check_readers(Some(stream));
                }
                state.advance(bytes.len() as u64);
                written.or_else(|error| if state.is_closed(stream) { Ok(()) } else { Err(error) })?;
            }
            Frame::Notice(notice) => {
                state.exchange();
                state.note(&notice);
                if !(state.joined.is_some() && matches!(notice, Notice::Waiting(_))) {
                    state.printer.notice(notice);
                }
            }
        }
        if is_notice || state.joined.as_ref().is_some_and(|&(from, _)| before <= Some(from)) {
            state.exchange();
            self.waker.wake();
        }
        Ok(())
    }
}

fn attend(state: &Mutex<State>, waker: &Waker, on_signal: &OwnedFd, tty: Option<&OwnedFd>) {
    loop {
        let now = state.lock();
        let channel = now.channel_copy.clone().filter(|_| !now.is_waiting_for_frames());
        let has_keys = !now.outbox.is_full() && now.terminal.as_ref().and_then(Terminal::keyboard).is_some();
        let has_unsent = !now.outbox.is_empty();
        let pipes = now.readers.iter().filter(|_| now.operation.is_some()).flat_map(Readers::watched);
        let pipes = Vec::from_iter(pipes.map(|&stream| readers::descriptor(stream)));
        drop(now);

        let mut interests = vec![
            Interest::readable(on_signal),
            Interest::maybe_readable(tty.filter(|_| has_keys)),
            Interest::readable(waker),
            Interest::maybe_readable(channel.as_deref()),
        ];
        interests.extend(channel.as_deref().filter(|_| has_unsent).map(Interest::writable));
        let first_pipe = interests.len();
        interests.extend(pipes.iter().map(Interest::hangup));
        poll::wait(&mut interests, None).ok();
        waker.clear();

        let state = &mut *state.lock();
        if interests[0].is_ready() {
            state.handle_signals();
        }
        if interests[1].is_ready()
            && let Some(Err(why)) =
                state.terminal.as_mut().map(|terminal| terminal.pass_keys(&mut state.outbox))
        {
            state.leave(why);
        }
        if interests[first_pipe..].iter().any(Interest::is_ready) {
            state.check_readers(None);
        }
        state.exchange();
    }
}

impl State {
    /// Returns the keeper's end.
    fn open_channel(&mut self) -> std::io::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        self.channel_copy = Some(ours.as_fd().try_clone_to_owned()?.into());
        (self.channel, self.outbox) = (Some(Connection::new(ours)?), Outbox::connected());
        self.terminal.iter_mut().for_each(|terminal| terminal.join(&mut self.outbox));
        for &stream in self.readers.iter().flat_map(Readers::closed) {
            self.outbox.push(&FromCaller::CloseOutput(stream), &[]);
        }
        self.send();
        Ok(theirs.into())
    }

    fn send(&mut self) {
        if self.channel.as_ref().is_some_and(|channel| channel.send(&mut self.outbox).is_err()) {
            self.outbox = Outbox::default();
        }
    }

    /// The channel's output comes after some that the daemon has yet to send.
    fn is_waiting_for_frames(&self) -> bool {
        self.position.is_none_or(|position| self.joined.as_ref().is_some_and(|&(from, _)| position < from))
    }

    fn advance(&mut self, bytes: u64) {
        self.position = self.position.map(|position| position + bytes);
    }

    /// Sends what is unsent, and acts on what has come.
    fn exchange(&mut self) {
        self.send();
        if self.is_waiting_for_frames() {
            return;
        }
        let Some(is_open) = self.channel.as_mut().map(Connection::receive) else { return };
        while !self.is_waiting_for_frames() {
            let Some((message, bytes)) = self.channel.as_mut().and_then(Connection::take) else {
                if !is_open {
                    (self.channel, self.channel_copy, self.outbox) = Default::default();
                }
                break;
            };
            if let FromKeeper::Joined { position, streams } = &message {
                self.joined = Some((*position, streams.clone()));
                self.printer.end_wait();
            }
            if let Some(Err(why)) =
                self.terminal.as_mut().map(|it| it.handle(message, &bytes, &mut self.outbox))
            {
                self.leave(why);
            }
        }
        self.send();
    }

    fn note(&mut self, notice: &Notice) {
        match *notice {
            Notice::Following { operation_id, replayed, offset } => {
                (self.operation, self.position) = (Some(operation_id), Some(offset));
                self.canceller.iter().for_each(|canceller| canceller.set_operation(operation_id));
                // The work is another call's, so it goes on whatever becomes of this one.
                self.readers.take_if(|_| replayed);
            }
            Notice::Dropped { bytes } => self.advance(bytes),
            _ => {}
        }
    }

    fn is_closed(&self, stream: Stream) -> bool {
        self.readers.as_ref().is_some_and(|readers| readers.closed().contains(&stream))
    }

    /// How much of the daemon's next `length` bytes of `stream` is to be written.
    fn length_to_show(&self, stream: Stream, length: usize) -> usize {
        match &self.joined {
            _ if self.is_closed(stream) => 0,
            Some((from, streams)) if streams.contains(&stream) => {
                length.min(from.saturating_sub(self.position.unwrap_or(0)) as usize)
            }
            _ => length,
        }
    }

    /// `broken` is a stream that a write has failed on.
    fn check_readers(&mut self, broken: Option<Stream>) {
        while let Some(stream) = self.readers.as_mut().and_then(|readers| readers.take_hangup(broken)) {
            // Ctrl-C ends the reader too, and what it does to the command comes first.
            self.handle_signals();
            let is_cancelling = self.canceller.as_ref().is_some_and(|canceller| canceller.was_pressed());
            if !is_cancelling && self.readers.as_mut().is_some_and(|it| it.close_unless_abandoned(stream)) {
                self.outbox.push(&FromCaller::CloseOutput(stream), &[]);
                self.send();
            }
        }
    }

    fn handle_signals(&mut self) {
        for Received { signal, is_from_terminal } in self.signals.pending() {
            self.exchange();
            let is_running = self.terminal.as_ref().is_some_and(Terminal::is_running);
            match (signal, self.terminal.as_mut().filter(|_| !self.is_finished), &self.canceller) {
                (SIGINT, ..) if is_from_terminal && self.ignores_ctrl_c => {}
                (SIGINT, Some(_), _) if is_from_terminal && is_running => {
                    self.outbox.push(&FromCaller::Signal(SIGINT), &[]);
                }
                (SIGINT, _, Some(canceller)) if canceller.press() => {}
                (SIGTSTP, Some(_), _) if is_running => self.outbox.push(&FromCaller::Signal(SIGTSTP), &[]),
                (SIGTSTP, Some(terminal), _) => terminal.suspend(&mut self.outbox),
                (SIGCONT, Some(terminal), _) => terminal.synchronize(false, &mut self.outbox),
                (SIGWINCH, Some(terminal), _) => terminal.resize(&mut self.outbox),
                (SIGQUIT, Some(_), _) => self.leave(Leave::Detached),
                _ => {
                    self.restore();
                    signals::raise_default(signal);
                }
            }
        }
        self.send();
    }

    fn restore(&mut self) -> bool {
        self.printer.end_wait();
        (self.channel, self.channel_copy, self.outbox) = Default::default();
        self.is_finished = true;
        self.terminal.as_mut().is_some_and(Terminal::restore)
    }

    /// Exits, since the main thread may be waiting for the daemon.
    fn leave(&mut self, why: Leave) {
        self.send();
        self.restore();
        let is_shown = self.joined.as_ref().is_none_or(|(_, streams)| !streams.is_empty());
        match (why, self.operation.map(|id| id.short())) {
            // As under nohup, its output has somewhere else to go.
            (Leave::HungUp, _) if !is_shown => return,
            (Leave::HungUp, _) => {}
            (Leave::Detached, id) => {
                stdio::write_all(&std::io::stderr(), b"\n").ok();
                say(id.map_or("detached".to_owned(), |id| {
                    format!("detached; `coyard attach {id}` comes back, and `coyard op cancel --kill {id}` stops it")
                }));
            }
        }
        // A caller that submitted work and leaves without its outcome never exits 0.
        std::process::exit(if self.canceller.is_some() { Code::Unavailable.exit_status().into() } else { 0 });
    }
}
