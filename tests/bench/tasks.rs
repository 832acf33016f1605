//! Whether tasks slow down as they pile up, and what claims and integrations add to the same work by hand.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::harness::{Report, Target, contender, stopwatch, time};
use crate::support::{Sandbox, json};

const OVERHEAD: Target = Target::Overhead(Duration::from_millis(20));
const ROUNDS: usize = 40;

pub fn run(report: &mut Report) {
    listing(report);
    claiming(report);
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

pub fn merge_queue(report: &mut Report) {
    warm_check(report);
    ten_tasks(report);
    large_diff(report);
}

impl Repository {
    fn verified_by(script: &str) -> Self {
        Self::new(&format!("[actions.check]\nrun = '{script}'\n[tasks]\nverify = 'check'"))
    }

    /// A task whose submission is what `script` changed.
    fn submitted(&self, script: &str) -> String {
        let (sandbox, task) = (&self.sandbox, self.create());
        let claimed = sandbox.coyard(["task", "claim", &task]).data();
        time(sandbox.shell(script).cwd(claimed["worktree"].as_str().unwrap()));
        time(sandbox.coyard(["task", "submit", &task, "--commit", "--summary", "done"]));
        task
    }
}

/// A crate with a dependency that takes seconds to check from cold.
fn warm_check(report: &mut Report) {
    let cargo = Path::new(env!("CARGO"));
    let check =
        format!("RUSTC={} {} check -q --offline", cargo.with_file_name("rustc").display(), cargo.display());
    let [ours, by_hand] =
        [(); 2].map(|()| {
            let repository = Repository::verified_by(&check);
            let functions =
                |count| String::from_iter((0..count).map(|n| format!("pub fn f{n}() -> u32 {{ {n} }}\n")));
            let package = |name: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n");
            let sandbox = &repository.sandbox;
            sandbox.write("Cargo.toml", package("app") + "[dependencies]\ndep.path = 'dep'");
            sandbox.write("src/lib.rs", functions(2_000));
            sandbox.write("dep/Cargo.toml", package("dep"));
            sandbox.write("dep/src/lib.rs", functions(50_000));
            time(sandbox.shell(&format!(
                "echo /target > .gitignore && {check} && git add -A && git commit -qm crate"
            )));
            repository
        });
    let edit =
        |repository: &Repository| format!("echo 'pub fn {}() {{}}' >> src/lib.rs", repository.fresh_name());
    let with_coyard = || {
        let task = ours.submitted(&edit(&ours));
        ours.commit(&ours.sandbox.project);
        time(ours.sandbox.coyard(["integrate", &task]))
    };
    let without = || {
        time(by_hand.sandbox.shell(&edit(&by_hand)));
        time(by_hand.sandbox.shell(&check))
    };
    let contenders = [contender("coyard", with_coyard), contender("the check by hand", without)];
    report.compare(
        "integrate, warm cargo check",
        Target::RatioPlus(1.5, Duration::from_millis(100)),
        20,
        contenders,
    );
}

fn ten_tasks(report: &mut Report) {
    let (ours, bare) = (Repository::verified_by("sleep 5"), Repository::new(""));
    let with_coyard = || {
        (0..10).for_each(|_| drop(ours.submitted(&format!("touch {}", ours.fresh_name()))));
        time(ours.sandbox.coyard(["integrate", "--all"]))
    };
    // The least that anyone could do: pick all ten, and check once.
    let with_git = || {
        let branches = (0..10).map(|_| bare.branch()).inspect(|(_, worktree, _)| bare.commit(worktree));
        let branches = Vec::from_iter(branches.map(|(name, ..)| name)).join(" ");
        time(bare.sandbox.shell(&format!("git cherry-pick {branches} && sleep 5")))
    };
    let contenders = [contender("coyard", with_coyard), contender("by hand", with_git)];
    report.compare("integrate ten tasks, 5 s check", Target::Ratio(1.4), 3, contenders);
}

fn large_diff(report: &mut Report) {
    let repository = Repository::new("");
    let task =
        repository.submitted("mkdir many && for n in $(seq 5000); do seq $n $((n + 20)) > many/$n; done");
    let list = || stopwatch(|| drop(repository.sandbox.get(&format!("/api/v1/tasks/{task}/changes")).data()));
    report.compare(
        "list a diff of 5,000 files",
        Target::Within(Duration::from_secs(1)),
        5,
        [contender("coyard", list)],
    );
}
