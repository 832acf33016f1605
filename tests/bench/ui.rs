//! The browser UI in Chromium, which tests/browser/bench.js drives.

use std::cell::RefCell;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::harness::{Report, Target, contender, time};
use crate::support::{Sandbox, installed};

const fn within(milliseconds: u64) -> Target {
    Target::Within(Duration::from_millis(milliseconds))
}

/// Adds 1,000 tasks, and returns the one whose submission changes 5,000 files.
fn add_tasks(sandbox: &Sandbox) -> String {
    let script = r#"git init -qb main && git config user.name Bench && git config user.email bench@example.invalid
        git commit -q --allow-empty -m Begin
        for n in $(seq 1000); do coyard task create "Task $n" >/dev/null; done"#;
    sandbox.shell(script).ok();
    let claim = sandbox.coyard(["task", "claim"]).data();
    let [id, worktree] = ["task_id", "worktree"].map(|field| claim[field].as_str().unwrap().to_owned());
    sandbox.shell("for n in $(seq 5000); do echo $n >file-$n; done").cwd(worktree).ok();
    sandbox.coyard(["task", "submit", &id, "--commit", "--summary", "Many files"]).ok();
    id
}

pub fn run(report: &mut Report) {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser");
    if !tools.join("node_modules").exists() || installed("node").and(installed("chromium")).is_none() {
        return println!("  not measured: it needs node, chromium and what tests/browser/run installs");
    }
    let sandbox = Sandbox::new();
    let line = "2027-01-02T10:11:12Z INFO request handled path=/api/orders status=200 duration=12ms";
    let log = sandbox.detach(&[], &format!("yes '{line}' | head -c {}; echo the-needle", 200 << 20));
    sandbox.ended(&log);
    time(sandbox.coyard(["queue", "pause"]));
    time(sandbox.coyard(["batch", "--detach"]).args([sandbox.write("jobs", "true\n".repeat(100_000))]));
    time(sandbox.coyard(["op", "cancel", "--all"]));
    time(sandbox.coyard(["queue", "resume"]));

    let large = add_tasks(&sandbox);

    let url = sandbox.coyard(["ui", "--print"]).ok().stdout();
    let node = sandbox.program("node").args([tools.join("bench.js")]).args([url.trim()]);
    let driver = RefCell::new(node.stdin(Stdio::piped()).spawn());
    let measure = |command: &str| {
        let mut driver = driver.borrow_mut();
        writeln!(driver.stdin.as_ref().unwrap(), "{command}").unwrap();
        let milliseconds: f64 = driver.prints("took ")["took ".len()..].parse().unwrap();
        Duration::from_secs_f64(milliseconds.max(0.0) / 1000.0)
    };
    let rows = [
        ("the timeline is usable, 100,000 in history", "load timeline".to_owned(), within(300), 10),
        ("the history is usable, 100,000 in history", "load history".to_owned(), within(300), 10),
        ("the task board is usable, 1,000 tasks", "load tasks".to_owned(), within(300), 10),
        ("a diff of 5,000 files is open", format!("load tasks/{large}"), within(1000), 5),
        // The next row watches the page that this one leaves open.
        ("the overview is usable, 100,000 in history", "load".to_owned(), within(300), 10),
        ("an event is on screen after its commit", "event".to_owned(), within(50), 30),
        ("the end of a 200 MiB log is on screen", format!("load operations/{log}"), within(300), 10),
        ("the longest frame while scrolling that log", "scroll".to_owned(), within(100), 5),
        ("searching all of that log", "search the-needle".to_owned(), Target::None, 3),
    ];
    for (work, command, target, rounds) in rows {
        report.compare(work, target, rounds, [contender("coyard", || measure(&command))]);
    }
    let mut driver = driver.into_inner();
    driver.stdin = None;
    driver.finish().exits(0);
}
