//! Reading, checking and locking `coyard.toml`.

use std::os::unix::fs::PermissionsExt;

use crate::helpers::{project, steady, text};
use crate::support::{Sandbox, json};

#[test]
fn init_writes_a_file_that_works_and_never_overwrites_one() {
    let sandbox = Sandbox::new();
    sandbox
        .shell("umask 077; coyard daemon start; umask 022; coyard init --key first-init")
        .ok()
        .printed("wrote");
    let mode = sandbox.project.join("coyard.toml").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o644);
    sandbox.coyard(["do", "hello"]).ok().printed("Hello from coyard");

    // Every example in it is valid too.
    let is_example = |line: &&str| line.starts_with(['[', ']', ' ']) || line.split(' ').nth(1) == Some("=");
    let written = sandbox.read("coyard.toml");
    let lines = written.lines().map(|line| line.strip_prefix("# ").filter(is_example).unwrap_or(line));
    let uncommented = Vec::from_iter(lines).join("\n");
    sandbox.declare(&uncommented);
    sandbox.write(".env", "");
    assert_eq!(sandbox.coyard(["config", "check"]).data()["services"], json!(["cache", "web"]));

    assert_eq!(sandbox.coyard(["init", "--key", "first-init"]).data()["replayed"], true);
    sandbox.coyard(["init"]).error(5);
    assert_eq!(sandbox.read("coyard.toml"), uncommented);
}

#[test]
fn a_fault_names_the_file_the_line_and_the_fix() {
    let faults = [
        ("[actions.a]\nrun = 'x'\ntimout = '1s'", 3, "did you mean `timeout`?"),
        ("\n[service.a]\nrun = 'x'", 2, "did you mean `services`?"),
        ("[actions.a]\nrun = 'x", 2, "string"),
        ("[actions.a]\nrun = ['sleep', 5]", 2, r#"["sleep", "5"]"#),
        ("[actions.a]\nrun = ' '", 2, "empty"),
        ("\n[actions.a]\ndescription = 'x'", 2, "needs `run` or `steps`"),
        ("[actions.a]\nsteps = [{ name = 'a', run = 'x' }]\nretries = 1", 3, "belongs in a step"),
        ("[actions.a]\nsteps = [\n{ name = 'a', run = 'x' },\n{ name = 'a', run = 'x' },\n]", 4, "two steps"),
        ("[actions.a]\nrun = 'x'\ntimeout = 'soon'", 3, "not a duration"),
        ("[actions.a]\nrun = 'x'\ngates = ['a b']", 3, "cannot name a gate"),
        ("[services.'../a']\nrun = 'x'", 1, "cannot name a service"),
        (
            "[services.cache]\nrun = 'x'\n[services.b]\nrun = 'x'\nneeds = [\n'cahce']",
            6,
            "did you mean `cache`?",
        ),
        ("[services.a]\nrun = 'x'\nneeds = ['b']\n[services.b]\nrun = 'x'\nneeds = ['a']", 3, "a -> b -> a"),
        ("[services.a-b]\nrun = 'x'\n[services.a_b]\nrun = 'x'", 3, "spelled alike"),
        ("[services.a]\nrun = 'x'\nport = 70000", 3, "1 to 65535"),
        ("[services.a]\nrun = 'x'\nport = 81\n[services.b]\nrun = 'x'\nport = 81", 6, "has port 81 too"),
        ("[services.a]\nrun = 'x'\nready = { port = true }", 3, r#"add port = "auto""#),
        ("[services.a]\nrun = 'x'\nready = 'Ready'", 3, "a table such as"),
        ("[services.a]\nrun = 'x'\nready = { output = 'a', command = 'b' }", 3, "only one of"),
        ("[services.a]\nrun = 'x'\nport = 'auto'\nready = { http = '@example.invalid/' }", 4, "/health"),
        ("[services.a]\nrun = 'x'\nrestart = 'on_failure'", 3, "did you mean `on-failure`?"),
        ("[services.a]\nrun = 'x'\nstop_signal = 'STOP'", 3, "SIGINT"),
        ("[services.a]\nrun = 'x'\noneshot = true\nrestart = 'always'", 4, "on-failure"),
        ("[actions]\ntest = 'cargo test'", 2, "{ run = 'cargo test' }"),
        ("[actions.a]\nsteps = ['a', 'b']", 2, r#"[{ name = "build", run = "make" }]"#),
        ("[services.a]\nrun = 'x'\nrestart = true", 3, r#""on-failure" or "always""#),
        ("[actions.a]\nrun = 'x'\ntimeout = 45", 3, r#"such as "45s""#),
        ("[[actions.a.steps]]\nname = 'a'\nrun = 'x'\ntimeout = 45", 4, r#"such as "45s""#),
        ("[actions.a]\nrun = 'x'\ngates = 'heavy'", 3, "['heavy']"),
        ("[services.a]\nrun = 'x'\nready = { port = 3000 }", 3, "the service's own `port`"),
        ("[actions.a]\ncmd = 'x'", 2, "did you mean `run`?"),
        ("[services.a]\ncommand = 'x'", 2, "did you mean `run`?"),
        ("[services.a]\nrun = 'x'\ndepends_on = ['b']", 3, "did you mean `needs`?"),
        ("[env]\nA = 'x'\nenv_file = '.env'", 3, "belongs at the top"),
        ("[actions.a]\nrun = 'x'\nenv_file = '.env'", 3, "belongs at the top"),
        ("[env]\nA = '${B:=c}'", 2, "a reference reads"),
        ("[actions.a]\nrun\u{a0}= 'x'", 2, "a no-break space (U+00A0)"),
        ("[actions.a]\nrun = “x”", 2, "a curly quote"),
        (
            "[services.web]\nrun = 'x'\nport = 81\n[actions.a]\nrun = 'curl :$COYARD_PORT_WBE'",
            5,
            "did you mean `web`?",
        ),
        ("[services.web]\nrun = 'x'\nport = 81\n[env]\nA = '${COYARD_PORT_WBE}'", 5, "did you mean `web`?"),
        ("[services.web]\nrun = 'x $COYARD_PORT_WEB'", 2, "no service called `web` has a port"),
        (
            "[actions.a]\nsteps = [{ action = 'b' }]\n[actions.b]\nsteps = [{ action = ['a'] }]",
            2,
            "a -> b -> a",
        ),
        ("[actions.test]\nrun = 'x'\n[actions.a]\nsteps = [{ action = 'tset' }]", 4, "did you mean `test`?"),
        ("[actions.b]\nrun = 'x'\n[actions.a]\nsteps = [{ action = ['b', 'b'] }]", 4, "two steps"),
        (
            "[actions.b]\nrun = 'x'\n[actions.a]\nsteps = [{ action = 'b', retries = 1 }]",
            4,
            "belongs in that action",
        ),
        ("[actions.a]\nsteps = [{ run = 'x' }]", 2, "needs `name` and `run`"),
        ("[actions.a]\nrun = 'x'\nneeds = ['db']", 3, "no service called"),
        ("[services.a]\nrun = 'x'\nhealth = { every = '1s' }", 3, "takes one of"),
        ("[services.a]\nrun = 'x'\nhealth = { command = 'x', interval = '1s' }", 3, "did you mean `every`?"),
        ("[services.a]\nrun = 'x'\nhealth = { command = 'x', every = '0s' }", 3, "above zero"),
        ("[env]\nVERSION = 1.10", 2, "in quotes"),
        ("[actions.test]\nrun = 'x'\n[tasks]\nverify = 'tset'", 4, "did you mean `test`?"),
        ("[tasks]\ncopy = ['../secret']", 2, "inside the project"),
    ];
    let sandbox = Sandbox::new();
    for (toml, line, fix) in faults {
        sandbox.declare(toml);
        let error = sandbox.coyard(["config", "check"]).error(3);
        let message = text(&error["message"]);
        assert!(
            message.contains(&format!("coyard.toml:{line}: ")) && message.contains(fix),
            "{toml}\n{message}"
        );
        assert_eq!(error["details"]["line"], line);
    }
    assert!(!sandbox.home.exists(), "config needs no daemon");
    for command in [&["do", "a"][..], &["do"], &["up"], &["ps"], &["env"]] {
        assert_eq!(sandbox.coyard(command).error(3)["details"]["line"], 2);
    }
}

#[test]
fn a_file_over_the_limit_is_refused() {
    let sandbox = project(&"# padding\n".repeat(110_000));
    sandbox.coyard(["config", "check"]).run().exits(3).said("1 MiB");
}

#[test]
fn a_file_saved_on_windows_behaves_like_a_clean_one() {
    let clean = "# Café\n\n[env]\nGREETING = \"\"\"\nbonjour\nà tous\"\"\"\n\n\n[actions.greet]\nrun = '''\nif true; then\n  printf '%s|' \\\n    \"$GREETING\" été\nfi\n'''\n";
    let sandbox = project(clean);
    sandbox.coyard(["config", "lock"]).ok();
    for name in ["coyard.toml", "coyard.lock"] {
        sandbox.write(name, format!("\u{feff}{}", sandbox.read(name).replace('\n', "\r\n")));
    }
    assert_eq!(sandbox.coyard(["do", "greet"]).ok().stdout(), "bonjour\nà tous|été|");
}

#[test]
fn a_lock_that_disagrees_stops_all_that_uses_the_file_but_not_down() {
    let declared = format!("env_file = '.env'\n{}[actions.a]\nrun = 'echo one'\n", steady("db", "", ""));
    let sandbox = project(&declared);
    sandbox.write(".env", "TOKEN=hunter2");
    sandbox.coyard(["config", "lock"]).data();
    let lock = sandbox.read("coyard.lock");
    assert!(!lock.contains("hunter2") && !lock.contains(sandbox.root.to_str().unwrap()), "{lock}");

    sandbox.declare(&format!("# A comment, and a default spelled out.\n{declared}retries = 0\n"));
    sandbox.write(".env", "TOKEN=another");
    sandbox.coyard(["up"]).ok();

    sandbox.declare(&declared.replace("one", "two"));
    for command in [
        &["do", "a"][..],
        &["do"],
        &["up"],
        &["restart"],
        &["env"],
        &["config", "check"],
        &["config", "show"],
    ] {
        let error = sandbox.coyard(command).error(3);
        assert!(text(&error["message"]).contains(r#"`actions.a.run` was "echo one" and is now "echo two""#));
    }
    sandbox.coyard(["ps"]).ok().printed("running").said("actions.a.run");
    sandbox.coyard(["down", "db"]).ok();
    sandbox.coyard(["config", "lock"]).ok();
    sandbox.coyard(["do", "a"]).ok().printed("two");

    sandbox.write("coyard.lock", "<<<<<<< HEAD\n");
    sandbox.coyard(["do", "a"]).run().exits(3).said("not a valid lock");
    std::fs::remove_file(sandbox.project.join("coyard.toml")).unwrap();
    sandbox.coyard(["do", "a"]).run().exits(3).said("bring that back, or delete this lock");
}

#[test]
fn show_fills_in_defaults_and_holds_no_secret() {
    let sandbox = project("env_file = '.env'\n[services.a]\nrun = ['x']\nstop_signal = 'int'\nport = 'AUTO'");
    sandbox.write(".env", "TOKEN=hunter2");
    let shown = sandbox.coyard(["config", "show"]).data();
    let service = &shown["config"]["services"]["a"];
    assert_eq!(
        json!([service["stop_signal"], service["restart"], service["port"]]),
        json!(["SIGINT", "never", "auto"])
    );
    assert!(!shown.to_string().contains("hunter2"));
}
