//! Holding a command, or the daemon itself, at a known point, so that no test needs to sleep.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use super::Sandbox;
use super::process::patiently;

/// A FIFO at which one shell script stops until it is released, or the latch is dropped.
pub struct Latch {
    path: PathBuf,
    writer: Option<File>,
}

/// One of the daemon's named points. While this exists, every thread that reaches it stops there.
pub struct Hook {
    path: PathBuf,
    listener: UnixListener,
}

/// A thread of the daemon, stopped at a [`Hook`]. Dropping this lets it go on.
pub struct Paused(UnixStream);

impl Sandbox {
    pub fn latch(&self, name: &str) -> Latch {
        let path = self.root.join(format!("{name}.latch"));
        self.program("mkfifo").args([&path]).ok();
        Latch { path, writer: None }
    }

    pub fn hook(&self, point: &str) -> Hook {
        let path = self.root.join("hooks").join(point);
        Hook { listener: UnixListener::bind(&path).unwrap(), path }
    }
}

impl Latch {
    /// The shell command that stops here.
    pub fn wait(&self) -> String {
        format!("{{ read _ < '{}' || :; }}", self.path.display())
    }

    /// Returns once a script has stopped here.
    #[track_caller]
    pub fn reached(&mut self) -> &mut Self {
        if self.writer.is_none() {
            let path = self.path.clone();
            let opened = patiently(move || File::options().write(true).open(path).unwrap());
            self.writer = Some(opened.expect("nothing reached the latch"));
        }
        self
    }

    /// Lets the script go on, once it has got here.
    #[track_caller]
    pub fn release(&mut self) {
        self.reached().writer.take().unwrap().write_all(b"\n").ok();
    }
}

impl Hook {
    /// Returns once a thread has stopped here, and lets all later ones pass.
    #[track_caller]
    pub fn reached(self) -> Paused {
        self.next()
    }

    /// Returns once a thread has stopped here. Later ones stop too.
    #[track_caller]
    pub fn next(&self) -> Paused {
        let listener = self.listener.try_clone().unwrap();
        let accepted = patiently(move || listener.accept().unwrap().0);
        Paused(accepted.unwrap_or_else(|| panic!("the daemon never reached {}", self.path.display())))
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

impl Paused {
    pub fn panic(mut self) {
        self.0.write_all(b"p").unwrap();
    }

    /// The daemon sends itself SIGKILL.
    pub fn kill(mut self) {
        self.0.write_all(b"k").unwrap();
        std::io::copy(&mut self.0, &mut std::io::sink()).ok();
    }
}
