//! The daemon's address: a Unix socket in the data directory.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use super::home::Home;
use super::os;

/// The smaller of Linux's and macOS's `sun_path`, less the NUL.
const LONGEST_ADDRESS: usize = 103;

fn at<T: Send>(socket: &Path, act: fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match (socket.parent(), socket.file_name()) {
        (Some(directory), Some(name)) if socket.as_os_str().len() > LONGEST_ADDRESS => {
            os::by_short_path(directory, Path::new(name), act)
        }
        _ => act(socket),
    }
}

pub fn connect(home: &Home) -> io::Result<UnixStream> {
    connect_at(&home.socket())
}

pub fn connect_at(socket: &Path) -> io::Result<UnixStream> {
    at(socket, |path| UnixStream::connect(path))
}

/// Whether a failure to connect means only that no daemon is listening.
pub fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), NotFound | ConnectionRefused | NotADirectory)
        || error.raw_os_error() == Some(libc::ENOTSOCK)
}

/// Listens, replacing a stale socket. The caller holds the daemon's lock.
pub fn bind(home: &Home) -> io::Result<UnixListener> {
    bind_at(&home.socket())
}

pub fn bind_at(socket: &Path) -> io::Result<UnixListener> {
    fs::remove_file(socket).ok();
    let listener = at(socket, |path| UnixListener::bind(path))?;
    fs::set_permissions(socket, Permissions::from_mode(0o600))?;
    Ok(listener)
}

/// The name that a Windows port would listen on. Paths there ignore case and take either slash.
#[cfg_attr(not(test), expect(dead_code, reason = "reserved: there is no Windows port yet"))]
pub fn windows_pipe(user: &str, data_directory: &str) -> String {
    let directory = data_directory.replace('/', r"\");
    let identity = format!("{user}\0{}", directory.trim_end_matches('\\')).to_lowercase();
    format!(r"\\.\pipe\coyard-{:016x}", crate::contract::page::fingerprint(identity))
}

#[cfg(test)]
mod tests {
    use super::windows_pipe;

    #[test]
    fn the_windows_pipe_depends_on_user_and_directory_alone() {
        let pipe = windows_pipe("ada", r"C:\Users\ada\coyard");
        assert!(pipe.starts_with(r"\\.\pipe\coyard-"));
        assert_eq!(pipe, windows_pipe("Ada", "c:/users/ada/coyard/"));
        assert_ne!(pipe, windows_pipe("bob", r"C:\Users\ada\coyard"));
        assert_ne!(pipe, windows_pipe("ada", r"C:\Users\ada\other"));
    }
}
