//! The queries that were added for the page.

use crate::support::*;

fn search(sandbox: &Sandbox, query: &str) -> Value {
    sandbox.get(&format!("/api/v1/log-search?operation_id=last&{query}")).data()
}

fn line(start: usize, end: usize) -> Value {
    json!({ "line": { "start_offset": start, "end_offset": end }, "next_offset": null })
}

#[test]
fn a_search_steps_through_lines_whatever_their_case_and_colours() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["run", "--", "printf", r"fine\n\033[1;31mError\033[0m: one\nfine\nerror: two"]).ok();
    let nothing = json!({ "line": null, "next_offset": null });
    assert_eq!(search(&sandbox, "text=ERROR:"), line(5, 27));
    assert_eq!(search(&sandbox, "text=error:&offset=27"), line(32, 42));
    assert_eq!(search(&sandbox, "text=error:&offset=18446744073709551615"), nothing);
    assert_eq!(search(&sandbox, "text=error:&backward"), line(32, 42));
    assert_eq!(search(&sandbox, "text=error:&backward&offset=32"), line(5, 27));
    assert_eq!(search(&sandbox, "text=error:&backward&offset=5"), nothing);
    assert_eq!(search(&sandbox, "text=31m"), nothing);
    let empty = sandbox.get("/api/v1/log-search?operation_id=last&text=").error(400);
    assert_eq!(empty["details"]["argument"], "text");

    sandbox.coyard(["run", "--", "printf", r"a\033(B\033[mb\033]8;;x\033\\c\033]8;;\007d"]).ok();
    assert_eq!(search(&sandbox, "text=abcd"), line(0, 24));
}

#[test]
fn a_long_search_is_continued_and_finds_text_that_lies_across_its_pause() {
    let sandbox = Sandbox::new();
    let before = (16 << 20) - 2;
    sandbox.ended(&sandbox.detach(&[], &format!("yes | head -c {before}; echo needle; echo haystack")));
    assert_eq!(search(&sandbox, "text=needle"), line(before, before + 7));
    assert_eq!(search(&sandbox, "text=haystack"), json!({ "line": null, "next_offset": 16 << 20 }));
    assert_eq!(
        search(&sandbox, &format!("text=haystack&offset={}", 16 << 20)),
        line(before + 7, before + 16)
    );
}

#[test]
fn a_search_covers_what_is_still_kept() {
    let sandbox = Sandbox::new();
    sandbox.settings("max_output = \"1MiB\"");
    sandbox.ended(&sandbox.detach(&[], "echo needle; yes | head -c 20000000; echo needle"));
    assert_eq!(search(&sandbox, "text=needle"), line(20_000_007, 20_000_014));
    assert_eq!(search(&sandbox, "text=needle&backward&offset=20000007")["next_offset"], Value::Null);
}

#[test]
fn the_latest_line_can_be_waited_for() {
    let sandbox = Sandbox::new();
    let (mut first, second) = (sandbox.latch("first"), sandbox.latch("second"));
    let id =
        sandbox.detach(&[], &format!(r"echo one; {}; printf '10%%\r20%%'; {}", first.wait(), second.wait()));
    let mut revision = String::new();
    let mut next = || {
        let lines = sandbox.get(&format!("/api/v1/latest-lines?after={revision}&wait=50")).data();
        assert_ne!(lines["revision"], revision);
        revision = lines["revision"].as_str().unwrap().to_owned();
        lines["items"].clone()
    };
    while next() != json!([{ "operation_id": id, "line": "one" }]) {}
    first.release();
    while next()[0]["line"] != "20%" {}
}

#[test]
fn the_timeline_has_work_that_is_active_or_ended_lately() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("running");
    let ids = ["true", &latch.wait(), "true"].map(|script| sandbox.detach(&[], script));
    latch.reached();
    sandbox.coyard(["queue", "pause"]).ok();
    let bars = |within: &str| {
        let timeline = sandbox.get(&format!("/api/v1/timeline?within={within}")).data();
        let items = timeline["items"].as_array().unwrap().iter();
        items.map(|bar| bar["id"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(bars("1h"), ids);
    assert_eq!(bars("0s"), ids[1..]);
    assert_eq!(sandbox.get("/api/v1/projects").data()["items"], json!([sandbox.project]));
}

#[test]
fn outcomes_are_ordered_by_their_end_and_failures_are_all_counted() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("early");
    let early = sandbox.detach(&["--parallel"], &format!("{}; false", latch.wait()));
    let later = [(); 6].map(|()| sandbox.ended(&sandbox.detach(&[], "false")));
    latch.reached().release();
    sandbox.ended(&early);
    assert_eq!(sandbox.coyard(["status"]).data()["projects"][0]["recent"][0]["id"], early);

    let failures =
        |query: &str| sandbox.get(&format!("/api/v1/failures{query}")).data()["projects"][0].take();
    let all = failures("");
    assert_eq!((&all["total"], &all["items"][0]["id"]), (&json!(7), &json!(early)));
    assert_eq!(failures(&format!("?since={}", later[4]["finished_at"].as_str().unwrap()))["total"], 2);
}
