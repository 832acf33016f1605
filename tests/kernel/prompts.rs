//! A command has its caller's terminal: prompts, modes, size and keys.

use crate::helpers::*;
use crate::support::*;

pub const DEPLOY: &str = "printf 'Proceed? [Y/n] '; read answer; echo \"answer=${answer:-Y}\"";

#[test]
fn a_prompt_waits_for_its_answer() {
    let sandbox = Sandbox::new();
    sandbox.write("coyard.toml", format!("[actions.deploy]\nrun = {DEPLOY:?}"));
    for caller in [sandbox.sh(&[], DEPLOY), sandbox.coyard(["do", "deploy"])] {
        let mut terminal = Terminal::run(caller);
        terminal.shows("Proceed? [Y/n] ");
        assert_eq!(terminal.types("n\r").shows("answer=n\r\n"), "n\r\n");
        terminal.finish(0);
        assert_eq!(sandbox.coyard(["logs"]).ok().stdout(), "Proceed? [Y/n] n\nanswer=n\n");
    }
}

#[test]
fn a_retry_has_the_terminal_of_its_own_caller() {
    let sandbox = Sandbox::new();
    sandbox.sh(&[], "test -t 0").run().exits(1);
    Terminal::run(sandbox.coyard(["op", "retry", &sandbox.last_id()])).finish(0);
}

#[test]
fn without_a_terminal_a_prompt_gets_end_of_input() {
    let sandbox = Sandbox::new();
    for flag in ["--no-terminal", "--json"] {
        Terminal::run(sandbox.sh(&[flag], "! read x && ! test -t 1 && ! cat /dev/tty")).finish(0);
    }
}

#[test]
fn exactly_the_streams_that_are_the_terminal_get_one() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "which",
        "for n in 0 1 2 3; do [ -t $n ] && printf $n >> found; done; printf 'o\\r\\n\\n'; echo e >&2",
    );
    let cases = [
        ("", "012", "o\r\r\n\r\ne\r\n", ""),
        ("3>&1 </dev/null", "123", "o\r\r\n\r\ne\r\n", ""),
        (">file", "02", "e\r\n", "o\r\n\n"),
        ("2>file", "01", "o\r\r\n\r\n", "e\n"),
        ("2>&1 | cat >file", "0", "", "o\r\n\ne\n"),
    ];
    for (redirection, found, shown, file) in cases {
        let script = format!(": >found >file; coyard run -- sh which {redirection}");
        assert_eq!(Terminal::run(sandbox.shell(&script)).finish(0), shown, "{redirection}");
        assert_eq!([sandbox.read("found"), sandbox.read("file")], [found, file], "{redirection}");
    }
}

#[test]
fn a_password_is_read_from_dev_tty_and_never_stored() {
    let sandbox = Sandbox::new();
    sandbox.write("ask", "exec 3<>/dev/tty; stty -echo <&3; printf Password: >&3; read p <&3; echo ${#p}");
    for redirection in ["", "</dev/null >out 2>&1; cat out", "| cat"] {
        let mut terminal = Terminal::run(sandbox.shell(&format!("coyard run -- sh ask {redirection}")));
        terminal.shows("Password:");
        terminal.types("correct-horse\r");
        assert_eq!(terminal.finish(0), "Password:13\r\n", "{redirection}");
    }
    assert!(!sandbox.stores("correct-horse"));
}

#[test]
fn size_and_modes_are_the_callers_and_are_restored() {
    let sandbox = Sandbox::new();
    let mut shell = sandbox.interactive_shell();
    let modes = shell.enters("stty erase '^H' -ixon; stty -g");
    assert_eq!(shell.enters("coyard run -- stty -g"), modes);
    shell.enters("coyard run -- sh -c 'stty raw -echo; kill -9 $$'");
    assert_eq!(shell.enters("stty -g"), modes);

    shell.types(
        "coyard run -- sh -c 'trap \"stty size; exit\" WINCH; stty size; while :; do sleep .05; done'\n",
    );
    shell.shows("24 80");
    shell.resize(30, 100);
    shell.shows("30 100");
    shell.shows(Terminal::PROMPT);

    sandbox.write("full-screen", "printf '\\033[?1049h\\033[?25l'; echo drawn; read x");
    shell.types("sh -c 'echo $$ >pid; exec coyard run -- sh full-screen'\n").shows("drawn");
    sandbox.process("pid").signal(libc::SIGTERM);
    assert!(shell.shows(Terminal::PROMPT).contains("\x1b[?1049l\x1b[?25h"));
    assert_eq!(shell.enters("stty -g"), modes);
}

#[test]
fn what_was_typed_ahead_reaches_the_command() {
    let sandbox = Sandbox::new();
    let mut held = sandbox.hold(&[]);
    let mut terminal = Terminal::run(sandbox.sh(&[], "wc -l > lines"));
    terminal.shows("waiting for");
    terminal.types("one\rtwo\r\x04").shows("two");
    held.latch.release();
    terminal.finish(0);
    assert_eq!(sandbox.read("lines").trim(), "2");
}

#[test]
fn what_the_command_did_not_read_is_the_shells_or_is_reported() {
    let sandbox = Sandbox::new();
    let (mut shell, mut latch) = (sandbox.interactive_shell(), sandbox.latch("busy"));
    sandbox.write("busy", format!("echo working; {}", latch.wait()));
    shell.types("coyard run -- sh busy\n").shows("working");
    shell.types("echo $((6 * 7))\r").shows("7))");
    latch.release();
    if !shell.shows(Terminal::PROMPT).contains("16 keys") {
        shell.shows("42");
    }
}

#[test]
fn a_flood_and_a_long_paste_lose_nothing() {
    let sandbox = Sandbox::new();
    let lines = |end: &str| (1..=100_000).map(|number| format!("{number}{end}")).collect::<String>();
    assert!(Terminal::run(sandbox.sh(&[], "seq 100000")).finish(0) == lines("\r\n"));
    assert!(sandbox.coyard(["logs"]).ok().stdout() == lines("\n"));

    let paste = lines("\n");
    let mut terminal =
        Terminal::run(sandbox.sh(&[], &format!("stty raw -echo; echo go; head -c {} >got", paste.len())));
    terminal.shows("go");
    terminal.types(&paste);
    terminal.finish(0);
    assert!(sandbox.read("got") == paste);
}

#[test]
fn output_that_follows_the_exit_is_shown() {
    let sandbox = Sandbox::new();
    assert_eq!(Terminal::run(sandbox.sh(&[], "(sleep .1; echo late) &")).finish(0), "late\r\n");
}

#[test]
fn the_steps_of_an_action_share_one_terminal() {
    let sandbox = Sandbox::new();
    let step = |name: &str| format!("{{ name = '{name}', run = 'printf {name}?; read x; echo got $x' }}");
    sandbox.write("coyard.toml", format!("[actions.two]\nsteps = [{}, {}]", step("first"), step("second")));
    let mut terminal = Terminal::run(sandbox.coyard(["do", "two"]));
    terminal.shows("first?");
    terminal.types("a\rb\r").shows("got a");
    terminal.shows("got b");
    assert_eq!(terminal.finish(0).matches("succeeded").count(), 2);
    assert_eq!(text(&sandbox.operation("last")["state"]), "succeeded");
}
