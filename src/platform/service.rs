//! What services need of the system: pipes that outlive the daemon, and knowing whether a port is free.

use std::ffi::CString;
use std::fs::{File, OpenOptions};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::checked;

/// Opens the FIFO at `path`, making it if need be. It is opened both ways, so a reader never meets its end, and a
/// writer never gets SIGPIPE.
pub fn open_fifo(path: &Path, blocks: bool) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the path is NUL-terminated.
    match checked(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    OpenOptions::new()
        .read(true)
        .write(true)
        .custom_flags(if blocks { 0 } else { libc::O_NONBLOCK })
        .open(path)
}

/// Whether some socket is in the way of a local server on `port`. It only binds, so no one is contacted, and nothing
/// listens even for a moment.
pub fn is_port_taken(port: u16) -> bool {
    // SAFETY: all zeroes is a valid socket address.
    let (mut v4, mut v6): (libc::sockaddr_in, libc::sockaddr_in6) = unsafe { std::mem::zeroed() };
    (v4.sin_family, v4.sin_port) = (libc::AF_INET as _, port.to_be());
    (v6.sin6_family, v6.sin6_port) = (libc::AF_INET6 as _, port.to_be());
    v6.sin6_addr.s6_addr = Ipv6Addr::LOCALHOST.octets();
    // macOS lets a socket on every address and one on 127.0.0.1 share a port, so each is tried.
    let mut loopback = v4;
    loopback.sin_addr.s_addr = Ipv4Addr::LOCALHOST.to_bits().to_be();
    [bind(libc::AF_INET, &v4), bind(libc::AF_INET, &loopback), bind(libc::AF_INET6, &v6)]
        .iter()
        .any(|bound| bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse))
}

fn bind<A>(family: i32, address: &A) -> io::Result<()> {
    let on: libc::c_int = 1;
    // SAFETY: the first call returns a new descriptor, and each pointer comes with the size of its value.
    unsafe {
        let socket = OwnedFd::from_raw_fd(checked(libc::socket(family, libc::SOCK_STREAM, 0))?);
        let fd = socket.as_raw_fd();
        checked(libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC))?;
        checked(libc::setsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_REUSEADDR,
            (&raw const on).cast(),
            size_of_val(&on) as _,
        ))?;
        checked(libc::bind(fd, (&raw const *address).cast(), size_of::<A>() as _)).map(drop)
    }
}
