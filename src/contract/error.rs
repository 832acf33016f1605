//! The one error type, its nine codes and what each means as an exit or HTTP status.

use std::ops::{Deref, DerefMut};
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Operation, to_json, words};

pub type Result<T, E = Error> = std::result::Result<T, E>;

words! {
    Code {
        Internal = "internal",
        CorruptState = "corrupt_state",
        InvalidArgument = "invalid_argument",
        InvalidConfiguration = "invalid_configuration",
        NotFound = "not_found",
        Conflict = "conflict",
        Unauthenticated = "unauthenticated",
        PermissionDenied = "permission_denied",
        Unavailable = "unavailable",
    }
}

impl Code {
    /// The exit status, the name of its category and the HTTP status.
    const fn row(self) -> (u8, &'static str, u16) {
        match self {
            Self::Internal | Self::CorruptState => (1, "internal", 500),
            Self::InvalidArgument => (2, "usage", 400),
            Self::InvalidConfiguration => (3, "configuration", 422),
            Self::NotFound => (4, "not_found", 404),
            Self::Conflict => (5, "conflict", 409),
            Self::Unauthenticated => (6, "permission", 401),
            Self::PermissionDenied => (6, "permission", 403),
            Self::Unavailable => (7, "unavailable", 503),
        }
    }

    pub const fn exit_status(self) -> u8 {
        self.row().0
    }

    #[cfg(test)]
    pub const fn category(self) -> &'static str {
        self.row().1
    }

    pub const fn http_status(self) -> u16 {
        self.row().2
    }
}

words! {
    /// How a caller goes on after a mutation fails.
    Retry {
        /// The outcome is uncertain, or nothing was recorded: repeat the request as it was.
        SameId = "same_id",
        /// This ID and key are spent.
        NewId = "new_id",
        /// The work was interrupted: reconcile with `op retry`.
        Reconcile = "op_retry",
    }
}

/// Stands in for [`Retry::SameId`]'s advice where repeating the request unchanged would fail again.
const STILL_FREE: &str = "; nothing was recorded, so this ID or key is still free";

impl Retry {
    /// How a message ends.
    fn advice(self) -> &'static str {
        match self {
            Self::SameId => "; it is safe to repeat this under the same ID or key",
            Self::NewId => "; this ID or key is spent, so use a new one",
            Self::Reconcile => "; check what it did, then use `coyard op retry`",
        }
    }
}

// Boxed, so that every `Result` is small.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Error(Box<Report>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Error"))]
pub struct Report {
    pub code: Code,
    pub message: String,
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Map<String, Value>"))]
    pub details: Details,
}

/// One JSON object. What coyard itself acts on has a field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub daemon: Option<DaemonState>,
    /// The awaited operation, which did not succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// The reader of this process's output has closed it.
    #[serde(skip)]
    pub closed_pipe: bool,
    /// `operation` is only the first of a batch that did not succeed.
    #[serde(skip)]
    pub is_batch: bool,
    /// Freeing disk space might help.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub storage: bool,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

words! {
    /// Why the daemon cannot serve a request.
    DaemonState { Absent = "absent", Stopped = "stopped", Stopping = "stopping", Restarting = "restarting" }
}

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Report {
        &mut self.0
    }
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new(Report { code, message: message.into(), details: Details::default() }))
    }

    pub fn coded(mut self, code: Code) -> Self {
        self.code = code;
        self
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Code::Internal, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(Code::Conflict, message)
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(Code::PermissionDenied, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, message)
    }

    pub fn storage(message: impl Into<String>) -> Self {
        let mut error = Self::unavailable(message);
        error.details.storage = true;
        error
    }

    pub fn daemon(state: DaemonState) -> Self {
        let mut error = Self::unavailable(match state {
            DaemonState::Absent => "the daemon is not running".to_owned(),
            DaemonState::Stopped => "the daemon has been stopped".to_owned(),
            _ => format!("the daemon is {state}"),
        });
        error.details.daemon = Some(state);
        error
    }

    /// Adds a detail for callers to read.
    pub fn with(mut self, detail: &str, value: impl Serialize) -> Self {
        self.details.other.insert(detail.to_owned(), to_json(&value));
        self
    }

    /// Names the argument or field at fault.
    pub fn argument(self, name: &str) -> Self {
        self.with("argument", name)
    }

    /// Says how to go on, in the details and in the message. The first advice given stands.
    pub fn advise(mut self, retry: Retry) -> Self {
        if self.details.retry.is_some() {
            return self;
        }
        let is_refusal = !matches!(self.code, Code::Internal | Code::CorruptState | Code::Unavailable);
        self.message += if retry == Retry::SameId && is_refusal { STILL_FREE } else { retry.advice() };
        self.with_retry(retry)
    }

    /// Says how to go on, where the message already does.
    pub fn with_retry(mut self, retry: Retry) -> Self {
        self.details.retry = Some(retry);
        self
    }

    /// The message as it was before [`Self::advise`].
    pub fn without_advice(&self) -> &str {
        let advices = Retry::ALL.iter().map(|retry| retry.advice()).chain([STILL_FREE]);
        advices.filter_map(|advice| self.message.strip_suffix(advice)).next().unwrap_or(&self.message)
    }

    /// An error of the operating system, coded by what the user can do about it.
    pub fn io(doing: impl fmt::Display, cause: &io::Error) -> Self {
        use io::ErrorKind::*;
        let out_of_descriptors = matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
        let code = match cause.kind() {
            PermissionDenied | ReadOnlyFilesystem => Code::PermissionDenied,
            NotFound => Code::NotFound,
            StorageFull | QuotaExceeded | OutOfMemory | WouldBlock | TimedOut => Code::Unavailable,
            _ if out_of_descriptors => Code::Unavailable,
            _ => Code::Internal,
        };
        Self::new(code, format!("cannot {doing}: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub trait Context<T> {
    /// Turns an I/O error into "cannot DOING: CAUSE".
    fn cannot(self, doing: impl fmt::Display) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, doing: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::io(doing, &cause))
    }
}
