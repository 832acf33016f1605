//! Actions that need services, or run other actions.

use crate::helpers::{project, steady, steps, text};
use crate::support::Sandbox;

#[test]
fn an_action_brings_up_what_it_and_its_steps_need() {
    let db = steady("db", "test -e broken && exit 1; echo db >> order", "");
    let actions = "[actions]\n'test:unit' = { run = 'echo test >> order', needs = ['db'] }\nci.steps = [{ action = 'test:unit' }]";
    let sandbox = project(&format!("{db}{}{actions}", steady("unneeded", "exit 1", "")));
    assert_eq!(
        steps(&sandbox.coyard(["do", "ci"]).data()["operation"]),
        ["up db:succeeded", "test:unit:succeeded"]
    );
    sandbox.coyard(["do", "test:unit"]).ok();
    sandbox.shell("coyard down; touch broken; coyard do ci").run().exits(5).said("`db` is not ready");
    assert_eq!(sandbox.read("order"), "db\ntest\ntest\n");
}

#[test]
fn a_retry_resumes_inside_a_nested_action() {
    let sandbox = project(
        r#"[actions]
        lint = { run = 'echo lint $A >> order', env.A = "${A}+lint" }
        build.steps = [
          { name = "one", run = "echo one $1 >> order" },
          { name = "two", run = "test -e mended || exit 7; echo two >> order" },
        ]
        ci = { env.A = "ci", steps = [{ action = "lint" }, { action = "build" }, { name = "again", action = "lint" }] }"#,
    );
    sandbox.coyard(["do", "ci", "argument"]).run().exits(7).said("step `build/two`: exited with status 7");
    sandbox.write("mended", "");
    let retried = sandbox.coyard(["op", "retry", text(&sandbox.operation("last")["id"])]).data();
    let states = ["lint:skipped", "build/one:skipped", "build/two:succeeded", "again:succeeded"];
    assert_eq!(steps(&retried["operation"]), states);
    assert_eq!(sandbox.read("order"), "lint ci+lint\none argument\ntwo\nlint ci+lint\n");
}

#[test]
fn a_parallel_action_does_not_wait_for_the_projects_turn() {
    let sandbox = project("actions.read = { run = 'true', parallel = true }");
    let mut latch = sandbox.latch("busy");
    sandbox.detach(&[], &latch.wait());
    latch.reached();
    sandbox.coyard(["do", "--if-idle", "read"]).ok();
}

#[test]
fn nesting_cannot_multiply_steps_without_bound() {
    let level = |n: usize| {
        format!("a{n}.steps = [{{ action = 'a{0}' }}, {{ name = 'x', action = 'a{0}' }}]\n", n + 1)
    };
    let sandbox = project(&format!("[actions]\n{}a80.run = 'true'", (0..80).map(level).collect::<String>()));
    sandbox.coyard(["config", "check"]).run().exits(3).said("at most 200 steps");
}

#[test]
fn actions_side_by_side_are_labelled_all_reported_and_resumed() {
    let sandbox = Sandbox::new();
    let mut latches = ["unit", "types"].map(|name| sandbox.latch(name));
    sandbox.declare(&format!(
        r#"[actions]
        unit.run = "echo one; test -e mended && exit; {}; exit 3"
        types.steps = [{{ name = "a", run = "echo two; {}" }}, {{ name = "b", run = "test -e mended", retries = 1 }}]
        ci.steps = [{{ action = ["unit", "types"] }}, {{ name = "end", run = "echo end" }}]"#,
        latches[0].wait(),
        latches[1].wait()
    ));
    let ci = sandbox.coyard(["do", "ci"]).spawn();
    latches.iter_mut().for_each(|latch| _ = latch.reached());
    sandbox.kill_daemon();
    latches.iter_mut().for_each(|latch| latch.release());
    let output = ci.finish().exits(3).said("step `unit`: exited with status 3; step `types/b`: exited");
    let mut lines = Vec::from_iter(output.stdout().lines().map(str::to_owned));
    lines.sort();
    assert_eq!(lines, ["types | two", "unit  | one"]);

    sandbox.write("mended", "");
    let retried = sandbox.coyard(["op", "retry", text(&sandbox.operation("last")["id"])]).ok();
    assert_eq!(retried.stdout(), "unit  | one\nend\n");
}

#[test]
fn a_nested_actions_time_limit_spares_the_one_beside_it_and_a_cancel_stops_both() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("other");
    sandbox.declare(&format!(
        r#"[actions]
        slow = {{ run = "sleep 1000", timeout = "50ms" }}
        other.run = "echo $$ > pid; {}"
        ci.steps = [{{ action = ["slow", "other"] }}]"#,
        latch.wait()
    ));
    let mut ci = sandbox.coyard(["do", "ci"]).spawn();
    latch.reached();
    ci.says("its action timed out after 50ms");
    let other = sandbox.process_in("pid");
    assert!(other.is_alive());
    sandbox.coyard(["op", "cancel", "--all"]).ok();
    ci.finish();
    assert!(!other.is_alive());
    assert_eq!(steps(&sandbox.operation("last")), ["slow:failed", "other:cancelled"]);
}
