//! Starting a child in a session of its own, with nothing of the daemon's.

use std::convert::Infallible;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::attributes::Attributes;
use super::process::Child;
use super::{checked, files, os};
use crate::contract::{Environment, OsText};

pub struct Spawn<'a> {
    pub argv: &'a [OsText],
    pub cwd: &'a Path,
    pub env: &'a Environment,
    pub attributes: Attributes,
    /// Standard input, output and error. `None` is `/dev/null`.
    pub stdio: [Option<BorrowedFd<'a>>; 3],
    /// It starts with SIGTERM blocked, so that a sweep after a crash gives it the grace period to finish.
    pub is_shielded: bool,
}

impl Spawn<'_> {
    pub fn start(&self) -> io::Result<Child> {
        let name = self.argv.first().ok_or(io::ErrorKind::InvalidInput)?;
        let program = find_program(name, self.env, self.cwd)?;
        let program = program.as_os_str().as_bytes();
        let argv: Vec<&[u8]> = self.argv.iter().map(OsText::bytes).collect();
        match self.execute(program, &argv) {
            // As in a shell, a script without `#!` is a shell script.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                self.execute(b"/bin/sh", &[&[b"sh", program], &argv[1..]].concat())
            }
            started => started,
        }
    }

    fn execute(&self, program: &[u8], arguments: &[&[u8]]) -> io::Result<Child> {
        let (mut argv, mut env) = (Strings::default(), Strings::default());
        arguments.iter().try_for_each(|argument| argv.push(&[argument]))?;
        self.env.iter().try_for_each(|(name, value)| env.push(&[name.bytes(), b"=", value.bytes()]))?;
        let image = Image {
            program: CString::new(program)?,
            cwd: CString::new(self.cwd.as_os_str().as_bytes())?,
            argv: argv.into_array(),
            env: env.into_array(),
            stdio: self.stdio.map(|fd| fd.map(|fd| fd.as_raw_fd())),
            attributes: self.attributes,
            is_shielded: self.is_shielded,
        };
        os::spawn(image)
    }
}

/// All that a new process needs to become the command, prepared so that it need not allocate.
pub(super) struct Image {
    program: CString,
    cwd: CString,
    argv: StringArray,
    env: StringArray,
    stdio: [Option<RawFd>; 3],
    attributes: Attributes,
    is_shielded: bool,
}

impl Image {
    /// Turns this process into the command.
    ///
    /// # Safety
    /// Only a new child may call this. It makes nothing but system calls, so that child may share the daemon's memory.
    pub unsafe fn assume(&self) -> io::Result<Infallible> {
        // SAFETY: every pointer is to a live, terminated string or array, or to an initialised set.
        unsafe {
            checked(libc::setsid())?;
            for (target, source) in (0..).zip(self.stdio) {
                let null = || checked(libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC));
                checked(libc::dup2(source.map_or_else(null, Ok)?, target))?;
            }
            checked(libc::chdir(self.cwd.as_ptr()))?;
            self.attributes.adopt();
            for signal in 1..32 {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut blocked = std::mem::zeroed();
            libc::sigemptyset(&mut blocked);
            self.is_shielded.then(|| libc::sigaddset(&mut blocked, libc::SIGTERM));
            libc::sigprocmask(libc::SIG_SETMASK, &blocked, std::ptr::null_mut());
            libc::execve(self.program.as_ptr(), self.argv.pointer(), self.env.pointer());
        }
        Err(io::Error::last_os_error())
    }
}

/// C strings, end to end.
#[derive(Default)]
struct Strings {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Strings {
    fn push(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        if parts.iter().any(|part| part.contains(&0)) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "an argument or variable holds a NUL byte",
            ));
        }
        self.starts.push(self.bytes.len());
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.bytes.push(0);
        Ok(())
    }

    fn into_array(self) -> StringArray {
        let base = self.bytes.as_ptr().expose_provenance();
        let addresses = self.starts.iter().map(|start| base + start).chain([0]).collect();
        StringArray { addresses, _bytes: self.bytes }
    }
}

/// A NULL-terminated array of C strings.
struct StringArray {
    addresses: Vec<usize>,
    _bytes: Vec<u8>,
}

impl StringArray {
    fn pointer(&self) -> *const *const libc::c_char {
        self.addresses.as_ptr().cast()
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
            if files::is_executable(&candidate) {
                return Ok(candidate);
            }
            fault = libc::EACCES;
        }
    }
    Err(io::Error::from_raw_os_error(fault))
}
