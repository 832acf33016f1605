//! Readers that close the pipe, and descriptors beside the standard three.

use std::process::Stdio;

use crate::helpers::*;
use crate::support::*;

#[test]
fn a_reader_that_closes_the_pipe_ends_the_command() {
    let sandbox = Sandbox::new();
    let script = "{ coyard run -- sh -c 'while echo y; do sleep .01; done'; echo $? >status; } | head -n 1";
    let output = sandbox.shell(script).ok();
    assert_eq!([output.stdout(), output.stderr(), sandbox.read("status")], ["y\n", "", "141\n"]);

    let ignores = "trap '' PIPE; while echo y 2>/dev/null; do sleep .01; done; echo tidied >&2";
    sandbox.write("ignores", ignores);
    assert_eq!(sandbox.shell("coyard run -- sh ignores | head -n 1").ok().stderr(), "tidied\n");
    assert_eq!(sandbox.operation("last")["state"], "succeeded");
}

/// GNU's `tail` watches its output, so this ends with no further write.
#[cfg(target_os = "linux")]
#[test]
fn tail_ends_when_head_does() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "line\n");
    assert_eq!(sandbox.shell("coyard run -- tail -f log | head -n 1").ok().stdout(), "line\n");
    sandbox.sh(&["--if-idle"], "true").ok();
}

/// A script that goes on printing until the file `stop` exists.
const CHATTY: &str = "echo $$ >pid; until [ -e stop ]; do echo y; sleep .01; done";

#[test]
fn a_keyed_command_goes_on_without_its_reader() {
    let sandbox = Sandbox::new();
    sandbox.write("chatty", CHATTY);
    sandbox.shell("coyard run --key only-once -- sh chatty | head -n 1; touch stop").ok();
    assert_eq!(sandbox.ended("last")["state"], "succeeded");
}

#[test]
fn a_command_goes_on_when_its_caller_is_abandoned() {
    // As a tool call that times out loses its shell, and an ssh session both its pipes.
    for (redirection, kills_shell) in [("2>&1", true), ("", false)] {
        let sandbox = Sandbox::new();
        sandbox.write("chatty", CHATTY);
        let call = format!("sh -c 'echo $$ >caller; exec coyard run -- sh chatty' {redirection}; :");
        let mut shell =
            sandbox.shell(&call).command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        std::io::Read::read_exact(shell.stdout.as_mut().unwrap(), &mut [0; 2]).unwrap();
        let caller = sandbox.process("caller");
        if kills_shell {
            shell.kill().unwrap();
            shell.wait().unwrap();
        }
        drop((shell.stderr.take(), shell.stdout.take()));
        caller.await_exit();
        shell.wait().unwrap();
        sandbox.write("stop", "");
        assert_eq!(sandbox.ended("last")["state"], "succeeded");
    }
}

#[test]
fn inherited_descriptors_reach_every_step() {
    let sandbox = Sandbox::new();
    let substitution = "echo a | { echo b | coyard run -- cat /dev/fd/7 /dev/fd/8 8<&0 </dev/null; } 7<&0";
    assert_eq!(sandbox.shell(substitution).ok().stdout(), "a\nb\n");
    sandbox.write(
        "coyard.toml",
        "[actions.two]\nsteps = [{ name = 'a', run = 'echo 1 >&3' }, { name = 'b', run = 'echo 2 >&3' }]",
    );
    sandbox.shell("coyard do two 3>report").ok();
    assert_eq!(sandbox.read("report"), "1\n2\n");
}

#[test]
fn a_command_never_runs_without_its_descriptors() {
    let sandbox = Sandbox::new();
    sandbox.write("data", "data");
    sandbox.coyard(["queue", "pause"]).ok();
    let call = |flags: &str| format!("coyard run {flags} -- sh -c 'cat <&5' 5<data");
    let mut waiting = sandbox.shell(&call("")).spawn();
    waiting.says("paused");
    sandbox.shell(&call("--key left-behind --wait 1ms")).run().exits(7);
    let left = sandbox.last_id();
    sandbox.kill_daemon();
    // Other descriptors will not do.
    sandbox.sh(&["--key", "left-behind", "--wait", "1ms"], "cat <&5").input("other").run();
    sandbox.coyard(["queue", "resume"]).ok();
    waiting.finish().exits(0).printed("data");
    assert_eq!(sandbox.ended(&left)["failure"]["code"], "INPUT_LOST");
    mentions(&sandbox.coyard(["op", "retry", &left]).input("other").error(5), "descriptor 5");
    sandbox.shell(&format!("coyard op retry {left} 5<data")).ok().printed("data");
}
