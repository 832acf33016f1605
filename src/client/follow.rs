//! Following an operation's output across broken connections, with no byte missed or repeated.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use super::{Call, CallError, Client, Mutation, encode, unreadable_reply};
use crate::contract::daemon::StopDaemon;
use crate::contract::operation::Step;
use crate::contract::request::Receipt;
use crate::contract::stream::{Frame, Notice, SubmitOptions, Watch};
use crate::contract::{Error, Result, Span, fields};

/// Takes each frame but the last. An error from it ends the following.
type OnFrame<'a> = &'a mut dyn FnMut(Frame) -> Result<()>;

impl Client {
    /// Submits a mutation and follows its operation, until it ends or `deadline` comes. A request that a restarting
    /// daemon refuses goes to the next one, if it `is_still_wanted`.
    pub fn submit_and_follow(
        &self,
        mutation: &Mutation,
        options: SubmitOptions,
        deadline: Instant,
        is_still_wanted: &dyn Fn() -> bool,
        on_frame: OnFrame,
    ) -> Result<Receipt> {
        let (body, SubmitOptions { format, explain, .. }) = (encode(&mutation.submission)?, options);
        let watch = Watch { format, explain, attached: true, ..Watch::default() };
        let mut follower = Follower { watch, replayed: None, steps: Vec::new(), on_frame };
        self.with_retries(|| match follower.replayed {
            None => match self.send(&mutation.call(&body, options, Some(deadline))) {
                Err(CallError::Refused(error))
                    if StopDaemon::is_restart(&error)
                        && (Instant::now() >= deadline || !is_still_wanted()) =>
                {
                    Err(Error::unavailable("the daemon is restarting, and has not accepted this").into())
                }
                reply => follower.read(reply?),
            },
            // Once it is acknowledged it is only looked up, so not even a lost database could run it again.
            Some(_) => follower.resume(self, Some(deadline), mutation.input),
        })
    }

    /// Follows an operation until it ends or `deadline` comes. Without one, it reads what there is.
    pub fn follow(&self, watch: Watch, deadline: Option<Instant>, on_frame: OnFrame) -> Result<Receipt> {
        let mut follower = Follower { watch, replayed: None, steps: Vec::new(), on_frame };
        self.with_retries(|| follower.resume(self, deadline, None))
    }
}

struct Follower<'a> {
    /// What to ask for to go on from here.
    watch: Watch,
    /// What the first acknowledgement said.
    replayed: Option<bool>,
    steps: Vec<Step>,
    on_frame: OnFrame<'a>,
}

impl Follower<'_> {
    fn resume(
        &mut self,
        client: &Client,
        deadline: Option<Instant>,
        input: Option<BorrowedFd<'static>>,
    ) -> Result<Receipt, CallError> {
        self.watch.wait = deadline.map(Span::until);
        self.read(client.send(&Call {
            input,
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
            (self.on_frame)(frame)?;
        }
    }
}
