//! What services need of the system: knowing whether a port is free.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use rustix::io::{Errno, FdFlags};
use rustix::net::{self, AddressFamily, SocketType};

/// Whether some socket is in the way of a local server on `port`. It only binds, so no one is contacted, and nothing
/// listens even for a moment.
pub fn is_port_taken(port: u16) -> bool {
    // macOS lets a socket on every address and one on 127.0.0.1 share a port, so each is tried.
    let hosts: [IpAddr; 3] =
        [Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    hosts.into_iter().any(|host| bind(SocketAddr::new(host, port)) == Err(Errno::ADDRINUSE))
}

/// Whether a server on `port` is on ::1 and not on 127.0.0.1, as one that listens on `localhost` may be.
pub fn is_only_on_ipv6(port: u16) -> bool {
    bind((Ipv4Addr::LOCALHOST, port).into()).is_ok()
        && bind((Ipv6Addr::LOCALHOST, port).into()) == Err(Errno::ADDRINUSE)
}

fn bind(address: SocketAddr) -> Result<(), Errno> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket(family, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    net::sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &address)
}
