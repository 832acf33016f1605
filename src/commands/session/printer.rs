//! Showing an operation's frames: its output as it is, and its waits and steps in words.

use std::borrow::Cow;
use std::io;

use super::{Session, readers};
use crate::console::progress::Progress;
use crate::console::{output_error, say, screen, views};
use crate::contract::Result;
use crate::contract::escapes::Escapes;
use crate::contract::log::Stream;
use crate::contract::operation::{Step, StepState};
use crate::contract::stream::{Frame, Notice};
use crate::contract::terminal::with_crlf;
use crate::platform::stdio;

pub struct FramePrinter {
    is_silent: bool,
    /// Standard error is a terminal, so a line there can be redrawn.
    pub is_live: bool,
    waiting: Option<Progress>,
    /// After a reconnection the daemon says these again.
    steps: Vec<Step>,
    /// Present if only the text of the output is wanted.
    escapes: Option<Escapes>,
}

impl FramePrinter {
    pub fn new(session: &Session) -> Self {
        let is_live = !session.json && screen::supports_ansi(&io::stderr());
        Self { is_silent: session.json, is_live, waiting: None, steps: Vec::new(), escapes: None }
    }

    /// For output that was meant for another screen, where a sequence that asks a question has had its answer.
    pub fn text_only(self) -> Self {
        Self { escapes: Some(Escapes::default()), ..self }
    }

    pub fn show(&mut self, frame: Frame) -> Result<()> {
        match frame {
            Frame::Output(stream, bytes) => Self::write(stream, &self.prepare(&bytes, false))?,
            Frame::Notice(notice) => self.notice(notice),
        }
        Ok(())
    }

    /// Gives what to [`Self::write`] for this output, to a terminal that `is_raw` or anywhere else.
    pub fn prepare<'a>(&mut self, output: &'a [u8], is_raw: bool) -> Cow<'a, [u8]> {
        self.end_wait();
        let mut output = Cow::from(output);
        if let Some(escapes) = &mut self.escapes {
            let mut text = Vec::new();
            escapes.copy_text(&output, &mut text);
            output = text.into();
        }
        if is_raw { with_crlf(&output).into() } else { output }
    }

    pub fn write(stream: Stream, output: &[u8]) -> Result<()> {
        stdio::write_all(&readers::descriptor(stream), output).map_err(output_error)
    }

    /// Erases the line that says what is waited for.
    pub fn end_wait(&mut self) {
        self.waiting = None;
    }

    pub fn notice(&mut self, notice: Notice) {
        if !matches!(notice, Notice::Waiting(_)) {
            self.end_wait();
        }
        match notice {
            _ if self.is_silent => {}
            Notice::Following { operation_id, replayed: true, .. } => {
                say(format_args!(
                    "replaying {operation_id}, which was already accepted; it does not run again"
                ));
            }
            Notice::Waiting(waiting) => {
                let line = format!("waiting for {}", waiting.message);
                match self.is_live {
                    true => self.waiting.get_or_insert_with(Progress::start).show(line),
                    false => say(line),
                }
            }
            Notice::Dropped { bytes } => say(views::dropped(bytes)),
            Notice::Step(step) if !self.steps.contains(&step) => {
                say(describe(&step));
                self.steps.push(step);
            }
            _ => {}
        }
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
