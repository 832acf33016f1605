//! Ctrl-C, Ctrl-Z, background jobs and pipelines, from a shell with job control.

use super::prompts::DEPLOY;
use crate::support::*;

#[test]
fn ctrl_c_is_sigint_and_cancels_only_a_command_that_dies_of_it() {
    let sandbox = Sandbox::new();
    let mut handles =
        Terminal::run(sandbox.sh(&[], "trap 'echo tidied' INT; echo ready; read x; echo again; read x"));
    handles.shows("ready");
    handles.types("\x03").shows("tidied");
    handles.types("\r\r");
    handles.finish(0);

    sandbox.write("slow", "echo ready; exec sleep 300");
    let mut shell = sandbox.interactive_shell();
    for redirection in ["", "| cat", "</dev/null"] {
        sandbox.write("twice", format!("for n in 1 2; do coyard run -- sh slow {redirection}; done"));
        shell.types("sh twice\n").shows("ready");
        assert!(!shell.types("\x03").shows(Terminal::PROMPT).contains("ready"), "{redirection}");
        let operation = sandbox.ended("last");
        assert_eq!((&operation["state"], &operation["exit_code"]), (&json!("cancelled"), &json!(130)));
    }
}

#[test]
fn ctrl_c_in_a_nested_call_cancels_the_enclosing_command_too() {
    let sandbox = Sandbox::new();
    let script = "coyard run -- sh -c 'read x; echo ready; exec sleep 300'; echo after";
    let mut terminal = Terminal::run(sandbox.sh(&[], script));
    terminal.types("\r").shows("ready");
    terminal.types("\x03");
    assert_eq!(terminal.finish(128 + libc::SIGINT).matches("was cancelled").count(), 2);
}

#[test]
fn ctrl_c_cancels_while_it_is_queued() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let mut terminal = Terminal::run(sandbox.sh(&[], "true"));
    terminal.shows("paused");
    terminal.types("\x03");
    assert!(terminal.finish(128 + libc::SIGINT).contains("was cancelled"));
}

#[test]
fn ctrl_z_stops_both_and_fg_resumes() {
    let sandbox = Sandbox::new();
    sandbox.write("deploy", format!("echo $$ >pid; {DEPLOY}"));
    let mut shell = sandbox.interactive_shell();
    let modes = shell.enters("stty -g");
    for redirection in ["", "| cat"] {
        shell.types(&format!("coyard run -- sh deploy {redirection}\n")).shows("Proceed?");
        assert!(shell.types("\x1a").shows(Terminal::PROMPT).contains("Stopped"), "{redirection}");
        #[cfg(target_os = "linux")]
        assert!(shell.enters("cat /proc/$(cat pid)/status").contains("T (stopped)"));
        assert_eq!(shell.enters("stty -g"), modes);
        shell.types("fg\n").shows("sh deploy");
        shell.types("n\n").shows("answer=n");
        shell.shows(Terminal::PROMPT);
    }
}

#[test]
fn a_background_job_prints_leaves_the_keys_to_the_shell_and_stops_to_ask() {
    let sandbox = Sandbox::new();
    let (mut shell, mut latch) = (sandbox.interactive_shell(), sandbox.latch("working"));
    sandbox.write("deploy", format!("echo working; {}; {DEPLOY}", latch.wait()));
    shell.types("coyard run -- sh deploy &\n").shows("working");
    shell.types("echo $((6 * 7))\n").shows("42");
    latch.release();
    shell.shows("Proceed?");
    // A shell reports a stopped job only before a prompt.
    while !shell.enters("sleep .05; jobs").contains("Stopped") {}
    shell.types("fg\n").shows("sh deploy");
    shell.types("n\n").shows("answer=n");
}

#[test]
fn a_pager_beside_it_gets_the_keys() {
    let sandbox = Sandbox::new();
    let mut latch = sandbox.latch("paged");
    sandbox.write(
        "pager",
        "read line; stty -icanon </dev/tty; echo \"$line:\"; head -c1 /dev/tty >key; echo quit",
    );
    sandbox.write("long", format!("echo text; {}", latch.wait()));
    let mut terminal = Terminal::run(sandbox.shell("coyard run -- sh long | { sh pager; cat; }"));
    terminal.shows("text:");
    terminal.types("q").shows("quit");
    latch.release();
    terminal.finish(0);
    assert_eq!(sandbox.read("key"), "q");
}
