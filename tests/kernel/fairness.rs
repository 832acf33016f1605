//! One project's flood is no one else's problem.

use crate::support::*;

impl Sandbox {
    fn flood(&self, flags: &[&str], line: &str, count: usize) -> Coyard {
        self.coyard(["batch"]).args(flags).args(["-"]).input(format!("{line}\n").repeat(count))
    }
}

#[test]
fn a_project_with_nothing_running_starts_one_whatever_others_hold() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_running = 2");
    sandbox.flood(&["--parallel"], "exec sleep 300", 20).ok();
    let other = sandbox.directory("other");
    sandbox.sh(&["--if-idle"], "true").cwd(&other).ok();
    let _first = sandbox.hold_in(&other, &["--parallel"]);
    let second = sandbox.detach_in(&other, &["--parallel"], "true");
    assert_eq!(sandbox.obstacle(&second)["reason"], "running_limit");
}

#[test]
fn a_free_place_goes_to_the_project_with_the_fewest_running() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_running = 4");
    let other = sandbox.directory("other");
    let mut held = [(); 3].map(|()| sandbox.hold(&["--parallel"]));
    let _first = sandbox.hold_in(&other, &["--parallel"]);
    let earlier = sandbox.detach(&["--parallel"], "true");
    let later = sandbox.detach_in(&other, &["--parallel"], "exec sleep 300");
    held[0].latch.release();
    sandbox.ended(&held[0].id);
    assert_eq!([sandbox.state(&later), sandbox.state(&earlier)], ["running", "queued"]);
}

#[test]
fn a_batch_stores_what_it_comes_after_once() {
    let sandbox = Sandbox::new();
    let other = sandbox.directory("other");
    sandbox.coyard(["queue", "pause"]).cwd(&other).ok();
    let causes = sandbox.flood(&[], "true", 200).cwd(&other).ok().stdout();
    let after: Vec<_> = causes.lines().flat_map(|id| ["--after", id]).chain(["--label", "later"]).collect();
    let ids = sandbox.flood(&after, "true", 300).ok().stdout();
    let last = ids.lines().last().unwrap();
    assert_eq!(sandbox.operation(last)["request"]["after"], json!(Vec::from_iter(causes.lines())));
    let sql = "SELECT sum(length(request) + length(dependencies)) FROM operations";
    let stored: i64 = sandbox.database().query_row(sql, (), |row| row.get(0)).unwrap();
    assert!(stored < 500 * 300, "{stored} bytes");

    sandbox.kill_daemon();
    assert_eq!(sandbox.obstacle(last)["reason"], "dependency");
    sandbox.coyard(["op", "cancel", causes.lines().last().unwrap()]).ok();
    assert_eq!(sandbox.ended(last)["failure"]["code"], "DEPENDENCY_FAILED");
    sandbox.coyard(["op", "wait", "--all"]).run();
    assert!(sandbox.list(&["--state", "queued,running,succeeded", "--label", "later"]).is_empty());
}
