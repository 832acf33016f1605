//! What a process hands down beside its environment: its umask, niceness and resource limits.

use std::sync::OnceLock;

use rustix::fs::Mode;
use rustix::process::{self, Resource, Rlimit};

use crate::contract::request::Limits;

#[derive(Debug, Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Attributes {
    pub umask: u32,
    /// `None` leaves the daemon's.
    pub limits: Option<Limits>,
}

/// This process's umask. The first call must come before any other thread creates a file.
pub fn umask() -> u32 {
    static UMASK: OnceLock<u32> = OnceLock::new();
    // Setting it is the only portable way to read it.
    *UMASK.get_or_init(|| {
        let mask = process::umask(Mode::RWXG | Mode::RWXO);
        process::umask(mask);
        mask.as_raw_mode() as _
    })
}

/// Each limit, beside its resource.
fn by_resource(limits: &mut Limits) -> [(Resource, &mut Option<u64>); 8] {
    [
        (Resource::As, &mut limits.memory),
        (Resource::Core, &mut limits.core),
        (Resource::Cpu, &mut limits.cpu),
        (Resource::Data, &mut limits.data),
        (Resource::Fsize, &mut limits.file_size),
        (Resource::Nofile, &mut limits.open_files),
        (Resource::Nproc, &mut limits.processes),
        (Resource::Stack, &mut limits.stack),
    ]
}

/// Sets a soft limit, as far as the hard one allows. `None` is no limit.
pub(super) fn set_limit(resource: Resource, soft: Option<u64>) {
    let maximum = process::getrlimit(resource).maximum;
    process::setrlimit(resource, Rlimit { current: soft.into_iter().chain(maximum).min(), maximum }).ok();
}

pub fn open_files_limit() -> u64 {
    process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Only a privileged process can become less nice, so this may do nothing.
pub(super) fn set_niceness(nice: i32) {
    process::setpriority_process(None, nice).ok();
}

/// This process's niceness and soft limits.
pub fn limits() -> Limits {
    let mut limits = Limits { nice: process::getpriority_process(None).unwrap_or(0), ..Limits::default() };
    for (resource, value) in by_resource(&mut limits) {
        *value = process::getrlimit(resource).current;
    }
    limits
}

impl Attributes {
    /// Makes them this process's own, with nothing but system calls.
    pub(super) fn apply(self) {
        process::umask(Mode::from_raw_mode(self.umask as _));
        if let Some(mut limits) = self.limits {
            set_niceness(limits.nice);
            for (resource, value) in by_resource(&mut limits) {
                set_limit(resource, *value);
            }
        }
    }
}
