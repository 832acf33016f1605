//! Actions that need services, or run other actions.

use crate::helpers::{project, steady, steps, text};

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
