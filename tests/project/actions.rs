//! `do`.

use crate::helpers::{project, steps, text};
use crate::support::{Sandbox, json};

#[test]
fn alone_it_lists_the_actions() {
    let sandbox = project(
        "[actions.test]\nrun = ['cargo', 'test']\n[actions.ship]\ndescription = \"Ship \\u001b[2J\"\nrun = 'x'",
    );
    assert_eq!(sandbox.coyard(["do"]).ok().stdout(), "ship  Ship \\e[2J\ntest  cargo test\n");
    let envelope = sandbox.coyard(["do"]).json().ok().envelope();
    assert_eq!(envelope["data"]["items"][1]["name"], "test");
    assert!(envelope.get("operation_id").is_none());
    sandbox.coyard(["do", "--key", "some-long-key"]).run().exits(2);
    sandbox.coyard(["do", "tset"]).run().exits(4).said("did you mean `test`?");
}

#[test]
fn it_stands_in_for_its_command_from_the_root() {
    let sandbox = project(
        "[actions.a]\nrun = 'pwd; cat; echo oops >&2; exit 3'\n[actions.b]\nrun = ['no-such-program']",
    );
    let inner = sandbox.directory("app/src");
    let output = sandbox.coyard(["do", "a"]).cwd(inner).input("piped\n").run().exits(3).said("oops");
    assert_eq!(output.stdout(), format!("{}\npiped\n", sandbox.project.display()));
    sandbox.coyard(["do", "b"]).run().exits(127).said("command not found");
}

#[test]
fn arguments_stay_arguments() {
    let sandbox = project(
        r#"
        [actions]
        appended.run = "printf '[%s]'"
        placed.run = '''printf '[%s]' "$@" end'''
        array.run = ["printf", "[%s]"]
        awk.run = "awk '{print $1}'"
        steps.steps = [{ name = "a", run = "printf one" }, { name = "b", run = 'printf "[%s]" "$2"' }]
        ended.run = "echo a;"
        comment.run = "echo a # b"
        lines.run = "echo a\necho b"
        loop.run = "for x in a; do echo $x; done"
        assigns.run = "A=1 B='b c'"
        subshell.run = "(cd / && echo a)"
        redirected.run = "{ echo a; } >&2"
        "#,
    );
    let with_arguments =
        |action| sandbox.coyard(["do", action, "--", "a b", "$(touch run); '", "", "--json"]).run();
    let all = "[a b][$(touch run); '][][--json]";
    assert_eq!(with_arguments("appended").stdout(), all);
    assert_eq!(with_arguments("array").stdout(), all);
    assert_eq!(with_arguments("placed").stdout(), format!("{all}[end]"));
    assert_eq!(with_arguments("steps").stdout(), "one[$(touch run); ']");
    for action in ["ended", "comment", "lines", "loop", "assigns", "subshell", "redirected"] {
        with_arguments(action).exits(2).said("takes no arguments");
    }
    assert!(!sandbox.project.join("run").exists());
    sandbox.write("table", "x y\n");
    assert_eq!(sandbox.coyard(["do", "awk", "table"]).ok().stdout(), "x\n");
}

#[test]
fn steps_run_in_order_and_stop_at_the_first_failure() {
    let sandbox = project(
        r#"[actions.a]
        cwd = "one"
        steps = [
          { name = "first", run = "basename $PWD" },
          { name = "second", run = "basename $PWD; exit 7", cwd = "two" },
          { name = "third", run = "echo never" },
        ]"#,
    );
    sandbox.directory("app/one");
    sandbox.directory("app/two");
    let output = sandbox.coyard(["do", "a"]).run().exits(7).said("[first] succeeded");
    assert_eq!(output.said("step `second`: exited with status 7").stdout(), "one\ntwo\n");
    assert_eq!(steps(&sandbox.operation("last")), ["first:succeeded", "second:failed"]);
}

#[test]
fn a_tolerated_failure_is_a_partial_success() {
    let sandbox = project(
        "[actions.a]\nsteps = [{ name = 'x', run = 'exit 3', continue_on_error = true }, { name = 'y', run = 'true' }]",
    );
    sandbox.coyard(["do", "a"]).run().exits(5).said("only partly succeeded");
    let operation = sandbox.operation("last");
    assert_eq!(operation["state"], "partially_succeeded");
    assert_eq!(steps(&operation), ["x:failed", "y:succeeded"]);
}

#[test]
fn retries_repeat_only_a_non_zero_exit() {
    let sandbox = project(
        r#"[actions]
        flaky = { run = 'echo >> flaky; test $(wc -l < flaky) -eq 2', retries = 5 }
        broken = { run = "echo >> broken; exit 4", retries = 1 }
        killed = { run = "echo >> killed; kill -9 $$", retries = 3 }
        slow.steps = [{ name = "s", run = "sleep 1000", timeout = "50ms", retries = 3 }]"#,
    );
    assert_eq!(sandbox.coyard(["do", "flaky"]).data()["operation"]["steps"][0]["attempts"], 2);
    sandbox.coyard(["do", "broken"]).run().exits(4).said("trying again in 250ms");
    sandbox.coyard(["do", "killed"]).run().exits(137);
    assert_eq!(["broken", "killed"].map(|name| sandbox.read(name).len()), [2, 1]);
    sandbox.coyard(["do", "slow"]).run().exits(124);
    assert_eq!(sandbox.operation("last")["steps"][0]["attempts"], 1);
}

#[test]
fn the_whole_actions_time_limit_is_not_an_error_to_continue_after() {
    let sandbox = project(
        "[actions.a]\ntimeout = '100ms'\n\
         steps = [{ name = 'x', run = 'sleep 1000', continue_on_error = true }, { name = 'y', run = 'touch y' }]",
    );
    sandbox.coyard(["do", "a"]).run().exits(124);
    assert_eq!(sandbox.operation("last")["state"], "failed");
    assert!(!sandbox.project.join("y").exists());
}

#[test]
fn it_holds_its_gates_and_a_cancellation_ends_it() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("step");
    sandbox.settings("[gates]\ngpu = ['seven']");
    sandbox.declare(&format!(
        "[actions.a]\ngates = ['gpu']\nsteps = [\n\
         {{ name = 'x', run = \"echo $COYARD_SLOT_GPU > slot; {}\", continue_on_error = true, retries = 2 }},\n\
         {{ name = 'y', run = 'true' }}]",
        latch.wait()
    ));
    let id = sandbox.begin(&["do", "a"]);
    latch.reached();
    assert_eq!(sandbox.read("slot"), "seven\n");
    sandbox.coyard(["run", "--if-idle", "--parallel", "--gate", "gpu", "true"]).run().exits(5);
    sandbox.coyard(["op", "cancel", &id]).ok();
    assert_eq!(steps(&sandbox.ended(&id)), ["x:cancelled"]);
}

#[test]
fn a_key_replays_whatever_has_become_of_the_file() {
    let sandbox = project("[actions.a]\nrun = 'echo ran >> runs; echo output'");
    let again = || sandbox.coyard(["do", "a", "--key", "once-only"]);
    again().ok();
    sandbox.declare("broken");
    again().ok().printed("output");
    assert_eq!(sandbox.read("runs"), "ran\n");
}

#[test]
fn it_can_be_asked_for_over_http() {
    let sandbox = project("[actions.a]\nrun = 'echo'");
    sandbox.daemon();
    let reply =
        sandbox.post("?wait=30", "over-http", "action.run", json!({ "action": "a", "args": ["hi"] })).data();
    assert_eq!(text(&reply["output_tail"]), "hi\n");
}

#[test]
fn an_option_meant_for_the_command_is_shown_its_place() {
    let sandbox = project("");
    sandbox.coyard(["do", "test", "--release"]).run().exits(2).said("`coyard do test -- --release`");
    sandbox.coyard(["run", "--release"]).run().exits(2).said("`coyard run -- COMMAND --release`");
}

#[test]
fn a_cancel_between_attempts_stops_what_earlier_steps_left_running() {
    let sandbox = project(
        r#"actions.a.steps = [{ name = "helper", run = "sleep 600 & echo $! > pid" }, { name = "s", run = "false", retries = 9 }]"#,
    );
    let mut caller = sandbox.coyard(["do", "a"]).spawn();
    caller.says("trying again");
    let helper = sandbox.process_in("pid");
    sandbox.coyard(["op", "cancel", "--all"]).ok();
    caller.finish();
    assert!(!helper.is_alive());
}

#[test]
fn a_tolerated_timeout_is_a_partial_success() {
    let step = r#"{ name = "s", run = "sleep 600", timeout = "10ms", continue_on_error = true }"#;
    project(&format!("actions.a.steps = [{step}]")).coyard(["do", "a"]).run().exits(5);
}
