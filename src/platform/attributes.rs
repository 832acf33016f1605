//! What a process hands down beside its environment: its umask, niceness and resource limits.

use std::sync::OnceLock;

use crate::contract::request::Limits;

#[derive(Debug, Clone, Copy, Default)]
pub struct Attributes {
    pub umask: u32,
    /// `None` leaves the daemon's.
    pub limits: Option<Limits>,
}

/// This process's umask. The first call must come before any other thread creates a file.
pub fn umask() -> u32 {
    static UMASK: OnceLock<u32> = OnceLock::new();
    // SAFETY: the call cannot fail; it is the only portable way to read the mask.
    *UMASK.get_or_init(|| unsafe {
        let mask = libc::umask(0o077);
        libc::umask(mask);
        mask as _
    })
}

/// Each limit, beside the number of its resource.
fn by_resource(limits: &mut Limits) -> [(i32, &mut Option<u64>); 8] {
    [
        (libc::RLIMIT_AS as _, &mut limits.memory),
        (libc::RLIMIT_CORE as _, &mut limits.core),
        (libc::RLIMIT_CPU as _, &mut limits.cpu),
        (libc::RLIMIT_DATA as _, &mut limits.data),
        (libc::RLIMIT_FSIZE as _, &mut limits.file_size),
        (libc::RLIMIT_NOFILE as _, &mut limits.open_files),
        (libc::RLIMIT_NPROC as _, &mut limits.processes),
        (libc::RLIMIT_STACK as _, &mut limits.stack),
    ]
}

pub(super) fn limit(resource: i32) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it writes one `rlimit`.
    unsafe { libc::getrlimit(resource as _, &mut limit) };
    limit
}

/// Sets a soft limit, as far as the hard one allows.
pub(super) fn set_limit(resource: i32, soft: libc::rlim_t) {
    let rlim_max = limit(resource).rlim_max;
    // SAFETY: it reads one `rlimit`.
    unsafe { libc::setrlimit(resource as _, &libc::rlimit { rlim_cur: soft.min(rlim_max), rlim_max }) };
}

/// Only a privileged process can become less nice, so this may do nothing.
pub(super) fn set_niceness(nice: i32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) };
}

/// This process's niceness and soft limits.
pub fn limits() -> Limits {
    // SAFETY: it takes no pointer, and cannot fail for the caller itself.
    let mut limits =
        Limits { nice: unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }, ..Limits::default() };
    for (resource, value) in by_resource(&mut limits) {
        *value =
            Some(limit(resource).rlim_cur).filter(|&soft| soft != libc::RLIM_INFINITY).map(|soft| soft as _);
    }
    limits
}

impl Attributes {
    /// Makes them this process's own, with nothing but system calls.
    pub(super) fn adopt(self) {
        // SAFETY: it takes no pointer.
        unsafe { libc::umask(self.umask as _) };
        if let Some(mut limits) = self.limits {
            set_niceness(limits.nice);
            for (resource, value) in by_resource(&mut limits) {
                set_limit(resource, value.map_or(libc::RLIM_INFINITY, |soft| soft as _));
            }
        }
    }
}
