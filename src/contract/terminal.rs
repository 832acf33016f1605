//! What a caller and its operation's keeper say to each other, on a channel that the caller lends with its request.
//!
//! Keys and a terminal's output take this way and not the daemon's, so they go on through a restart. A keeper outlives
//! upgrades: a new field needs a default, and a message that the other side does not know is ignored.

use serde::{Deserialize, Serialize};

use super::log::Stream;
use super::{OsText, Query};

/// The terminal of a running operation or service.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TerminalStatus {
    /// How many callers are attached. With none, a prompt waits for `coyard attach`.
    pub attached: usize,
    /// A full-screen program has it.
    #[serde(default)]
    pub is_full_screen: bool,
}

impl TerminalStatus {
    /// How many lines of earlier output a caller is shown when it attaches. A full screen is redrawn instead.
    pub fn recent_lines(self) -> usize {
        if self.is_full_screen { 0 } else { 40 }
    }
}

/// Joins a service's terminal. It comes with the keeper's end of a channel, so only `coyard attach` can use it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct AttachService {
    pub project: OsText,
    pub service: String,
}

impl Query for AttachService {
    const PATH: &str = "/services/{service}/terminal";
    type Data = RecentOutput;
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RecentOutput {
    pub text: String,
}

/// The descriptors of a command that are its terminal, when no caller's are there to go by.
pub const STANDARD_STREAMS: [i32; 3] = [0, 1, 2];

/// The output streams among these descriptors.
pub fn streams_among(descriptors: &[i32]) -> Vec<Stream> {
    let streams = [(1, Stream::Stdout), (2, Stream::Stderr)].into_iter();
    streams.filter(|(number, _)| descriptors.contains(number)).map(|(_, stream)| stream).collect()
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
    pub pixel_width: u16,
    pub pixel_height: u16,
}

/// The settings of termios(3), in this system's numbers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Modes {
    pub input: u64,
    pub output: u64,
    pub local: u64,
    pub special_codes: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromCaller {
    Join(Join),
    /// The message's bytes were typed.
    Keys,
    Resize(Size),
    /// The caller's terminal sent this signal while the command did not have it.
    Signal(i32),
    /// Continues the command, in its terminal's foreground or background.
    Resume {
        is_foreground: bool,
    },
    /// The reader of this stream has closed it.
    CloseOutput(Stream),
}

/// Asks for the command's terminal, now or once there is one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Join {
    /// The caller's streams that go to its terminal. It joins only if the command has no others on its own.
    pub streams: Vec<Stream>,
    pub size: Size,
    /// For a terminal that has yet to be opened.
    pub modes: Option<Modes>,
    /// The caller passes on keys from the start. Otherwise it does once the command is stopped for wanting them.
    pub is_foreground: bool,
    /// The caller did not submit the work, so it misses output rather than hold the command back.
    pub is_visitor: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromKeeper {
    /// From this position of the log on, these streams come as [`Self::Output`].
    Joined {
        position: u64,
        streams: Vec<Stream>,
    },
    /// A command has the terminal.
    Started,
    /// The message's bytes are for the screen.
    Output,
    /// The command is stopped because it tried to use the terminal from the background.
    NeedsTerminal,
    /// The command is stopped, as by Ctrl-Z.
    Stopped,
    Exited {
        was_interrupted: bool,
    },
    /// The message's bytes were typed, and no command has read them.
    Unread,
}

/// Undoes a terminal's translation of each line feed to CRLF, in a stream that comes in pieces.
#[derive(Default)]
pub struct LineFeeds {
    has_carriage_return: bool,
}

impl LineFeeds {
    /// A carriage return at the end is held back until the next piece.
    pub fn restore(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut plain = Vec::with_capacity(piece.len() + 1);
        for &byte in piece {
            if std::mem::replace(&mut self.has_carriage_return, byte == b'\r') && byte != b'\n' {
                plain.push(b'\r');
            }
            if byte != b'\r' {
                plain.push(byte);
            }
        }
        plain
    }
}

/// Translates line feeds as a terminal does.
pub fn with_crlf(text: &[u8]) -> Vec<u8> {
    Vec::from_iter(text.split(|&byte| byte == b'\n')).join(&b"\r\n"[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_feeds_are_restored_wherever_the_stream_is_cut() {
        let text = b"a\nprogress\rdone\r\n\r\r\n\nend";
        let shown = with_crlf(text);
        for cut in 0..=shown.len() {
            let mut line_feeds = LineFeeds::default();
            assert_eq!([line_feeds.restore(&shown[..cut]), line_feeds.restore(&shown[cut..])].concat(), text);
        }
    }
}
