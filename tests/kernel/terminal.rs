//! What a person at a terminal sees.

use crate::helpers::text;
use crate::support::*;

#[test]
fn colour_is_for_terminals_that_want_it() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").ok();
    let list = || sandbox.coyard(["op", "list"]);
    assert!(Terminal::run(list()).finish(0).contains("\x1b[32msucceeded"));
    assert!(!Terminal::run(list().env("NO_COLOR", "1")).finish(0).contains('\x1b'));
    assert!(!list().ok().stdout().contains('\x1b'));
}

#[test]
fn a_table_is_aligned_and_fits_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "true").ok();
    sandbox.sh(&[], &format!("exit 3 # {}", "long ".repeat(50))).run();
    let table = Terminal::run(sandbox.coyard(["op", "list"]).env("NO_COLOR", "1")).finish(0);
    let columns: Vec<_> =
        table.lines().map(|line| line.find("WHAT").or(line.find("sh -c")).unwrap()).collect();
    assert_eq!(columns, [columns[0]; 3]);
    assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
}

#[test]
fn stored_escape_sequences_stay_text() {
    let sandbox = Sandbox::new();
    let hostile = "\x1b]0;title\x07\u{9b}2J\u{202e}\r<script>";
    let (project, mut latch) = (sandbox.directory(hostile), sandbox.latch("shown"));
    let script = format!("echo '{hostile}' | tr -d '\\r'; {}", latch.wait());
    sandbox.detach_in(&project, &["--label", hostile], &script);
    latch.reached();
    let mut outputs = vec![sandbox.sh(&["--wait", "10ms"], &script).cwd(&project).run().exits(7)];
    for words in
        [&["op", "list", "-A"][..], &["op", "show", "last"], &["status"], &["events", "-A"], &["audit"]]
    {
        outputs.push(sandbox.coyard(words).cwd(&project).ok().printed("<script>"));
    }
    for output in outputs {
        let all = output.stdout() + &output.stderr();
        assert!(!all.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{all:?}");
    }
}

#[test]
fn a_wait_shows_live_progress_which_is_erased_before_the_output() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let mut caller = Terminal::run(sandbox.sh(&[], "echo mine"));
    caller.shows("waiting for");
    let mut waiter = Terminal::run(sandbox.coyard(["op", "wait", "--all"]));
    waiter.shows("0/2");
    held.latch.release();
    assert!(caller.finish(0).ends_with("\r\x1b[Kmine\r\n"));
    assert!(waiter.finish(0).ends_with("\r\x1b[K2 operations succeeded\r\n"));
}

#[test]
fn ctrl_c_cancels_unless_the_caller_was_started_ignoring_it() {
    let sandbox = Sandbox::new();
    let mut foreground = Terminal::run(sandbox.sh(&["--no-terminal"], "echo ready; exec sleep 300"));
    foreground.shows("ready");
    foreground.types("\x03").shows("^C");
    assert!(foreground.finish(128 + libc::SIGINT).contains("cancelled"));

    // This is how a script starts what it runs in the background.
    sandbox.coyard(["queue", "pause"]).ok();
    let mut background = Terminal::run(sandbox.shell("trap '' INT; exec coyard run -- true"));
    background.shows("paused");
    background.types("\x03").shows("^C");
    sandbox.coyard(["queue", "resume"]).ok();
    assert!(!background.finish(0).contains("cancel"));
}

#[test]
fn wide_tables_give_up_text_and_keep_ids_states_and_links() {
    let sandbox = Sandbox::new();
    let (project, long) = (sandbox.directory(&format!("{}end", "deep/".repeat(12))), "long ".repeat(20));
    let services = "web = { run = 'exec sleep 1000', port = 'auto' }\n\
                    worker = { run = 'exit 0', ready = { output = 'never' } }";
    std::fs::write(project.join("coyard.toml"), format!("[services]\n{services}")).unwrap();
    sandbox.coyard(["up"]).cwd(&project).run().exits(5);
    let running = sandbox.detach_in(&project, &["--label", &long], &format!("sleep 300 # {long}"));
    sandbox.detach_in(&project, &[], &format!("true # {long}"));
    let short = &running[running.len() - 8..];
    let tables = [
        (&["status"][..], format!("waits for {short}")),
        (&["status"], "services: 1 running, 1 failed (worker)".to_owned()),
        (&["ps", "-A"], text(&sandbox.coyard(["ps"]).cwd(&project).data()["items"][0]["link"])),
        (&["op", "list", "-A"], "/end  ".to_owned()),
        (&["audit", "-A"], "partially_succeeded".to_owned()),
    ];
    for (words, kept) in tables {
        let table = Terminal::run(sandbox.coyard(words).cwd(&project).env("NO_COLOR", "1")).finish(0);
        println!("{table}");
        // The first line of `status` is the project's whole path.
        assert!(table.contains(&kept) && table.lines().skip(1).all(|line| line.chars().count() <= 80));
    }
}

#[test]
fn the_way_to_the_next_page_comes_below_a_table() {
    let sandbox = Sandbox::new();
    sandbox.shell("coyard run true; coyard run true").ok();
    for words in [&["op", "list"][..], &["audit"]] {
        let table = Terminal::run(sandbox.coyard(words).args(["--limit", "1"])).finish(0);
        assert!(table.lines().last().unwrap().contains("add --after"), "{table}");
        sandbox.coyard(words).args(["--limit", "1"]).ok().said("add --after");
    }
}
