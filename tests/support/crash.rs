//! Killing keepers, which leaves the next daemon nothing to continue.

use std::fs;
use std::os::unix::net::UnixStream;

use super::{Sandbox, Value, Watched};

impl Sandbox {
    /// Those that are listening in this data directory.
    pub fn keepers(&self) -> Vec<Watched> {
        let sockets = fs::read_dir(self.home.join("keepers")).into_iter().flatten().map(|it| it.unwrap());
        let watch = |socket: fs::DirEntry| {
            let keeper = Watched::new(socket.file_name().to_str()?.parse().ok()?);
            UnixStream::connect(socket.path()).ok().map(|_| keeper)
        };
        sockets.filter_map(watch).collect()
    }

    pub fn kill_keepers(&self) {
        let keepers = self.keepers();
        keepers.iter().for_each(|keeper| keeper.signal(libc::SIGKILL));
        keepers.iter().for_each(Watched::await_exit);
    }

    /// The daemon dies without having noticed that its keepers did. Their commands live on.
    pub fn kill_daemon_and_keepers(&self) {
        let daemon = self.daemon();
        daemon.suspend();
        self.kill_keepers();
        daemon.signal(libc::SIGKILL);
        daemon.await_exit();
    }

    /// After the daemon's death, leaves the next one as little to go by as a restart of the machine would.
    pub fn lose_keepers(&self) {
        self.kill_keepers();
        fs::remove_dir_all(self.home.join("processes")).unwrap();
    }

    /// The operation or its latest continuation, once that has ended.
    pub fn outcome(&self, id: &str) -> Value {
        let mut operation = self.ended(id);
        while let Some(later) = operation["continued_by"].as_str() {
            operation = self.operation(later);
        }
        operation
    }
}
