//! Leaving a terminal, and joining it again from another.

use super::prompts::DEPLOY;
use crate::helpers::*;
use crate::support::*;

fn attach(sandbox: &Sandbox, operand: &[&str]) -> Terminal {
    Terminal::run(sandbox.coyard(["attach"]).args(operand))
}

#[test]
fn a_prompt_outlives_a_hang_up_and_status_says_how_to_reach_it() {
    let sandbox = Sandbox::new();
    let mut first = Terminal::run(sandbox.sh(&[], &format!("echo earlier; {DEPLOY}; exit 3")));
    first.shows("Proceed?");
    first.hang_up();
    sandbox.event(|event| event["type"] == "operation.detached");
    let id = sandbox.last_id();
    sandbox
        .coyard(["status"])
        .ok()
        .printed("Proceed? [Y/n]")
        .printed(&format!("coyard attach {}", &id[id.len() - 8..]));

    let mut second = attach(&sandbox, &[]);
    second.shows("earlier\r\nProceed? [Y/n] ");
    second.types("n\r").shows("answer=n");
    assert_eq!(second.finish(3).matches("\nProceed?").count(), 1);
}

#[test]
fn ctrl_backslash_detaches_and_several_attach_at_once() {
    let sandbox = Sandbox::new();
    let mut first = Terminal::run(sandbox.sh(&[], "echo ready; while read line; do echo \"<$line>\"; done"));
    first.shows("ready");
    first.types("\x1c");
    assert!(first.finish(7).contains("coyard attach"));

    let id = sandbox.last_id();
    let [mut one, mut two] = [(); 2].map(|()| attach(&sandbox, &[&id]));
    one.types("a\r").shows("<a>");
    two.types("b\r").shows("<b>");
    one.shows("<b>");
    one.types("\x1c");
    one.finish(0);
    two.types("\x04");
    assert_eq!(two.finish(0).matches("<a>").count(), 1);
}

#[test]
fn a_detached_command_can_be_given_a_terminal_and_a_full_screen_redraws() {
    let sandbox = Sandbox::new();
    let script = "trap 'echo redrawn $(stty size)' WINCH; printf '\\033[?1049h\\033[6n%sing\\n' draw";
    let id = sandbox.detach(&["--terminal"], &format!("{script}; while :; do sleep .05; done"));
    sandbox.coyard(["logs", "--follow", &id]).spawn().prints("drawing");
    let mut terminal = attach(&sandbox, &[&id]);
    let before = terminal.shows("redrawn 24 80");
    assert!(before.contains("\x1b[?1049h") && !before.contains("\x1b[6n"), "{before:?}");
    assert!(!before.contains("drawing"), "what it drew was printed as text: {before:?}");
    terminal.types("\x1b[92;5u");
    assert!(terminal.finish(0).contains("\x1b[?1049l"));
}

#[test]
fn a_terminal_holds_through_a_crash_and_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.coyard(["queue", "pause"]).ok();
    let mut terminal = Terminal::run(
        sandbox.sh(&[], "stty -echo; echo ready; while read x; do echo \"<$x>\"; done; exit 4"),
    );
    terminal.shows("paused");
    sandbox.kill_daemon();
    sandbox.coyard(["queue", "resume"]).ok();
    terminal.shows("ready\r\n");
    sandbox.kill_daemon();
    assert_eq!(terminal.types("a\r").shows("<a>\r\n"), "");
    sandbox.coyard(["daemon", "restart"]).ok();
    let mut other = attach(&sandbox, &[]);
    other.types("b\r").shows("<b>");
    assert_eq!(terminal.shows("<b>\r\n"), "");
    terminal.types("\x04");
    assert!(terminal.finish(4).ends_with("<b>\r\n"));
    other.finish(4);
}

#[test]
fn repeating_a_key_joins_the_terminal_after_all_its_output() {
    let sandbox = Sandbox::new();
    let deploy = || Terminal::run(sandbox.sh(&["--key", "deploy-once"], DEPLOY));
    let mut first = deploy();
    first.shows("Proceed?");
    first.hang_up();
    let mut second = deploy();
    second.shows("Proceed? [Y/n] ");
    second.types("n\r").shows("answer=n");
    assert_eq!(second.finish(0).matches("Proceed?").count(), 1);
    assert!(deploy().finish(0).ends_with("Proceed? [Y/n] n\r\nanswer=n\r\n"));
}

#[test]
fn attach_says_why_it_cannot() {
    let sandbox = Sandbox::new();
    assert!(attach(&sandbox, &[]).finish(4).contains("nothing"));
    let plain = sandbox.hold(&["--parallel"]);
    assert!(attach(&sandbox, &[&plain.id]).finish(5).contains("logs"));
    let [one, two] = [(); 2].map(|()| sandbox.hold(&["--parallel", "--terminal"]));
    let choices = attach(&sandbox, &[]).finish(2);
    assert!([&one, &two].iter().all(|held| choices.contains(&held.id[held.id.len() - 8..])), "{choices}");
    sandbox.coyard(["attach", &one.id]).run().exits(2).said("needs a terminal");
    mentions(&sandbox.coyard(["attach", &one.id]).error(2), "--json");

    let token = text(&sandbox.coyard(["agent", "add", "ada", "--role", "lead"]).data()["token_file"]);
    let as_agent = Terminal::run(sandbox.coyard(["attach", &one.id]).env("COYARD_TOKEN_FILE", token));
    assert!(as_agent.finish(6).contains("its own"));
}

#[test]
fn a_service_has_a_terminal_unless_it_opts_out() {
    let sandbox = Sandbox::new();
    let watcher = "test -t 1 && echo coloured; echo watching; while read x; do echo \"<$x>\"; done";
    sandbox.write(
        "coyard.toml",
        format!(
            "[services.web]\nrun = '{watcher}'\nready = {{ output = 'watching' }}\nrestart = 'never'\n\
             [services.plain]\nrun = 'test -t 0 || test -t 1 || echo piped; exec sleep 300'\n\
             ready = {{ output = 'piped' }}\nterminal = false"
        ),
    );
    sandbox.coyard(["up"]).ok();
    sandbox.coyard(["daemon", "restart"]).ok();
    let mut terminal = attach(&sandbox, &[]);
    terminal.shows("coloured\r\nwatching");
    terminal.types("a\r").shows("<a>");
    assert!(attach(&sandbox, &["plain"]).finish(5).contains("no terminal"));
    sandbox.coyard(["down"]).ok();
    terminal.finish(0);
    assert!(!sandbox.coyard(["logs", "--service", "web"]).ok().printed("watching\n").stdout().contains('\r'));
}
