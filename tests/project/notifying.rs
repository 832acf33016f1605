//! The `notify` setting.

use std::fs::File;
use std::io::{BufRead, BufReader};

use crate::helpers::{project, steady};
use crate::support::process::patiently;
use crate::support::{Sandbox, Value};

/// Returns a function that waits for the next notification's summary and event.
fn notified(sandbox: &Sandbox) -> impl Fn() -> (String, Value) + use<> {
    let path = sandbox.root.join("notifications");
    sandbox.program("mkfifo").args([&path]).ok();
    sandbox.settings(&format!(
        r#"notify = 'printf "%s\t%s\n" "$COYARD_SUMMARY" "$(cat)" > {}'"#,
        path.display()
    ));
    let fifo = File::options().read(true).write(true).open(path).unwrap();
    let lines = std::sync::Arc::new(std::sync::Mutex::new(BufReader::new(fifo).lines()));
    move || {
        let lines = lines.clone();
        let line =
            patiently(move || lines.lock().unwrap().next().unwrap().unwrap()).expect("no notification came");
        let (summary, event) = line.split_once('\t').unwrap();
        (summary.to_owned(), serde_json::from_str(event).unwrap())
    }
}

#[test]
fn it_runs_for_unattended_work_once_for_a_batch_and_for_a_failed_service() {
    let sandbox = project(&steady("web", "", ""));
    let next = notified(&sandbox);
    sandbox.shell("coyard run true && coyard up").ok();

    let id = sandbox.detach(&[], "exit 3 # $(touch injected)\n'");
    let (summary, event) = next();
    assert!(
        summary.starts_with("app: sh -c 'exit 3 # $(touch injected) ") && summary.contains("failed"),
        "{summary}"
    );
    assert_eq!([&event["type"], &event["operation_id"]], ["operation.failed", &id]);

    sandbox.coyard(["batch", "--parallel", "--label", "sweep", "-"]).input("true\nfalse\ntrue").ok();
    assert_eq!(next().0, "app: batch sweep ended: 2 of 3 succeeded");
    sandbox.coyard(["op", "retry", "--label", "sweep"]).ok();
    assert_eq!(next().0, "app: batch sweep ended: 0 of 1 succeeded");

    sandbox.process("web").signal(libc::SIGKILL);
    assert_eq!(next().0, "app: service web failed: it was killed by SIGKILL");
}

#[test]
fn it_runs_for_a_task_that_needs_attention_and_for_an_unhealthy_service() {
    let sandbox = project(&steady("web", "", "health = { command = 'test ! -e sick', every = '10ms' }"));
    let next = notified(&sandbox);
    sandbox.shell("coyard up && coyard task create Login --name login && coyard task claim login").ok();
    sandbox.coyard(["task", "give-up", "login", "--reason", "No password"]).ok();
    let (summary, event) = next();
    assert_eq!(summary, r#"app: task "Login" needs attention: operator gave up: No password"#);
    assert_eq!(event["type"], "task.attention");

    sandbox.write("sick", "");
    assert_eq!(next().1["type"], "service.unhealthy");
}
