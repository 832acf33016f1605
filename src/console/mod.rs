//! What a person reads: messages, tables and progress lines on standard output and error.

pub mod progress;
pub mod screen;
pub mod views;

use std::io;

use crate::contract::{Error, Result};
use crate::platform::{stdio, terminal};

/// Writes to standard output.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    stdio::write_all(&io::stdout(), bytes.as_ref()).map_err(output_error)
}

pub fn output_error(cause: io::Error) -> Error {
    let mut error = Error::io("write the output", &cause);
    error.details.closed_pipe = cause.kind() == io::ErrorKind::BrokenPipe;
    error
}

/// Prints a message of coyard's own on standard error.
pub fn say(message: impl std::fmt::Display) {
    let end = if terminal::is_raw(&io::stderr()) { "\r\n" } else { "\n" };
    let line = format!("coyard: {}{end}", screen::escape_controls(&message.to_string()));
    stdio::write_all(&io::stderr(), line.as_bytes()).ok();
}
