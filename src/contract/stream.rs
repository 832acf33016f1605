//! Following one operation on one connection: its exact output, with notices in between.
//!
//! A frame is a tag byte, a 32-bit big-endian length and that many bytes. Tags 1 and 2 carry standard output and
//! standard error; tag 3 carries a [`Notice`] in JSON.

use std::io::{self, Read};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::lending::Lending;
use super::log::Stream;
use super::operation::Step;
use super::request::Receipt;
use super::status::Waiting;
use super::{Error, OperationId, OsText, Span, words};

pub const CONTENT_TYPE: &str = "application/vnd.coyard.frames";

words! {
    Format {
        /// Both streams' bytes, and nothing else.
        Raw = "raw",
        Frames = "frames",
        /// Frames without the output.
        Notices = "notices",
    }
}

/// The parameters of `GET /api/v1/operations/{id}/output`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Watch {
    /// An ID, a unique ending of one, or `last`.
    pub id: String,
    /// Where to look for `last`.
    pub project: Option<OsText>,
    /// By default, `raw`.
    pub format: Option<Format>,
    /// Start at this position, in bytes of output.
    pub offset: Option<u64>,
    /// Without `offset`, start this many lines from the end.
    pub tail: Option<usize>,
    /// How long to follow it. Without this, the reply ends with what has been printed so far.
    pub wait: Option<Span>,
    /// Hold the command back rather than miss any of its output.
    pub attached: bool,
    /// Say what it waits for each time that changes, and not just once.
    pub explain: bool,
    /// The descriptors that come with the request. Without this, one is standard input.
    pub lent: Option<Lending>,
}

impl Watch {
    pub const PATH: &str = "/operations/{id}/output";
}

/// The parameters of `POST /api/v1/operations`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct SubmitOptions {
    /// How long to wait for the operation to end.
    pub wait: Option<Span>,
    /// Reply with the operation's output in this format, in place of an envelope.
    pub format: Option<Format>,
    /// With `format`, say what it waits for each time that changes, and not just once.
    pub explain: bool,
    /// With `format`, send the command's standard error to its standard output, which keeps them in order.
    pub joined: bool,
    /// The descriptors that come with the request. Without this, one is standard input.
    pub lent: Option<Lending>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// The first frame. The operation is on disk, and its output starts from `offset`.
    Following {
        operation_id: OperationId,
        replayed: bool,
        offset: u64,
    },
    Waiting(Waiting),
    Started,
    Step(Step),
    /// This much output is no longer kept.
    Dropped {
        bytes: u64,
    },
    /// The last frame: the operation has ended, or the wait has.
    Done(Box<Receipt>),
    /// The last frame: the daemon cannot follow the operation any further.
    Refused(Error),
}

#[derive(Debug)]
pub enum Frame {
    Output(Stream, Bytes),
    Notice(Notice),
}

impl Frame {
    /// The frame's head and body.
    pub fn encode(self) -> ([u8; 5], Bytes) {
        let (tag, body) = match self {
            Self::Output(Stream::Stdout, bytes) => (1, bytes),
            Self::Output(Stream::Stderr, bytes) => (2, bytes),
            Self::Notice(notice) => (3, serde_json::to_vec(&notice).unwrap_or_default().into()),
        };
        let [a, b, c, d] = (body.len() as u32).to_be_bytes();
        ([tag, a, b, c, d], body)
    }

    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut head = [0; 5];
        from.read_exact(&mut head)?;
        let [tag, length @ ..] = head;
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        from.read_exact(&mut body)?;
        Ok(match tag {
            1 => Self::Output(Stream::Stdout, body.into()),
            2 => Self::Output(Stream::Stderr, body.into()),
            _ => Self::Notice(super::json::parse(&body)?),
        })
    }
}
