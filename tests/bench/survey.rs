//! Every command, route and MCP tool, on a small and a large state. Only those that slow down are shown.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use crate::harness::{Report, Target, contender, median, stopwatch, submit_many, time};
use crate::support::{Running, Sandbox, Value, json};

const ROUNDS: usize = 15;

const PROJECT_FILE: &str = r#"
actions.check.run = ["true"]
services.web = { run = "echo ready; exec sleep 600", ready.output = "ready", port = "auto" }
providers.quiet = { command = ["true", "{prompt}"], interactive = ["true"] }
providers.slow.command = ["sh", "-c", "sleep 600", "{prompt}"]
"#;

/// Each step is a command, and after ` | ` the arguments of its tool if it has one. `$name` is the latest value of
/// that field in any reply, and `$n` is new each round. A step that starts with `!` only prepares the next.
const TOUR: &str = r#"
run --key run-key-$n -- echo hello | {"argv": ["echo", "hello"]}
op show $id | {"operation_id": "$id"}
op wait $id | {"operation_id": ["$id"]}
op list | {}
logs $id | {"operation_id": "$id"}
do check | {"action": "check"}
queue pause
batch jobs
!coyard run --detach -- true
op promote $id
status | {}
op cancel --all | {"all": true}
queue resume
!coyard run --detach --parallel --gate shut -- true
!coyard op cancel $id
!coyard op list --state cancelled --limit 1
op retry --detach $id | {"operation_id": "$id", "detach": true}
!coyard op cancel --all
events --tail 50
audit
recovery
ui --print
!mkdir ../new-$n
init --project ../new-$n
up | {}
restart | {}
ps | {}
env
exec -- true
down | {}
config check
config show
config lock
!rm coyard.lock
!printf '[[tasks]]\ntitle = "New $n"' > ../backlog.toml
task import ../backlog.toml | {"tasks": [{"title": "New $n"}]}
task create Work | {"title": "Work"}
task edit $task_id --priority 1 | {"task_id": "$task_id", "priority": 1}
task claim $task_id | {"task_id": "$task_id"}
task give-up $task_id --reason No | {"task_id": "$task_id", "reason": "No"}
task list --attention | {"attention": true}
task recover $task_id | {"task_id": "$task_id"}
spawn quiet --task $task_id | {"provider": "quiet", "task_id": "$task_id"}
task cancel $task_id | {"task_id": "$task_id"}
!coyard task create Work
!coyard task claim $task_id
task path $task_id | {"task_id": "$task_id"}
task sync $task_id | {"task_id": "$task_id"}
!echo new > $worktree/file-$n
task diff $task_id | {"task_id": "$task_id"}
GET every route
task submit $task_id --commit --summary Done | {"task_id": "$task_id", "commit": true, "summary": "Done"}
task reject $task_id --message No | {"task_id": "$task_id", "message": "No"}
!coyard task submit $task_id --summary Done
task list | {}
task show $task_id | {"task_id": "$task_id"}
assignment show $assignment_id | {"assignment_id": "$assignment_id"}
integrate $task_id | {"task_id": "$task_id"}
task close $task_id --summary Done | {"task_id": "$task_id", "summary": "Done"}
agent add agent-$n
agent list | {}
agent remove agent-$n
launch quiet
fleet start slow --agents 1
fleet status | {}
fleet stop --now
fleet wait
prime | {}
progress --tail 50 | {"tail": 50}
send operator hello | {"to": "operator", "text": "hello"}
inbox --limit 1 | {"limit": 1}
inbox ack $next_cursor | {"cursor": "$next_cursor"}
mcp
completions bash
daemon unit
daemon status
daemon start
"#;

/// Most of these read the whole database, so they are timed only once.
const UPKEEP: &str = "
daemon restart
!coyard run -- echo secret
op erase $id
clean
doctor
backup ../backup.db
daemon stop
restore ../backup.db
daemon serve --detach
";

pub fn run(report: &mut Report) {
    let mut states = [State::of(100), State::of(1)];
    for round in 0..ROUNDS {
        for state in &mut states {
            state.tour(TOUR, round * 2, false);
            state.tour(TOUR, round * 2 + 1, true);
        }
    }
    states.iter_mut().for_each(|state| state.tour(UPKEEP, 0, false));
    let [large, small] = states;
    small.check_coverage();
    let mut steady = 0;
    for (step, times) in large.times {
        let [large, small] = [times, small.times[&step].clone()].map(|times| median(times).unwrap());
        if large <= small.mul_f64(1.2) + Duration::from_micros(300) {
            steady += 1;
        } else {
            report.compare(
                &step,
                Target::None,
                1,
                [contender("large", || large), contender("small", || small)],
            );
        }
    }
    println!("  {steady} others take at most 1.2× as long, and 0.3 ms, with 100 times the state");
}

struct State {
    sandbox: Sandbox,
    latest: BTreeMap<String, String>,
    times: BTreeMap<String, Vec<Duration>>,
}

impl State {
    /// Each unit is 2,000 operations, 1,000 messages, 100 tasks, 50 agents and 20 other projects.
    fn of(size: usize) -> Self {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.root.join(".gitconfig"), "[user]\nname = B\nemail = b@example.com").unwrap();
        sandbox.write("coyard.toml", PROJECT_FILE);
        sandbox.write("jobs", "true\n".repeat(1000));
        time(sandbox.shell("git init -q -b main && git add -A && git commit -qm start"));
        time(sandbox.coyard(["queue", "pause", "--gate", "shut"]));
        for _ in 0..size * 2 {
            time(sandbox.shell("coyard batch --parallel --gate shut jobs && coyard op cancel --all"));
        }
        sandbox.write("jobs", "true\n");
        submit_many(&sandbox, size * 1000, "message.send", |_| json!({ "to": "operator", "text": "Hello" }));
        submit_many(&sandbox, size * 100, "task.create", |_| json!({ "title": "Old", "base": "main" }));
        submit_many(&sandbox, size * 50, "agent.add", |number| json!({ "name": format!("old-{number}") }));
        for number in 0..size * 20 {
            time(sandbox.coyard(["run", "--", "true"]).cwd(sandbox.directory(&format!("other/{number}"))));
        }
        Self { sandbox, latest: BTreeMap::new(), times: BTreeMap::new() }
    }

    fn fill(&self, text: &str) -> String {
        // In reverse, `$next_cursor` comes before `$n`.
        self.latest
            .iter()
            .rev()
            .fold(text.into(), |text, (name, value)| text.replace(&format!("${name}"), value))
    }

    fn remember(&mut self, data: &Value) {
        let fields = ["task_id", "assignment_id", "worktree", "next_cursor"].map(|name| (name, &data[name]));
        let work = [&data["operation"], &data["items"][0]].into_iter().filter(|it| it["record"] == false);
        for (name, value) in fields.into_iter().chain(work.map(|operation| ("id", &operation["id"]))) {
            self.latest.extend(value.as_str().map(|value| (name.to_owned(), value.to_owned())));
        }
    }

    fn tour(&mut self, steps: &str, round: usize, through_mcp: bool) {
        self.latest.insert("n".into(), round.to_string());
        let mut server = self.sandbox.coyard(["mcp", "--allow-run"]).stdin(Stdio::piped()).spawn();
        let tools = call(&mut server, "tools/list", json!({})).0["tools"].take();
        for step in steps.trim().lines() {
            let (line, arguments) =
                step.split_once(" | ").map_or((step, None), |(line, it)| (line, Some(it)));
            let tool = tools.as_array().unwrap().iter().rfind(|tool| {
                format!("{} ", line.replace("give-up", "give up"))
                    .starts_with(&format!("{} ", tool["name"].as_str().unwrap().replace('_', " ")))
            });
            let reply = match (line.strip_prefix('!'), tool) {
                (Some(script), _) => {
                    let script = self.fill(script).replace("coyard ", "coyard --json ");
                    serde_json::from_slice(&self.sandbox.shell(&script).ok().out).unwrap_or_default()
                }
                _ if line == "GET every route" => {
                    self.query_every_route();
                    continue;
                }
                (None, Some(tool)) if through_mcp => self.use_tool(&mut server, tool, arguments.unwrap()),
                _ => self.use_command(line),
            };
            self.remember(&reply["data"]);
        }
    }

    fn use_command(&mut self, line: &str) -> Value {
        let json = (!matches!(line.split(' ').next(), Some("launch" | "exec" | "mcp"))).then_some("--json");
        let (command, mut printed) = (self.sandbox.coyard(json).args(self.fill(line).split(' ')), Vec::new());
        let took = stopwatch(|| printed = command.ok().out);
        self.times.entry(line.into()).or_default().push(took);
        serde_json::from_slice(&printed).unwrap_or_default()
    }

    fn use_tool(&mut self, server: &mut Running, tool: &Value, arguments: &str) -> Value {
        let mut arguments: Value = serde_json::from_str(&self.fill(arguments)).unwrap();
        if tool["inputSchema"]["properties"]["key"].is_object() {
            arguments["key"] = ulid::Ulid::generate().to_string().into();
        }
        let (mut result, took) =
            call(server, "tools/call", json!({ "name": tool["name"], "arguments": arguments }));
        assert_eq!(result["isError"], false, "{result}");
        self.times.entry(format!("tool {}", tool["name"].as_str().unwrap())).or_default().push(took);
        result["structuredContent"].take()
    }

    fn query_every_route(&mut self) {
        let api = self.sandbox.get("/schemas/openapi.json").text();
        for (path, methods) in serde_json::from_str::<Value>(&api).unwrap()["paths"].as_object().unwrap() {
            if !path.starts_with("/api/") || methods["get"].is_null() || path.ends_with("/terminal") {
                continue;
            }
            let project = format!("project={}", self.sandbox.project.display());
            let (id, query) = match path.split('/').nth(3).unwrap() {
                "tasks" if path.ends_with("/patch") => ("$task_id", "path=file-$n"),
                "tasks" => ("$task_id", ""),
                "assignments" => ("$assignment_id", ""),
                "actions" | "env" | "services" | "inbox" | "prime" | "progress" | "fleet"
                | "project-file" => ("", &*project),
                "operation-states" => ("", "ids=$id"),
                "log-search" => ("", "operation_id=$id&text=hello"),
                _ => ("$id", ""),
            };
            let target = self.fill(&format!("{}?{query}", path.replace("{id}", id)));
            let took = stopwatch(|| assert_eq!(self.sandbox.get(&target).status, 200, "{target}"));
            self.times.entry(format!("GET {path}")).or_default().push(took);
        }
    }

    fn check_coverage(&self) {
        let help = self.sandbox.coyard(["--help"]).ok().stdout();
        let rows = help.lines().filter_map(|line| line.strip_prefix("  ")?.split_once("  "));
        // The group `terminal` times what `attach` does.
        let is_timed =
            |command: &&str| *command == "attach" || self.times.keys().any(|line| line.starts_with(command));
        let missing: BTreeSet<_> = rows.map(|(command, _)| command).filter(|it| !is_timed(it)).collect();
        assert!(missing.is_empty(), "the tour lacks {missing:?}");
    }
}

fn call(server: &mut Running, method: &str, params: Value) -> (Value, Duration) {
    let request = format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
    let mut reply = String::new();
    let took = stopwatch(|| {
        server.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
        reply = server.prints("jsonrpc");
    });
    (serde_json::from_str::<Value>(&reply).unwrap()["result"].take(), took)
}
