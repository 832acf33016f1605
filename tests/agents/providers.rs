//! `spawn` and `launch`, with scripted providers.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::helpers::{Agent, Mcp, SUBMIT, column, create_task, declare, repository, spawn, text};
use crate::support::{Sandbox, Value, Watched, json};

fn state_of_only_task(sandbox: &Sandbox) -> String {
    column(&sandbox.coyard(["task", "list"]).data(), "state").remove(0)
}

fn agent_states(sandbox: &Sandbox) -> Vec<String> {
    column(&sandbox.coyard(["agent", "list", "--all"]).data(), "state")
}

fn token_files(sandbox: &Sandbox) -> usize {
    fs::read_dir(sandbox.home.join("tokens")).map_or(0, Iterator::count)
}

#[test]
fn a_spawned_worker_does_its_task_in_its_worktree_and_leaves_a_transcript() {
    let sandbox = repository("[actions.check]\nrun = 'cat answer'");
    let script = format!(
        r#"echo "$1"; coyard prime; echo "42 $CALLERS" > answer; coyard do check; coyard task create No || echo "refused $?"; {SUBMIT}"#
    );
    declare(&sandbox, &[("mine", &script)]);
    let task = text(
        &sandbox.coyard(["task", "create", "Answer", "--description", "$(it) {mcp_json}"]).data()["task_id"],
    );
    let lead = Agent::add(&sandbox, "boss", "lead");
    let spawned = lead.coyard(["spawn", "mine", "--task", &task]).env("CALLERS", "variable").data();
    assert_eq!(spawned["task_state"], "submitted");

    let transcript = sandbox.coyard(["logs", "--assignment", &text(&spawned["assignment_id"])]).ok();
    let transcript =
        transcript.printed("$(it) {mcp_json}").printed("questions to boss").printed("42 variable");
    transcript.printed(&format!("{}, a worker", text(&spawned["agent"]))).printed("refused 6");
    assert_eq!((agent_states(&sandbox), token_files(&sandbox)), (vec!["exited".into(), "active".into()], 1));
    assert_eq!(sandbox.read("answer"), "");
    sandbox.coyard(["integrate", &task, "--close"]).ok();
    assert_eq!(sandbox.read("answer"), "42 variable\n");
}

#[test]
fn a_running_provider_holds_no_gate_and_cannot_be_doubled() {
    let sandbox = repository("");
    let (task, mut latch) = (create_task(&sandbox, "Wait"), sandbox.latch("provider"));
    declare(&sandbox, &[("mine", &format!("{}; coyard inbox", latch.wait()))]);
    let start = || spawn(&sandbox, "mine", &task).args(["--detach", "--key", "spawn-once"]).data();
    let spawned = start();
    sandbox.coyard(["send", &text(&spawned["agent"]), "a word in time"]).ok();
    latch.reached();

    assert_eq!(start()["assignment_id"], spawned["assignment_id"]);
    spawn(&sandbox, "mine", &task).run().exits(5).said("still running");
    let worktree = text(&sandbox.coyard(["task", "path", &task]).data()["path"]);
    for directory in [sandbox.project.clone(), worktree.into()] {
        sandbox.coyard(["run", "--if-idle", "--", "true"]).cwd(directory).ok();
    }
    latch.release();
    let id = text(&spawned["operation"]["id"]);
    assert!(text(&sandbox.coyard(["op", "wait", &id]).data()["output_tail"]).contains("a word in time"));
    assert_eq!(
        (state_of_only_task(&sandbox), agent_states(&sandbox)),
        ("assigned".into(), vec!["exited".into()])
    );
}

#[test]
fn work_that_comes_back_is_resumed_in_its_worktree_with_the_reason() {
    let sandbox = repository(
        "[actions.check]\nrun = 'test ! -e log || test $(wc -l < log) -ge 4 || { echo too short; false; }'\n[tasks]\nverify = 'check'",
    );
    declare(
        &sandbox,
        &[
            ("dies", "echo first >> log; exit 3"),
            ("mine", &format!("echo \"$1\"; echo more >> log; {SUBMIT}")),
        ],
    );
    let task = create_task(&sandbox, "Write a log");
    let died = spawn(&sandbox, "dies", &task).error(5)["details"]["operation"].take();
    assert_eq!((&died["exit_code"], &died["result"]["task_state"]), (&json!(3), &json!("assigned")));
    assert_eq!(spawn(&sandbox, "mine", &task).data()["worktree"], died["result"]["worktree"]);

    spawn(&sandbox, "mine", &task).run().exits(5).said("submitted");
    sandbox.coyard(["task", "reject", &task, "--message", "Say more"]).ok();
    spawn(&sandbox, "mine", &task).ok().printed("Say more").said("is submitted");
    sandbox.coyard(["integrate", &task]).error(5);
    spawn(&sandbox, "mine", &task).ok().printed("too short");
    sandbox.coyard(["integrate", &task]).ok();
    assert_eq!(sandbox.read("log"), "first\nmore\nmore\nmore\n");
}

#[test]
fn a_task_is_not_taken_from_someone_who_is_working_on_it() {
    let sandbox = repository("");
    declare(&sandbox, &[("mine", "coyard inbox")]);
    let (task, ada) = (create_task(&sandbox, "Held"), Agent::add(&sandbox, "ada", "worker"));
    ada.coyard(["task", "claim", &task]).ok();
    spawn(&sandbox, "mine", &task).run().exits(5).said("held by ada");
    assert_eq!(token_files(&sandbox), 1);
    sandbox.coyard(["send", "ada", "left unread"]).ok();
    sandbox.coyard(["agent", "remove", "ada"]).ok();
    spawn(&sandbox, "mine", &task).ok().printed("left unread").said("not submitted");
}

#[test]
fn removing_the_agent_or_running_out_of_time_stops_the_provider() {
    let sandbox = repository("");
    declare(&sandbox, &[("mine", "echo $COYARD_AGENT $$; exec sleep 600")]);
    let task = create_task(&sandbox, "Endless");
    let mut running = spawn(&sandbox, "mine", &task).spawn();
    let line = running.prints("mine-");
    let (agent, pid) = line.split_once(' ').unwrap();
    let provider = Watched::new(pid.parse().unwrap());
    sandbox.coyard(["agent", "remove", agent]).ok();
    running.finish().exits(5).said("cancelled");
    assert!(!provider.is_alive());

    let late = spawn(&sandbox, "mine", &task).args(["--timeout", "50ms"]).error(5);
    assert_eq!(late["details"]["operation"]["failure"]["code"], "TIMED_OUT");
    assert_eq!(agent_states(&sandbox), ["exited", "removed"]);
}

#[test]
fn a_spawn_goes_on_through_a_crash_at_any_stage_with_one_setup_and_one_provider() {
    let points = [
        "executor.start",
        "claim.after_worktree",
        "action.after_step",
        "spawn.before_provider",
        "spawn.after_provider",
    ];
    for point in points.map(Some).into_iter().chain([None]) {
        let sandbox = repository("actions.deps.run = 'echo setup >> $HOME/ran'\ntasks.setup = 'deps'");
        let mut latch = sandbox.latch("working");
        let wait = point.map_or(latch.wait(), |_| "true".into());
        declare(&sandbox, &[("mine", &format!("echo work | tee log >> $HOME/ran; {wait}; {SUBMIT}"))]);
        let (task, hook) = (create_task(&sandbox, "Crash"), point.map(|point| sandbox.hook(point)));
        let id = text(&spawn(&sandbox, "mine", &task).args(["--detach"]).data()["operation"]["id"]);
        if let Some(hook) = hook {
            hook.reached().kill();
        } else {
            latch.reached();
            sandbox.kill_daemon();
            latch.release();
        }
        sandbox.coyard(["op", "wait", &id]).ok();
        assert_eq!(sandbox.read("../ran"), "setup\nwork\n", "{point:?}");
        assert_eq!(
            (state_of_only_task(&sandbox), token_files(&sandbox)),
            ("submitted".into(), 0),
            "{point:?}"
        );
    }
}

#[test]
fn a_reboot_at_any_stage_of_a_spawn_leaves_no_token_and_can_be_retried() {
    for (point, state) in [
        ("executor.start", "open"),
        ("claim.after_worktree", "open"),
        ("spawn.before_provider", "assigned"),
        ("spawn.after_provider", "assigned"),
    ] {
        let sandbox = repository("");
        declare(&sandbox, &[("mine", &format!("echo work >> log; test ! -e \"$HOME/finish\" || {SUBMIT}"))]);
        let (task, hook) = (create_task(&sandbox, "Crash"), sandbox.hook(point));
        let id = text(&spawn(&sandbox, "mine", &task).args(["--detach"]).data()["operation"]["id"]);
        hook.reached().kill();
        sandbox.lose_keepers();
        assert_eq!(sandbox.ended(&id)["failure"]["code"], "DAEMON_RESTARTED", "{point}");
        assert_eq!((state_of_only_task(&sandbox), token_files(&sandbox)), (state.into(), 0), "{point}");

        fs::write(sandbox.root.join("finish"), "").unwrap();
        sandbox.coyard(["op", "retry", &id]).run().exits(5).said("--rerun");
        sandbox.coyard(["op", "retry", "--rerun", &id]).ok();
        assert_eq!(
            (state_of_only_task(&sandbox), agent_states(&sandbox)),
            ("submitted".into(), vec!["exited".into()])
        );
    }
}

#[test]
fn a_spawn_that_cannot_start_says_why_and_leaves_the_task_open() {
    let sandbox = repository(
        "[actions.deps]\nrun = 'false'\n[tasks]\nsetup = 'deps'\n\
         [providers.gone]\ncommand = ['not-installed']\ninteractive = ['/not/installed']\n\
         [providers.mine]\ncommand = ['true']\n[providers.chatty]\ninteractive = ['true']",
    );
    let task = create_task(&sandbox, "Never");
    spawn(&sandbox, "cluade", &task).run().exits(4).said("did you mean `claude`");
    spawn(&sandbox, "chatty", &task).run().exits(3).said("has no `command`");
    spawn(&sandbox, "mine", &task).run().exits(5);
    spawn(&sandbox, "gone", &task).run().exits(5).said("not-installed: command not found");
    sandbox.coyard(["launch", "--task", &task]).run().exits(2).said("chatty, gone");
    sandbox.coyard(["launch", "chatty", "--task", &task]).run().exits(5);
    sandbox.coyard(["launch", "gone", "--task", &task]).run().exits(127).said("command not found");
    assert_eq!((state_of_only_task(&sandbox), token_files(&sandbox)), ("open".into(), 0));
}

#[test]
fn the_largest_description_still_fits_in_a_prompt_outside_git_too() {
    let sandbox = Sandbox::new();
    declare(&sandbox, &[("mine", "echo \"$1\"; pwd")]);
    sandbox.daemon();
    let task = json!({ "title": "Long", "description": "🦀".repeat(1 << 18) });
    let task = text(&sandbox.post("", "long-task", "task.create", task).data()["task_id"]);
    spawn(&sandbox, "mine", &task).ok().printed("`task_show` has the rest").printed("/app\n");
}

#[test]
fn launch_gives_a_lead_the_terminal_and_passes_on_its_status() {
    let sandbox = repository("");
    declare(&sandbox, &[("mine", r#"read title; coyard task create "$title"; echo "$1"; exit 9"#)]);
    sandbox.coyard(["launch"]).error(2);
    let launch = || sandbox.coyard(["launch", "--key", "launch-once"]).input("Typed in\n").run();
    launch().exits(9).printed("the coyard lead");
    launch().exits(5).said("launched already");

    let tasks = sandbox.coyard(["task", "list"]).data();
    assert_eq!(column(&tasks, "title"), ["Typed in"]);
    let exit = sandbox.coyard(["progress", "--tail", "1"]).data()["items"][0].take();
    assert_eq!((&exit["type"], &exit["exit_code"]), (&json!("agent.exited"), &json!(9)));
    assert_eq!((&exit["agent"], token_files(&sandbox)), (&tasks["items"][0]["created_by"], 0));
}

#[test]
fn a_launched_worker_gets_ctrl_c_itself_and_survives_the_daemon() {
    let sandbox = repository("");
    let script = format!(
        "trap 'echo pressed' INT; echo work > file; echo ready; until read line; do :; done; {SUBMIT}"
    );
    declare(&sandbox, &[("mine", &script)]);
    let task = create_task(&sandbox, "Together");
    let mut launched =
        sandbox.coyard(["launch", "mine", "--task", &task]).stdin(std::process::Stdio::piped()).spawn();
    launched.prints("ready");
    spawn(&sandbox, "mine", &task).run().exits(5).said("still running");
    launched.signal(libc::SIGINT);
    sandbox.kill_daemon();
    std::io::Write::write_all(&mut launched.stdin.take().unwrap(), b"go\ngo\n").unwrap();
    assert!(!launched.finish().exits(0).printed("pressed").stderr().contains("cancelling"));
    assert_eq!(
        (state_of_only_task(&sandbox), agent_states(&sandbox)),
        ("submitted".into(), vec!["exited".into()])
    );
}

#[test]
fn terminating_launch_ends_its_provider_and_revokes_the_token() {
    let sandbox = Sandbox::new();
    declare(&sandbox, &[("mine", "echo ready; exec sleep 600")]);
    let mut launched = sandbox.coyard(["launch"]).spawn();
    launched.prints("ready");
    Watched::new(launched.pid()).signal(libc::SIGTERM);
    launched.finish().exits(128 + libc::SIGTERM);
    assert_eq!(agent_states(&sandbox), ["exited"]);
}

/// The MCP server that the arguments of a built-in provider describe.
fn server_in(arguments: &[&str]) -> Value {
    let as_toml = |table: &str| toml::from_str::<Value>(&format!("it = {table}")).unwrap()["it"].take();
    let described = arguments.iter().find_map(|word| match word.strip_prefix("mcp_servers.coyard=") {
        Some(table) => Some(as_toml(table)),
        None => serde_json::from_str::<Value>(word).ok().map(|mut it| it["mcpServers"]["coyard"].take()),
    });
    described.unwrap()
}

#[test]
fn the_built_in_providers_wire_in_a_server_that_acts_as_their_agent() {
    let sandbox = repository("");
    let (bin, record, mut latch) =
        (sandbox.directory("bin"), sandbox.root.join("arguments"), sandbox.latch("stand-in"));
    for (provider, command) in
        [("claude", "spawn"), ("codex", "spawn"), ("claude", "launch"), ("codex", "launch")]
    {
        let stand_in =
            format!("#!/bin/sh\nprintf '%s\\0' \"$@\" > '{}'\n{}\n", record.display(), latch.wait());
        // Written by another process, since a file that a thread here has open for writing cannot be run.
        sandbox.shell(&format!("cat > ../bin/{provider}")).input(stand_in).ok();
        fs::set_permissions(bin.join(provider), fs::Permissions::from_mode(0o755)).unwrap();
        let task = if command == "spawn" {
            format!("--task {}", create_task(&sandbox, "Built in"))
        } else {
            String::new()
        };
        let running =
            sandbox.shell(&format!("PATH=$HOME/bin:$PATH coyard {command} {provider} {task}")).spawn();
        latch.reached();

        let recorded = fs::read_to_string(&record).unwrap();
        let arguments: Vec<_> = recorded.split_terminator('\0').collect();
        assert!(
            matches!(arguments[..], [.., "--", prompt] if prompt.starts_with("You are ")),
            "{arguments:?}"
        );
        assert!(
            ["danger", "bypass", "--add-dir", "--allow-run"].iter().all(|it| !recorded.contains(it)),
            "{recorded}"
        );
        let server = server_in(&arguments);
        let variables =
            server["env"].as_object().unwrap().iter().map(|(name, value)| format!("{name}={}", text(value)));
        let words = variables
            .chain([text(&server["command"])])
            .chain(server["args"].as_array().unwrap().iter().map(text));
        let mut mcp = Mcp::start(sandbox.program("env").args(["-i"]).args(words));
        assert_eq!(mcp.data("prime", json!({}))["role"], if command == "spawn" { "worker" } else { "lead" });
        assert_eq!(mcp.tools().iter().any(|tool| tool["name"] == "spawn"), command == "launch");
        let token = fs::read_to_string(text(&server["env"]["COYARD_TOKEN_FILE"])).unwrap();
        latch.release();
        running.finish().exits(0);
        assert!(!recorded.contains(&token) && !sandbox.stores(&token));
    }
}

#[test]
fn a_provider_does_not_get_the_secrets_that_setup_does() {
    let sandbox =
        repository("env_file = '.env'\n[actions.deps]\nrun = 'echo setup $SECRET'\n[tasks]\nsetup = 'deps'");
    sandbox.write(".env", "SECRET=hush");
    declare(&sandbox, &[("mine", "echo provider ${SECRET-none} $(env | grep hush || echo none)")]);
    spawn(&sandbox, "mine", &create_task(&sandbox, "Pry"))
        .ok()
        .printed("setup hush")
        .printed("provider none none");
}

#[test]
fn a_launched_workers_task_and_worktree_stay_until_it_exits_or_is_removed() {
    for is_killed in [false, true] {
        let sandbox = repository("");
        let (task, mut latch) = (create_task(&sandbox, "Together"), sandbox.latch("provider"));
        let wait = latch.wait();
        declare(&sandbox, &[("mine", &format!("exec >/dev/null 2>&1; {wait}"))]);
        let launched = sandbox.coyard(["launch", "mine", "--task", &task]).spawn();
        latch.reached();
        let worktree =
            std::path::PathBuf::from(text(&sandbox.coyard(["task", "path", &task]).data()["path"]));
        let agent = column(&sandbox.coyard(["agent", "list"]).data(), "name").remove(0);
        let advice = format!("coyard agent remove {agent}");
        sandbox.coyard(["task", "recover", &task]).run().exits(5).said(&advice);
        sandbox.coyard(["task", "submit", &task, "--summary", "Nothing"]).ok();
        sandbox.coyard(["task", "close", &task, "--summary", "Done"]).ok().printed(&advice);
        assert!(worktree.exists());

        if is_killed {
            Watched::new(launched.pid()).signal(libc::SIGKILL);
            sandbox.coyard(["agent", "remove", &agent]).cwd(sandbox.directory("elsewhere")).ok();
        }
        latch.release();
        if !is_killed {
            launched.finish().exits(0);
        }
        sandbox.event(|event| event["type"] == "assignment.worktree_removed");
        assert!(!worktree.exists());
    }
}

#[test]
fn earlier_transcripts_are_named_and_a_rejection_outlives_recovery() {
    let sandbox = repository("");
    declare(&sandbox, &[("idle", "echo \"$1\""), ("mine", SUBMIT)]);
    let task = create_task(&sandbox, "Again");
    let first = text(&spawn(&sandbox, "idle", &task).data()["operation"]["id"]);
    spawn(&sandbox, "mine", &task).ok();
    sandbox.coyard(["logs", "--assignment", "last"]).ok().said(&first[first.len() - 8..]);
    sandbox.coyard(["task", "reject", &task, "--message", "Say more"]).ok();
    sandbox.coyard(["task", "recover", &task]).ok();
    spawn(&sandbox, "idle", &task).ok().printed("Say more");
}

#[test]
fn resuming_keeps_the_work_in_a_worktree_that_has_lost_its_index() {
    let sandbox = repository("");
    declare(
        &sandbox,
        &[("first", "echo precious > p; rm $(git rev-parse --git-path index)"), ("second", "cat p")],
    );
    let task = create_task(&sandbox, "Keep");
    spawn(&sandbox, "first", &task).ok();
    spawn(&sandbox, "second", &task).ok().printed("precious");
}

#[test]
fn a_worktree_that_was_being_made_again_in_a_crash_gets_its_setup_and_keeps_its_secrets() {
    let sandbox = repository(
        "actions.deps.run = 'echo ran >> $HOME/setups'\ntasks = { copy = ['local'], setup = 'deps' }",
    );
    declare(
        &sandbox,
        &[
            ("vandal", "rm -r $PWD"),
            ("mine", &format!("cat local/key; touch work; {SUBMIT} || {{ git add local/notes; {SUBMIT}; }}")),
        ],
    );
    let task = create_task(&sandbox, "Again");
    spawn(&sandbox, "vandal", &task).ok();
    sandbox.write("local/key", "SECRET=1");
    let hook = sandbox.hook("action.before_step");
    let id = text(&spawn(&sandbox, "mine", &task).args(["--detach"]).data()["operation"]["id"]);
    hook.reached().kill();
    sandbox.lose_keepers();
    sandbox.event(|event| event["type"] == "recovery.processes_gone" && event["operation_id"] == id);

    sandbox.shell(&format!("echo mine > $(coyard task path {task})/local/notes")).ok();
    spawn(&sandbox, "mine", &task).ok().printed("SECRET=1");
    assert!(!sandbox.coyard(["task", "diff", &task]).ok().printed("local/notes").stdout().contains("SECRET"));
    assert_eq!(sandbox.read("../setups"), "ran\nran\n");
}

#[test]
fn a_task_changes_hands_only_for_someone_who_may_and_can_take_it() {
    let sandbox = repository("providers.gone.command = ['not-installed']\nproviders.mine.command = ['true']");
    let (task, lead) = (create_task(&sandbox, "Mine"), Agent::add(&sandbox, "boss", "lead"));
    sandbox.coyard(["task", "claim", &task]).ok();
    sandbox.coyard(["task", "submit", &task, "--summary", "Done"]).ok();
    sandbox.coyard(["task", "reject", &task, "--message", "Not yet"]).ok();
    lead.coyard(["spawn", "mine", "--task", &task]).run().exits(6).said("operator's work");
    spawn(&sandbox, "gone", &task).run().exits(4).said("not-installed: command not found");
    assert_eq!(column(&sandbox.coyard(["task", "list"]).data(), "owner"), ["operator"]);
}

#[test]
fn what_a_launched_lead_leaves_unread_goes_to_the_operator() {
    let sandbox = repository("");
    declare(&sandbox, &[("mine", r#"unset COYARD_TOKEN_FILE; coyard send "$COYARD_AGENT" 'A question'"#)]);
    sandbox.coyard(["launch", "mine"]).ok();
    assert_eq!(column(&sandbox.coyard(["inbox"]).data(), "text"), ["A question"]);
}
