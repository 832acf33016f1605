//! What only macOS does this way: libproc, sysctl and kqueue.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;
use std::{io, mem};

use rustix::event::kqueue::{self, Event, EventFilter, EventFlags, ProcessEvents, VnodeEvents};
use rustix::io::Errno;
use rustix::process::Pid;

use super::poll::Interest;
use super::tree::{Identity, Process, Usage};

/// The bytes in each unit of `ru_maxrss`.
pub const RSS_UNIT: u64 = 1;

unsafe extern "C" {
    safe fn pthread_fchdir_np(fd: libc::c_int) -> libc::c_int;
}

/// macOS does not pin processes.
pub fn use_every_processor() {}

/// A short value, followed by zeroes.
fn sysctl(name: &std::ffi::CStr) -> [u8; 64] {
    let mut value = [0; 64];
    let mut size = value.len();
    // SAFETY: it writes at most `size` bytes.
    unsafe { libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut size, null_mut(), 0) };
    value
}

pub fn boot_id() -> String {
    String::from_utf8_lossy(&sysctl(c"kern.bootsessionuuid")).trim_end_matches('\0').to_owned()
}

/// Orphans go to launchd, so no list of children would cover a tree.
pub fn children(_: i32) -> Option<Vec<i32>> {
    None
}

pub fn pids() -> impl Iterator<Item = i32> {
    // PIDs stop at 99,999.
    let mut pids = vec![0i32; 100_000];
    // SAFETY: it writes at most as many bytes as it is told there are.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.into_iter().take(count.try_into().unwrap_or(0))
}

/// `T` must be the plain C structure of `flavor`.
fn process_info<T: Copy>(pid: i32, flavor: i32) -> Option<T> {
    // SAFETY: all zeroes is a valid `T`, and the call writes at most one. Argument 1 includes zombies.
    unsafe {
        let mut info: T = mem::zeroed();
        let size = size_of::<T>() as i32;
        (libc::proc_pidinfo(pid, flavor, 1, (&raw mut info).cast(), size) == size).then_some(info)
    }
}

pub fn describe(pid: i32) -> Option<Process> {
    let info: libc::proc_bsdinfo = process_info(pid, libc::PROC_PIDTBSDINFO)?;
    Some(Process {
        identity: Identity { pid, started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec },
        parent: info.pbi_ppid as i32,
        group: info.pbi_pgid as i32,
        // A zombie has no session to ask for. Those that matter here led their own.
        session: rustix::process::getsid(Some(Pid::from_raw(pid)?))
            .map_or(info.pbi_pgid as i32, Pid::as_raw_pid),
        has_exited: info.pbi_status == libc::SZOMB,
        is_suspended: info.pbi_status == libc::SSTOP,
        // A daemon leaves its starter's tree here, since no keeper inherits it.
        is_independent: false,
    })
}

pub fn usage(pid: i32) -> Option<Usage> {
    let info: libc::proc_taskinfo = process_info(pid, libc::PROC_PIDTASKINFO)?;
    // The times are in the units of `mach_absolute_time`.
    let frequency = u64::from_ne_bytes(*sysctl(c"hw.tbfrequency").first_chunk()?);
    let nanos = u128::from(info.pti_total_user + info.pti_total_system) * 1_000_000_000;
    let cpu = Duration::from_nanos(nanos.checked_div(frequency.into())?.try_into().ok()?);
    Some(Usage { cpu, memory: info.pti_resident_size })
}

pub fn set_name(_: &str) {}

/// Orphans always go to launchd.
pub fn become_reaper() -> bool {
    false
}

/// The variables that `pid` started with, separated by NULs.
pub fn environment(pid: i32) -> Vec<u8> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let mut block = vec![0u8; 1 << 20];
    let mut size = block.len();
    // SAFETY: it writes at most `size` bytes.
    let read =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, block.as_mut_ptr().cast(), &mut size, null_mut(), 0) };
    // The block holds the argument count, the program's path, padding, the arguments and then the variables.
    let Some((count, strings)) = block[..size].split_first_chunk().filter(|_| read == 0) else {
        return Vec::new();
    };
    let after_path = strings.split(|&byte| byte == 0).skip(1).skip_while(|string| string.is_empty());
    after_path.skip(u32::from_ne_bytes(*count) as usize).collect::<Vec<_>>().join(&0)
}

/// Makes `changes` to a queue, and takes one event from it if `takes` and there is one.
fn update(queue: &impl AsFd, changes: &[Event], takes: bool) -> Result<(), Errno> {
    let mut taken = [mem::MaybeUninit::uninit()];
    // SAFETY: the only descriptor that is ever watched is never closed.
    unsafe { kqueue::kevent(queue, changes, &mut taken[..takes.into()], Some(Duration::ZERO)) }.map(drop)
}

/// A descriptor that is readable once `filter` has fired.
fn watch(filter: EventFilter) -> Result<OwnedFd, Errno> {
    let queue = kqueue::kqueue()?;
    update(&queue, &[Event::new(filter, EventFlags::ADD | EventFlags::CLEAR, null_mut())], false)?;
    Ok(queue)
}

pub fn watch_exit(pid: i32) -> io::Result<Option<OwnedFd>> {
    match Pid::from_raw(pid)
        .map(|pid| watch(EventFilter::Proc { pid, flags: ProcessEvents::EXIT }))
        .transpose()
    {
        Err(Errno::SRCH) => Ok(None),
        queue => Ok(queue?),
    }
}

/// Whether a directory here keeps its inode and birth time, which on another machine's file system it may not.
pub fn keeps_identity(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|found| found.f_flags & libc::MNT_LOCAL as u32 != 0)
}

pub fn path_of(file: &File) -> io::Result<std::path::PathBuf> {
    use std::os::unix::ffi::OsStringExt;

    Ok(std::ffi::OsString::from_vec(rustix::fs::getpath(file)?.into_bytes()).into())
}

/// A descriptor that becomes readable when the wall clock reads `since_epoch`, even after the machine has slept.
pub fn wall_clock_timer(since_epoch: Duration) -> io::Result<OwnedFd> {
    let queue = kqueue::kqueue()?;
    let timer = libc::kevent {
        ident: 0,
        filter: libc::EVFILT_TIMER,
        flags: libc::EV_ADD | libc::EV_ONESHOT,
        fflags: libc::NOTE_ABSOLUTE | libc::NOTE_USECONDS | libc::NOTE_MACH_CONTINUOUS_TIME,
        data: since_epoch.as_micros().try_into().map_err(io::Error::other)?,
        udata: null_mut(),
    };
    // SAFETY: it reads one change and writes nothing. rustix has no absolute timers.
    super::checked(unsafe { libc::kevent(queue.as_raw_fd(), &timer, 1, null_mut(), 0, std::ptr::null()) })?;
    Ok(queue)
}

pub fn waker_descriptors() -> io::Result<(File, Option<File>)> {
    let (reader, writer) = std::os::unix::net::UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    Ok((OwnedFd::from(reader).into(), Some(OwnedFd::from(writer).into())))
}

pub fn peer_pid(socket: BorrowedFd) -> Option<i32> {
    let (mut pid, mut size) = (0i32, size_of::<i32>() as libc::socklen_t);
    let (fd, out) = (socket.as_raw_fd(), (&raw mut pid).cast());
    // SAFETY: LOCAL_PEERPID writes one PID.
    unsafe { libc::getsockopt(fd, libc::SOL_LOCAL, libc::LOCAL_PEERPID, out, &mut size) };
    (pid > 0).then_some(pid)
}

/// `poll` reports a hang-up here only to one who asks about reading.
pub fn hangup_of(socket: &impl AsFd) -> Interest<'_> {
    match super::stdio::unread_bytes(socket) {
        0 => Interest::readable(socket),
        _ => Interest::hangup(socket),
    }
}

pub fn by_short_path<T: Send>(
    directory: &Path,
    name: &Path,
    act: fn(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let directory = File::open(directory)?;
    // It changes the working directory of one thread, which ends straight after.
    let inside = || match pthread_fchdir_np(directory.as_raw_fd()) {
        0 => act(name),
        _ => Err(io::Error::last_os_error()),
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, inside)?;
        thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    })
}

pub fn watch_removals(directory: &Path) -> io::Result<OwnedFd> {
    // The watch lasts only while the directory is open, and there is one for the life of the daemon.
    let directory = File::open(directory)?.into_raw_fd();
    let flags = VnodeEvents::WRITE | VnodeEvents::DELETE | VnodeEvents::RENAME;
    Ok(watch(EventFilter::Vnode { vnode: directory, flags })?)
}

pub fn reset_watch(watch: &File) {
    update(watch, &[], true).ok();
}

/// Pipes here grow by themselves.
pub fn widen_pipe(_: BorrowedFd, _: usize) {}

/// The directory that lists this process's descriptors.
pub const DESCRIPTORS: &str = "/dev/fd";
