//! Submitting work and staying with it, with what the command gets of its caller: input, descriptors and terminal.

use std::io::IsTerminal;

use super::interrupt::Canceller;
use super::printer::FramePrinter;
use super::readers::Readers;
use super::relay::{Options, Relay};
use super::terminal::Terminal;
use super::{Reply, Session};
use crate::client::{Lent, Mutation, Observer};
use crate::commands::args::{args, switch};
use crate::commands::table::Effect;
use crate::console::say;
use crate::contract::log::Stream;
use crate::contract::request::{Door, Receipt};
use crate::contract::status::ShowStatus;
use crate::contract::stream::{Format, Frame, Notice, SubmitOptions, Watch};
use crate::contract::terminal::{AttachService, STANDARD_STREAMS};
use crate::contract::{Error, Operation, Request, Result, Span};
use crate::platform::socket::MAX_DESCRIPTORS;
use crate::platform::stdio;

args! {
    #[derive(Clone, Copy)]
    pub struct TerminalArgs {
        terminal: bool = switch("Give it a terminal even if you have none, or with --detach").short('t').exclusive(),
        no_terminal: bool = switch("Give it no terminal, so that it cannot prompt").exclusive(),
    }
}

impl TerminalArgs {
    /// For work that never has a terminal.
    pub const NONE: Self = Self { terminal: false, no_terminal: true };
}

impl Session {
    /// Submits work without staying with it.
    pub fn submit_detached<R: Request>(&self, request: &R, wanted: TerminalArgs) -> Result<Receipt> {
        let mut mutation = self.mutation(request)?;
        mutation.submission.terminal = wanted.terminal.then(|| STANDARD_STREAMS.into());
        self.send(&mutation, None)
    }

    /// Submits work, and returns when it ends or the wait does.
    pub fn follow(
        &self,
        mut mutation: Mutation,
        wanted: TerminalArgs,
        wait: Option<Span>,
    ) -> Result<Receipt> {
        let (client, deadline) = (self.client()?, self.deadline(wait));
        let terminal = (!self.json && !wanted.no_terminal).then(|| Terminal::find(false)).flatten();
        let lent = self.lent()?;
        mutation.submission.terminal = match &terminal {
            Some(terminal) if !wanted.terminal || terminal.descriptors.starts_with(&STANDARD_STREAMS) => {
                Some(terminal.descriptors.clone())
            }
            _ => wanted.terminal.then(|| STANDARD_STREAMS.into_iter().filter(|&it| !lent.has(it)).collect()),
        };
        let printer = FramePrinter::new(self);
        let options = SubmitOptions {
            format: Some(if self.json { Format::Notices } else { Format::Frames }),
            explain: printer.is_live,
            joined: stdio::are_outputs_joined(),
            ..SubmitOptions::default()
        };
        if self.door != Door::Cli {
            return self.await_frames(&mutation, options, wait, printer).map(|it| self.answered_with(it));
        }
        let passes_closed_pipe =
            self.command.effect == Effect::RunsCommand && !self.json && !self.identity.is_given();
        let readers = passes_closed_pipe.then(Readers::watch).flatten();
        let canceller = Some(Canceller::new(&mutation, self.json));
        let mut relay = Relay::start(Options { printer, lent, terminal, readers, canceller })?;
        let receipt = client.submit_and_follow(&mutation, options, deadline, &mut relay);
        self.operation_id.set(relay.operation().or(self.operation_id()));
        self.finish(relay, receipt).map(|it| self.answered_with(it))
    }

    /// A tool call shares its process with others, so it leaves signals and streams alone.
    fn await_frames(
        &self,
        mutation: &Mutation,
        options: SubmitOptions,
        wait: Option<Span>,
        mut printer: FramePrinter,
    ) -> Result<Receipt> {
        self.client()?.submit_and_follow(mutation, options, self.deadline(wait), &mut |frame| {
            if let Frame::Notice(Notice::Following { operation_id, .. }) = frame {
                self.operation_id.set(Some(operation_id));
            }
            printer.show(frame)
        })
    }

    /// Standard input and other inherited descriptors, except for terminals.
    fn lent(&self) -> Result<Lent> {
        if self.door != Door::Cli || self.command.effect != Effect::RunsCommand {
            return Ok(Lent::default());
        }
        let input = Some((0, stdio::stdin())).filter(|&(_, stdin)| stdio::is_input(stdin));
        let others = stdio::inherited().into_iter().filter(|(_, fd)| !fd.is_terminal());
        let descriptors = Vec::from_iter(input.into_iter().chain(others));
        if descriptors.len() >= MAX_DESCRIPTORS {
            let (count, limit) = (descriptors.len(), MAX_DESCRIPTORS - 1);
            return Err(Error::invalid(format!(
                "{count} descriptors are open, and a command can be given {limit}"
            )));
        }
        Ok(Lent { descriptors, channel: None })
    }

    fn finish(&self, relay: Relay, receipt: Result<Receipt>) -> Result<Receipt> {
        let has_ended = receipt.as_ref().is_ok_and(|receipt| receipt.operation.state.is_terminal());
        self.was_interrupted.set(relay.finish(has_ended));
        receipt
    }

    fn visit(&self) -> Result<Relay> {
        let terminal = Terminal::find(true).filter(|terminal| terminal.descriptors.starts_with(&[0, 1]));
        let terminal = terminal.ok_or_else(|| {
            Error::invalid(
                "`attach` needs a terminal as its input and output; `coyard logs --follow` does not",
            )
        })?;
        let (printer, lent) = (FramePrinter::new(self).text_only(), Lent::default());
        Relay::start(Options { printer, lent, terminal: Some(terminal), readers: None, canceller: None })
    }

    /// Shows an operation's recent output and joins its terminal, until it ends.
    pub fn attach_to_operation(&self, operation: &Operation) -> Result<Reply> {
        let status = self.query(&ShowStatus { project: Some(operation.project.clone()) })?;
        let mut running = status.projects.iter().flat_map(|project| &project.running);
        let terminal = running.find(|it| it.operation.id == operation.id).and_then(|it| it.terminal);
        let (format, tail) = (Some(Format::Frames), Some(terminal.unwrap_or_default().recent_lines()));
        let watch = Watch { id: operation.id.to_string(), format, tail, explain: true, ..Watch::default() };
        let (client, mut relay) = (self.client()?, self.visit()?);
        say(format_args!("attaching to {}; Ctrl-\\ detaches", operation.named()));
        let receipt = client.follow(watch, Some(Span::FOREVER.deadline()), &mut relay);
        self.check_status(&self.finish(relay, receipt)?.operation, None).map(|()| Reply::default())
    }

    /// Shows a service's recent output and joins its terminal, until it is stopped.
    pub fn attach_to_service(&self, query: &AttachService) -> Result<()> {
        let (client, mut relay) = (self.client()?, self.visit()?);
        let recent = client.query_lending(query, &mut relay);
        let shown = recent.and_then(|recent| {
            say(format_args!("attaching to {}; Ctrl-\\ detaches", query.service));
            relay.frame(Frame::Output(Stream::Stdout, recent.text.into()))
        });
        if shown.is_ok() {
            relay.skip_frames();
            relay.await_close();
        }
        relay.finish(false);
        shown
    }
}
