//! The browser at the other end of a loopback connection: how one is started, and whose it is.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::AsFd;

/// The program that opens a URL in the user's browser.
pub const URL_OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// Whether a TCP connection comes from this user or root. Only Linux can tell; elsewhere all pass.
pub fn is_trusted(connection: &impl AsFd) -> bool {
    !cfg!(target_os = "linux") || owner(connection).is_some_and(|user| user == 0 || user == super::user_id())
}

/// Finds the peer's own end of the connection in the kernel's tables.
fn owner(connection: &impl AsFd) -> Option<u32> {
    let stream = TcpStream::from(connection.as_fd().try_clone_to_owned().ok()?);
    let (SocketAddr::V4(peer), SocketAddr::V4(own)) = (stream.peer_addr().ok()?, stream.local_addr().ok()?)
    else {
        return None;
    };
    // An IPv6 socket reaches an IPv4 address under this prefix.
    let mapped = format!("{:016X}{:08X}", 0, u32::from_ne_bytes([0, 0, 0xff, 0xff]));
    // A table that changes while it is read can skip a row, so the usual one gets a second reading.
    [("tcp", ""), ("tcp6", mapped.as_str()), ("tcp", "")].into_iter().find_map(|(table, prefix)| {
        let rows = BufReader::new(File::open(format!("/proc/net/{table}")).ok()?).lines();
        let ends = [peer, own].map(|address| spelled(prefix, address));
        rows.map_while(Result::ok).find_map(|row| owner_in(&row, &ends))
    })
}

fn spelled(prefix: &str, address: SocketAddrV4) -> String {
    format!("{prefix}{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port())
}

fn owner_in(row: &str, ends: &[String; 2]) -> Option<u32> {
    match row.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        // A socket that its process has closed has no inode, and may be listed as root's.
        [_, local, remote, _, _, _, _, user, _, inode, ..] if *ends == [local, remote] && inode != "0" => {
            user.parse().ok()
        }
        _ => None,
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_peer_has_an_owner_only_while_it_holds_its_socket() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert_eq!(owner(&listener.accept().unwrap().0), Some(crate::platform::user_id()));

        let ends = ["0100007F:9C40".to_owned(), "0100007F:1F90".to_owned()];
        let row =
            |rest| format!("  3: {} {} 05 00000000:00000000 00:00000000 00000000 {rest} 1", ends[0], ends[1]);
        assert_eq!(owner_in(&row("1001 0 52011"), &ends), Some(1001));
        assert_eq!(owner_in(&row("0 0 0"), &ends), None);
    }
}
