//! What only Linux does this way: `/proc`, pidfds and inotify.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::checked;
use super::poll::Interest;
use super::process::Child;
use super::spawn::Image;
use super::tree::{Identity, Process};

pub const RECEIVE_FLAGS: i32 = libc::MSG_CMSG_CLOEXEC;

/// Does what glibc's `posix_spawn` does, which cannot set a umask or limits: the child borrows this process's memory,
/// and this thread sleeps, until the exec. A fork would copy the page tables, which takes ten times as long.
pub fn spawn(image: Image) -> io::Result<Child> {
    extern "C" fn enter(shared: *mut libc::c_void) -> libc::c_int {
        // SAFETY: the pointer is to `shared` below, whose owner sleeps.
        unsafe {
            let (image, failure) = &mut *shared.cast::<(Image, Option<io::Error>)>();
            *failure = image.assume().err();
            libc::_exit(127)
        }
    }

    let mut shared = (image, None::<io::Error>);
    let mut stack = std::mem::MaybeUninit::<[u128; 2048]>::uninit();
    // SAFETY: the child has a stack of its own, and no handler of the daemon's can run on it, since signals stay
    // blocked until it has reset them.
    let pid = unsafe {
        let (mut every, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut every);
        libc::pthread_sigmask(libc::SIG_SETMASK, &every, &mut before);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let pid =
            checked(libc::clone(enter, stack.as_mut_ptr().add(1).cast(), flags, (&raw mut shared).cast()));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        pid?
    };
    match shared.1 {
        Some(failure) => Child { pid }.reap().and(Err(failure)),
        None => Ok(Child { pid }),
    }
}

pub fn use_every_processor() {
    let every = [u8::MAX; size_of::<libc::cpu_set_t>()];
    // SAFETY: it reads as many bytes as it is told.
    unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, every.len(), every.as_ptr()) };
}

/// Takes blocks for `file` up to `length` without writing them.
pub fn allocate(file: &File, length: u64) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, length as _) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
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

/// Gives `read` the numbered fields of the process's `stat` file, from 3 on: see proc(5).
fn read_stat<T>(pid: i32, read: impl FnOnce(&[&str]) -> Option<T>) -> Option<T> {
    let mut stat = [0; 1024];
    let length = insist(|| File::open(format!("/proc/{pid}/stat"))).ok()?.read(&mut stat).ok()?;
    // The name before the last parenthesis may hold anything.
    let after_name = stat[..length].rsplit(|&byte| byte == b')').next()?;
    let fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    read(&Vec::from_iter([""; 3].into_iter().chain(fields).take(27)))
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
        })
    })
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
    // SAFETY: it takes no pointer, and returns a new descriptor.
    match checked(unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) }) {
        Ok(fd) => Ok(Some(unsafe { OwnedFd::from_raw_fd(fd as i32) })),
        Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EINVAL | libc::ENOENT)) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

pub fn signal(handle: &OwnedFd, _pid: i32, signal: i32) {
    // SAFETY: the descriptor is open, and the `siginfo` may be null.
    unsafe {
        libc::syscall(libc::SYS_pidfd_send_signal, handle.as_raw_fd(), signal, std::ptr::null::<()>(), 0)
    };
}

/// The end of a waker that is read, which never blocks, and the end that is written if that is another.
pub fn waker_descriptors() -> io::Result<(File, Option<File>)> {
    // SAFETY: it takes no pointer, and returns a new descriptor.
    unsafe {
        Ok((File::from_raw_fd(checked(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK))?), None))
    }
}

pub fn peer_pid(socket: BorrowedFd) -> Option<i32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    let (fd, out) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: SO_PEERCRED writes one `ucred`.
    checked(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, out, &mut size) }).ok()?;
    Some(peer.pid)
}

pub fn hangup_of(socket: BorrowedFd) -> Interest {
    Interest::hangup(&socket)
}

pub fn by_short_path<T>(directory: &Path, name: &Path, act: fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let directory = File::open(directory)?;
    act(&Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name))
}

pub fn watch_removals(directory: &Path) -> io::Result<OwnedFd> {
    let directory = CString::new(directory.as_os_str().as_bytes())?;
    let changes = libc::IN_DELETE | libc::IN_MOVE | libc::IN_DELETE_SELF | libc::IN_MOVE_SELF;
    // SAFETY: the first call returns a new descriptor, and the path is NUL-terminated.
    unsafe {
        let watch = OwnedFd::from_raw_fd(checked(libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK))?);
        checked(libc::inotify_add_watch(watch.as_raw_fd(), directory.as_ptr(), changes))?;
        Ok(watch)
    }
}

pub fn reset_watch(mut watch: &File) {
    io::copy(&mut watch, &mut io::sink()).ok();
}

/// # Safety
/// Nothing may own a descriptor above 2.
pub unsafe fn close_inherited() {
    for fd in numbered_entries("/proc/self/fd").filter(|&fd| fd > 2).collect::<Vec<_>>() {
        // SAFETY: the caller's promise.
        unsafe { libc::close(fd) };
    }
}

pub fn tee(from: BorrowedFd, to: BorrowedFd, most: usize) -> io::Result<()> {
    // SAFETY: it takes no pointer.
    checked(unsafe { libc::tee(from.as_raw_fd(), to.as_raw_fd(), most, libc::SPLICE_F_NONBLOCK) }).map(drop)
}

pub fn widen_pipe(pipe: BorrowedFd, bytes: usize) {
    // SAFETY: it takes no pointer.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, bytes as libc::c_int) };
}

/// glibc gives each thread an arena that it rarely shrinks, and maps large buffers afresh each time.
pub fn tune_allocator() {
    // SAFETY: it takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

pub fn release_memory() {
    // SAFETY: it takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
