//! What a fleet adds to the time of its workers and checks.

use crate::harness::{Report, Target, contender, stopwatch, time};
use crate::support::{Sandbox, json};

const TASKS: usize = 20;
const AGENTS: usize = 5;
const WORK: &str = "sleep 5";
const CHECK: &str = "sleep 1";

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::new();
    // The least that it could take: every check but the last overlaps some worker.
    let alone = format!("seq {TASKS} | xargs -P {AGENTS} -I _ {WORK}; {CHECK}");
    let contenders =
        [contender("fleet", drain), contender("workers and checks alone", || time(sandbox.shell(&alone)))];
    let work = format!("{TASKS} tasks of 5 s with {AGENTS} workers and a 1 s check");
    report.compare(&work, Target::Ratio(1.2), 1, contenders);
}

fn drain() -> std::time::Duration {
    let sandbox = Sandbox::new();
    let worker =
        format!("{WORK}; touch $COYARD_TASK_ID; coyard task submit $COYARD_TASK_ID --commit --summary Done");
    let command = json!(["sh", "-c", worker]);
    sandbox.write(
        "coyard.toml",
        format!("actions.check.run = '{CHECK}'\ntasks.verify = 'check'\nproviders.mine.command = {command}"),
    );
    sandbox
        .shell("git init -qb main; git config user.name T; git config user.email t@example.com; git add .; git commit -qm Start")
        .ok();
    let backlog: String = (0..TASKS).map(|number| format!("[[tasks]]\ntitle = 'Task {number}'\n")).collect();
    sandbox.coyard(["task", "import", "-"]).input(backlog).ok();
    stopwatch(|| {
        sandbox.coyard(["fleet", "start", "mine", "--integrate", "--agents", &AGENTS.to_string()]).ok();
        sandbox.coyard(["fleet", "wait"]).ok().printed(&format!("{TASKS} landed"));
    })
}
