//! Staying with an operation: passing on its output, and saying only what needs saying.

use std::io;

use super::interrupt::Interrupts;
use super::progress::Progress;
use super::session::Session;
use super::{say, screen, unwritable, views};
use crate::client::Mutation;
use crate::contract::log::Stream;
use crate::contract::operation::{Step, StepState};
use crate::contract::request::{Door, Receipt};
use crate::contract::stream::{Format, Frame, Notice, SubmitOptions};
use crate::contract::{Result, Span};
use crate::platform::{interrupt, stdio};

/// Submits `mutation`, and returns when its operation ends or the wait does.
pub fn attach(session: &Session, mutation: &Mutation) -> Result<Receipt> {
    let (client, deadline) = (session.client()?, session.deadline(Span::FOREVER));
    let interrupts =
        (session.door == Door::Cli).then(|| Interrupts::catch(mutation, session.json)).transpose()?;
    let format = if session.json { Format::Notices } else { Format::Frames };
    let mut narrator = Narrator::new(session);
    let (explain, joined) = (narrator.is_live, stdio::are_outputs_joined());
    let options = SubmitOptions { format: Some(format), explain, joined, wait: None };
    let is_still_wanted = || !interrupts.as_ref().is_some_and(|interrupts| interrupts.was_pressed());
    let receipt = client.submit_and_follow(mutation, options, deadline, &is_still_wanted, &mut |frame| {
        if let Frame::Notice(Notice::Following { operation_id, .. }) = frame {
            session.operation_id.set(Some(operation_id));
            interrupts.iter().for_each(|interrupts| interrupts.aim_at(operation_id));
        }
        if !matches!(frame, Frame::Notice(Notice::Following { replayed: false, .. })) {
            interrupt::attend();
        }
        narrator.show(frame)
    });
    let has_ended = receipt.as_ref().is_ok_and(|receipt| receipt.operation.state.is_terminal());
    session.was_interrupted.set(interrupts.is_some_and(|interrupts| interrupts.finish(has_ended)));
    receipt
}

/// Shows frames to a person.
pub struct Narrator {
    is_silent: bool,
    /// Standard error is a terminal, so a line there can be redrawn.
    pub is_live: bool,
    waiting: Option<Progress>,
    /// After a reconnection the daemon says these again.
    steps: Vec<Step>,
}

impl Narrator {
    pub fn new(session: &Session) -> Self {
        let is_live = !session.json && screen::takes_escapes(&io::stderr());
        Self { is_silent: session.json, is_live, waiting: None, steps: Vec::new() }
    }

    pub fn show(&mut self, frame: Frame) -> Result<()> {
        if !matches!(frame, Frame::Notice(Notice::Waiting(_))) {
            self.waiting = None;
        }
        match frame {
            Frame::Output(Stream::Stdout, bytes) => {
                stdio::write_all(&io::stdout(), &bytes).map_err(unwritable)?
            }
            Frame::Output(Stream::Stderr, bytes) => {
                stdio::write_all(&io::stderr(), &bytes).map_err(unwritable)?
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
    let why = step.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    match (step.state, step.started_at.zip(step.finished_at)) {
        (StepState::Running, _) if step.attempts > 1 => format!("[{}] attempt {}", step.name, step.attempts),
        (StepState::Running, _) | (_, None) => format!("[{}] {}{why}", step.name, step.state),
        (_, Some((start, end))) => {
            format!("[{}] {} in {}{why}", step.name, step.state, views::duration(end.since(start)))
        }
    }
}
