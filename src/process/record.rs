//! What is known of one command: that it started, and how it ended.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::contract::{Failure, FailureCode, OsText, Timestamp};
use crate::platform::process::signal_name;
use crate::platform::tree::{Identity, Usage};

/// Counts the commands of one operation or service.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CommandId(pub(super) u64);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: CommandId,
    pub key: Option<String>,
    pub started_at: Timestamp,
    pub is_shielded: bool,
    pub is_joined: bool,
    /// `None` if it did not start.
    pub leader: Option<Identity>,
    /// Its standard output and error as `/proc` names them, by which its orphans can be recognised.
    pub(super) outputs: Vec<PathBuf>,
    pub exit: Option<Exit>,
}

impl Record {
    /// Adds it to `records`, or replaces its earlier version there.
    pub(super) fn file_in(self, records: &mut Vec<Self>) {
        match records.iter_mut().rfind(|earlier| earlier.id == self.id) {
            Some(earlier) => *earlier = self,
            None => records.push(self),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exit {
    pub(super) status: Status,
    /// Why the keeper signalled it, if it did.
    pub cause: Option<Cause>,
    /// That of the processes that have been reaped since the last command's exit.
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Status {
    Exited(i32),
    Signalled(i32),
    NotStarted {
        code: i32,
        message: String,
    },
    /// It has outlasted SIGKILL.
    Stuck,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Stopped,
    TimedOut,
    /// It died of Ctrl-C.
    Interrupted,
}

impl Exit {
    /// As a shell reports it.
    pub fn code(&self) -> Option<i32> {
        match self.status {
            Status::Exited(code) | Status::NotStarted { code, .. } => Some(code),
            Status::Signalled(signal) => Some(128 + signal),
            Status::Stuck => None,
        }
    }

    /// Anything but status 0 is a failure of the command called `name`.
    pub fn check(&self, name: &str) -> Result<(), Failure> {
        let (code, message) = match &self.status {
            Status::Exited(0) => return Ok(()),
            Status::Exited(code) => (FailureCode::ExitNonzero, format!("{name} exited with status {code}")),
            Status::Signalled(signal) => {
                (FailureCode::Signalled, format!("{name} was killed by {}", signal_name(*signal)))
            }
            Status::NotStarted { message, .. } => (FailureCode::SpawnFailed, message.clone()),
            Status::Stuck => (FailureCode::StillRunning, format!("{name} has outlasted SIGKILL")),
        };
        Err(Failure { code, message })
    }
}

/// The shell's status for a command that could not start, and why it could not.
pub fn explain_spawn_failure(argv: &[OsText], cwd: &Path, cause: &io::Error) -> (i32, String) {
    let program = argv.first().cloned().unwrap_or_default();
    let name = program.quoted();
    match cause.kind() {
        _ if !cwd.is_dir() => {
            let hint = if cwd.iter().any(|part| part == "~") { "; only a shell expands `~`" } else { "" };
            (126, format!("there is no directory {} to run it in{hint}", cwd.display()))
        }
        io::ErrorKind::NotFound if program.bytes().contains(&b'/') && cwd.join(program.path()).exists() => (
            127,
            format!(
                "cannot run {name}: the interpreter on its #! line is missing, or that line ends in CRLF"
            ),
        ),
        io::ErrorKind::NotFound if argv.len() == 1 && program.bytes().contains(&b' ') => {
            (127, format!("{name}: command not found; for a shell command line, use: sh -c {name}"))
        }
        io::ErrorKind::NotFound => (127, format!("{name}: command not found")),
        _ => (126, format!("cannot run {name}: {cause}")),
    }
}
