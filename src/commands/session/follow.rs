//! Following an operation: passing on its output, and reporting its waits and steps.

use std::io;

use super::Session;
use super::interrupt::Interrupts;
use crate::client::Mutation;
use crate::console::progress::Progress;
use crate::console::{output_error, say, screen, views};
use crate::contract::log::Stream;
use crate::contract::operation::{Step, StepState};
use crate::contract::request::{Door, Receipt};
use crate::contract::stream::{Format, Frame, Notice, SubmitOptions};
use crate::contract::{Result, Span};
use crate::platform::stdio;

impl Session {
    /// Submits `mutation`, and returns when its operation ends or the wait does.
    pub fn follow(&self, mutation: &Mutation, wait: Option<Span>) -> Result<Receipt> {
        let (client, deadline) = (self.client()?, self.deadline(wait));
        let interrupts =
            (self.door == Door::Cli).then(|| Interrupts::catch(mutation, self.json)).transpose()?;
        let format = if self.json { Format::Notices } else { Format::Frames };
        let mut printer = FramePrinter::new(self);
        let (explain, joined) = (printer.is_live, stdio::are_outputs_joined());
        let options = SubmitOptions { format: Some(format), explain, joined, wait: None };
        let is_still_wanted = || !interrupts.as_ref().is_some_and(|interrupts| interrupts.was_pressed());
        let receipt = client.submit_and_follow(mutation, options, deadline, &is_still_wanted, &mut |frame| {
            if let Frame::Notice(Notice::Following { operation_id, .. }) = frame {
                self.operation_id.set(Some(operation_id));
                interrupts.iter().for_each(|interrupts| interrupts.set_operation(operation_id));
            }

            printer.show(frame)
        });
        let has_ended = receipt.as_ref().is_ok_and(|receipt| receipt.operation.state.is_terminal());
        self.was_interrupted.set(interrupts.is_some_and(|interrupts| interrupts.finish(has_ended)));
        receipt
    }
}

/// Shows frames to a person.
pub struct FramePrinter {
    is_silent: bool,
    /// Standard error is a terminal, so a line there can be redrawn.
    pub is_live: bool,
    waiting: Option<Progress>,
    /// After a reconnection the daemon says these again.
    steps: Vec<Step>,
}

impl FramePrinter {
    pub fn new(session: &Session) -> Self {
        let is_live = !session.json && screen::supports_ansi(&io::stderr());
        Self { is_silent: session.json, is_live, waiting: None, steps: Vec::new() }
    }

    pub fn show(&mut self, frame: Frame) -> Result<()> {
        if !matches!(frame, Frame::Notice(Notice::Waiting(_))) {
            self.waiting = None;
        }
        match frame {
            Frame::Output(Stream::Stdout, bytes) => {
                stdio::write_all(&io::stdout(), &bytes).map_err(output_error)?
            }
            Frame::Output(Stream::Stderr, bytes) => {
                stdio::write_all(&io::stderr(), &bytes).map_err(output_error)?
            }
            Frame::Notice(_) if self.is_silent => {}
            Frame::Notice(Notice::Following { operation_id, replayed: true, .. }) => {
                say(format_args!(
                    "replaying {operation_id}, which was already accepted; it does not run again"
                ));
            }
            Frame::Notice(Notice::Waiting(waiting)) => {
                let line = format!("waiting for {}", waiting.message);
                match self.is_live {
                    true => self.waiting.get_or_insert_with(Progress::start).show(line),
                    false => say(line),
                }
            }
            Frame::Notice(Notice::Dropped { bytes }) => say(views::dropped(bytes)),
            Frame::Notice(Notice::Step(step)) if !self.steps.contains(&step) => {
                say(describe(&step));
                self.steps.push(step);
            }
            Frame::Notice(_) => {}
        }
        Ok(())
    }
}

fn describe(step: &Step) -> String {
    // While all goes well, a step's message says more than its state.
    let (state, why) = match (step.state, &step.message) {
        (StepState::Running | StepState::Succeeded, Some(message)) => (message.as_str(), String::new()),
        (state, message) => (state.as_str(), message.iter().map(|it| format!(": {it}")).collect()),
    };
    match (step.state, step.started_at.zip(step.finished_at)) {
        (StepState::Running, _) if step.attempts > 1 => format!("[{}] attempt {}", step.name, step.attempts),
        (StepState::Running, _) | (_, None) => format!("[{}] {state}{why}", step.name),
        (_, Some((start, end))) => {
            format!("[{}] {state} in {}{why}", step.name, views::duration(end.since(start)))
        }
    }
}
