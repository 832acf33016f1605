//! The restrictions that a process cannot lift, and so hands down to all that it starts.

use std::fs;
use std::io::Write;

use rustix::process::{Resource, getpriority_process, getrlimit};

use super::home::Home;

/// How restricted a process is. The order is total, so two daemons never replace each other in turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Confinement {
    /// How many of a sandbox's restrictions apply.
    sandbox: u32,
    /// By how many powers of two the hard limits are below the usual ones.
    limits: u32,
    /// Niceness, plus the eagerness with which the kernel kills it for memory.
    priority: u32,
}

impl Confinement {
    pub fn current() -> Self {
        Self { sandbox: sandbox_restrictions().into_iter().map(u32::from).sum(), ..Self::without_sandbox() }
    }

    /// The part that is quick to find out.
    fn without_sandbox() -> Self {
        let usual_bits = [
            (Resource::As, 64),
            (Resource::Cpu, 64),
            (Resource::Data, 64),
            (Resource::Fsize, 64),
            (Resource::Nofile, 18),
            (Resource::Nproc, 12),
            (Resource::Stack, 25),
        ];
        let shortfall = |(resource, usual): (Resource, u32)| {
            getrlimit(resource).maximum.map_or(0, |limit| usual.saturating_sub(limit.max(1).ilog2()))
        };
        let oom_score = proc_file("oom_score_adj").trim().parse().unwrap_or(0);
        Self {
            sandbox: 0,
            limits: usual_bits.into_iter().map(shortfall).sum(),
            priority: oom_score.max(0) as u32 + getpriority_process(None).unwrap_or(0).max(0) as u32,
        }
    }

    /// Records it as the running daemon's.
    pub fn record(self, home: &Home) {
        fs::remove_file(home.confinement()).ok();
        if self != Self::default() {
            let Self { sandbox, limits, priority } = self;
            let file = super::files::private().open(home.confinement());
            file.and_then(|mut file| write!(file, "{sandbox} {limits} {priority}")).ok();
        }
    }

    fn recorded(home: &Home) -> Option<Self> {
        let record = fs::read_to_string(home.confinement()).ok()?;
        let mut numbers = record.split(' ').map_while(|number| number.parse().ok());
        Some(Self { sandbox: numbers.next()?, limits: numbers.next()?, priority: numbers.next()? })
    }

    /// Whether a daemon that this process started would be less restricted than the latest one.
    pub fn could_be_lifted(home: &Home) -> bool {
        Self::recorded(home)
            .is_some_and(|daemon| Self::without_sandbox() < daemon && Self::current() < daemon)
    }
}

/// Empty where there is no `/proc`.
fn proc_file(name: &str) -> String {
    fs::read_to_string(format!("/proc/self/{name}")).unwrap_or_default()
}

#[cfg(target_os = "linux")]
fn sandbox_restrictions() -> [bool; 6] {
    use std::os::unix::fs::MetadataExt;

    // The kernel gives the first namespaces fixed inode numbers.
    let is_nested = |namespace: &str, first: u64| {
        fs::metadata(format!("/proc/self/ns/{namespace}")).is_ok_and(|found| found.ino() != first)
    };
    let (status, interfaces) = (proc_file("status"), proc_file("net/dev"));
    let is_set =
        |field: &str| status.lines().any(|line| line.strip_prefix(field).is_some_and(|it| it.trim() != "0"));
    let is_read_only =
        |found: rustix::fs::StatVfs| found.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY);
    [
        is_set("NoNewPrivs:"),
        is_set("Seccomp:"),
        // A new network namespace has loopback, and unused tunnels if their modules are loaded.
        !interfaces.lines().skip(2).any(|line| {
            line.split_once(':')
                .is_some_and(|(name, counts)| name.trim() != "lo" && !counts.trim().starts_with("0 "))
        }),
        is_nested("user", 0xEFFF_FFFD),
        is_nested("pid", 0xEFFF_FFFC),
        std::env::home_dir().is_some_and(|home| rustix::fs::statvfs(home).is_ok_and(is_read_only)),
    ]
}

#[cfg(target_os = "macos")]
fn sandbox_restrictions() -> [bool; 1] {
    // An agent's sandbox lets it write only to its workspace.
    [std::env::home_dir().is_some_and(|home| rustix::fs::access(home, rustix::fs::Access::WRITE_OK).is_err())]
}
