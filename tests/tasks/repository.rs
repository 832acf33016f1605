//! A sandbox whose project is a git repository, and the steps that most tests take in it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::{Coyard, Sandbox, Value};

pub struct Repository(Sandbox);

impl std::ops::Deref for Repository {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

/// A task that has been claimed.
pub struct Work {
    pub task: String,
    pub assignment: String,
    pub worktree: PathBuf,
    pub branch: String,
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

#[track_caller]
pub fn mentions(error: &Value, words: &str) {
    assert!(text(&error["message"]).contains(words), "expected {words:?} in {error}");
}

/// Runs a command whose operation must fail with `code`, and returns the error.
#[track_caller]
pub fn fails(command: Coyard, code: &str) -> Value {
    let error = command.error(5);
    assert_eq!(error["details"]["operation"]["failure"]["code"], code, "{error}");
    error
}

pub fn operation_of(error: &Value) -> String {
    text(&error["details"]["operation"]["id"])
}

impl Repository {
    /// With no git repository yet.
    pub fn plain() -> Self {
        let sandbox = Sandbox::new();
        fs::write(sandbox.root.join(".gitconfig"), "[user]\nname = Tester\nemail = tester@example.com\n")
            .unwrap();
        Self(sandbox)
    }

    pub fn empty() -> Self {
        let repository = Self::plain();
        repository.sh("git init -q -b main");
        repository
    }

    pub fn new() -> Self {
        Self::with("")
    }

    /// With this `coyard.toml`, and the files `a`, `b` and `c`.
    pub fn with(project_file: &str) -> Self {
        let repository = Self::empty();
        repository.write("coyard.toml", project_file);
        repository.sh("for f in a b c; do echo $f > $f; done; git add -A; git commit -qm start");
        repository
    }

    pub fn verified_by(script: &str) -> Self {
        let repository = Self::new();
        repository.verify_with(script);
        repository
    }

    pub fn verify_with(&self, script: &str) {
        self.write(
            "coyard.toml",
            format!("[actions.check]\nrun = '''{script} '''\n[tasks]\nverify = 'check'\n"),
        );
        self.sh("git commit -qm check coyard.toml");
    }

    #[track_caller]
    pub fn sh_in(&self, directory: &Path, script: &str) -> String {
        self.shell(&format!("set -e\n{script}")).cwd(directory).ok().stdout().trim_end().to_owned()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sh_in(&self.project, script)
    }

    pub fn git_hook(&self, name: &str, script: &str) -> PathBuf {
        let path = self.write(&format!(".git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn tip(&self) -> String {
        self.sh("git rev-parse refs/heads/main")
    }

    pub fn status(&self) -> String {
        self.sh("git status --porcelain")
    }

    #[track_caller]
    pub fn create(&self, title: &str) -> String {
        text(&self.coyard(["task", "create", "--", title]).data()["task_id"])
    }

    #[track_caller]
    pub fn claim(&self, task: &str) -> Work {
        let claimed = self.coyard(["task", "claim", task]).data();
        let [task, assignment, worktree, branch] =
            ["task_id", "assignment_id", "worktree", "branch"].map(|field| text(&claimed[field]));
        Work { task, assignment, worktree: worktree.into(), branch }
    }

    /// A new task in whose worktree `script` has run.
    #[track_caller]
    pub fn worked(&self, script: &str) -> Work {
        let work = self.claim(&self.create("Change things"));
        self.sh_in(&work.worktree, script);
        work
    }

    pub fn submit(&self, work: &Work) -> Coyard {
        self.coyard(["task", "submit", &work.task, "--summary", "Done"])
    }

    /// A new task whose submission is what `script` changed.
    #[track_caller]
    pub fn submitted(&self, script: &str) -> Work {
        let work = self.worked(script);
        self.submit(&work).args(["--commit"]).ok();
        work
    }

    pub fn integrate(&self, work: &Work) -> Coyard {
        self.coyard(["integrate", &work.task])
    }

    pub fn close(&self, task: &str) -> Coyard {
        self.coyard(["task", "close", task, "--summary", "Accepted"])
    }

    pub fn retry(&self, operation: &str) -> Coyard {
        self.coyard(["op", "retry", operation])
    }

    /// The outcome of each task, from the result of an integration.
    pub fn outcomes(result: &Value) -> Vec<String> {
        let describe = |task: &Value| match task["failure"]["code"].as_str() {
            Some(code) => format!("{} {code}", text(&task["outcome"])),
            None => text(&task["outcome"]),
        };
        result["tasks"].as_array().unwrap().iter().map(describe).collect()
    }

    /// The document of a `task` or an `assignment`.
    #[track_caller]
    pub fn document(&self, noun: &str, id: &str) -> Value {
        serde_json::from_str(&text(&self.coyard([noun, "show", id]).data()["text"])).unwrap()
    }

    #[track_caller]
    pub fn state(&self, task: &str) -> String {
        text(&self.document("task", task)["state"])
    }

    /// Returns once nothing is queued or running.
    pub fn quiesce(&self) {
        let is_idle = || {
            let active = self.coyard(["op", "list", "-A", "--state", "queued,running"]).data();
            active["items"].as_array().unwrap().is_empty()
        };
        while !is_idle() {
            self.coyard(["op", "wait", "--all", "-A"]).run();
        }
    }

    /// Asserts how many worktrees and branches there are beside the user's, and those kept for checks.
    #[track_caller]
    pub fn has_worktrees(&self, count: usize) {
        let directories = fs::read_dir(self.home.join("worktrees")).into_iter().flatten().flatten();
        let is_a_tasks = |name: &str| !name.contains("-verify-");
        let found = [
            self.sh("git worktree list").lines().skip(1).filter(|line| is_a_tasks(line)).count(),
            self.sh("git for-each-ref refs/heads/coyard").lines().count(),
            directories.filter(|entry| is_a_tasks(&entry.file_name().to_string_lossy())).count(),
        ];
        assert_eq!(found, [count; 3], "registered worktrees, branches and directories");
    }

    /// Returns the agent's token file.
    pub fn add_agent(&self, name: &str, role: &str) -> String {
        text(&self.coyard(["agent", "add", name, "--role", role]).data()["token_file"])
    }
}
