//! What the tests of the kernel and of its reliability share.
#![allow(dead_code)]

use std::os::unix::process::CommandExt;
use std::path::Path;

use crate::support::*;

/// An operation that is running, and goes on doing so until it is released.
pub struct Held {
    pub id: String,
    pub latch: Latch,
}

impl Sandbox {
    /// `coyard run FLAGS -- sh -c SCRIPT`
    pub fn sh(&self, flags: &[&str], script: &str) -> Coyard {
        self.coyard(["run"]).args(flags).args(["--", "sh", "-c", script])
    }

    pub fn detach_in(&self, project: &Path, flags: &[&str], script: &str) -> String {
        self.sh(&[&["--detach"], flags].concat(), script).cwd(project).ok().stdout().trim().to_owned()
    }

    pub fn hold(&self, flags: &[&str]) -> Held {
        self.hold_in(&self.project, flags)
    }

    pub fn hold_in(&self, project: &Path, flags: &[&str]) -> Held {
        let mut latch = self.latch(&fresh_id());
        let id = self.detach_in(project, flags, &latch.wait());
        latch.reached();
        Held { id, latch }
    }

    pub fn state(&self, id: &str) -> String {
        text(&self.operation(id)["state"])
    }

    /// Why a queued operation is waiting.
    pub fn obstacle(&self, id: &str) -> Value {
        let mut operation = self.operation(id);
        assert_eq!(operation["state"], "queued", "{operation}");
        operation["waiting_for"].take()
    }

    /// The project's operations, newest first.
    pub fn list(&self, flags: &[&str]) -> Vec<Value> {
        items(&self.coyard(["op", "list", "--limit", "1000"]).args(flags).data())
    }

    pub fn last_id(&self) -> String {
        text(&self.operation("last")["id"])
    }

    /// The process whose PID a script wrote to this file.
    pub fn process(&self, file: &str) -> Watched {
        Watched::new(self.read(file).trim().parse().unwrap())
    }

    pub fn database(&self) -> rusqlite::Connection {
        let database = rusqlite::Connection::open(self.home.join("coyard.db")).unwrap();
        database.busy_timeout(PATIENCE).unwrap();
        database
    }

    pub fn is_serving(&self) -> bool {
        self.coyard(["daemon", "status"]).run().status == 0
    }

    /// Asks for a drain, and returns once the daemon has begun it.
    pub fn begin_drain(&self, verb: &str) -> Running {
        // The caller sees to it that nothing else is being written, so the next commit begins the stop.
        let commit = self.hook("store.after_commit");
        let stopping = self.coyard(["daemon", verb, "--drain"]).spawn();
        drop(commit.reached());
        stopping
    }
}

impl Coyard {
    /// Undoes what a shell does to SIGINT when it runs the tests in the background.
    #[allow(unsafe_code)]
    pub fn interruptible(mut self) -> Self {
        // SAFETY: `signal` is async-signal-safe.
        unsafe { self.command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        self
    }
}

/// Never a fixed one: processes are recognised by their operation's ID, across data directories too.
pub fn fresh_id() -> String {
    format!("co-{}", ulid::Ulid::generate())
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

#[track_caller]
pub fn items(page: &Value) -> Vec<Value> {
    page["items"].as_array().unwrap().clone()
}

/// One field of each item.
#[track_caller]
pub fn each(items: &[Value], field: &str) -> Vec<String> {
    items.iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
pub fn mentions(error: &Value, needle: &str) {
    assert!(text(&error["message"]).contains(needle), "expected {needle:?} in {error}");
}

/// A shell command that notes in the file `overlap` if the process whose PID is in `file` is still running.
pub fn note_if_alive(file: &str) -> String {
    let alive = match cfg!(target_os = "linux") {
        // Where nothing reaps orphans, a dead one lingers as a zombie.
        true => format!("grep -qs '^State:.[^ZX]' /proc/$(cat {file})/status"),
        false => format!("kill -0 $(cat {file}) 2>/dev/null"),
    };
    format!("if {alive}; then echo {file} >> overlap; fi")
}

/// Seeded, so that a failure can be repeated.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        (0..count).map(|_| self.below(256) as u8).collect()
    }
}
