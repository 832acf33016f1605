//! Following an operation's output across broken connections, with no byte missed or repeated.

use std::io;
use std::time::Instant;

use super::{Call, CallError, Client, Lent, Mutation, encode, unreadable_reply};
use crate::contract::daemon::StopDaemon;
use crate::contract::operation::Step;
use crate::contract::request::Receipt;
use crate::contract::stream::{Frame, Notice, SubmitOptions, Watch};
use crate::contract::{Error, Result, Span, fields};

/// The caller's part in following an operation.
pub trait Observer {
    /// Takes each frame but the last. An error ends the following.
    fn frame(&mut self, frame: Frame) -> Result<()>;

    /// Asked before each connection.
    fn lend(&mut self) -> Lent {
        Lent::default()
    }

    /// Whether a request that a restarting daemon refused should go to the next one.
    fn is_still_wanted(&mut self) -> bool {
        true
    }
}

impl<F: FnMut(Frame) -> Result<()>> Observer for F {
    fn frame(&mut self, frame: Frame) -> Result<()> {
        self(frame)
    }
}

impl Client {
    /// Submits a mutation and follows its operation, until it ends or `deadline` comes.
    pub fn submit_and_follow(
        &self,
        mutation: &Mutation,
        options: SubmitOptions,
        deadline: Instant,
        observer: &mut dyn Observer,
    ) -> Result<Receipt> {
        let (body, &SubmitOptions { format, explain, .. }) = (encode(&mutation.submission)?, &options);
        let watch = Watch { format, explain, attached: true, ..Watch::default() };
        let mut follower = Follower { watch, replayed: None, steps: Vec::new(), observer };
        self.with_retries(|| match follower.replayed {
            None => match self.send(mutation.call(&body, &options, follower.observer.lend(), Some(deadline)))
            {
                Err(CallError::Refused(error))
                    if StopDaemon::is_restart(&error)
                        && (Instant::now() >= deadline || !follower.observer.is_still_wanted()) =>
                {
                    Err(Error::unavailable("the daemon is restarting, and has not accepted this").into())
                }
                reply => follower.read(reply?),
            },
            // Once it is acknowledged it is only looked up, so not even a lost database could run it again.
            Some(_) => follower.resume(self, Some(deadline)),
        })
    }

    /// Follows an operation until it ends or `deadline` comes. Without one, it reads what there is.
    pub fn follow(
        &self,
        watch: Watch,
        deadline: Option<Instant>,
        observer: &mut dyn Observer,
    ) -> Result<Receipt> {
        let mut follower = Follower { watch, replayed: None, steps: Vec::new(), observer };
        self.with_retries(|| follower.resume(self, deadline))
    }
}

struct Follower<'a> {
    /// What to ask for to go on from here.
    watch: Watch,
    /// What the first acknowledgement said.
    replayed: Option<bool>,
    steps: Vec<Step>,
    observer: &'a mut dyn Observer,
}

impl Follower<'_> {
    fn resume(&mut self, client: &Client, deadline: Option<Instant>) -> Result<Receipt, CallError> {
        let lent = self.observer.lend();
        (self.watch.wait, self.watch.lent) = (deadline.map(Span::until), lent.lending());
        self.read(client.send(Call {
            lent,
            deadline,
            ..Call::get(fields::to_target(Watch::PATH, &self.watch))
        })?)
    }

    fn read(&mut self, mut body: impl io::Read) -> Result<Receipt, CallError> {
        loop {
            let frame = Frame::read(&mut body).map_err(|cause| match cause.kind() {
                io::ErrorKind::InvalidData => unreadable_reply(cause).into(),
                _ => CallError::from(cause),
            })?;
            let advance = match frame {
                Frame::Notice(Notice::Done(receipt)) => {
                    return Ok(Receipt { replayed: self.replayed.unwrap_or(false), ..*receipt });
                }
                Frame::Notice(Notice::Refused(error)) => return Err(error.into()),
                Frame::Notice(Notice::Following { .. }) if self.replayed.is_some() => continue,
                Frame::Notice(Notice::Following { operation_id, replayed, offset }) => {
                    (self.watch.id, self.replayed) = (operation_id.to_string(), Some(replayed));
                    offset
                }
                Frame::Notice(Notice::Dropped { bytes }) => bytes,
                Frame::Output(_, ref bytes) => bytes.len() as u64,
                // A daemon tells a caller that has come back of every step again.
                Frame::Notice(Notice::Step(ref step)) if self.steps.contains(step) => continue,
                Frame::Notice(Notice::Step(ref step)) => {
                    self.steps.push(step.clone());
                    0
                }
                Frame::Notice(_) => 0,
            };
            let before = if matches!(frame, Frame::Notice(Notice::Following { .. })) {
                None
            } else {
                self.watch.offset
            };
            self.watch.offset = Some(before.unwrap_or(0) + advance);
            self.observer.frame(frame)?;
        }
    }
}
