//! What a daemon and a keeper say to each other.
//!
//! A keeper outlives upgrades, so a daemon must understand the keepers of earlier releases. A new field needs a
//! default, and a request that a keeper does not know is ignored. Any other change needs a new [`VERSION`].

use std::os::fd::RawFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::record::{CommandId, Record};
use crate::contract::log::Stream;
use crate::contract::terminal::TerminalStatus;
use crate::contract::{Environment, OsText, Timestamp};
use crate::output::{Limit, Progress};
use crate::platform::attributes::Attributes;
use crate::platform::tree::Identity;

/// Of the protocol and of the status file.
pub const VERSION: u32 = 1;

/// From a daemon.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Makes this connection the daemon's. Answered with [`Event::Hello`].
    Adopt,
    Assign(Assign),
    /// Comes with a descriptor for each of `numbers`.
    Start {
        id: CommandId,
        launch: Box<Launch>,
        numbers: Vec<RawFd>,
    },
    Stop(Stop),
    /// Comes with a caller's channel, for the tree of this name.
    Attach {
        name: String,
    },
    /// Adds the message's bytes to the log.
    Print {
        stream: Stream,
        ends_open_lines: bool,
    },
    Limit(Limit),
    /// No attached reader needs the output before this position.
    Release(u64),
    /// Makes the keeper a spare again.
    Unassign,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// Every command is remembered. A command ends only when its output does, and attached readers miss none of it.
    Operation,
    /// Only the latest command is remembered, and nothing holds its output back.
    Service,
    /// It has no log or status file, and its tree is killed when the daemon leaves.
    Check,
}

#[derive(Serialize, Deserialize)]
pub struct Assign {
    pub name: String,
    pub purpose: Purpose,
    pub marker: Option<String>,
    pub log: Option<LogTarget>,
    /// Those that an earlier keeper of this name ran.
    pub records: Vec<Record>,
}

#[derive(Serialize, Deserialize)]
pub struct LogTarget {
    pub name: String,
    pub end: u64,
    pub limit: Limit,
}

/// A command to start.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<OsText>,
    pub cwd: OsText,
    /// It travels as the message's bytes, which is much quicker than as JSON.
    #[serde(skip)]
    pub env: Environment,
    pub attributes: Attributes,
    pub output: Output,
    /// It has the keeper's terminal as its controlling one, and as these descriptors.
    pub terminal: Option<Vec<RawFd>>,
    /// Tells a later daemon which command this is.
    pub key: Option<String>,
    pub timeout: Option<Duration>,
    /// How long it has to exit after SIGTERM, once it has timed out.
    pub grace: Duration,
    /// It starts with SIGTERM blocked.
    pub is_shielded: bool,
}

impl Launch {
    pub fn new(argv: Vec<OsText>, cwd: OsText, env: Environment, attributes: Attributes) -> Self {
        let (output, grace) = (Output::default(), Duration::ZERO);
        Self {
            argv,
            cwd,
            env,
            attributes,
            output,
            terminal: None,
            key: None,
            timeout: None,
            grace,
            is_shielded: false,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Output {
    /// It goes to the daemon, and not to the log.
    pub is_captured: bool,
    /// Standard error is the same pipe as standard output.
    pub is_joined: bool,
    /// Goes before each line.
    pub prefix: Option<String>,
}

/// Sends `signal`, and SIGKILL to what is left after `grace`. To repeat it can only shorten the grace period.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stop {
    /// `None` for the whole tree.
    pub command: Option<CommandId>,
    pub signal: Option<i32>,
    pub grace: Duration,
}

impl Stop {
    pub const KILL: Self = Self::terminate(Duration::ZERO);

    /// SIGTERM to the whole tree.
    pub const fn terminate(grace: Duration) -> Self {
        Self { command: None, signal: Some(libc::SIGTERM), grace }
    }
}

/// From a keeper.
#[derive(Serialize, Deserialize)]
pub enum Event {
    Hello(Hello),
    Command(Record),
    Tree(TreeState),
    Terminal(TerminalStatus),
    Progress(Progress),
    /// The message's bytes are output that could not be written to the log.
    Unstored {
        position: u64,
        stream: Stream,
        printed_at: Timestamp,
    },
    /// The message's bytes are output of a command whose output is captured.
    Captured {
        command: CommandId,
        stream: Stream,
    },
    /// No more output is read until all before this position has been released.
    Blocked(u64),
    Done,
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub identity: Identity,
    /// `None` from a spare.
    pub name: Option<String>,
    pub records: Vec<Record>,
    pub tree: TreeState,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum TreeState {
    #[default]
    Empty,
    /// Only a daemon that one of its commands started is left, which is no part of the work.
    OnlyDaemons,
    Occupied,
    /// Something has outlasted SIGKILL.
    Stuck,
}

impl TreeState {
    pub fn is_empty(self) -> bool {
        matches!(self, Self::Empty | Self::OnlyDaemons)
    }
}

impl Request {
    /// Whether [`Event::Done`] follows the events that it causes.
    pub fn is_answered(&self) -> bool {
        matches!(self, Self::Start { .. } | Self::Stop(_) | Self::Print { .. } | Self::Unassign)
    }
}
