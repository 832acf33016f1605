//! Standard input is lent to the command, and lent again after a restart.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use crate::helpers::*;
use crate::support::*;

#[test]
fn pipes_and_files_reach_the_command() {
    let sandbox = Sandbox::new();
    let bytes = Dice(1).bytes(1 << 20);
    assert!(sandbox.coyard(["run", "--", "cat"]).input(bytes.clone()).ok().out == bytes);
    let file = File::open(sandbox.write("file", "from a file")).unwrap();
    assert_eq!(sandbox.coyard(["run", "--", "cat"]).stdin(file).ok().stdout(), "from a file");
}

#[test]
fn an_open_silent_pipe_or_a_closed_input_holds_nothing_up() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "echo done").stdin(Stdio::piped()).ok().printed("done");
    sandbox.shell("coyard run -- cat <&-").ok();
}

#[test]
fn a_loop_keeps_the_input_that_the_command_does_not_read() {
    let sandbox = Sandbox::new();
    sandbox.write("lines", "a\nb\nc\nd\n");
    let piped = sandbox.shell("cat lines | while read x; do coyard run -- echo $x; done").ok();
    assert_eq!(piped.stdout(), "a\nb\nc\nd\n");
    let pairs =
        sandbox.shell("while read x; do coyard run -- sh -c 'read y; echo $0$y' $x; done < lines").ok();
    assert_eq!(pairs.stdout(), "ab\ncd\n");
}

#[test]
fn a_writer_learns_when_the_command_stops_reading() {
    assert_eq!(Sandbox::new().shell("yes | coyard run -- head -n 1").ok().stdout(), "y\n");
}

#[test]
fn a_detached_command_gets_empty_input() {
    let sandbox = Sandbox::new();
    let script =
        "echo kept | { coyard run --detach -- sh -c 'cat > got' > id; coyard op wait last >&2; cat; }";
    assert_eq!(sandbox.shell(script).ok().stdout(), "kept\n");
    assert_eq!(sandbox.read("got"), "");
}

#[test]
fn a_waiting_caller_lends_its_input_to_each_new_daemon() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let mut caller = sandbox.coyard(["run", "--", "cat"]).stdin(Stdio::piped()).spawn();
    let mut pipe = caller.stdin.take().unwrap();
    caller.says("paused");
    pipe.write_all(b"before, ").unwrap();
    sandbox.coyard(["daemon", "restart"]).ok();
    caller.says("paused");
    sandbox.kill_daemon();
    caller.says("paused");
    pipe.write_all(b"after").unwrap();
    drop(pipe);
    sandbox.coyard(["queue", "resume"]).ok();
    assert_eq!(caller.finish().exits(0).stdout(), "before, after");
}

#[test]
fn a_command_never_runs_without_its_input_but_no_input_is_never_lost() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let leave = |caller: Coyard| {
        caller.run().exits(7);
        sandbox.last_id()
    };
    let run = |name: &str| sandbox.sh(&["--wait", "1ms"], &format!("cat; echo {name} >> ran"));
    let piped = leave(run("piped").input("data"));
    let null = leave(run("null"));
    let dry = leave(sandbox.shell("true | { cat; coyard run --wait 1ms -- sh -c 'cat; echo dry >> ran'; }"));
    sandbox.kill_daemon();
    sandbox.coyard(["queue", "resume"]).ok();
    assert_eq!(sandbox.ended(&piped)["failure"]["code"], "INPUT_LOST");
    sandbox.coyard(["op", "wait", &null, &dry]).ok();
    assert_eq!(sandbox.read("ran"), "null\ndry\n");

    mentions(&sandbox.coyard(["op", "retry", &piped]).error(5), "standard input");
    sandbox.coyard(["op", "retry", &piped]).input("again").ok().printed("again");
}
