//! Running the `git` program on one checkout, whatever repository the caller's variables point to.

use std::ffi::OsStr;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::repository::Checkout;
use crate::contract::text::clip;
use crate::contract::{Context, Environment, Error, FailureCode, OsText, Result};
use crate::executor::run::{Captured, Command};
use crate::executor::{Halt, Run};
use crate::platform::{files, threads};

/// What git sets for a hook or an alias. Any of these would send a command to the caller's repository or index.
const REDIRECTING: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

pub fn forget_callers_repository(env: &mut Environment) {
    REDIRECTING.iter().for_each(|name| drop(env.remove(name)));
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// The beginning of a commit's name, for messages.
pub fn brief(commit: &str) -> String {
    format!("{commit:.10}")
}

/// The items of what git prints under `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = OsText> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty()).map(OsText::from_bytes)
}

/// `a, b and 7 more`
pub fn name_files<'a>(paths: impl IntoIterator<Item = &'a OsText>) -> String {
    const MOST_NAMED: usize = 20;
    let mut paths = paths.into_iter();
    let named: Vec<_> = paths.by_ref().take(MOST_NAMED).map(|path| clip(&path.quoted(), 150)).collect();
    match paths.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// The end of what the operation has printed.
pub fn last_output(run: &Run) -> String {
    run.host().logs.open(run.operation().id).last_text(2000).trim().to_owned()
}

#[must_use]
pub struct Git<'a> {
    root: &'a Path,
    settings: Vec<&'static str>,
    words: Vec<OsText>,
    index: Option<PathBuf>,
    paths: Option<Vec<u8>>,
    is_shielded: bool,
}

impl Checkout {
    pub fn git<S: AsRef<OsStr>>(&self, words: impl IntoIterator<Item = S>) -> Git<'_> {
        // Maintenance would outlive the operation, in a worktree that may be about to go.
        let settings =
            vec!["gc.auto=0", "maintenance.auto=false", "submodule.recurse=false", "core.ignoreStat=false"];
        Git { root: &self.root, settings, words: Vec::new(), index: None, paths: None, is_shielded: false }
            .args(words)
    }
}

impl Git<'_> {
    pub fn args<S: AsRef<OsStr>>(mut self, words: impl IntoIterator<Item = S>) -> Self {
        self.words.extend(words.into_iter().map(OsText::from));
        self
    }

    pub fn setting(mut self, setting: &'static str) -> Self {
        self.settings.push(setting);
        self
    }

    pub fn without_hooks(self) -> Self {
        self.setting("core.hooksPath=/dev/null")
    }

    pub fn with_index(self, index: &Path) -> Self {
        Self { index: Some(index.to_owned()), ..self }
    }

    /// Gives it paths on standard input, where there is no limit to their number.
    pub fn paths<'a>(self, paths: impl IntoIterator<Item = &'a OsText>) -> Self {
        let paths = paths.into_iter().flat_map(|path| [path.bytes(), b"\0"].concat()).collect();
        Self { paths: Some(paths), ..self.args(["-z", "--stdin"]) }
    }

    /// It runs to its end even if the operation is cancelled.
    pub fn shielded(self) -> Self {
        Self { is_shielded: true, ..self }
    }

    fn argv(&self) -> Vec<OsText> {
        let settings = self.settings.iter().flat_map(|setting| ["-c", setting]);
        let start = ["git", "--no-optional-locks"].into_iter().chain(settings);
        start.map(OsText::from).chain(self.words.iter().cloned()).collect()
    }

    fn environment(&self, callers: &Environment) -> Environment {
        let mut env = callers.clone();
        forget_callers_repository(&mut env);
        self.index.iter().for_each(|index| env.set("GIT_INDEX_FILE", index));
        env
    }

    fn complaint(&self, said: &str) -> String {
        let verb = self.words.first().cloned().unwrap_or_default();
        // Hints are about commands that the user did not run, and a message is one line.
        let lines =
            said.split(['\n', '\r']).map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("hint:"));
        format!(
            "git {verb} failed in {}: {}",
            self.root.display(),
            clip(&Vec::from_iter(lines).join("; "), 2000)
        )
    }

    fn execute(&self, run: &mut Run, capture: Option<&mut Captured>) -> Result<(), Halt> {
        let stdin = self.paths.as_ref().map(|bytes| unnamed_file(run.host().home.root(), bytes));
        let stdin = stdin.transpose().cannot("pass paths to git")?;
        let (argv, env) = (self.argv(), self.environment(run.env()));
        let command = Command::new(&argv, self.root);
        let outcome = run.command(Command {
            env: Some(&env),
            stdin,
            capture,
            is_shielded: self.is_shielded,
            ..command
        });
        // The operation does not stand in for git.
        run.set_exit_code(None);
        outcome
    }

    /// What it printed, or if it exited with another status than 0, a complaint. Any other trouble is a halt.
    pub fn attempt(self, run: &mut Run) -> Result<Result<Vec<u8>, String>, Halt> {
        let mut said = Captured::default();
        match self.execute(run, Some(&mut said)) {
            Ok(()) => Ok(Ok(said.stdout)),
            Err(halt) if is_exit(&halt) => {
                let words = if said.stderr.is_empty() { &said.stdout } else { &said.stderr };
                Ok(Err(self.complaint(&String::from_utf8_lossy(words))))
            }
            Err(halt) => Err(halt),
        }
    }

    pub fn output(self, run: &mut Run) -> Result<Vec<u8>, Halt> {
        self.attempt(run)?.map_err(failed)
    }

    pub fn run(self, run: &mut Run) -> Result<(), Halt> {
        self.output(run).map(drop)
    }

    pub fn text(self, run: &mut Run) -> Result<String, Halt> {
        Ok(String::from_utf8_lossy(&self.output(run)?).trim_end().to_owned())
    }

    pub fn succeeds(self, run: &mut Run) -> Result<bool, Halt> {
        Ok(self.attempt(run)?.is_ok())
    }

    /// Runs it with its output in the operation's, for a command whose hooks talk to the user.
    pub fn aloud(self, run: &mut Run) -> Result<(), Halt> {
        self.execute(run, None)
            .map_err(|halt| if is_exit(&halt) { failed(self.complaint(&last_output(run))) } else { halt })
    }

    /// Runs a command that changes nothing, outside any operation. It is stopped after printing `limit` bytes.
    pub fn read(self, env: &Environment, limit: usize) -> Result<Vec<u8>> {
        let (argv, env) = (self.argv(), self.environment(env));
        let mut command = std::process::Command::new("git");
        command.args(argv.iter().skip(1).map(|word| &word.0)).current_dir(self.root);
        command.env_clear().envs(env.iter().map(|(name, value)| (&name.0, &value.0)));
        let (mut stderr, writer) = io::pipe().cannot("run git")?;
        // On a thread of its own, since this pipe could fill while the other is read.
        let said = threads::spawn("git", move || io::read_to_string(&mut stderr)).cannot("run git")?;
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(writer).spawn().cannot("run git")?;
        drop(command);
        let mut output = Vec::new();
        let read = child.stdout.take().map(|stdout| stdout.take(limit as u64).read_to_end(&mut output));
        let status = child.wait().cannot("wait for git")?;
        read.transpose().cannot("read from git")?;
        if status.success() || output.len() == limit {
            return Ok(output);
        }
        Err(Error::conflict(self.complaint(&said.join().ok().and_then(io::Result::ok).unwrap_or_default())))
    }

    /// Like [`Self::read`], for one line.
    pub fn read_line(self, env: &Environment) -> Result<OsText> {
        Ok(OsText::from_bytes(self.read(env, 4096)?.split(|&byte| byte == b'\n').next().unwrap_or_default()))
    }
}

pub fn failed(complaint: impl Into<String>) -> Halt {
    Halt::failed(FailureCode::GitFailed, complaint)
}

fn is_exit(halt: &Halt) -> bool {
    halt.failure().is_some_and(|failure| failure.code == FailureCode::ExitNonzero)
}

fn unnamed_file(directory: &Path, contents: &[u8]) -> io::Result<OwnedFd> {
    let path = directory.join(format!(".coyard-{}", ulid::Ulid::generate()));
    let mut file = files::private().create_new(true).open(&path)?;
    std::fs::remove_file(path)?;
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file.into())
}
