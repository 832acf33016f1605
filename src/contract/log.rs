//! Captured output, as pages of text.

use serde::{Deserialize, Serialize};

use super::{OsText, Query, Span, Timestamp, words};

words! {
    Stream { Stdout = "stdout", Stderr = "stderr" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LogItem {
    pub stream: Stream,
    /// Never split inside a character. Bytes that are not UTF-8 read as U+FFFD.
    pub text: String,
    /// Which service printed it, where several are interleaved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// When all of it was printed, if `timestamps` was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub printed_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LogPage {
    pub items: Vec<LogItem>,
    pub next_cursor: String,
    pub has_more: bool,
    /// Nothing more will ever follow this page.
    pub eof: bool,
    /// How much of the output between the cursor and these items is no longer kept.
    pub dropped_bytes: u64,
    /// Where this page starts and ends, and how much has been printed, all in bytes of output.
    pub start_offset: u64,
    pub end_offset: u64,
    pub size: u64,
}

/// Reads an operation's output. `after`, `offset`, `tail` and `tail_bytes` each say where to start; the first
/// that is given counts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ReadLog {
    /// An ID, a unique ending of one, or `last`.
    pub id: String,
    /// Where to look for `last`.
    pub project: Option<OsText>,
    pub after: Option<String>,
    /// A position in bytes of output.
    pub offset: Option<u64>,
    /// This many lines from the end.
    pub tail: Option<usize>,
    /// This many bytes from the end.
    pub tail_bytes: Option<u64>,
    /// Leave out what was printed before this time, unless `after` or `offset` is given.
    pub since: Option<Timestamp>,
    /// Give each item its `printed_at`.
    pub timestamps: bool,
    /// The most items in the page.
    pub limit: Option<usize>,
    /// The most bytes of output in the page, up to 256 KiB.
    pub max_bytes: Option<usize>,
    /// How long to wait when there is nothing new.
    pub wait: Option<Span>,
}

impl Query for ReadLog {
    const PATH: &str = "/operations/{id}/logs";
    type Data = LogPage;
}
