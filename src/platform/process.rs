//! Starting a child in a session of its own, with nothing of the daemon's, and reaping it.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::OnceLock;

use super::{checked, os, uninterrupted};
use crate::contract::{Environment, OsText};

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

pub(super) fn session_of(pid: i32) -> Option<i32> {
    // SAFETY: it takes no pointer.
    checked(unsafe { libc::getsid(pid) }).ok()
}

pub struct Spawn<'a> {
    pub argv: &'a [OsText],
    pub cwd: &'a Path,
    pub env: &'a Environment,
    pub umask: u32,
    /// Standard input, output and error. `None` is `/dev/null`.
    pub stdio: [Option<BorrowedFd<'a>>; 3],
    /// It starts with SIGTERM blocked, so that a sweep after a crash gives it the grace period to finish.
    pub is_shielded: bool,
}

/// A child that has not been reaped, so its PID, process group and session cannot be another's.
#[must_use = "an unreaped child stays a zombie"]
pub struct Child {
    pid: i32,
}

impl Child {
    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// A descriptor that becomes readable when the child exits, or `None` if it is known to have.
    pub fn watch_exit(&self) -> io::Result<Option<OwnedFd>> {
        os::watch_exit(self.pid)
    }

    /// Signals the child's whole process group.
    pub fn signal_group(&self, signal: i32) {
        signal_group(self.pid, signal);
    }

    /// Waits for the child to exit.
    pub fn reap(self) -> io::Result<ExitStatus> {
        let mut status = 0;
        // SAFETY: it writes one int.
        uninterrupted(|| checked(unsafe { libc::waitpid(self.pid, &mut status, 0) }))?;
        Ok(ExitStatus::from_raw(status))
    }
}

pub(super) fn signal_group(leader: i32, signal: i32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::killpg(leader, signal) };
}

/// Whether the process `pid` ended within `patience`. It is only watched, never signalled.
pub fn await_exit(pid: i32, patience: std::time::Duration) -> bool {
    let Ok(Some(exit)) = os::watch_exit(pid) else { return true };
    let deadline = std::time::Instant::now() + patience;
    super::poll::wait(&mut [super::poll::Interest::readable(&exit)], Some(deadline)).unwrap_or(false)
}

impl Spawn<'_> {
    pub fn start(&self) -> io::Result<Child> {
        let name = self.argv.first().ok_or(io::ErrorKind::InvalidInput)?;
        let program = find_program(name, self.env, self.cwd)?;
        let argv: Vec<&OsStr> = self.argv.iter().map(|argument| argument.0.as_os_str()).collect();
        match self.execute(&program, &argv) {
            // As in a shell, a script without `#!` is a shell script.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                self.execute(Path::new("/bin/sh"), &[&["sh".as_ref(), program.as_ref()], &argv[1..]].concat())
            }
            started => started,
        }
        .map(|pid| Child { pid })
    }

    fn execute(&self, program: &Path, argv: &[&OsStr]) -> io::Result<i32> {
        if self.umask == umask() & 0o077 { self.posix_spawn(program, argv) } else { self.fork(program, argv) }
    }

    fn blocked_signals(&self) -> libc::sigset_t {
        // SAFETY: the set is initialised before it is added to.
        unsafe {
            let mut signals = std::mem::zeroed();
            libc::sigemptyset(&mut signals);
            self.is_shielded.then(|| libc::sigaddset(&mut signals, libc::SIGTERM));
            signals
        }
    }

    /// The quick way. The standard library takes it only for a child that stays in its parent's session.
    fn posix_spawn(&self, program: &Path, argv: &[&OsStr]) -> io::Result<i32> {
        let program = CString::new(program.as_os_str().as_bytes())?;
        let cwd = CString::new(self.cwd.as_os_str().as_bytes())?;
        let argv = StringArray::new(argv.iter().map(|argument| argument.as_bytes().to_vec()))?;
        let env = StringArray::new(
            self.env.iter().map(|(name, value)| [name.bytes(), b"=", value.bytes()].concat()),
        )?;
        let succeeded = |code| if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) };
        let (mut actions, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let (actions, attributes) = (actions.as_mut_ptr(), attributes.as_mut_ptr());
        // SAFETY: both objects are initialised before use and destroyed after it, and every string outlives the
        // call that is given it.
        unsafe {
            succeeded(libc::posix_spawn_file_actions_init(actions))?;
            succeeded(libc::posix_spawnattr_init(attributes))?;
            let spawn = || {
                for (target, source) in (0..).zip(self.stdio) {
                    succeeded(match source {
                        Some(fd) => libc::posix_spawn_file_actions_adddup2(actions, fd.as_raw_fd(), target),
                        None => libc::posix_spawn_file_actions_addopen(
                            actions,
                            target,
                            c"/dev/null".as_ptr(),
                            libc::O_RDWR,
                            0,
                        ),
                    })?;
                }
                succeeded(os::posix_spawn_file_actions_addchdir_np(actions, cwd.as_ptr()))?;
                let mut signals = self.blocked_signals();
                libc::posix_spawnattr_setsigmask(attributes, &signals);
                libc::sigfillset(&mut signals);
                libc::posix_spawnattr_setsigdefault(attributes, &signals);
                let flags = os::SPAWN_FLAGS | libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
                succeeded(libc::posix_spawnattr_setflags(attributes, flags as _))?;
                let mut pid = 0;
                let (argv, env) = (argv.pointers.as_ptr(), env.pointers.as_ptr());
                succeeded(libc::posix_spawn(&mut pid, program.as_ptr(), actions, attributes, argv, env))?;
                Ok(pid)
            };
            let spawned = spawn();
            libc::posix_spawn_file_actions_destroy(actions);
            libc::posix_spawnattr_destroy(attributes);
            spawned
        }
    }

    /// The slow way, for a umask of its own, which `posix_spawn` cannot set.
    fn fork(&self, program: &Path, argv: &[&OsStr]) -> io::Result<i32> {
        let stream = |fd: Option<BorrowedFd>| match fd {
            Some(fd) => fd.try_clone_to_owned().map(Stdio::from),
            None => Ok(Stdio::null()),
        };
        let mut command = Command::new(program);
        command.arg0(argv[0]).args(&argv[1..]).current_dir(self.cwd);
        command.env_clear().envs(self.env.iter().map(|(name, value)| (&name.0, &value.0)));
        command.stdin(stream(self.stdio[0])?).stdout(stream(self.stdio[1])?).stderr(stream(self.stdio[2])?);
        let (mask, blocked) = (self.umask, self.blocked_signals());
        // SAFETY: these calls are async-signal-safe.
        unsafe {
            command.pre_exec(move || {
                libc::umask(mask as _);
                for signal in 1..32 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                libc::sigprocmask(libc::SIG_SETMASK, &blocked, std::ptr::null_mut());
                checked(libc::setsid()).map(drop)
            });
        }
        Ok(command.spawn()?.id() as i32)
    }
}

/// A NULL-terminated array of C strings.
struct StringArray {
    pointers: Vec<*mut libc::c_char>,
    _strings: Vec<CString>,
}

impl StringArray {
    fn new(items: impl Iterator<Item = Vec<u8>>) -> io::Result<Self> {
        let strings = items.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr().cast_mut());
        Ok(Self { pointers: pointers.chain([std::ptr::null_mut()]).collect(), _strings: strings })
    }
}

/// Looks `name` up as a shell with this environment and directory would.
pub fn find_program(name: &OsText, env: &Environment, cwd: &Path) -> io::Result<PathBuf> {
    if name.bytes().contains(&b'/') {
        return Ok(name.path().to_owned());
    }
    let path = env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), |path| path.0.as_os_str());
    let mut fault = libc::ENOENT;
    for candidate in std::env::split_paths(path).map(|directory| cwd.join(directory).join(name.path())) {
        if candidate.is_file() {
            if is_executable(&CString::new(candidate.as_os_str().as_bytes())?) {
                return Ok(candidate);
            }
            fault = libc::EACCES;
        }
    }
    Err(io::Error::from_raw_os_error(fault))
}

fn is_executable(path: &CStr) -> bool {
    // SAFETY: the path is NUL-terminated.
    unsafe { libc::access(path.as_ptr(), libc::X_OK) == 0 }
}

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or_else(|| format!("signal {signal}"), str::to_owned)
}

/// This program's path. After an upgrade, that leads to the new version.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(replaced.map(|name| OsText::from_bytes(name).0.into()).unwrap_or(path))
}
