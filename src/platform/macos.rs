//! What only macOS does this way: libproc, sysctl and kqueue.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::{io, mem};

use super::checked;
use super::poll::Interest;
use super::process::Child;
use super::spawn::Image;
use super::tree::{Identity, Process};

unsafe extern "C" {
    fn pthread_fchdir_np(fd: libc::c_int) -> libc::c_int;
}

pub const RECEIVE_FLAGS: i32 = 0;

/// The standard library forks, and reports a failure from the child, whose own exec is never reached.
pub fn spawn(image: Image) -> io::Result<Child> {
    let mut command = Command::new("/");
    // SAFETY: the closure runs in the new child, and makes nothing but system calls.
    unsafe {
        command.pre_exec(move || {
            // Pipes and sockets get this flag only after they are made, and the fork may have come between.
            for fd in 3..bsd_info(libc::getpid()).map_or(0, |own| own.pbi_nfiles as i32) {
                libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            image.assume().map(drop)
        })
    };
    Ok(Child { pid: command.spawn()?.id() as i32 })
}

/// macOS does not pin processes.
pub fn use_every_processor() {}

/// Takes blocks for `file` up to `length` without writing them.
pub fn allocate(file: &File, length: u64) -> io::Result<()> {
    let mut request = libc::fstore_t {
        fst_flags: libc::F_ALLOCATEALL,
        fst_posmode: libc::F_PEOFPOSMODE,
        fst_offset: 0,
        fst_length: length.saturating_sub(file.metadata()?.len()) as _,
        fst_bytesalloc: 0,
    };
    // SAFETY: it is given one `fstore_t`.
    checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PREALLOCATE, &raw mut request) })?;
    file.set_len(length)
}

pub fn boot_id() -> String {
    let mut id = [0u8; 64];
    let mut size = id.len();
    // SAFETY: it writes at most `size` bytes.
    unsafe {
        libc::sysctlbyname(c"kern.bootsessionuuid".as_ptr(), id.as_mut_ptr().cast(), &mut size, null_mut(), 0)
    };
    String::from_utf8_lossy(&id).trim_end_matches('\0').to_owned()
}

pub fn pids() -> impl Iterator<Item = i32> {
    // PIDs stop at 99,999.
    let mut pids = vec![0i32; 100_000];
    // SAFETY: it writes at most as many bytes as it is told there are.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.into_iter().take(count.try_into().unwrap_or(0))
}

fn bsd_info(pid: i32) -> Option<libc::proc_bsdinfo> {
    // SAFETY: all zeroes is a valid `proc_bsdinfo`, and the call writes at most one. Argument 1 includes zombies.
    unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        let size = size_of_val(&info) as i32;
        (libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 1, (&raw mut info).cast(), size) == size)
            .then_some(info)
    }
}

pub fn describe(pid: i32) -> Option<Process> {
    let info = bsd_info(pid)?;
    Some(Process {
        identity: Identity { pid, started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec },
        parent: info.pbi_ppid as i32,
        group: info.pbi_pgid as i32,
        // A zombie has no session to ask for. Those that matter here led their own.
        session: super::process::session_of(pid).unwrap_or(info.pbi_pgid as i32),
        has_exited: info.pbi_status == libc::SZOMB,
    })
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

fn kqueue(ident: usize, filter: i16, fflags: u32) -> io::Result<OwnedFd> {
    let flags = libc::EV_ADD | libc::EV_CLEAR;
    let change = libc::kevent { ident, filter, flags, fflags, data: 0, udata: null_mut() };
    // SAFETY: the first call returns a new descriptor, and the second reads one change.
    unsafe {
        let queue = OwnedFd::from_raw_fd(checked(libc::kqueue())?);
        checked(libc::kevent(queue.as_raw_fd(), &change, 1, null_mut(), 0, null()))?;
        Ok(queue)
    }
}

pub fn watch_exit(pid: i32) -> io::Result<Option<OwnedFd>> {
    match kqueue(pid as usize, libc::EVFILT_PROC, libc::NOTE_EXIT) {
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
        queue => queue.map(Some),
    }
}

pub fn signal(_handle: &OwnedFd, pid: i32, signal: i32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(pid, signal) };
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
    checked(unsafe { libc::getsockopt(fd, libc::SOL_LOCAL, libc::LOCAL_PEERPID, out, &mut size) }).ok()?;
    Some(pid)
}

/// `poll` reports a hang-up here only to one who asks about reading.
pub fn hangup_of(socket: BorrowedFd) -> Interest {
    match super::stdio::unread_bytes(&socket) {
        0 => Interest::readable(&socket),
        _ => Interest::hangup(&socket),
    }
}

pub fn by_short_path<T: Send>(
    directory: &Path,
    name: &Path,
    act: fn(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let directory = File::open(directory)?;
    // SAFETY: it changes the working directory of one thread, which ends straight after.
    let inside = || checked(unsafe { pthread_fchdir_np(directory.as_raw_fd()) }).and_then(|_| act(name));
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, inside)?;
        thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
    })
}

pub fn watch_removals(directory: &Path) -> io::Result<OwnedFd> {
    // The watch lasts only while the directory is open, and there is one for the life of the daemon.
    let directory = File::open(directory)?.into_raw_fd();
    kqueue(directory as usize, libc::EVFILT_VNODE, libc::NOTE_WRITE | libc::NOTE_DELETE | libc::NOTE_RENAME)
}

pub fn reset_watch(watch: &File) {
    let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: all zeroes is a valid `kevent`, and the call writes at most one.
    unsafe { libc::kevent(watch.as_raw_fd(), null(), 0, &mut mem::zeroed(), 1, &now) };
}

/// # Safety
/// Nothing may own a descriptor above 2.
pub unsafe fn close_inherited() {
    let entries = super::files::entries(Path::new("/dev/fd"));
    let open: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: the caller's promise.
        unsafe { libc::close(fd) };
    }
}

pub fn tee(_: BorrowedFd, _: BorrowedFd, _: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Pipes here grow by themselves, and the allocator needs no help.
pub fn widen_pipe(_: BorrowedFd, _: usize) {}
pub fn tune_allocator() {}
pub fn release_memory() {}
