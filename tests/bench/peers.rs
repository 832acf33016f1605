//! The other job queues, each with a private server that ends when it is dropped.

use std::path::PathBuf;

use crate::support::{Coyard, Running, Sandbox, Watched, installed};

pub struct TaskSpooler<'a> {
    sandbox: &'a Sandbox,
    directory: PathBuf,
}

impl<'a> TaskSpooler<'a> {
    pub fn start(sandbox: &'a Sandbox, name: &str) -> Option<Self> {
        installed("tsp")?;
        let spooler = Self { sandbox, directory: sandbox.directory(name) };
        crate::harness::time(spooler.tsp(&[]));
        Some(spooler)
    }

    pub fn tsp(&self, args: &[&str]) -> Coyard {
        self.configure(self.sandbox.program("tsp").args(args))
    }

    pub fn shell(&self, script: &str) -> Coyard {
        self.configure(self.sandbox.shell(script))
    }

    fn configure(&self, program: Coyard) -> Coyard {
        program
            .env("TS_SOCKET", self.directory.join("socket"))
            .env("TMPDIR", &self.directory)
            .env("TS_MAXFINISHED", "10000")
    }
}

impl Drop for TaskSpooler<'_> {
    fn drop(&mut self) {
        self.tsp(&["-K"]).try_run();
    }
}

pub struct Pueue<'a> {
    sandbox: &'a Sandbox,
    _server: Running,
}

impl<'a> Pueue<'a> {
    pub fn start(sandbox: &'a Sandbox) -> Option<Self> {
        installed("pueued")?;
        let mut server = sandbox
            .program("pueued")
            .args(["-vv"])
            .env("XDG_RUNTIME_DIR", sandbox.directory("pueue"))
            .spawn();
        server.says("unix socket");
        Some(Self { sandbox, _server: server })
    }

    pub fn shell(&self, script: &str) -> Coyard {
        self.sandbox.shell(script).env("XDG_RUNTIME_DIR", self.sandbox.directory("pueue"))
    }
}

/// nq has no server: its queue is a directory.
pub fn nq(sandbox: &Sandbox, program: &str, args: &[&str]) -> Coyard {
    sandbox.program(program).args(args).env("NQDIR", sandbox.directory("nq"))
}

/// nq's follower, which was renamed in version 1.0.
pub fn nq_follower() -> Option<&'static str> {
    installed("nq").and(["nqtail", "fq"].into_iter().find(|name| installed(name).is_some()))
}

/// The sum of a field of `/proc/PID/…/status` over `files`.
fn status_total(files: impl Iterator<Item = PathBuf>, field: &str) -> f64 {
    let value = |line: &str| line.split_whitespace().nth(1)?.parse::<f64>().ok();
    let of_file = |file| {
        let status = std::fs::read_to_string(file).unwrap_or_default();
        status
            .lines()
            .filter(|line| line.split(':').next().unwrap().ends_with(field))
            .filter_map(value)
            .sum::<f64>()
    };
    files.map(of_file).sum()
}

pub fn resident_mebibytes(process: &Watched) -> f64 {
    status_total([format!("/proc/{}/status", process.pid).into()].into_iter(), "VmRSS") / 1024.0
}

pub fn context_switches(process: &Watched) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", process.pid)).unwrap();
    status_total(threads.map(|thread| thread.unwrap().path().join("status")), "ctxt_switches")
}
