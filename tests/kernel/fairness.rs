//! One project's flood is no one else's problem.

use crate::helpers::*;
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

#[test]
fn others_are_served_while_a_large_batch_is_accepted_and_a_crash_leaves_all_of_it() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let hook = sandbox.hook("deferred.before_part");
    let batch = |flags: &[&str]| sandbox.flood(&[&["--key", "the-flood"], flags].concat(), "echo $WORD", 400);
    let caller = batch(&[]).env("WORD", "kept").spawn();
    drop(hook.next());
    let accepting = hook.reached();
    sandbox.sh(&[], "true").cwd(sandbox.directory("other")).ok();
    accepting.kill();
    assert_eq!(sandbox.coyard(["status"]).data()["queued"], 400);

    let ids = caller.finish().exits(0).stdout();
    assert_eq!(batch(&[]).ok().stdout(), ids);
    assert!(each(&sandbox.list(&["--state", "queued"]), "id").iter().rev().eq(ids.lines()));
    let (rest, last) = ids.trim_end().rsplit_once('\n').unwrap();
    sandbox.coyard(["op", "cancel"]).args(rest.lines()).ok().printed("399");
    sandbox.coyard(["queue", "resume"]).ok();
    sandbox.coyard(["logs", "--follow", last]).ok().printed("kept");
}

#[test]
fn others_are_served_while_many_are_cancelled_and_none_of_those_starts_even_after_a_crash() {
    let sandbox = Sandbox::new();
    let held = sandbox.hold(&[]);
    sandbox.flood(&[], "touch ran", 400).ok();
    let hook = sandbox.hook("deferred.before_part");
    let caller = sandbox.coyard(["op", "cancel", "--all"]).json().spawn();
    let cancelling = hook.reached();
    assert_eq!(sandbox.ended(&held.id)["state"], "cancelled");
    sandbox.sh(&[], "true").cwd(sandbox.directory("other")).ok();
    assert_eq!(sandbox.coyard(["status"]).data()["running"], 0);
    cancelling.kill();

    assert_eq!(sandbox.coyard(["status"]).data()["queued"], 0);
    assert_eq!(caller.finish().exits(0).envelope()["data"]["cancelled"].as_array().unwrap().len(), 400);
    assert_eq!(sandbox.list(&["--state", "cancelled"]).len(), 401);
    assert!(!sandbox.project.join("ran").exists());
}

#[test]
fn a_full_queue_refuses_only_its_own_project_and_counts_what_is_still_being_accepted() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let hook = sandbox.hook("deferred.before_part");
    let caller = sandbox.flood(&[], ":", 100_000).spawn();
    let accepting = hook.next();
    mentions(&sandbox.sh(&["--detach"], "true").error(7), "100,000");
    sandbox.sh(&[], "true").cwd(sandbox.directory("other")).ok();
    // Writing the rest would take too long for a test.
    drop(caller);
    accepting.kill();
    std::fs::remove_dir_all(&sandbox.home).unwrap();
}
