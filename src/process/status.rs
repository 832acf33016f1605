//! Saying why a command failed.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use crate::contract::{Failure, FailureCode, OsText};
use crate::platform::process::signal_name;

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

pub fn check_status(name: &str, status: ExitStatus) -> Result<(), Failure> {
    let (code, message) = match (status.code(), status.signal()) {
        (Some(0), _) => return Ok(()),
        (Some(code), _) => (FailureCode::ExitNonzero, format!("{name} exited with status {code}")),
        (None, signal) => (
            FailureCode::Signalled,
            format!("{name} was killed by {}", signal_name(signal.unwrap_or_default())),
        ),
    };
    Err(Failure { code, message })
}
