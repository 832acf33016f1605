//! What only Linux does this way: `/proc`, pidfds and inotify.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::EventfdFlags;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};
use rustix::thread::CpuSet;

use super::poll::Interest;
use super::process::{DAEMON_NAME, KEEPER_NAME};
use super::tree::{Identity, Process, Usage};

/// The bytes in each unit of `ru_maxrss`.
pub const RSS_UNIT: u64 = 1024;

pub fn use_every_processor() {
    let mut every = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|processor| every.set(processor));
    rustix::thread::sched_setaffinity(None, &every).ok();
}

pub fn boot_id() -> String {
    insist(|| fs::read_to_string("/proc/sys/kernel/random/boot_id")).unwrap_or_default().trim().to_owned()
}

/// Waits out a shortage of descriptors. To give up would be to report live processes as gone.
fn insist<T>(open: impl Fn() -> io::Result<T>) -> io::Result<T> {
    loop {
        match open() {
            Err(error)
                if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) =>
            {
                super::poll::wait(&mut [], Some(Instant::now() + Duration::from_millis(20))).ok();
            }
            opened => return opened,
        }
    }
}

fn numbered_entries(directory: &str) -> impl Iterator<Item = i32> {
    insist(|| fs::read_dir(directory))
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

pub fn pids() -> impl Iterator<Item = i32> {
    numbered_entries("/proc")
}

/// `None` if the process is gone, or the kernel was built without these lists.
pub fn children(pid: i32) -> Option<Vec<i32>> {
    let read = |thread| insist(|| fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"))).ok();
    let lists = Vec::from_iter(numbered_entries(&format!("/proc/{pid}/task")).filter_map(read));
    let pids = lists.iter().flat_map(|list| list.split_ascii_whitespace()).filter_map(|it| it.parse().ok());
    (!lists.is_empty()).then(|| pids.collect())
}

/// Gives `read` the numbered fields of the process's `stat` file, from 2 on: see proc(5).
fn read_stat<T>(pid: i32, read: impl FnOnce(&[&str]) -> Option<T>) -> Option<T> {
    let mut stat = [0; 1024];
    let length = insist(|| File::open(format!("/proc/{pid}/stat"))).ok()?.read(&mut stat).ok()?;
    // The name before the last parenthesis may hold anything.
    let stat = String::from_utf8_lossy(&stat[..length]);
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    read(&Vec::from_iter(["", "", name].into_iter().chain(rest.split_ascii_whitespace()).take(27)))
}

pub fn describe(pid: i32) -> Option<Process> {
    read_stat(pid, |fields| {
        let number = |field: usize| fields.get(field)?.parse::<i64>().ok();
        Some(Process {
            identity: Identity { pid, started: number(22)? as u64 },
            parent: number(4)? as i32,
            group: number(5)? as i32,
            session: number(6)? as i32,
            // A process whose main thread has exited shows as a zombie while its other threads run.
            has_exited: matches!(fields[3], "Z" | "X") && number(20)? <= 1,
            is_suspended: fields[3] == "T",
            is_independent: [DAEMON_NAME, KEEPER_NAME].contains(&fields[2]),
        })
    })
}

/// The CPU time covers the children that it has reaped.
pub fn usage(pid: i32) -> Option<Usage> {
    read_stat(pid, |fields| {
        let number = |field: usize| fields.get(field)?.parse::<u64>().ok();
        let ticks = (14..=17).map(number).sum::<Option<u64>>()?;
        let cpu = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        Some(Usage { cpu, memory: number(24)? * rustix::param::page_size() as u64 })
    })
}

pub fn set_name(name: &str) {
    std::ffi::CString::new(name).map(|name| rustix::thread::set_name(&name)).ok();
}

pub fn become_reaper() -> bool {
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok()
}

/// It has its new memory, and no code there yet.
fn is_in_exec(pid: i32) -> bool {
    read_stat(pid, |fields| Some(*fields.get(23)? != "0" && *fields.get(26)? == "0")).unwrap_or(false)
}

/// The variables that `pid` started with, separated by NULs.
pub fn environment(pid: i32) -> Vec<u8> {
    let (mut variables, mut was_settled) = (Vec::with_capacity(16 << 10), false);
    // In the middle of an exec it shows none, and nothing announces the end of that.
    for _ in 0..500 {
        let read = insist(|| File::open(format!("/proc/{pid}/environ")))
            .and_then(|mut file| file.read_to_end(&mut variables));
        if !matches!(read, Ok(0)) {
            break;
        }
        if is_in_exec(pid) {
            was_settled = false;
            super::poll::wait(&mut [], Some(Instant::now() + Duration::from_millis(1))).ok();
        } else if std::mem::replace(&mut was_settled, true) {
            break;
        }
    }
    variables
}

pub fn watch_exit(pid: i32) -> io::Result<Option<OwnedFd>> {
    match Pid::from_raw(pid).map(|pid| rustix::process::pidfd_open(pid, PidfdFlags::empty())).transpose() {
        Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => Ok(None),
        opened => Ok(opened?),
    }
}

/// Whether a directory here keeps its inode and birth time. An overlay gives it new ones when it is first written to,
/// and FUSE may at each mount.
pub fn keeps_identity(path: &Path) -> bool {
    const OVERLAY: u32 = 0x794c_7630;
    const FUSE: u32 = 0x6573_5546;
    rustix::fs::statfs(path).is_ok_and(|found| ![OVERLAY, FUSE].contains(&(found.f_type as u32)))
}

pub fn path_of(file: &File) -> io::Result<std::path::PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

/// A descriptor that becomes readable when the wall clock reads `since_epoch`, however it gets there.
pub fn wall_clock_timer(since_epoch: Duration) -> io::Result<OwnedFd> {
    use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

    let timer = rustix::time::timerfd_create(TimerfdClockId::Realtime, TimerfdFlags::CLOEXEC)?;
    let it_value = Timespec::try_from(since_epoch).map_err(io::Error::other)?;
    let once = Itimerspec { it_interval: Timespec::default(), it_value };
    rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::ABSTIME, &once)?;
    Ok(timer)
}

/// The end of a waker that is read, which never blocks, and the end that is written if that is another.
pub fn waker_descriptors() -> io::Result<(File, Option<File>)> {
    Ok((rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into(), None))
}

/// A peer in another PID namespace has no PID here, which rustix's type for these credentials cannot hold.
pub fn peer_pid(socket: BorrowedFd) -> Option<i32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    let (fd, out) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: SO_PEERCRED writes one `ucred`.
    unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut size) };
    (peer.pid > 0).then_some(peer.pid)
}

pub fn hangup_of(socket: &impl AsFd) -> Interest<'_> {
    Interest::hangup(socket)
}

pub fn by_short_path<T>(directory: &Path, name: &Path, act: fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let directory = File::open(directory)?;
    act(&Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name))
}

pub fn watch_removals(directory: &Path) -> io::Result<OwnedFd> {
    let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    let changes = WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
    inotify::add_watch(&watch, directory, changes)?;
    Ok(watch)
}

pub fn reset_watch(mut watch: &File) {
    io::copy(&mut watch, &mut io::sink()).ok();
}

pub fn widen_pipe(pipe: BorrowedFd, bytes: usize) {
    rustix::pipe::fcntl_setpipe_size(pipe, bytes).ok();
}

/// The directory that lists this process's descriptors.
pub const DESCRIPTORS: &str = "/proc/self/fd";
