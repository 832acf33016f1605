//! What the completion scripts are told. `tests/all` tries the scripts in real shells.

use crate::support::*;

/// The case and then the choices for the last word of `line`, without their descriptions.
fn complete(sandbox: &Sandbox, line: &str) -> String {
    let answer = sandbox.coyard(["completions", "bash", "--", "coyard"]).args(line.split(' ')).ok().stdout();
    answer.lines().map(|line| line.split('\t').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn commands_options_and_values_complete_without_a_daemon() {
    let sandbox = Sandbox::new();
    sandbox.settings("[gates]\ngpu = 2\n");
    sandbox.write("coyard.toml", "actions.test.run = 'true'\nservices.web.run = 'true'\n");
    for (line, expected) in [
        ("dae", "words daemon"),
        ("--json --project /elsewhere op li", "words list"),
        ("run --det", "words --detach"),
        ("op list --ke", "words"),
        ("op list -s fa", "words failed"),
        ("op list --state = fa", "words failed"),
        ("op list --state=fa", "words --state=failed"),
        ("run --gate ", "words gpu"),
        ("completions z", "words zsh"),
        ("do ", "words test"),
        ("up web ", "words web"),
        ("logs --service ", "words web"),
        ("integrate --strategy sq", "words squash"),
        ("task list --state su", "words submitted"),
        ("agent add ada --role ", "words worker lead"),
        ("inbox ", "words ack"),
        ("backup ", "files"),
        ("status --project ", "files"),
        ("run --label x -- ", "command 5"),
        ("run make --ver", "command 2"),
        ("op show ", "words"),
    ] {
        assert_eq!(complete(&sandbox, line), expected, "{line}");
    }
    assert!(!sandbox.home.exists());
}

#[test]
fn operations_complete_with_harmless_descriptions() {
    let sandbox = Sandbox::new();
    let id = sandbox.detach(&[], ": '\x1b[2J\nsecond\tline'");
    assert_eq!(complete(&sandbox, "op show "), format!("words {}", &id[id.len() - 8..]));
}

#[test]
fn each_shell_has_a_script() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.coyard(["completions", shell]).data()["text"].take();
        assert!(script.as_str().unwrap().contains(&format!("coyard completions {shell} --")));
    }
    sandbox.coyard(["completions", "csh"]).run().exits(2).said("bash, zsh, fish");
}
