//! Named points at which a test can pause, panic or kill the daemon. Release builds have none.
//!
//! `COYARD_TEST_HOOKS` names a directory. On reaching a point whose name is a Unix socket there, the thread
//! connects and waits: `p` makes it panic, `k` kills the daemon, and closing the connection lets it go on.

pub const VARIABLE: &str = "COYARD_TEST_HOOKS";

#[cfg(not(debug_assertions))]
pub fn point(_name: &str) {}

#[cfg(debug_assertions)]
#[expect(clippy::panic, reason = "the test asked for it")]
pub fn point(name: &str) {
    use std::io::Read;

    let Some(directory) = std::env::var_os(VARIABLE) else { return };
    let Ok(mut test) = std::os::unix::net::UnixStream::connect(std::path::Path::new(&directory).join(name))
    else {
        return;
    };
    let mut order = [0];
    match test.read_exact(&mut order).map(|()| order) {
        Ok([b'p']) => panic!("a test asked for a panic at {name}"),
        Ok([b'k']) => drop(signal_hook::low_level::raise(libc::SIGKILL)),
        _ => {}
    }
}
