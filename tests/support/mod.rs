//! Drives the real binary, each test with a data directory, a project and a daemon of its own.

// Each test binary uses only some of this.
#![allow(dead_code, unused_imports)]

mod crash;
pub mod http;
pub mod latch;
pub mod process;
pub mod schema;
pub mod terminal;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::latch::{Hook, Latch};
pub use self::process::{Coyard, Output, Running, Watched};
pub use self::terminal::Terminal;

/// How long a test waits for anything before it fails. Nothing should come near it.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const BINARY: &str = env!("CARGO_BIN_EXE_coyard");

/// Where coyard is, and then the tests' own PATH.
fn search_path() -> Vec<PathBuf> {
    let own = Path::new(BINARY).parent().unwrap().to_owned();
    [own].into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())).collect()
}

/// Where a sandbox would find `program`.
pub fn installed(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    search_path().into_iter().map(|directory| directory.join(program.as_ref())).find(|path| path.is_file())
}

pub struct Sandbox {
    /// Holds all the others.
    pub root: PathBuf,
    pub home: PathBuf,
    /// Where commands run, unless told otherwise.
    pub project: PathBuf,
    _directory: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        process::withhold_inherited_descriptors();
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let sandbox =
            Self { home: root.join("home"), project: root.join("app"), root, _directory: directory };
        sandbox.directory("app");
        sandbox.directory("hooks");
        sandbox
    }

    /// Makes a directory beside the project, which serves as another project.
    pub fn directory(&self, name: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(&path).unwrap();
        path
    }

    /// Writes a file in the project.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// A file in the project, which reads as empty if it does not exist.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.project.join(name)).unwrap_or_default()
    }

    pub fn settings(&self, toml: &str) {
        fs::write(self.root.join("config.toml"), toml).unwrap();
    }

    /// Any program, with nothing of the environment that the tests run in. `coyard` is on its PATH.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Coyard {
        // Given a bare name and another PATH, the standard library forks, which would count against a benchmark's peers.
        let found = installed(&program).filter(|it| it.file_name() == Some(program.as_ref()));
        let mut command = std::process::Command::new(found.unwrap_or_else(|| program.as_ref().into()));
        command
            .env_clear()
            .current_dir(&self.project)
            .env("PATH", std::env::join_paths(search_path()).unwrap());
        command
            .env("HOME", &self.root)
            .env("COYARD_HOME", &self.home)
            .env("COYARD_CONFIG", self.root.join("config.toml"));
        command.env("COYARD_TEST_HOOKS", self.root.join("hooks")).env("GIT_CONFIG_NOSYSTEM", "1");
        Coyard::new(command)
    }

    pub fn coyard<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Coyard {
        self.program(BINARY).args(args)
    }

    /// A script for `sh`, as a user would type it.
    pub fn shell(&self, script: &str) -> Coyard {
        self.program("sh").args(["-c", script])
    }

    /// Queues a shell command with these flags of `run`, and returns the operation's ID.
    pub fn detach(&self, flags: &[&str], script: &str) -> String {
        self.coyard(["run", "--detach"])
            .args(flags)
            .args(["--", "sh", "-c", script])
            .ok()
            .stdout()
            .trim()
            .to_owned()
    }

    pub fn operation(&self, id: &str) -> Value {
        self.coyard(["op", "show", id]).data()["operation"].take()
    }

    /// The operation, once it has ended in any way.
    pub fn ended(&self, id: &str) -> Value {
        self.coyard(["op", "wait", id]).run();
        self.operation(id)
    }

    /// The first event in any project, past or still to come, that is `wanted`.
    pub fn event(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        let (deadline, mut after) = (Instant::now() + PATIENCE, "0".to_owned());
        self.coyard(["daemon", "start"]).ok();
        while Instant::now() < deadline {
            let page = self.get(&format!("/api/v1/events?after={after}&limit=1000&wait=30")).data();
            if let Some(event) = page["items"].as_array().unwrap().iter().find(|event| wanted(event)) {
                return event.clone();
            }
            after = page["next_cursor"].as_str().unwrap().to_owned();
        }
        panic!("the event never came");
    }

    /// The running daemon, which is started if there is none.
    pub fn daemon(&self) -> Watched {
        Watched::new(self.coyard(["daemon", "start"]).data()["pid"].as_i64().unwrap() as i32)
    }

    /// Sends the daemon SIGKILL, and returns when it is dead.
    pub fn kill_daemon(&self) {
        let daemon = self.daemon();
        daemon.signal(libc::SIGKILL);
        daemon.await_exit();
    }

    /// The bytes that the data directory takes on disk.
    pub fn disk_usage(&self) -> u64 {
        let kib = self.shell("du -sk \"$COYARD_HOME\" | cut -f1").ok().stdout();
        kib.trim().parse::<u64>().unwrap() << 10
    }

    /// Those of erased environments are used again. The daemon must be stopped.
    pub fn disk_usage_without_free_pages(&self) -> u64 {
        let (usage, database) = (self.disk_usage(), rusqlite::Connection::open(self.home.join("coyard.db")));
        let free = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        usage - database.unwrap().query_row(free, (), |row| row.get::<_, u64>(0)).unwrap()
    }

    /// Whether any file in the data directory holds `secret`.
    pub fn stores(&self, secret: &str) -> bool {
        fn holds(path: &Path, secret: &[u8]) -> bool {
            match fs::symlink_metadata(path) {
                Ok(found) if found.is_dir() => {
                    fs::read_dir(path).unwrap().any(|entry| holds(&entry.unwrap().path(), secret))
                }
                Ok(found) if found.is_file() => {
                    memchr::memmem::find(&fs::read(path).unwrap_or_default(), secret).is_some()
                }
                _ => false,
            }
        }
        holds(&self.home, secret.as_bytes())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        fs::remove_dir_all(self.root.join("hooks")).ok();
        if std::thread::panicking() {
            eprintln!(
                "daemon.log:\n{}",
                fs::read_to_string(self.home.join("daemon.log")).unwrap_or_default()
            );
        }
        // Only a daemon can stop what a killed one left running.
        if self.home.join("coyard.sock").exists() {
            self.coyard(["daemon", "start"]).try_run();
            self.coyard(["daemon", "stop"]).try_run();
        }
    }
}
