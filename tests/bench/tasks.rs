//! Whether tasks slow down as they pile up, and what claims and integrations add to the git commands they need.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::harness::{Report, Target, contender, time};
use crate::support::{Sandbox, json};

const OVERHEAD: Target = Target::Overhead(Duration::from_millis(20));
const ROUNDS: usize = 40;

pub fn run(report: &mut Report) {
    listing(report);
    claiming(report);
    integrating(report);
}

/// A daemon with `count` tasks, nearly all waiting, whose oldest are the only ready one and the only closed one.
fn with_tasks(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.daemon();
    let create = |number: usize, after: &[&str]| {
        let request = json!({ "title": format!("Task number {number:05}"), "after": after });
        let created = sandbox.post("", &format!("create-{number}"), "task.create", request).data();
        created["task_id"].as_str().unwrap().to_owned()
    };
    time(sandbox.coyard(["task", "close", &create(0, &[]), "--summary", "done"]));
    let first = create(1, &[]);
    (2..count).for_each(|number| drop(create(number, &[&first])));
    sandbox
}

fn listing(report: &mut Report) {
    let (large, small) = (with_tasks(10_000), with_tasks(100));
    for command in ["task list", "task list --ready", "task list --state closed", "task show last"] {
        let once = |sandbox: &Sandbox| time(sandbox.coyard(command.split(' ')));
        let contenders = [contender("10,000 tasks", || once(&large)), contender("100", || once(&small))];
        report.compare(command, Target::Ratio(1.2), 200, contenders);
    }
}

/// A repository of 200 files.
struct Repository {
    sandbox: Sandbox,
    names: Cell<usize>,
}

impl Repository {
    fn new(project_file: &str) -> Self {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.root.join(".gitconfig"), "[user]\nname = B\nemail = b@example.com").unwrap();
        (0..200).for_each(|number| drop(sandbox.write(&format!("src/{number}"), format!("{number}\n"))));
        sandbox.write("coyard.toml", project_file);
        time(sandbox.shell("git init -q -b main && git add -A && git commit -qm start"));
        sandbox.daemon();
        Self { sandbox, names: 0.into() }
    }

    fn fresh_name(&self) -> String {
        format!("n{}", self.names.replace(self.names.get() + 1))
    }

    fn git(&self, directory: &Path, line: &str) -> Duration {
        time(self.sandbox.program("git").args(line.split(' ')).cwd(directory))
    }

    fn commit(&self, directory: &Path) {
        let name = self.fresh_name();
        time(
            self.sandbox
                .shell(&format!("touch {name} && git add -A && git commit -qm {name}"))
                .cwd(directory),
        );
    }

    fn create(&self) -> String {
        self.sandbox.coyard(["task", "create", "Work"]).ok().stdout().trim().to_owned()
    }

    /// A branch with a worktree, made by git alone, and how long that took.
    fn branch(&self) -> (String, PathBuf, Duration) {
        let name = self.fresh_name();
        let took = self.git(&self.sandbox.project, &format!("worktree add -q -b {name} ../{name} main"));
        (name.clone(), self.sandbox.root.join(name), took)
    }
}

fn claiming(report: &mut Report) {
    let (ours, bare) = (Repository::new(""), Repository::new(""));
    let claim = || time(ours.sandbox.coyard(["task", "claim", &ours.create()]));
    let contenders = [contender("coyard", claim), contender("git worktree add", || bare.branch().2)];
    report.compare("task claim", OVERHEAD, ROUNDS, contenders);
}

fn integrating(report: &mut Report) {
    let verifying = "[actions.check]\nrun = ['true']\n[tasks]\nverify = 'check'";
    let cases = [
        ("integrate, fast-forward", "", false),
        ("integrate, rebase", "", true),
        ("integrate, rebase and verify", verifying, true),
    ];
    for (work, project_file, has_diverged) in cases {
        let (ours, bare) = (Repository::new(project_file), Repository::new(""));
        let with_coyard = || {
            let (sandbox, task) = (&ours.sandbox, ours.create());
            ours.commit(
                sandbox.coyard(["task", "claim", &task]).data()["worktree"].as_str().unwrap().as_ref(),
            );
            time(sandbox.coyard(["task", "submit", &task, "--summary", "done"]));
            has_diverged.then(|| ours.commit(&sandbox.project));
            let took = time(sandbox.coyard(["integrate", &task]));
            time(sandbox.coyard(["task", "close", &task, "--summary", "done"]));
            took
        };
        // The least that joins the two away from both checkouts, and then moves the branch with its checkout.
        let with_git = || {
            let (main, scratch) = (&bare.sandbox.project, bare.sandbox.root.join("scratch"));
            let (branch, worktree, _) = bare.branch();
            bare.commit(&worktree);
            let took = if has_diverged {
                bare.commit(main);
                bare.git(main, &format!("worktree add -q --detach ../scratch {branch}"))
                    + bare.git(&scratch, "rebase -q main")
                    + bare.git(main, "merge -q --ff-only worktrees/scratch/HEAD")
                    + bare.git(main, "worktree remove --force ../scratch")
            } else {
                bare.git(main, &format!("merge -q --ff-only {branch}"))
            };
            bare.git(main, &format!("worktree remove ../{branch}"));
            took
        };
        report.compare(
            work,
            OVERHEAD,
            ROUNDS,
            [contender("coyard", with_coyard), contender("git", with_git)],
        );
    }
}
