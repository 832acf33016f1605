//! What services need of the system: pipes that outlive the daemon, and knowing whether a port is free.

use std::fs::{File, OpenOptions};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{CWD, Mode};
use rustix::io::{Errno, FdFlags};
use rustix::net::{self, AddressFamily, SocketType};

/// Opens the FIFO at `path`, making it if need be. It is opened both ways, so a reader never meets its end, and a
/// writer never gets SIGPIPE.
pub fn open_fifo(path: &Path, blocks: bool) -> io::Result<File> {
    match rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR) {
        Err(error) if error != Errno::EXIST => return Err(error.into()),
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
    // macOS lets a socket on every address and one on 127.0.0.1 share a port, so each is tried.
    let hosts: [IpAddr; 3] =
        [Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    hosts.into_iter().any(|host| bind(SocketAddr::new(host, port)) == Err(Errno::ADDRINUSE))
}

fn bind(address: SocketAddr) -> Result<(), Errno> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket(family, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    net::sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &address)
}
