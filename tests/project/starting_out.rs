//! A project with no `coyard.toml`: its Procfile, and what `init` makes of its files.

use crate::helpers::{SERVER, STAY, fetch};
use crate::support::{Sandbox, json};

#[test]
fn a_procfile_runs_with_ports_and_the_env_file() {
    let sandbox = Sandbox::new();
    sandbox.write("Procfile", "never: exit 1");
    sandbox.write(".env", "WORD=secret");
    let lines = [
        "\u{feff}# A comment",
        &format!("web: {}", *SERVER),
        "",
        &format!("watch:css: cat released > css; echo $WORD $COYARD_PORT_WEB >> css; {STAY}"),
        "release:echo released > released",
    ];
    sandbox.write("Procfile.dev", lines.join("\r\n"));
    sandbox.coyard(["config", "check"]).ok().printed("Procfile.dev").printed("3 services");
    sandbox.coyard(["up"]).ok();
    let port = sandbox.service("web")["port"].take();
    assert_eq!(sandbox.read("css"), format!("released\nsecret {port}\n"));
    assert_eq!(fetch(&port, "css"), 200);

    // What `init` writes is the same declaration.
    sandbox.coyard(["init"]).ok().printed("release, watch:css, web");
    assert_eq!(["web", "watch:css"].map(|name| sandbox.service(name)["changed"] == true), [false, false]);
}

#[test]
fn a_broken_procfile_names_its_line_and_stops_only_services() {
    let sandbox = Sandbox::new();
    for (text, fault) in [
        ("a: x\n\nno colon", ":3: expected NAME"),
        ("a: x\na: y", ":2: `a` is declared twice"),
        ("a:", ":1: this command is empty"),
    ] {
        sandbox.write("Procfile", text);
        sandbox.coyard(["up"]).run().exits(3).said(&format!("Procfile{fault}"));
    }
    sandbox.coyard(["do"]).ok();
}

#[test]
fn init_declares_the_targets_and_scripts_that_it_finds() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "Makefile",
        "CC := cc\n.PHONY: test \\\n  docs\ntest: app\n\techo a: b\napp: main.o\n%.o: %.c\n",
    );
    sandbox.write("Cargo.toml", "");
    let scripts = json!({
        "dev": "vite", "test:unit": "vitest run", "test:watch": "vitest", "test": "x", "pretest": "x", "prepare": "x",
        "prettier": "x", "a\"b": "x",
    });
    sandbox.write("package.json", json!({ "scripts": scripts }).to_string());
    let written = sandbox.coyard(["init"]).data();
    let actions =
        ["build", "cargo:test", "clippy", "docs", "fmt", "npm:test", "prettier", "test", "test:unit"];
    assert_eq!(json!([written["actions"], written["services"]]), json!([actions, ["dev"]]));
    let file = sandbox.coyard(["config", "show"]).data()["config"].take();
    assert_eq!(file["actions"]["test:unit"]["run"], json!(["npm", "run", "test:unit", "--"]));
    assert_eq!(file["services"]["dev"]["run"], "npm run dev -- --port $PORT --strictPort");
}
