//! Starting a child in a session of its own, with nothing of its parent's.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::io::{Errno, fcntl_dupfd_cloexec};

use super::attributes::Attributes;
use super::files;
use crate::contract::{Environment, OsText};

pub struct Spawn<'a> {
    pub argv: &'a [OsText],
    pub cwd: &'a Path,
    pub env: &'a Environment,
    pub attributes: Attributes,
    /// Each with the number that the child has it under. A standard stream that is left out is `/dev/null`.
    pub descriptors: &'a [(RawFd, BorrowedFd<'a>)],
    /// This process's controlling terminal, and whether the child starts in its foreground. With one, the child gets a
    /// process group in this session, where job control works, in place of a session of its own.
    pub terminal: Option<(BorrowedFd<'a>, bool)>,
    /// It starts with SIGTERM blocked, so that a sweep after a crash gives it the grace period to finish.
    pub is_shielded: bool,
}

impl Spawn<'_> {
    /// Returns the PID of the child, which the caller must reap. No other thread may be opening or closing files.
    pub fn start(&self) -> io::Result<i32> {
        let (name, arguments) = self.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let program = find_program(name, self.env, self.cwd)?;
        let arguments = arguments.iter().map(|argument| argument.0.as_os_str());
        match self.execute(Command::new(&program).arg0(&name.0).args(arguments.clone())) {
            // As in a shell, a script without `#!` is a shell script.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                self.execute(Command::new("/bin/sh").arg0("sh").arg(program).args(arguments))
            }
            started => started,
        }
    }

    fn execute(&self, command: &mut Command) -> io::Result<i32> {
        // Each number is kept in use here, so that neither a copy nor the standard library's own pipe can be given one.
        let copy = |&(number, fd): &(RawFd, BorrowedFd)| fcntl_dupfd_cloexec(fd, number);
        let _taken = self.descriptors.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        let copies = self.descriptors.iter().map(copy).collect::<Result<Vec<_>, _>>()?;
        let moves =
            self.descriptors.iter().zip(&copies).map(|(&(number, _), copy)| (number, copy.as_raw_fd()));
        let moves = Vec::from_iter(moves);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).current_dir(self.cwd);
        command.env_clear().envs(self.env.iter().map(|(name, value)| (&name.0, &value.0)));
        let is_job = self.terminal.is_some();
        let foreground = self.terminal.filter(|&(_, is_foreground)| is_foreground);
        let foreground = foreground.map(|(terminal, _)| terminal.try_clone_to_owned()).transpose()?;
        let (attributes, is_shielded) = (self.attributes, self.is_shielded);
        // SAFETY: between the fork and the exec, the closure makes nothing but system calls, on values of its own.
        unsafe {
            command.pre_exec(move || {
                if is_job {
                    rustix::process::setpgid(None, None)
                } else {
                    rustix::process::setsid().map(drop)
                }?;
                if let Some(terminal) = &foreground {
                    rustix::termios::tcsetpgrp(terminal, rustix::process::getpid())?;
                }
                for &(number, source) in &moves {
                    if libc::dup2(source, number) == -1 {
                        return Err(io::Error::last_os_error());
                    }
                }
                attributes.apply();
                for signal in 1..32 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                let mut blocked = std::mem::zeroed();
                libc::sigemptyset(&mut blocked);
                if is_shielded {
                    libc::sigaddset(&mut blocked, libc::SIGTERM);
                }
                libc::sigprocmask(libc::SIG_SETMASK, &blocked, std::ptr::null_mut());
                Ok(())
            });
        }
        Ok(command.spawn()?.id() as i32)
    }
}

/// Looks `name` up as a shell with this environment and directory would.
pub fn find_program(name: &OsText, env: &Environment, cwd: &Path) -> io::Result<PathBuf> {
    if name.bytes().contains(&b'/') {
        return Ok(name.path().to_owned());
    }
    let path = env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin".as_ref(), |path| path.0.as_os_str());
    let mut fault = Errno::NOENT;
    for candidate in std::env::split_paths(path).map(|directory| cwd.join(directory).join(name.path())) {
        if candidate.is_file() {
            if files::is_executable(&candidate) {
                return Ok(candidate);
            }
            fault = Errno::ACCESS;
        }
    }
    Err(fault.into())
}
