//! Following an operation: its exact output as it is printed, and what becomes of it.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use super::attaching::Lent;
use super::mutation::Mutation;
use super::{Api, Caller};
use crate::bus::{self, Update};
use crate::contract::operation::Step;
use crate::contract::status::{WaitReason, Waiting};
use crate::contract::stream::{Format, Frame, Notice, Watch};
use crate::contract::{Context, Operation, OperationId, Result, Span, State};
use crate::engine::Admitted;
use crate::output::{Piece, Reader};
use crate::process::Offer;

/// Where frames go. It may keep them until it is flushed.
pub trait Sink {
    fn send(&mut self, frame: Frame) -> io::Result<()>;
    fn flush(&mut self) -> io::Result<()>;
}

/// An operation that can be followed: all that could refuse the caller has been checked.
pub struct Following<'a> {
    pub admitted: Admitted,
    watch: bus::Watch<'a>,
    /// `None` if the caller wants no output.
    reader: Option<Reader>,
    wait: Option<Span>,
    explains: bool,
    /// The caller's channel, while it waits for a keeper.
    _offer: Option<Offer>,
    /// What the caller has been told so far.
    waiting_for: Option<Waiting>,
    steps: Vec<Step>,
}

impl<'a> Following<'a> {
    fn new(
        admitted: Admitted,
        (watch, reader): Attachment<'a>,
        wait: Option<Span>,
        explains: bool,
        offer: Option<Offer>,
    ) -> Self {
        Self { _offer: offer, admitted, watch, reader, wait, explains, waiting_for: None, steps: Vec::new() }
    }
}

type Attachment<'a> = (bus::Watch<'a>, Option<Reader>);

impl Api {
    pub fn submit_and_follow(
        &self,
        caller: &Caller,
        mutation: Mutation,
        channel: Option<OwnedFd>,
        format: Format,
        explains: bool,
    ) -> Result<Following<'_>> {
        let attach = |id: OperationId| {
            let log = (format != Format::Notices).then(|| self.host.logs.open(id));
            (self.watch(caller, id), log.map(|log| log.read_from(0).follow(&caller.waiter.waker, true)))
        };
        // Attached before it can start, so that no output is dropped unread.
        let (proposed, wait) = (mutation.id, mutation.wait);
        let early = attach(proposed);
        let copy =
            channel.as_ref().map(OwnedFd::try_clone).transpose().cannot("keep the caller's channel")?;
        let offer = copy.map(|channel| self.host.keepers.offer(proposed.to_string(), channel));
        let admitted = self.submit(caller, mutation)?;
        let offer = match channel.filter(|_| admitted.replayed) {
            // Whoever may repeat the work may see its output, even if it may not type to it.
            Some(channel) => {
                drop(offer);
                self.attach(caller, admitted.id, channel).ok()
            }
            None => offer,
        };
        let attachment = if admitted.id == proposed { early } else { attach(admitted.id) };
        if admitted.replayed {
            self.host.stored_log(admitted.id)?;
        }
        Ok(Following::new(admitted, attachment, wait, explains, offer))
    }

    /// A caller lends its input again when it comes back after a restart.
    pub fn follow(
        &self,
        caller: &Caller,
        watch: Watch,
        Lent { input, channel }: Lent,
    ) -> Result<Following<'_>> {
        let id = self.find(&watch.id, watch.project)?;
        let log = (watch.format != Some(Format::Notices)).then(|| self.host.stored_log(id)).transpose()?;
        let reader = log.map(|log| {
            let start =
                watch.offset.or_else(|| watch.tail.map(|lines| log.start_of_tail(lines))).unwrap_or(0);
            log.read_from(start).follow(&caller.waiter.waker, watch.attached)
        });
        let offer = channel.map(|channel| self.attach(caller, id, channel)).transpose()?;
        input.map(|input| self.engine.lend(id, input)).transpose()?;
        let piped =
            watch.attached.then(|| self.engine.rejoin_pipeline(id, caller.waiter.caller.peer_output()));
        let nested = self.begin_wait(caller, id, watch.wait)?.or(piped.transpose()?.flatten());
        let admitted = Admitted { id, replayed: false, nested, operation: None };
        Ok(Following::new(admitted, (self.watch(caller, id), reader), watch.wait, watch.explain, offer))
    }
}

impl Following<'_> {
    /// Sends frames until the operation ends or the wait does. An error means that the caller has gone.
    pub fn stream(mut self, api: &Api, caller: &Caller, sink: &mut dyn Sink) -> io::Result<()> {
        let (operation_id, replayed) = (self.admitted.id, self.admitted.replayed);
        let offset = self.reader.as_ref().map_or(0, Reader::position);
        sink.send(Frame::Notice(Notice::Following { operation_id, replayed, offset }))?;
        let last = match self.relay(api, caller, sink) {
            Ok(operation) => Notice::Done(Box::new(api.receipt(operation, replayed))),
            Err(error) => Notice::Refused(error),
        };
        sink.send(Frame::Notice(last))
    }

    fn relay(&mut self, api: &Api, caller: &Caller, sink: &mut dyn Sink) -> Result<Operation> {
        let (id, bus) = (self.admitted.id, &api.host.store.bus);
        let deadline = self.wait.unwrap_or_default().deadline();
        let mut obstacle: Option<(OperationId, bus::Watch)> = None;
        let mut seen: Option<Operation> = None;
        loop {
            // Both are asked before the record is read, so that the record accounts for them.
            let (closed, printed) = (bus.closed(), self.printed());
            let has_moved_up = obstacle.as_ref().is_some_and(|(_, it)| !matches!(it.take(), Update::None));
            let (is_late, nested) = (Instant::now() >= deadline, self.admitted.nested.as_ref());
            let mut operation = match (self.watch.take(), seen.take().filter(|_| !is_late)) {
                (Update::None, Some(operation)) if !has_moved_up => operation,
                (Update::Operation(ended), _) if ended.state.is_terminal() => *ended,
                // Only its steps are told while it runs, and its plan may be long.
                (_, Some(running)) if running.state == State::Running && nested.is_none() => {
                    api.host.store.read(|db| match db.state_of(id)? {
                        State::Running => Ok(Operation { steps: db.steps_of(id)?, ..running }),
                        _ => db.operation(id),
                    })?
                }
                (update, _) => api.look_at(id, update, nested)?,
            };
            // After a stop the caller does not wait for another daemon, so it is not told that it does.
            let is_last_daemon = || api.lifecycle.wanted().is_some_and(|stop| !stop.restart);
            operation.waiting_for.take_if(|it| it.reason == WaitReason::Daemon && is_last_daemon());
            let in_the_way = operation.waiting_for.as_ref().and_then(|waiting| waiting.operation_id);
            if self.explains && in_the_way != obstacle.as_ref().map(|&(other, _)| other) {
                obstacle = in_the_way.map(|other| (other, api.watch(caller, other)));
                // It may have ended before it was watched.
                if obstacle.is_some() {
                    continue;
                }
            }
            self.tell(&operation, printed, sink).cannot("reach the caller")?;
            if operation.state.is_terminal() {
                return Ok(operation);
            }
            if let Some(stop) = closed {
                let mut refusal = stop.refusal();
                if operation.state == State::Queued {
                    refusal.message += &format!(", and {} stays queued until its next start", id.short());
                }
                return Err(refusal);
            }
            sink.flush().cannot("reach the caller")?;
            // Only now would the caller get that output even if the daemon died.
            self.reader.iter().for_each(Reader::release);
            if is_late {
                return Ok(operation);
            }
            api.sleep(caller, deadline)?;
            seen = Some(operation);
        }
    }

    fn printed(&self) -> u64 {
        self.reader.as_ref().map_or(0, Reader::log_end)
    }

    /// Sends what is new, with each step's notice at its place in the output.
    fn tell(&mut self, operation: &Operation, printed: u64, sink: &mut dyn Sink) -> io::Result<()> {
        if let Some(waiting) =
            operation.waiting_for.as_ref().filter(|&now| Some(now) != self.waiting_for.as_ref())
        {
            sink.send(Frame::Notice(Notice::Waiting(waiting.clone())))?;
            self.waiting_for = Some(waiting.clone());
        }
        if operation.state != State::Queued && self.waiting_for.take().is_some() {
            sink.send(Frame::Notice(Notice::Started))?;
        }
        if self.steps != operation.steps {
            let told = std::mem::replace(&mut self.steps, operation.steps.clone());
            let mut news: Vec<&Step> = operation.steps.iter().filter(|step| !told.contains(step)).collect();
            news.sort_by_key(|step| step.output_offset);
            // A command's only step is the operation itself.
            for step in news.into_iter().filter(|_| operation.plan.is_some()) {
                self.copy_output(step.output_offset, sink)?;
                sink.send(Frame::Notice(Notice::Step(step.clone())))?;
            }
        }
        self.copy_output(printed.max(operation.output_bytes), sink)
    }

    fn copy_output(&mut self, until: u64, sink: &mut dyn Sink) -> io::Result<()> {
        while let Some(piece) = self.reader.as_mut().and_then(|reader| reader.next_before(until)) {
            sink.send(match piece {
                Piece::Chunk(chunk) => Frame::Output(chunk.stream, chunk.bytes),
                Piece::Gap(bytes) => Frame::Notice(Notice::Dropped { bytes }),
            })?;
        }
        Ok(())
    }
}
