//! A command's terminal, beside other programs that stand between a terminal and a command.

use std::time::Duration;

use crate::harness::{Report, Target, contender, rival, stopwatch};
use crate::support::{Coyard, Sandbox, Terminal, installed};

const ECHO: &str = "stty raw -echo; echo ready; exec cat";

pub fn run(report: &mut Report) {
    let sandbox = Sandbox::new();
    let on_terminal =
        |program: Coyard| Terminal::run(program.env("TERM", "xterm-256color").env("SHELL", "/bin/sh"));
    let coyard = |script: &str| sandbox.coyard(["run", "--parallel", "--", "sh", "-c", script]);
    let script = |line: &str| sandbox.program("script").args(["-qec", line, "/dev/null"]);
    let tmux = || sandbox.program("tmux").args(["-f", "/dev/null", "-S", "tmux.sock"]);

    let echo = |name: &str, program: Option<Coyard>| {
        let terminal = program.map(|program| {
            let mut terminal = on_terminal(program);
            terminal.shows("ready");
            std::cell::RefCell::new(terminal)
        });
        rival(name, terminal, |terminal| {
            // As a person types, so that every process has gone to sleep.
            std::thread::sleep(Duration::from_millis(5));
            stopwatch(|| drop(terminal.borrow_mut().types("~").shows("~")))
        })
    };
    let contenders = [
        echo("coyard", Some(coyard(ECHO))),
        echo("tmux", installed("tmux").map(|_| tmux().args(["new-session", ECHO]))),
        echo("script", installed("script").map(|_| script(ECHO))),
        echo("direct", Some(sandbox.shell(ECHO))),
    ];
    report.compare("a key's echo", Target::Ratio(1.0), 300, contenders);
    installed("tmux").map(|_| tmux().args(["kill-server"]).run());

    let flood = format!("seq {}", if cfg!(debug_assertions) { 300_000 } else { 3_000_000 });
    let time = |program| stopwatch(|| drop(on_terminal(program).finish(0)));
    let contenders = [
        contender("coyard", || time(coyard(&flood))),
        rival("script", installed("script"), |_| time(script(&flood))),
        contender("direct", || time(sandbox.shell(&flood))),
    ];
    report.compare(&flood, Target::Ratio(1.0), 5, contenders);
}
