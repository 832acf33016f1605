//! Running programs so that a failure shows the command and all that it printed.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::Value;

use super::{PATIENCE, schema};

/// Runs `body` on another thread, and gives up on it after [`PATIENCE`].
pub fn patiently<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, result) = mpsc::channel();
    thread::spawn(move || sender.send(body()));
    result.recv_timeout(PATIENCE).ok()
}

/// Keeps what was left open by whatever started the tests from reaching coyard, which would lend it to commands.
#[allow(unsafe_code)]
pub fn withhold_inherited_descriptors() {
    static DONE: std::sync::Once = std::sync::Once::new();
    // SAFETY: it takes no pointer.
    DONE.call_once(|| {
        (3..1024).for_each(|fd| _ = unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) })
    });
}

/// A command that has not started. It gets a process group of its own, and empty input.
pub struct Coyard {
    pub command: Command,
    input: Option<Vec<u8>>,
}

impl Coyard {
    pub fn new(mut command: Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        Self { command, input: None }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn cwd(mut self, directory: impl AsRef<Path>) -> Self {
        self.command.current_dir(directory);
        self
    }

    pub fn stdin(mut self, stdin: impl Into<Stdio>) -> Self {
        self.command.stdin(stdin);
        self
    }

    pub fn input(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(bytes.into()), ..self.stdin(Stdio::piped()) }
    }

    fn words(&self) -> Vec<String> {
        self.command.get_args().map(|word| word.to_string_lossy().into_owned()).collect()
    }

    pub fn spawn(mut self) -> Running {
        let mut child =
            self.command.spawn().unwrap_or_else(|cause| panic!("cannot run {:?}: {cause}", self.command));
        let mut stdin = child.stdin.take();
        if let Some(bytes) = self.input.take() {
            let mut pipe = stdin.take().unwrap();
            thread::spawn(move || pipe.write_all(&bytes));
        }
        let (stdout, stderr) = (Lines::of(child.stdout.take()), Lines::of(child.stderr.take()));
        Running { words: self.words(), child, stdin, stdout, stderr }
    }

    pub fn try_run(self) -> Option<Output> {
        self.spawn().try_finish()
    }

    pub fn run(self) -> Output {
        self.spawn().finish()
    }

    #[track_caller]
    pub fn ok(self) -> Output {
        self.run().exits(0)
    }

    /// Runs it with `--json`, which goes before its other arguments.
    pub fn json(self) -> Self {
        let mut command = Command::new(self.command.get_program());
        command.arg("--json").args(self.command.get_args()).env_clear();
        command.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        self.command.get_current_dir().map(|directory| command.current_dir(directory));
        match self.input {
            Some(bytes) => Self::new(command).input(bytes),
            None => Self::new(command),
        }
    }

    /// Runs it with `--json`, expects success, and returns `data`.
    #[track_caller]
    pub fn data(self) -> Value {
        self.json().ok().envelope()["data"].take()
    }

    /// Runs it with `--json`, expects this exit status, and returns `error`.
    #[track_caller]
    pub fn error(self, status: i32) -> Value {
        self.json().run().exits(status).envelope()["error"].take()
    }
}

/// One output stream, read as it comes.
struct Lines {
    coming: Receiver<Vec<u8>>,
    seen: Vec<u8>,
}

impl Lines {
    fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let (sender, coming) = mpsc::channel();
        thread::spawn(move || {
            let mut stream = BufReader::new(stream?);
            loop {
                let mut line = Vec::new();
                stream.read_until(b'\n', &mut line).ok().filter(|&count| count > 0)?;
                sender.send(line).ok()?;
            }
            #[expect(unreachable_code)]
            Some(())
        });
        Self { coming, seen: Vec::new() }
    }

    #[track_caller]
    fn until(&mut self, needle: &str) -> String {
        while let Ok(line) = self.coming.recv_timeout(PATIENCE) {
            self.seen.extend(&line);
            let line = String::from_utf8_lossy(&line);
            if line.contains(needle) {
                return line.trim_end().to_owned();
            }
        }
        panic!("no line held {needle:?}; there was:\n{}", String::from_utf8_lossy(&self.seen));
    }

    fn all(&mut self) -> Option<Vec<u8>> {
        loop {
            match self.coming.recv_timeout(PATIENCE) {
                Ok(line) => self.seen.extend(line),
                Err(mpsc::RecvTimeoutError::Disconnected) => return Some(std::mem::take(&mut self.seen)),
                Err(mpsc::RecvTimeoutError::Timeout) => return None,
            }
        }
    }
}

/// A command that has started. If it is dropped first, it is killed.
pub struct Running {
    words: Vec<String>,
    child: Child,
    pub stdin: Option<ChildStdin>,
    stdout: Lines,
    stderr: Lines,
}

impl Running {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// Waits for the next line of standard output that holds `needle`.
    #[track_caller]
    pub fn prints(&mut self, needle: &str) -> String {
        self.stdout.until(needle)
    }

    /// Waits for the next line of standard error that holds `needle`.
    #[track_caller]
    pub fn says(&mut self, needle: &str) -> String {
        self.stderr.until(needle)
    }

    /// Signals its whole process group, as a terminal does.
    pub fn signal(&self, signal: i32) {
        send(-self.pid(), signal);
    }

    fn try_finish(&mut self) -> Option<Output> {
        let (stdout, stderr) = (self.stdout.all()?, self.stderr.all()?);
        let status = self.child.wait().unwrap();
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        Some(Output { words: self.words.clone(), status, out: stdout, err: stderr })
    }

    #[track_caller]
    pub fn finish(mut self) -> Output {
        let finished = self.try_finish();
        finished.unwrap_or_else(|| {
            panic!("{:?} hung, saying: {}", self.words, String::from_utf8_lossy(&self.stderr.seen))
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal(libc::SIGKILL);
            self.child.wait().ok();
        }
    }
}

pub struct Output {
    words: Vec<String>,
    /// As a shell reports it: 128+N after signal N.
    pub status: i32,
    pub out: Vec<u8>,
    pub err: Vec<u8>,
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { words, status, .. } = self;
        write!(
            f,
            "{words:?} exited {status}\n--- stdout\n{:.4000}\n--- stderr\n{:.4000}",
            self.stdout(),
            self.stderr()
        )
    }
}

impl Output {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.out).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.err).into_owned()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert!(self.status == status, "expected exit {status}: {self}");
        self
    }

    #[track_caller]
    pub fn printed(self, needle: &str) -> Self {
        assert!(self.stdout().contains(needle), "expected {needle:?} on stdout: {self}");
        self
    }

    #[track_caller]
    pub fn said(self, needle: &str) -> Self {
        assert!(self.stderr().contains(needle), "expected {needle:?} on stderr: {self}");
        self
    }

    /// The one line of JSON, checked against the contract and the schemas.
    #[track_caller]
    pub fn envelope(&self) -> Value {
        let (line, other) =
            if self.status == 0 { (self.stdout(), &self.err) } else { (self.stderr(), &self.out) };
        assert!(
            other.is_empty() && line.ends_with('\n') && line.lines().count() == 1,
            "not one envelope: {self}"
        );
        let envelope = serde_json::from_str(&line).unwrap_or_else(|fault| panic!("{fault}: {self}"));
        schema::check_cli_reply(&self.words, &envelope);
        envelope
    }
}

#[allow(unsafe_code)]
fn send(pid: i32, signal: i32) -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(pid, signal) == 0 }
}

/// A process that this test caused to start, although it is not the test's child.
pub struct Watched {
    pub pid: i32,
    /// Readable once it has exited. `None` if it had already.
    exit: Option<std::os::fd::OwnedFd>,
}

#[allow(unsafe_code)]
impl Watched {
    #[cfg(target_os = "linux")]
    pub fn new(pid: i32) -> Self {
        // SAFETY: it takes no pointer, and returns a new descriptor.
        let exit = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
            (fd >= 0).then(|| std::os::fd::FromRawFd::from_raw_fd(fd))
        };
        Self { pid, exit }
    }

    #[cfg(target_os = "macos")]
    pub fn new(pid: i32) -> Self {
        let (filter, flags, fflags) = (libc::EVFILT_PROC, libc::EV_ADD, libc::NOTE_EXIT);
        let change =
            libc::kevent { ident: pid as usize, filter, flags, fflags, data: 0, udata: std::ptr::null_mut() };
        // SAFETY: the first call returns a new descriptor, and the second reads one change.
        let exit = unsafe {
            let fd = libc::kqueue();
            let queue: std::os::fd::OwnedFd = std::os::fd::FromRawFd::from_raw_fd(fd);
            (libc::kevent(fd, &change, 1, std::ptr::null_mut(), 0, std::ptr::null()) == 0).then_some(queue)
        };
        Self { pid, exit }
    }

    fn exits_within(&self, milliseconds: u128) -> bool {
        let Some(exit) = &self.exit else { return true };
        let mut interest =
            libc::pollfd { fd: std::os::fd::AsRawFd::as_raw_fd(exit), events: libc::POLLIN, revents: 0 };
        // SAFETY: it is given one `pollfd`.
        unsafe { libc::poll(&mut interest, 1, milliseconds as i32) > 0 }
    }

    pub fn is_alive(&self) -> bool {
        !self.exits_within(0)
    }

    #[track_caller]
    pub fn await_exit(&self) {
        assert!(self.exits_within(PATIENCE.as_millis()), "process {} is still alive", self.pid);
    }

    pub fn signal(&self, signal: i32) {
        if self.is_alive() {
            send(self.pid, signal);
        }
    }

    /// Returns once no thread of it runs. Linux stops each when it is next scheduled, and tells only the parent.
    pub fn suspend(&self) {
        self.signal(libc::SIGSTOP);
        let runs = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("status")).is_ok_and(|it| !it.contains("State:\tT"))
        };
        let threads =
            || std::fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten();
        while self.is_alive() && threads().any(runs) {
            std::thread::yield_now();
        }
    }
}
