//! A night's work: a backlog with every kind of trouble, drained while the daemon is killed again and again.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::fleet::declare_worker;
use crate::helpers::{column, import, needs_attention, repository, text};
use crate::support::Sandbox;

/// Fails on conflict markers and on the file that one task always adds. It notes each tree that passes.
const PROJECT_FILE: &str = r#"
actions.check.run = '''test ! -e bad && ! grep -s '^[<=>]' shared* && git rev-parse 'HEAD^{tree}' >> "$HOME/passed"'''
tasks.verify = "check"
"#;

/// A title reads `KIND-N`. Each task adds a line of its own, so one that landed twice would show.
const WORKER: &str = r#"
echo "$COYARD_AGENT" >> "$HOME/agents"
case $task.$n in
    flaky*.1) echo Connection reset; exit 1;;
    hangs*.1) exec sleep 600;;
    wrong*.1 | never*) touch bad;;
    wrong*) rm bad;;
esac
case $task in
    chain*) test $((${task#*-} % 5)) = 0 || test -e chain-$((${task#*-} - 1));;
    clash*) file=shared$((${task#*-} / 2)); { grep -s '^clash' $file || :; echo $task; } | sort -u > new; mv new $file;;
esac
grep -qsx $task $task || echo $task >> $task
submit"#;

fn backlog() -> Vec<String> {
    let kinds =
        [("clash", 8), ("hangs", 2), ("never", 1), ("chain", 15), ("flaky", 2), ("wrong", 3), ("plain", 19)];
    let task = |kind: &str, number: usize| match kind {
        "chain" if !number.is_multiple_of(5) => format!("chain-{number}\nafter = ['chain-{}']", number - 1),
        _ => format!("{kind}-{number}"),
    };
    kinds.iter().flat_map(|&(kind, count)| (0..count).map(move |number| task(kind, number))).collect()
}

/// Kills the daemon each time that a seeded random number of events has been journalled. Returns how often it did.
fn kill_repeatedly(sandbox: &Sandbox, is_done: &AtomicBool) -> usize {
    let (mut random, mut kills) = (1_u64, 0);
    while !is_done.load(Ordering::SeqCst) {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        sandbox.daemon();
        let head = text(&sandbox.get("/api/v1/events?tail=1").data()["next_cursor"]).parse::<u64>().unwrap();
        let page = sandbox
            .get(&format!("/api/v1/events?after={}&limit=1&wait=2", head + (random >> 33) % 100))
            .data();
        if page["items"][0].is_object() {
            sandbox.kill_daemon();
            kills += 1;
        }
    }
    kills
}

#[test]
fn fifty_tasks_drain_under_random_kills() {
    let (sandbox, backlog) = (repository(PROJECT_FILE), backlog());
    declare_worker(&sandbox, WORKER);
    import(&sandbox, &Vec::from_iter(backlog.iter().map(String::as_str)));
    sandbox.coyard("fleet start mine --integrate --agents 6 --timeout 15s".split(' ')).ok();
    let is_done = AtomicBool::new(false);
    let (status, kills) = std::thread::scope(|scope| {
        let killer = scope.spawn(|| kill_repeatedly(&sandbox, &is_done));
        // It exits 7 while there is more to do.
        let mut waits = (0..20).map(|_| sandbox.coyard(["fleet", "wait", "--wait", "20s"]).run().status);
        let status = waits.find(|&status| status != 7);
        is_done.store(true, Ordering::SeqCst);
        (status, killer.join().unwrap())
    });
    let summary = sandbox.coyard(["fleet", "status"]).ok().printed("49 landed, 1 for attention").stdout();
    assert!(
        backlog.len() == 50 && status == Some(5) && kills >= 10,
        "{status:?} after {kills} kills: {summary}"
    );
    needs_attention(&sandbox, "never-0", "attempts_used", "exited with status 1 (`coyard logs ");

    let git = |line: &str| sandbox.shell(line).ok().stdout();
    for name in backlog.iter().filter_map(|task| task.lines().next()).filter(|name| *name != "never-0") {
        assert_eq!(sandbox.read(name), format!("{name}\n"));
        assert_eq!(git(&format!("git log --oneline main -- {name}")).lines().count(), 1, "{name}");
    }
    assert_eq!(git("cat shared*").lines().count(), 8);
    assert_eq!(git("git status --porcelain"), "");

    let (passed, tips) = (sandbox.read("../passed"), git("git log --walk-reflogs --format=%T main"));
    let tips = Vec::from_iter(tips.lines());
    assert!(tips.len() > 5 && tips[..tips.len() - 1].iter().all(|tree| passed.contains(tree)), "{tips:?}");

    // No provider was started twice, and only trouble used more than one worker.
    let agents = sandbox.read("../agents");
    assert_eq!(BTreeSet::from_iter(agents.lines()).len(), agents.lines().count());
    let started = sandbox.read("../started");
    let workers = |kind: &str| started.lines().filter(|task| task.starts_with(kind)).count();
    assert_eq!(["plain", "chain", "flaky", "hangs", "wrong", "never"].map(workers), [19, 15, 4, 4, 6, 3]);
    assert!(workers("clash") > 8 && column(&sandbox.coyard(["agent", "list"]).data(), "name").is_empty());
}
