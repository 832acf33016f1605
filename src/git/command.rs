//! Building a git command for one checkout, whatever repository the caller's variables point to.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Checkout, Error, Invocation, Result, Runner};
use crate::contract::text::clip;
use crate::contract::{Environment, OsText};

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

/// Maintenance would outlive the command, in a worktree that may be about to be removed. The others could hide changes.
const SETTINGS: &[&str] = &[
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "core.ignoreStat=false",
    "diff.ignoreSubmodules=none",
];

pub fn clear_repository_variables(env: &mut Environment) {
    REDIRECTING.iter().for_each(|name| drop(env.remove(name)));
}

/// The items of what git prints under `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = OsText> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty()).map(OsText::from_bytes)
}

/// A pathspec for exactly this path. `magic` holds further magic words, each followed by a comma.
pub fn pathspec(magic: &str, path: &Path) -> std::ffi::OsString {
    [format!(":({magic}literal)").as_ref(), path.as_os_str()].into_iter().collect()
}

#[must_use]
pub struct Git<'a> {
    checkout: &'a Checkout,
    settings: Vec<OsText>,
    words: Vec<OsText>,
    index: Option<PathBuf>,
    stdin: Option<Vec<u8>>,
    limit: usize,
    has_hooks: bool,
    is_shown: bool,
    is_shielded: bool,
}

impl Checkout {
    pub(super) fn git<S: AsRef<OsStr>>(&self, words: impl IntoIterator<Item = S>) -> Git<'_> {
        Git {
            checkout: self,
            settings: SETTINGS.iter().map(OsText::from).collect(),
            words: words.into_iter().map(OsText::from).collect(),
            index: None,
            stdin: None,
            limit: usize::MAX,
            has_hooks: true,
            is_shown: false,
            is_shielded: false,
        }
    }
}

impl Git<'_> {
    pub fn args<S: AsRef<OsStr>>(mut self, words: impl IntoIterator<Item = S>) -> Self {
        self.words.extend(words.into_iter().map(OsText::from));
        self
    }

    pub fn settings<S: AsRef<OsStr>>(mut self, settings: impl IntoIterator<Item = S>) -> Self {
        self.settings.extend(settings.into_iter().map(OsText::from));
        self
    }

    pub fn without_hooks(self) -> Self {
        Self { has_hooks: false, ..self }
    }

    pub fn with_index(self, index: &Path) -> Self {
        Self { index: Some(index.to_owned()), ..self }
    }

    pub fn stdin(self, bytes: Vec<u8>) -> Self {
        Self { stdin: Some(bytes), ..self }
    }

    /// Gives it paths on standard input, where there is no limit to their number.
    pub fn paths<'a>(self, paths: impl IntoIterator<Item = &'a OsText>) -> Self {
        let paths = paths.into_iter().flat_map(|path| [path.bytes(), b"\0"].concat());
        self.args(["-z", "--stdin"]).stdin(paths.collect())
    }

    /// It may be stopped after printing this many bytes.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The user sees its output, for a command whose hooks have something to say.
    pub fn shown(self) -> Self {
        Self { is_shown: true, ..self }
    }

    /// It runs to its end even if the runner is cancelled.
    pub fn shielded(self) -> Self {
        Self { is_shielded: true, ..self }
    }

    /// What it printed, or a message if it exited with a status other than 0.
    pub fn attempt(mut self, run: &mut dyn Runner) -> Result<Result<Vec<u8>, String>> {
        if !self.has_hooks {
            self.settings.extend(self.checkout.settings_against_hooks(run)?);
        }
        let mut argv = Vec::from(["git", "--no-optional-locks"].map(OsText::from));
        argv.extend(self.settings.iter().flat_map(|setting| ["-c".into(), setting.clone()]));
        // Under `safe.bareRepository`, git uses a bare repository only if it is named.
        if self.checkout.root == self.checkout.git_dir {
            argv.extend(["--git-dir".into(), OsText::from(&self.checkout.git_dir)]);
        }
        argv.extend_from_slice(&self.words);
        let mut env = run.env().clone();
        clear_repository_variables(&mut env);
        self.index.iter().for_each(|index| env.set("GIT_INDEX_FILE", index));
        let Self { limit, is_shown, is_shielded, .. } = self;
        let (cwd, stdin) = (&self.checkout.root, self.stdin.as_deref());
        let output =
            run.run(Invocation { argv: &argv, cwd, env: &env, stdin, limit, is_shown, is_shielded })?;
        if output.succeeded {
            return Ok(Ok(output.stdout));
        }
        Ok(Err(self.describe_failure(if output.stderr.is_empty() { &output.stdout } else { &output.stderr })))
    }

    fn describe_failure(&self, printed: &[u8]) -> String {
        let (verb, printed) =
            (self.words.first().cloned().unwrap_or_default(), String::from_utf8_lossy(printed));
        // Hints are about commands that the user did not run, and a message is one line.
        let lines = printed
            .split(['\n', '\r'])
            .map(str::trim)
            .filter(|it| !it.is_empty() && !it.starts_with("hint:"));
        let reason = clip(&Vec::from_iter(lines).join("; "), 2000);
        format!("git {verb} failed in {}: {reason}", self.checkout.root.display())
    }

    pub fn output(self, run: &mut dyn Runner) -> Result<Vec<u8>> {
        self.attempt(run)?.map_err(Error::git)
    }

    pub fn run(self, run: &mut dyn Runner) -> Result<()> {
        self.output(run).map(drop)
    }

    pub fn text(self, run: &mut dyn Runner) -> Result<String> {
        Ok(String::from_utf8_lossy(self.output(run)?.trim_ascii_end()).into_owned())
    }

    /// `None` if it fails.
    pub fn text_if_any(self, run: &mut dyn Runner) -> Result<Option<String>> {
        Ok(self.attempt(run)?.ok().map(|bytes| String::from_utf8_lossy(bytes.trim_ascii_end()).into_owned()))
    }

    /// The items that it prints under `-z`.
    pub fn records<C: FromIterator<OsText>>(self, run: &mut dyn Runner) -> Result<C> {
        Ok(records(&self.output(run)?).collect())
    }

    pub fn succeeds(self, run: &mut dyn Runner) -> Result<bool> {
        Ok(self.attempt(run)?.is_ok())
    }
}
