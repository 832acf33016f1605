//! Whether what agents read slows down as tasks and messages pile up, and what a tool call costs.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use crate::harness::{Report, Target, contender, stopwatch, submit_many, time};
use crate::support::{Sandbox, json};

pub fn run(report: &mut Report) {
    let (large, small) = (Crowd::of(10_000, 100_000), Crowd::of(100, 100));
    for command in ["prime", "inbox", "progress", "progress --tail 50", "agent list", "send operator hello"] {
        let contenders =
            [contender("large", || large.time(command)), contender("100", || small.time(command))];
        let work = format!("{command} with 10,000 tasks and 100,000 messages");
        report.compare(&work, Target::Ratio(1.2), 200, contenders);
    }
    tool_calls(report, &small.sandbox);
}

/// A project, and a lead to whom all its messages were sent.
struct Crowd {
    sandbox: Sandbox,
    token_file: String,
}

impl Crowd {
    fn of(tasks: usize, messages: usize) -> Self {
        let sandbox = Sandbox::new();
        let token_file =
            sandbox.coyard(["agent", "add", "ada", "--role", "lead"]).ok().stdout().trim().to_owned();
        submit_many(&sandbox, tasks, "task.create", |_| json!({ "title": "Fix the login redirect" }));
        submit_many(
            &sandbox,
            messages,
            "message.send",
            |_| json!({ "to": "ada", "text": "Leave the cookie as it is" }),
        );
        sandbox.coyard(["daemon", "restart"]).ok();
        let crowd = Self { sandbox, token_file };
        crowd.time("task claim");
        crowd
    }

    fn time(&self, command: &str) -> Duration {
        time(self.sandbox.coyard(command.split(' ')).env("COYARD_TOKEN_FILE", &self.token_file))
    }
}

fn tool_calls(report: &mut Report, sandbox: &Sandbox) {
    let mut server = sandbox.coyard(["mcp"]).stdin(Stdio::piped()).spawn();
    let mut number = 0;
    for (tool, command) in [("prime", "prime --json"), ("send", "send --json operator hello")] {
        let call = || {
            number += 1;
            let message = json!({ "to": "operator", "text": "hello", "key": format!("tool-call-{number}") });
            let params = json!({ "name": tool, "arguments": (tool == "send").then_some(message) });
            let line = format!(
                "{}\n",
                json!({ "jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params })
            );
            stopwatch(|| {
                server.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
                assert!(server.prints("jsonrpc").contains(r#""isError":false"#));
            })
        };
        let contenders =
            [contender("MCP", call), contender("CLI", || time(sandbox.coyard(command.split(' '))))];
        report.compare(&format!("{tool} as a tool call"), Target::Ratio(1.0), 300, contenders);
    }
}
