//! Pages, their cursors, and the event journal.

use crate::helpers::*;
use crate::support::*;

fn page_through(sandbox: &Sandbox, words: &[&str], between_pages: impl Fn()) -> Vec<Value> {
    let (mut all, mut after) = (Vec::new(), Vec::new());
    loop {
        let page = sandbox.coyard(words).args(["--limit", "4"]).args(&after).data();
        assert!(items(&page).len() == 4 || page["has_more"] == false, "{page}");
        all.extend(items(&page));
        if page["has_more"] == false {
            return all;
        }
        after = vec!["--after".to_owned(), text(&page["next_cursor"])];
        between_pages();
    }
}

#[test]
fn pages_add_up_to_the_whole_even_while_it_grows() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["batch", "--wait", "1m", "-"]).input("true\nfalse\n".repeat(4)).error(5);
    for words in [&["events"][..], &["audit"], &["op", "list"], &["op", "list", "--state", "failed"]] {
        assert_eq!(page_through(&sandbox, words, || {}), items(&sandbox.coyard(words).data()), "{words:?}");
    }
    let whole = sandbox.list(&[]);
    assert_eq!(page_through(&sandbox, &["op", "list"], || _ = sandbox.detach(&[], "true")), whole);
}

#[test]
fn a_cursor_belongs_to_one_command_and_one_subject() {
    let sandbox = Sandbox::new();
    sandbox.directory("other");
    let [a, b] = [(); 2].map(|()| text(&sandbox.sh(&[], "echo x").data()["operation"]["id"]));
    let readers = [
        &["op", "list"][..],
        &["op", "list", "--project", "../other"],
        &["audit"],
        &["audit", &a],
        &["logs", &a],
        &["logs", &b],
        &["events"],
    ];
    for giver in readers {
        let cursor = text(&sandbox.coyard(giver).data()["next_cursor"]);
        for taker in readers {
            let reading = sandbox.coyard(taker).args(["--after", &cursor]);
            match giver == taker {
                true => assert_eq!(reading.data()["items"], json!([])),
                false => assert_eq!(reading.error(2)["details"]["argument"], "after"),
            }
        }
    }
}

#[test]
fn a_page_is_bounded_in_bytes() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    sandbox.coyard(["batch", "-"]).input(format!(": {}\n", "x".repeat(100_000)).repeat(30)).ok();
    let output = sandbox.coyard(["op", "list", "--state", "queued"]).json().ok();
    assert!(output.out.len() < 2 << 20);
    assert_eq!(output.envelope()["data"]["has_more"], true);
}

#[test]
fn lists_cover_the_project_and_reading_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sh(&["--label", "here"], "true").ok();
    sandbox.sh(&["--label", "there"], "false").cwd(sandbox.directory("other")).run();
    let journal = || sandbox.coyard(["events", "--all-projects"]).data();
    let before = journal();
    assert_eq!(each(&sandbox.list(&[]), "label"), ["here"]);
    assert_eq!(each(&sandbox.list(&["--all-projects"]), "label"), ["there", "here"]);
    assert_eq!(each(&sandbox.list(&["--all-projects", "--state", "FAILED"]), "label"), ["there"]);
    assert!(sandbox.list(&["--label", "there"]).is_empty());
    assert!(
        items(&sandbox.coyard(["events"]).data())
            .iter()
            .all(|event| event["project"] == json!(sandbox.project))
    );
    assert_eq!(journal(), before);
}

#[test]
fn following_events_has_no_gap_or_repeat_across_restarts() {
    let sandbox = Sandbox::new();
    let mut follower = sandbox.coyard(["events", "--follow"]).json().spawn();
    for round in 0..3 {
        sandbox.sh(&[], "true").ok();
        follower.prints("operation.succeeded");
        match round {
            0 => sandbox.kill_daemon(),
            1 => _ = sandbox.coyard(["daemon", "restart"]).ok(),
            _ => follower.signal(libc::SIGKILL),
        }
    }
    let pages = follower.finish().stdout();
    let seen: Vec<_> =
        pages.lines().flat_map(|line| items(&serde_json::from_str::<Value>(line).unwrap()["data"])).collect();
    assert_eq!(seen, items(&sandbox.coyard(["events"]).data()));
    assert!(seen.is_sorted_by(|a, b| a["sequence"].as_u64() < b["sequence"].as_u64()));
}
